package outcome

import (
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// Workload is one that a failed run has given its new template.
type Workload struct {
	OnFailure plan.OnFailure
	// Done is set if its rollout has ended.
	Done bool
}

// Keeps reports whether a failed release stays as it is, given --on-failure and the annotations.
// The workloads in mid-rollout have the say; if there are none, all have. One workload is enough
// to keep the release, unless that one is done and others can go back without it. To roll back
// against the flag, all must ask for a rollback.
func Keeps(flag bool, workloads []Workload) bool {
	allAsk := func(some []Workload, want plan.OnFailure) bool {
		return len(some) > 0 && !slices.ContainsFunc(some, func(w Workload) bool { return w.OnFailure != want })
	}
	midway := slices.DeleteFunc(slices.Clone(workloads), func(w Workload) bool { return w.Done })
	switch {
	case slices.Contains(midway, Workload{OnFailure: plan.Keep}), allAsk(workloads, plan.Keep):
		return true
	case allAsk(midway, plan.RollBack), allAsk(workloads, plan.RollBack):
		return false
	}
	return flag
}
