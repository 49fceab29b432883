package report

import (
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// exposure says how far a failed release got. If it failed in one of several layers,
// it counts that layer's pods.
func exposure(r Report) string {
	layers, where := r.Layers, ""
	if i := slices.IndexFunc(layers, func(layer Layer) bool { return layer.Result == Fail }); i >= 0 && len(layers) > 1 {
		layers, where = layers[i:i+1], " in layer "+layers[i].Name
	}
	workloads := lists.FlatMap(layers, func(layer Layer) []Workload { return layer.Workloads })
	sum := sumPods(workloads)
	switch {
	case r.Because(Cancelled):
		return "Cancelled"
	case r.Because(Killed):
		return "The run died"
	case r.Because(Conflict):
		return "Stopped by someone's edit"
	case r.PreviousRevision == 0:
		return "The install failed" + where
	case len(r.Down) > 0:
		return outage(r, workloads, where)
	case len(workloads) == 0 && failedAt(layers, isPreview):
		return partial(r, workloads, onPreview(r), where)
	case len(workloads) == 0 && where != "":
		return "Failed" + where
	case sum.SurgedTo > sum.NewPods:
		return fmt.Sprintf("Failed%s after a surge to %s", where, Count(sum.SurgedTo, "new pod"))
	case sum.NewPods == 0 && failedAt(layers, isPreview):
		return partial(r, workloads, fmt.Sprintf("%s with 0 of %s replaced", onPreview(r), Count(sum.Replicas, "pod")), where)
	case sum.NewPods == 0:
		return "Failed before any pod was replaced" + where
	case sum.NewPods < sum.Replicas || routedShare(workloads) != "":
		return partial(r, workloads, onPods(workloads...), where)
	}
	return "Failed " + onPods(workloads...) + where
}

// onPreview blames the preview pod, unless the test that has failed is not known to have reached that pod.
func onPreview(r Report) string {
	if slices.ContainsFunc(r.Tests, func(t Test) bool { return t.Result == Fail && isPreview(t.Step) && t.Reach == Unknown }) {
		return "at the preview step"
	}
	return "on a preview pod"
}

// outage tells of a failure that has left some workloads with no ready pod.
func outage(r Report, workloads []Workload, where string) string {
	lead := "Failed"
	if w, found := lists.Find(workloads, r.blames); found {
		lead = w.Resource + " failed"
	}
	if r.Cause == nil || !slices.Contains(r.Down, r.Cause.Resource) {
		return fmt.Sprintf("%s%s while %s had no ready pod", lead, where, Some(r.Down))
	}
	text := r.Cause.Resource + " failed" + where + " and had no ready pod"
	if others := without(r.Down, r.Cause.Resource); len(others) > 0 {
		text += ", nor had " + Some(others)
	}
	return text
}

// partial tells of a failure on only some of the pods. That is a catch only if the steps have
// held back the workload that failed, and no other has lost all of its old pods.
func partial(r Report, workloads []Workload, extent, where string) string {
	text, replaced := "Failed "+extent+where, r.Replaced
	switch w, found := lists.Find(workloads, r.blames); {
	case found && (!w.Stepped || slices.Contains(replaced, w.Resource)):
		text, replaced = w.Resource+" failed "+onPods(w)+where, without(replaced, w.Resource)
	case len(replaced) == 0:
		return "Caught " + extent + where
	}
	if len(replaced) > 0 {
		text += ", after every pod of " + Some(replaced) + " was replaced"
	}
	return text
}

func (r Report) blames(w Workload) bool {
	return r.Cause != nil && r.Cause.Resource != "" && r.Cause.Resource == w.Resource
}

// midway reports whether the release failed at a step before the last, and so
// before its holds were lifted.
func midway(r Report) bool {
	return failedAt(r.Layers, func(step string) bool { return step != "100%" && step != RenamedStep })
}

func isPreview(step string) bool { return step == PreviewStep }

func failedAt(layers []Layer, test func(step string) bool) bool {
	return slices.ContainsFunc(layers, func(layer Layer) bool {
		return slices.ContainsFunc(layer.Steps, func(s Step) bool { return s.Result == Fail && test(s.Step) })
	})
}

func without(names []string, name string) []string {
	return lists.Filter(names, func(other string) bool { return other != name })
}
