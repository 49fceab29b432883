package deploy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// sighting is what one look at a release shows. The zero value is no release.
type sighting struct {
	exists bool
	// These are of its latest revision.
	number                             int
	status, description                string
	deployed, unfinished, uninstalling bool
	// abandoned is set if the revision is ours and unfinished, and no run is at work.
	abandoned bool
	// paused is set if it waits for `promote`, which is not being abandoned.
	paused    bool
	resources []sight
}

// sight is one resource in a sighting.
type sight struct {
	cluster.Finding

	policy          readiness.Policy
	missing, denied bool
	// waiting is set if only a pause keeps it from being new and ready.
	waiting bool
}

// assessment is the verdict on a release.
type assessment struct {
	report.Status

	outcome report.Outcome
	// findings holds the resources that keep it from being ready, the failed ones
	// first. If there are none and it is not ready, cause says why.
	findings []cluster.Finding
	cause    *report.Cause
}

// assess only decides. A condition that is as it was before keeps its time.
func assess(seen sighting, before []report.Condition, now time.Time) assessment {
	var a assessment
	var failed, coming []cluster.Finding
	for _, s := range seen.resources {
		entry := s.entry(seen.unfinished)
		a.Resources = append(a.Resources, entry)
		switch {
		case entry.Ignored, entry.State == report.IsPaused:
		case s.State == readiness.Failed:
			failed = append(failed, s.Finding)
		case s.State == readiness.Progressing:
			coming = append(coming, s.Finding)
		}
	}
	if seen.paused {
		a.findings = failed
	} else if !seen.uninstalling {
		a.findings = slices.Concat(failed, coming)
	}

	failure, progress := seen.failure(failed), seen.progress(coming)
	ready := report.Condition{Status: "False", Reason: cmp.Or(failure.Reason, progress.Reason), Message: cmp.Or(failure.Message, progress.Message)}
	switch {
	case failure.Reason != "":
		a.outcome = report.Failed
	case seen.paused:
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
func (s *sight) entry(unfinished bool) report.Resource {
	entry := report.Resource{Resource: s.Key.String(), Namespace: s.Key.Namespace, Source: s.Source, Ignored: s.policy.Wait == readiness.Never}
	switch {
	case s.denied:
		s.Verdict = readiness.Verdict{Reason: "it may not be read", Remedy: "grant the permission to list and watch it"}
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
func (seen sighting) failure(failed []cluster.Finding) report.Condition {
	switch {
	case !seen.exists:
		return report.Condition{Reason: "Uninstalled", Message: "the release has been uninstalled"}
	case seen.uninstalling:
		return report.Condition{Reason: "Uninstalling", Message: "the release is being uninstalled, or its uninstall did not end"}
	case seen.abandoned:
		return report.Condition{Reason: "RolloutAbandoned", Message: fmt.Sprintf("revision %d is unfinished, and no run is working on it", seen.number)}
	case len(failed) > 0:
		return report.Condition{Reason: "ResourceFailed", Message: cluster.Brief(failed)}
	case !seen.deployed && !seen.unfinished:
		return report.Condition{Reason: "RevisionFailed", Message: fmt.Sprintf("revision %d is %s: %s", seen.number, seen.status, seen.description)}
	}
	return report.Condition{}
}

// progress says what is still under way. Its reason is "" if nothing is.
func (seen sighting) progress(coming []cluster.Finding) report.Condition {
	switch {
	case seen.abandoned:
	case seen.paused:
		return report.Condition{Status: "False", Reason: "RolloutPaused", Message: fmt.Sprintf("revision %d is paused", seen.number)}
	case len(coming) > 0:
		return report.Condition{Reason: "ResourceProgressing", Message: cluster.Brief(coming)}
	case seen.unfinished:
		return report.Condition{Reason: "RevisionPending", Message: fmt.Sprintf("revision %d is %s", seen.number, seen.status)}
	}
	return report.Condition{}
}
