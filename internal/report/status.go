package report

import (
	"fmt"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Status is the part of a report that only `status` fills in.
type Status struct {
	Conditions []Condition `json:"conditions,omitempty"`
	Resources  []Resource  `json:"resources,omitempty"`
}

func (s Status) isStatus() bool { return len(s.Conditions) > 0 }

// Condition is a fact about the release, in the form that Kubernetes gives those
// about an object.
type Condition struct {
	// Type is Ready, Progressing or Failed, and Status is True or False.
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// LastTransitionTime is when the command first saw this Status.
	LastTransitionTime time.Time `json:"lastTransitionTime"`
}

// The reasons that a status's summary puts before the state of the resources.
const (
	RolloutAbandoned = "RolloutAbandoned" // the unfinished revision has no run
	RevisionFailed   = "RevisionFailed"   // Helm's record says so, and no resource has failed
)

// State is the verdict on one resource.
type State string

// The states.
const (
	IsReady       State = "ready"
	IsProgressing State = "progressing"
	IsPaused      State = "paused"
	IsFailed      State = "failed"
	IsUnknown     State = "unknown" // it may not be read
)

// Resource is one of the release's resources, with its verdict.
type Resource struct {
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Source    string `json:"source,omitempty"`
	State     State  `json:"state"`
	Reason    string `json:"reason,omitempty"`
	// Ignored is set if its state does not count towards the release's.
	Ignored bool `json:"ignored,omitempty"`
}

func (r Resource) says() string {
	text := string(r.State)
	if r.Ignored {
		text += " (ignored)"
	}
	if r.Reason != "" {
		text += ": " + r.Reason
	}
	return text
}

func (r Resource) mark() (string, color) {
	switch {
	case r.State == IsReady:
		return "✓", green
	case r.Ignored:
		return "·", dim
	case r.State == IsFailed:
		return "✗", red
	case r.State == IsPaused:
		return "‖", yellow
	}
	return "…", yellow
}

// Tally says how many of the resources are ready.
func Tally(resources []Resource) string {
	ready := lists.Filter(resources, func(r Resource) bool { return r.State == IsReady })
	return fmt.Sprintf("%d of %s ready", len(ready), Count(len(resources), "resource"))
}

func statusSummary(r Report) string {
	if r.Outcome == Paused {
		return fmt.Sprintf("%s is paused at revision %d, %s", r.Release, r.Revision, r.Pause.Share())
	}
	verdict := map[Outcome]string{Ready: "is ready", Progressing: "is not ready yet", Failed: "has failed"}[r.Outcome]
	why := Tally(r.Resources)
	switch {
	case r.Conditions[0].Reason == RolloutAbandoned:
		return fmt.Sprintf("%s is left unfinished at revision %d, whose run has failed, been cancelled or died", r.Release, r.Revision)
	case r.Conditions[0].Reason == RevisionFailed:
		why = r.Conditions[0].Message
	case r.Cause != nil && r.Cause.Resource == "":
		why = r.Cause.Message // its resources do not explain it
	}
	return fmt.Sprintf("%s %s at revision %d: %s", r.Release, verdict, r.Revision, why)
}

// Changes tells how the status in a report differs from that in the one before. If
// there was none, it tells the verdict and what is not ready.
func (p *Progress) Changes(before, now Report) {
	was := map[Resource]bool{}
	for _, r := range before.Resources {
		was[r] = true
	}
	for _, r := range now.Resources {
		if !was[r] && (before.isStatus() || r.State != IsReady) {
			mark, c := r.mark()
			p.line(c, "  "+mark+" ", "%s: %s", []any{r.Resource, r.says()})
		}
	}
	switch {
	case !now.isStatus():
		p.Heading("%s cannot be judged: %s", now.Release, now.Cause.Message)
	case !before.isStatus() || now.Revision != before.Revision || now.Conditions[0].Reason != before.Conditions[0].Reason:
		p.Heading("%s", now.Summary)
	}
}
