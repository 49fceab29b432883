package report

import (
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Traffic is how routes divide the requests for a workload that is at a traffic step.
type Traffic struct {
	// Percent is the new pods' share of the requests of each of the Routes.
	Percent int      `json:"percent"`
	Routes  []string `json:"routes"`
	// Curl is a command line that reaches only the new pods, if the steps have traffic:0%.
	Curl string `json:"curl,omitempty"`
}

func (w Workload) split() bool { return w.Traffic != nil }

// routedShare ends a count of new pods with their share of the requests. It is "" unless some workload is at a traffic step.
func routedShare(workloads []Workload) string {
	shares := lists.Map(lists.Filter(workloads, Workload.split), func(w Workload) int { return w.Traffic.Percent })
	switch {
	case shares == nil:
		return ""
	case slices.Min(shares) < slices.Max(shares):
		return fmt.Sprintf(" (up to %d%% of the routed requests)", slices.Max(shares))
	}
	return fmt.Sprintf(" (%d%% of the routed requests)", shares[0])
}

// curlLines returns the command lines that reach the new pods of a paused rollout.
func (r Report) curlLines() []string {
	if r.Pause == nil {
		return nil
	}
	reached := lists.Filter(r.Pause.Workloads, func(w Workload) bool { return w.split() && w.Traffic.Curl != "" })
	return lists.Map(reached, func(w Workload) string {
		if len(reached) > 1 {
			return w.Traffic.Curl + " # " + w.Resource
		}
		return w.Traffic.Curl
	})
}
