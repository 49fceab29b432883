package report

import (
	"fmt"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Plan is the part of a report that only `plan` fills in.
type Plan struct {
	// Offline is set if no cluster was asked. There are then no changes.
	Offline bool     `json:"offline"`
	Hooks   []Hook   `json:"hooks"`
	Changes []Change `json:"changes"`
	// UpToDate is set if a deploy would change nothing but the revision's number.
	UpToDate bool `json:"upToDate"`
	// DetailedExitCode has the exit code tell of that too.
	DetailedExitCode bool `json:"-"`
	// Mermaid is the graph of the layers.
	Mermaid string `json:"mermaid"`
}

// Member is one of a layer's resources.
type Member struct {
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Source    string `json:"source,omitempty"`
}

// Hook is a hook that is to run.
type Hook struct {
	Member

	Event string `json:"event"`
}

// Action is what is to be done to an object.
type Action string

// The actions.
const (
	Create   Action = "create"
	Update   Action = "update"
	Recreate Action = "recreate"
	Delete   Action = "delete"
)

// Change is an object that a deploy would write or delete.
type Change struct {
	Member

	Action Action `json:"action"`
	Diff   string `json:"diff"`
}

func planSummary(r Report) string {
	layers := Count(len(r.Layers), "layer")
	if r.Plan.Offline {
		return fmt.Sprintf("Planned %s offline, as an upgrade of every workload: %s", r.Release, layers)
	}
	var tally []string
	for _, action := range []Action{Create, Update, Recreate, Delete} {
		if n := len(lists.Filter(r.Plan.Changes, func(c Change) bool { return c.Action == action })); n > 0 {
			tally = append(tally, fmt.Sprintf("%d to %s", n, action))
		}
	}
	if tally == nil {
		tally = []string{"no object changes"}
	}
	what := "the install of " + r.Release
	if r.PreviousRevision != 0 {
		what = fmt.Sprintf("the upgrade of %s from revision %d", r.Release, r.PreviousRevision)
	}
	return fmt.Sprintf("Planned %s: %s; %s", what, layers, strings.Join(tally, ", "))
}

func (d Dependency) says() string {
	if d.Report != nil {
		return fmt.Sprintf("%s in %s, %s: %s", d.Release, d.Namespace, d.Chart, d.Report.Summary)
	}
	return fmt.Sprintf("%s in %s: %s %s, as %s", d.Release, d.Namespace, d.Action, d.Chart, d.Why)
}

func (w Workload) says() string {
	if !w.Stepped {
		return fmt.Sprintf("%s has no steps, because %s", w.Resource, w.Note)
	}
	text := fmt.Sprintf("%s, %s: %s", w.Resource, Count(w.Replicas, "pod"), strings.Join(w.Steps, " → "))
	if w.Note != "" {
		text += "; " + w.Note
	}
	return text
}

// steps tells of each workload's steps, and of those that are left out.
func (l Layer) steps() []string {
	lines := lists.Map(l.Workloads, Workload.says)
	for _, s := range l.Steps {
		for note := range strings.SplitSeq(s.Note, "; ") {
			if note != "" {
				lines = append(lines, fmt.Sprintf("at step %s, %s", s.Step, note))
			}
		}
	}
	return lines
}

func when(step, layer string) string {
	if layer == "" {
		return step
	}
	return step + " of layer " + layer
}

// foreseen tells where a planned test runs, and what it reaches.
func (t Test) foreseen() string {
	text := fmt.Sprintf("%s at %s, against %s", t.Name, when(t.Step, t.Layer), t.Against())
	switch {
	case t.Result == Skip:
		text = t.Name + " does not run"
	case t.Reach == Steered:
		text = fmt.Sprintf("%s at %s, against a new pod of %s", t.Name, when(t.Step, t.Layer), t.Against())
	case t.Step == FinalStep:
		text = fmt.Sprintf("%s at the end, against %s", t.Name, t.Against())
	}
	if t.Note != "" {
		text += ": " + t.Note
	}
	return text
}
