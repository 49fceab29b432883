package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Denials has the cluster's reasons for denying a layer's temporary objects, as dry runs have found.
type Denials struct {
	// Previews and Routes are by workload: its preview pod, and what leads a test to one of its pods.
	Previews, Routes map[manifest.Key]string
	// Tests is by test: its steered copy.
	Tests map[manifest.Key]string
	// Configs is by ConfigMap or Secret: its copy, or a pod that reads the copy.
	Configs map[manifest.Key]string
}

// Previews reports whether the workload is to have a preview pod in this run.
func (w *Workload) Previews() bool {
	return w.Stepped() && w.Decided == nil && w.Steps[0].Kind == Preview && w.Preview.Skip == ""
}

// TestsOnlyPreviewOf reports whether no step gives the tests a pod of the workload, but for its preview pod.
func (l Layer) TestsOnlyPreviewOf(w *Workload) bool {
	moves := lists.FlatMap(l.Stages, func(s Stage) []Move { return s.Moves })
	return !w.Preview.ForRequests && !w.Reconfigured && !slices.ContainsFunc(moves, func(m Move) bool { return m.Workload == w && m.Step.Counts() })
}

// SteeredTests lists the Pods and Jobs of which some step runs a copy.
func (l Layer) SteeredTests(parallel bool) []Test {
	tests := lists.FlatMap(l.rounds(parallel), func(r round) []Test { return r.tests })
	return lists.Unique(lists.Filter(tests, Test.Runs), Test.Key)
}

// DoWithout plans a layer's steps again, without the preview pods that are denied or that no test
// could then be run against. The other steps stay: the run asks the cluster again.
func (p *Plan) DoWithout(layer int, denials Denials) {
	l := &p.Layers[layer]
	l.denials = denials
	startable, denied := denials.startable(l.Tests, previewable(l.Movers()), true)
	for _, w := range lists.Filter(l.Movers(), (*Workload).Previews) {
		switch why := denials.Previews[w.Key()]; {
		case why != "":
			if l.TestsOnlyPreviewOf(w) {
				l.UntestedPreview = fmt.Sprintf("the cluster denies the preview pod of %s: %s", w.Key(), why)
			}
			w.Preview = PreviewPod{Skip: "the cluster denies its pod: " + why}
		case denied != "" && !addressed(w, startable) && !w.Preview.ForRequests:
			w.previewOnlyForRequests("its tests could not be run")
			l.UntestedPreview = denied
		}
	}
	p.holdBackConfigs()
	dropIdlePreviews(l.Movers(), l.Tests)
	l.Stages = planStages(l.Movers(), p.passedBefore(layer, p.in.Promotion, p.Order().Precedence()))
}

// startable is Due without the tests that the cluster will not start, and those that may count on
// them. If it leaves any out, it says why.
func (d Denials) startable(tests []Test, ready map[manifest.Key]bool, previewOnly bool) (startable []Test, why string) {
	due, _ := Due(tests, ready, previewOnly)
	routed := maps.Clone(ready)
	maps.DeleteFunc(routed, func(key manifest.Key, isReady bool) bool { return !isReady || d.Routes[key] != "" })
	var reachable []Test
	if len(routed) > 0 {
		reachable, _ = Due(tests, routed, previewOnly)
	}
	if len(reachable) < len(due) {
		why = slices.Max(append(slices.Collect(maps.Values(d.Routes)), ""))
	}
	heaviest := math.MaxInt
	for _, t := range reachable {
		if denial := d.Tests[t.Key()]; denial != "" {
			why, heaviest = cmp.Or(why, denial), min(heaviest, t.Weight)
		} else if t.Weight <= heaviest {
			startable = append(startable, t)
		}
	}
	return startable, why
}

// Untested is a step whose tests the cluster will not start, or not all of them.
type Untested struct{ Step, Why string }

// Untested lists the layer's steps that are known to go without tests.
func (l Layer) Untested(parallel bool) (steps []Untested) {
	if l.UntestedPreview != "" {
		steps = append(steps, Untested{l.Stages[0].Name, l.UntestedPreview})
	}
	for _, r := range l.rounds(parallel) {
		if r.denied != "" {
			steps = append(steps, Untested{r.step, r.denied})
		}
	}
	return lists.Unique(steps, func(u Untested) string { return u.Step })
}

// ErrUntested is what --require-tests makes of steps whose tests the cluster will not start.
func ErrUntested(what string) *report.Cause {
	return report.Errorf(report.NoTests, "--require-tests is set, and %s", what).
		Try("make room for a test's pod beside the new one, lift the denial, or drop the flag")
}
