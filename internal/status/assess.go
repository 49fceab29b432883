package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// assessment is the verdict on a release.
type assessment struct {
	report.Status

	revision int
	outcome  report.Outcome
	// findings lists the resources that keep the release from being ready, the failed ones
	// first. If there are none and the release is not ready, cause says why.
	findings []cluster.Finding
	cause    *report.Cause
}

// assess does no I/O. A condition whose status is as before keeps its time.
func assess(seen observation, before []report.Condition, now time.Time) assessment {
	a := assessment{revision: seen.revision}
	var failed, coming []cluster.Finding
	for _, s := range seen.resources {
		entry := s.entry(seen.phase.Unfinished())
		a.Resources = append(a.Resources, entry)
		switch {
		case entry.Ignored, entry.State == report.IsPaused:
		case s.State == readiness.Failed:
			failed = append(failed, s.Finding)
		case s.State == readiness.Progressing:
			coming = append(coming, s.Finding)
		}
	}
	if seen.phase == state.Paused {
		a.findings = failed
	} else if seen.phase != state.Uninstalling {
		a.findings = slices.Concat(failed, coming)
	}

	failure, progress := seen.failure(failed), seen.progress(coming)
	ready := report.Condition{Status: "False", Reason: cmp.Or(failure.Reason, progress.Reason), Message: cmp.Or(failure.Message, progress.Message)}
	switch {
	case failure.Reason != "":
		a.outcome = report.Failed
	case seen.phase == state.Paused:
		a.outcome = report.Paused
	case progress.Reason != "":
		a.outcome = report.Progressing
	default:
		a.outcome, ready = report.Ready, report.Condition{Status: "True", Reason: "ResourcesReady", Message: report.Tally(a.Resources)}
	}
	if a.outcome != report.Ready {
		a.cause = report.Errorf(report.NotReady, "%s", ready.Message)
	}

	ready.Type, progress.Type, failure.Type = "Ready", "Progressing", "Failed"
	for i, c := range []report.Condition{ready, progress, failure} {
		if c.Reason == "" {
			c.Status, c.Reason = "False", "Nothing"+c.Type
		}
		c.Status, c.LastTransitionTime = cmp.Or(c.Status, "True"), now.UTC().Truncate(time.Second)
		if i < len(before) && before[i].Status == c.Status {
			c.LastTransitionTime = before[i].LastTransitionTime
		}
		a.Conditions = append(a.Conditions, c)
	}
	return a
}

// entry settles the verdict on a resource, and gives it as the report has it.
func (s *observed) entry(unfinished bool) report.Resource {
	entry := report.Resource{Resource: s.Key.String(), Namespace: s.Key.Namespace, Source: s.Source, Ignored: s.policy.Wait == readiness.Never}
	switch {
	case s.denied:
		s.Verdict = readiness.Verdict{Reason: "it may not be read", Remedy: "grant the permission to list and watch " + s.Key.Kind + " objects"}
		// Of most kinds there is nothing to know but that they exist.
		entry.State, entry.Reason, entry.Ignored = report.IsUnknown, s.Reason, entry.Ignored || s.policy.Instant(s.Key)
		return entry
	case s.waiting:
		entry.State, entry.Reason = report.IsPaused, s.Reason
		return entry
	case s.missing && unfinished && s.State == readiness.Failed:
		s.Verdict = readiness.Verdict{Reason: "it does not exist at this point of the rollout"}
	}
	entry.Reason = s.Reason
	entry.State = map[readiness.State]report.State{
		readiness.Ready: report.IsReady, readiness.Progressing: report.IsProgressing, readiness.Failed: report.IsFailed,
	}[s.State]
	return entry
}

// failure says why the release has failed. Its reason is "" if it has not.
func (seen observation) failure(failed []cluster.Finding) report.Condition {
	switch {
	case seen.phase == state.Absent:
		return report.Condition{Reason: "Uninstalled", Message: "the release has been uninstalled"}
	case seen.phase == state.Uninstalling:
		return report.Condition{Reason: "Uninstalling", Message: "the release is being uninstalled, or its uninstall did not end"}
	case seen.phase == state.Abandoned:
		return report.Condition{Reason: report.RolloutAbandoned, Message: fmt.Sprintf("revision %d is unfinished, and no run is working on it", seen.revision)}
	case len(failed) > 0:
		return report.Condition{Reason: "ResourceFailed", Message: cluster.Brief(failed)}
	case seen.phase == state.Failed:
		return report.Condition{Reason: report.RevisionFailed, Message: fmt.Sprintf("revision %d is %s: %s", seen.revision, seen.status, seen.description)}
	}
	return report.Condition{}
}

// progress says what is still under way. Its reason is "" if nothing is.
func (seen observation) progress(coming []cluster.Finding) report.Condition {
	switch {
	case seen.phase == state.Abandoned:
	case seen.phase == state.Paused:
		return report.Condition{Status: "False", Reason: "RolloutPaused", Message: fmt.Sprintf("revision %d is paused", seen.revision)}
	case len(coming) > 0:
		return report.Condition{Reason: "ResourceProgressing", Message: cluster.Brief(coming)}
	case seen.phase.Unfinished():
		return report.Condition{Reason: "RevisionPending", Message: fmt.Sprintf("revision %d is %s", seen.revision, seen.status)}
	}
	return report.Condition{}
}
