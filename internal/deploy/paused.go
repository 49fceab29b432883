package deploy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// pause is what `promote` needs, beside the revision and the rest of its journal, to go on.
// It is stored in clusters: add fields, but never change one.
type pause struct {
	report.Pause

	Terms terms `json:"terms"`
	// Passed names the pauses at which the rollout has stopped, this one among them.
	Passed []string `json:"passed"`
	// Layers has an entry for each, in the revision's order.
	Layers []position `json:"layers"`
	// Unwritten holds the resources that the rollout has not come to.
	Unwritten []manifest.Key `json:"unwritten,omitempty"`
	// Sizes holds the replicas of the journal's workloads, by which to tell that someone has scaled one.
	Sizes []size `json:"sizes,omitempty"`
	// AfterFailure is set if a failed revision lies between this one and the deployed one. What is
	// unwritten may then be that one's, and so has to be rolled back too.
	AfterFailure bool           `json:"afterFailure,omitempty"`
	Account      report.Account `json:"account"`
}

type size struct {
	Key      manifest.Key `json:"key"`
	Replicas int          `json:"replicas"`
}

// terms is what the deploy was told.
type terms struct {
	Steps          []plan.Step       `json:"steps"`
	Tests          plan.TestSettings `json:"tests"`
	Gates          []plan.Gate       `json:"gates,omitempty"`
	Parallel       bool              `json:"parallel,omitempty"`
	TestRetries    int               `json:"testRetries,omitempty"`
	OnDelete       string            `json:"onDelete"`
	Timeout        time.Duration     `json:"timeout"`
	Keep           bool              `json:"keep,omitempty"`
	NoHooks        bool              `json:"noHooks,omitempty"`
	OverwriteEdits bool              `json:"overwriteEdits,omitempty"`
	TakeOwnership  bool              `json:"takeOwnership,omitempty"`
	HideNotes      bool              `json:"hideNotes,omitempty"`
	Description    string            `json:"description,omitempty"`
	HistoryMax     int               `json:"historyMax,omitempty"`
	// TakesOver is set if the revision follows one that Helm had left pending.
	TakesOver bool `json:"takesOver,omitempty"`
}

// position is how far a layer has got.
type position struct {
	// Result is passed, paused, or skipped for one that has not begun.
	Result report.Result `json:"result"`
	// Taken is the place of its pause in the lists of steps, from 1.
	Taken int `json:"taken,omitempty"`
	// Tested is set if any of its new pods has passed an early test.
	Tested    bool             `json:"tested,omitempty"`
	Workloads []rollout.Paused `json:"workloads,omitempty"`
}

// standing returns the workloads of the layers that have begun.
func (p *pause) standing() map[manifest.Key]rollout.Paused {
	all := map[manifest.Key]rollout.Paused{}
	for _, layer := range p.Layers {
		for _, s := range layer.Workloads {
			all[s.Key] = s
		}
	}
	return all
}

func (p *pause) unwritten() map[manifest.Key]bool { return setOf(p.Unwritten) }

func setOf(keys []manifest.Key) map[manifest.Key]bool {
	set := map[manifest.Key]bool{}
	for _, key := range keys {
		set[key] = true
	}
	return set
}

// scaled reports whether a workload has another size than it had at the pause.
func (p *pause) scaled(live *manifest.Workload) bool {
	return slices.ContainsFunc(p.Sizes, func(s size) bool { return s.Key == live.Key() && s.Replicas != live.Desired() })
}

// pauseOf returns nil unless the revision, which may be nil, is paused.
func (r *run) pauseOf(ctx context.Context, revision *release.Revision) (*pause, error) {
	if revision == nil || !revision.Ours() {
		return nil, nil
	}
	j, err := r.loadJournal(ctx, revision)
	if j == nil {
		return nil, err
	}
	return j.Pause, nil
}

// tellOf puts in the report that the release stands at a pause, and how to end that.
func (r *run) tellOf(p *pause) {
	r.report.Update(func(rep *report.Report) { rep.Pause = new(p.Pause) })
	r.next("%s", r.howToEnd(p))
}

func (r *run) howToEnd(p *pause) string {
	return fmt.Sprintf("to go on, run `%s --revision %d --pause %d`; to roll back, run `%s`", r.command("promote"), p.Revision, p.Number, r.abortOf(p))
}

func (r *run) abortOf(p *pause) string {
	return fmt.Sprint(r.abortCommand(), " --revision ", p.Revision)
}
