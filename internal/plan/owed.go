package plan

import (
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// LayerTests returns the hooks to run once the layer is ready, so that no later layer begins before
// its tests have passed: those that have no run yet, and those of lower weight, which they may count on.
func (l Layer) LayerTests(runs []report.Test) []Test {
	if !l.PrecedesChanges {
		return nil
	}
	ready := map[manifest.Key]bool{}
	for _, w := range l.Workloads {
		ready[w.Key()] = w.Policy.Wait == readiness.WithItsLayer
	}
	due, _ := Due(lists.Map(l.Tests, Test.unsteered), ready, false)
	owed := func(t Test) bool { return t.Runs() && !slices.ContainsFunc(runs, t.made) }
	if !slices.ContainsFunc(due, owed) {
		return nil
	}
	return lists.Filter(due, func(t Test) bool {
		return !t.Runs() || owed(t) || slices.ContainsFunc(due, func(other Test) bool { return owed(other) && other.Weight > t.Weight })
	})
}

// unsteered returns the test as it stands once all of its layer's pods are new.
func (t Test) unsteered() Test {
	if t.pinned && !t.callsAhead {
		t.When, t.pinned = Early, false
	}
	return t
}

// made reports whether the run is one of this test.
func (t Test) made(run report.Test) bool { return run.Name == t.GetName() && run.Source == t.Source }
