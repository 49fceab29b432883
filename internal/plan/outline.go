package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Outline gives the layer as a report has it before anything is done.
func (l Layer) Outline() report.Layer {
	outline := report.Layer{Name: l.Name, After: l.After, Why: l.Why, Result: report.Planned, Workloads: []report.Workload{}, Steps: []report.Step{}}
	outline.Resources = lists.Map(l.Changes, func(c Change) report.Member { return Member(c.Resource) })
	outline.Awaits = lists.Map(l.Awaits, manifest.Key.String)
	for _, w := range l.Workloads {
		entry := report.Workload{Resource: w.Key().String(), Replicas: w.Replicas, Stepped: w.Stepped(), Note: w.Note}
		if w.Stepped() {
			entry.Steps = l.stepsOf(w)
			if w.growth() > 0 {
				entry.Note = fmt.Sprintf("the Deployment grows to %d pods once its old pods have gone", w.Next.Desired())
			}
		}
		outline.Workloads = append(outline.Workloads, entry)
	}
	untested := l.Untested(false)
	for _, stage := range l.Stages {
		step := report.Step{Step: stage.Name, Result: report.Planned, Note: strings.Join(stage.Skips, "; ")}
		step.Untested = slices.ContainsFunc(untested, func(u Untested) bool { return u.Step == stage.Name })
		if len(stage.Moves) == 0 {
			step.Result = report.Skip
		}
		outline.Steps = append(outline.Steps, step)
	}
	if slices.ContainsFunc(l.Workloads, (*Workload).Stepped) {
		outline.Steps = append(outline.Steps, report.Step{Step: Everything.String(), Result: report.Planned})
	}
	return outline
}

// Member gives a resource as a report has it.
func Member(r manifest.Resource) report.Member {
	return report.Member{Resource: r.Key().String(), Namespace: r.GetNamespace(), Source: r.Source}
}

// stepsOf lists the steps that a workload takes.
func (l Layer) stepsOf(w *Workload) (steps []string) {
	for _, stage := range l.Stages {
		for _, move := range stage.Moves {
			switch {
			case move.Workload != w:
			case (move.Step.Kind == Share || move.Step.Splits()) && !move.OnlyRoutes:
				steps = append(steps, fmt.Sprintf("%s (%s)", move.Step, report.Count(w.PodsAt(move.Step, w.Replicas), "pod")))
			default:
				steps = append(steps, move.Step.String())
			}
		}
	}
	if w.SurgePods > 0 && (steps != nil || w.Passed) {
		return append(steps, fmt.Sprintf("%s (surging by %s)", Everything, report.Count(w.SurgePods, "pod")))
	}
	return append(steps, Everything.String())
}

// Runs lists the runs of tests that the plan foresees, and the tests that never run.
func (p *Plan) Runs(parallel bool) (runs []report.Test) {
	foresee := func(layer Layer, step string, tests []Test, steered bool) {
		for _, t := range lists.Filter(tests, Test.Runs) {
			runs = append(runs, t.foresee(p.NameOf(layer), step, steered))
		}
	}
	for _, layer := range p.Layers {
		for _, round := range layer.rounds(parallel) {
			foresee(layer, round.step, round.tests, true)
		}
		foresee(layer, Everything.String(), layer.LayerTests(runs), false)
	}
	for _, t := range lists.Filter(p.Tests, Test.Runs) {
		run := t.foresee("", report.FinalStep, false)
		if t.When == Never {
			run.Result, run.Reach = report.Skip, report.Unknown
		}
		if t.When != Early {
			run.Note = t.Why
		} else if !slices.ContainsFunc(runs, t.made) {
			run.Note = "no step makes a new pod for this test"
		}
		runs = append(runs, run)
	}
	return runs
}

// round is the steered tests of one step.
type round struct {
	step  string
	tests []Test
	// denied says why the cluster will not start the others that are due.
	denied string
}

func (l Layer) rounds(parallel bool) []round {
	var rounds []round
	ready := map[manifest.Key]bool{}
	add := func(step string, previewOnly bool) {
		tests, denied := l.denials.startable(l.Tests, ready, previewOnly)
		rounds = append(rounds, round{step, tests, denied})
	}
	for _, w := range l.Workloads {
		if w.Renamed {
			ready[w.Key()] = true
		}
	}
	renamed := len(ready) > 0
	if renamed {
		add(report.RenamedStep, false)
	}
	for _, stage := range l.Stages {
		previewOnly := !renamed
		for _, move := range stage.Moves {
			ready[move.Workload.Key()] = !move.Step.Pauses() || ready[move.Workload.Key()]
			previewOnly = previewOnly && move.Step.Kind == Preview
		}
		if stage.Tested() {
			add(stage.Name, previewOnly)
		}
		for _, w := range l.Reconfigured {
			delete(ready, w.Key()) // its preview is over
		}
	}
	for _, w := range l.Workloads {
		ready[w.Key()] = w.Steered()
	}
	if parallel && slices.ContainsFunc(l.Workloads, (*Workload).Stepped) {
		add(Everything.String(), false)
	}
	return rounds
}

// foresee gives a run of the test. Its targets are workloads, as the pods are yet to be made.
func (t Test) foresee(layer, step string, steered bool) report.Test {
	run := report.Test{Name: t.GetName(), GenerateName: t.GetGenerateName(), Source: t.Source, Layer: layer, Step: step, Result: report.Planned, Reach: report.Shared, Targets: []string{}}
	run.OldConfig = lists.Map(t.OldConfig, manifest.Key.String)
	if !steered {
		return run
	}
	switch {
	case len(t.Addresses) == 0:
		run.Reach, run.Note = report.Unknown, "it is not known to call a workload that has steps"
	case t.Sidesteps:
		run.Reach, run.Note = report.Unknown, "it may find pods through DNS or kubectl, which are not steered"
	default:
		run.Reach = report.Steered
	}
	run.Targets = append(run.Targets, lists.Map(t.Addresses, manifest.Key.String)...)
	return run
}
