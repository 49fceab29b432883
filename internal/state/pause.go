package state

import (
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// Pause is what `promote` needs, beside the revision and the rest of its journal, to go on.
// It is stored in clusters: add fields, but never change one.
type Pause struct {
	report.Pause
	Options RunOptions `json:"terms"`
	// Passed names the pauses at which the rollout has stopped, this one among them.
	Passed []string `json:"passed"`
	// Layers has an entry for each layer, in the revision's order.
	Layers []PausedLayer `json:"layers"`
	// Unwritten lists the resources that the rollout has not written yet.
	Unwritten []manifest.Key `json:"unwritten,omitempty"`
	// Sizes has the replicas of the journal's workloads, by which to tell that someone has scaled one.
	Sizes []Size `json:"sizes,omitempty"`
	// AfterFailure is set if a failed revision lies between this one and the deployed one. An
	// unwritten resource may then be as the failed revision left it, and so has to be rolled back too.
	AfterFailure bool           `json:"afterFailure,omitempty"`
	Account      report.Account `json:"account"`
}

// Size is a workload's number of replicas.
type Size struct {
	Key      manifest.Key `json:"key"`
	Replicas int          `json:"replicas"`
}

// PausedLayer is how far a layer had got at a pause.
type PausedLayer struct {
	// Result is passed, paused, or skipped for a layer that has not begun.
	Result report.Result `json:"result"`
	// Taken is the place of the layer's last step in the lists of steps, from 1.
	Taken int `json:"taken,omitempty"`
	// Tested is set if any of the layer's new pods has passed an early test.
	Tested    bool             `json:"tested,omitempty"`
	Workloads []rollout.Paused `json:"workloads,omitempty"`
	// Tried lists the ConfigMaps and Secrets that the layer has previewed, and is still to write.
	Tried []manifest.Key `json:"tried,omitempty"`
	// Splits has an entry for each workload that stands at a traffic step.
	Splits []traffic.Standing `json:"splits,omitempty"`
}

// BegunWorkloads returns the workloads of the layers that have begun. The pause may be nil.
func (p *Pause) BegunWorkloads() map[manifest.Key]rollout.Paused {
	if p == nil {
		return nil
	}
	all := lists.FlatMap(p.Layers, func(l PausedLayer) []rollout.Paused { return l.Workloads })
	return lists.Index(all, func(w rollout.Paused) manifest.Key { return w.Key })
}

// Taken returns the place of a layer's last step in the lists of steps. The pause may be nil.
func (p *Pause) Taken(layer int) int {
	if p == nil {
		return 0
	}
	return p.Layers[layer].Taken
}

// Scaled reports whether a workload has another size than it had at the pause.
func (p *Pause) Scaled(live *manifest.Workload) bool {
	return slices.ContainsFunc(p.Sizes, func(s Size) bool { return s.Key == live.Key() && s.Replicas != live.Desired() })
}

// Announce puts in the report that the release stands at the pause, and how to end the pause.
func (p *Pause) Announce(a Address, recorder *report.Recorder) {
	recorder.Update(func(r *report.Report) { r.Pause, r.Next = new(p.Pause), p.HowToEnd(a) })
}

// HowToEnd names the two commands that end the pause.
func (p *Pause) HowToEnd(a Address) string {
	return fmt.Sprintf("to go on, run `%s --revision %d --pause %d`; to roll back, run `%s --revision %[2]d`", a.CommandLine("promote"), p.Revision, p.Number, a.CommandLine("abort"))
}
