package rollout

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Rollout is one workload on its way to a new template. It is not safe for
// concurrent use.
type Rollout struct {
	*plan.Workload

	driver  Driver
	written bool
	// held has the fields that the hold has taken over. It is nil unless the hold is live.
	held    spec
	preview *corev1.Pod
	leaving *leaving
	// copies has those that the preview pod reads. triedOld is set once a control pod has been
	// started beside that pod, and isControl for the rollout of a control pod.
	copies              manifest.Copies
	triedOld, isControl bool
	// count is the last step that has made new pods.
	count plan.Step
	// paused is nil unless the workload was held through a pause.
	paused *PausedHold

	conceded concession
	// crowded is set once a step's new pod has lacked room.
	crowded bool
	// oldStopping is when an old pod was last seen to be stopping.
	oldStopping time.Time
	// resizing is set from the end of a Deployment's hold until it has the chart's size and strategy.
	resizing bool
	surge    surge
	// surgedTo is how many new pods there were when a surge was abandoned.
	surgedTo int
	// letsStop is set if the rollout ends once its old pods have left the endpoints.
	letsStop bool
	// unswitched has the Services that are still to be written.
	unswitched []plan.Change
	// proven is set once a new pod has been ready, and stoodIn once a preview pod has been made for want of any other.
	proven, stoodIn bool
}

// New prepares a workload's rollout, and writes nothing.
func (d Driver) New(w *plan.Workload) *Rollout {
	return &Rollout{Workload: w, driver: d, unswitched: w.Unswitched, copies: manifest.Copies{}}
}

// Held returns a workload as its pending revision shows it: with the new template, held at the
// first of its steps that replaces a pod, and with the fields that a surge sets.
func Held(w *plan.Workload) (manifest.Resource, error) {
	hold := firstHold(w, nothing)
	held, err := withSpec(w, hold)
	// `helm rollback` takes back only what the manifest has. A Deployment's hold has those fields already.
	if w.SurgePods > 0 && hold["strategy"] == nil {
		addSurge(w, held.Unstructured)
	}
	return held, err
}

func withSpec(w *plan.Workload, hold spec) (manifest.Resource, error) {
	held := w.Clone()
	// Through JSON, because an unstructured object holds only JSON's types.
	data, err := json.Marshal(hold)
	var fields map[string]any
	if err == nil {
		err = json.Unmarshal(data, &fields)
	}
	maps.Copy(manifest.Section(held.Object, "spec"), fields)
	return held, err
}

func firstHold(w *plan.Workload, conceded concession) spec {
	first, counts := lists.Find(w.Steps, plan.Step.Counts)
	if grows := w.Replicas < w.Next.Desired(); !w.Stepped() || !counts && !grows {
		return nil
	} else if !counts {
		first = plan.Step{Kind: plan.Pods, Amount: 1} // the hold is lifted at once, but for the size
	}
	fields := holdFor(w, conceded).begin(w.PodsAt(first, w.Replicas))
	if !w.Resizes() {
		delete(fields, "replicas")
	} else if fields["replicas"] == nil {
		fields["replicas"] = max(w.Replicas, w.Fleet.Desired()) // under OnDelete an added pod is new, and a scale-down can wait
	}
	return fields
}

// HoldsReplicas reports whether the hold sets the number of replicas.
func (r *Rollout) HoldsReplicas() bool { return firstHold(r.Workload, nothing)["replicas"] != nil }

// Begin writes the new template and the hold in one request, so that the
// rollout cannot run away. It does nothing the second time.
func (r *Rollout) Begin(ctx context.Context) error {
	if r.written {
		return nil
	}
	if err := r.MakeWay(ctx); err != nil {
		return err
	}
	hold := firstHold(r.Workload, r.conceded)
	held, err := withSpec(r.Workload, hold)
	if err != nil {
		return err
	}
	surges := hold == nil && r.surge.due
	if surges {
		addSurge(r.Workload, held.Unstructured)
	}
	if err := r.driver.Release.Apply(ctx, r.Previous, held.Unstructured); err != nil {
		return err
	}
	r.written, r.held = true, hold
	if surges {
		r.beginSurge(r.Next.Strategy().RollingUpdate, time.Now())
	}
	if r.conceded == asHelm {
		return r.driver.set(ctx, r.Key(), r.helmsFirstMove())
	}
	return nil
}

// Lift hands the rollout over to its controller, with the chart's own settings.
// After an error, it can be called again.
func (r *Rollout) Lift(ctx context.Context) error {
	if err := r.Begin(ctx); err != nil {
		return err
	}
	own := spec{}
	for name := range r.held {
		// The deadline comes last: the time spent held would count against it.
		if name != deadlineField {
			own[name] = manifest.SpecField(r.After, name)
		}
	}
	if r.held != nil {
		if err := r.switchServices(ctx); err != nil { // before the controller takes the other old pods
			return err
		}
	}
	if r.held != nil && r.Resizes() && r.Method == plan.ByMinReady {
		f, err := r.driver.Cluster.Fleet(ctx, r.Key())
		if err != nil {
			return err
		}
		if r.resizing = f.Desired() != r.Next.Desired(); r.resizing {
			maps.Copy(own, resizing(r.Workload, f))
		}
	}
	surges := r.surge.due && !r.Resizes()
	if surges {
		maps.Copy(own, surgeFields(r.Workload))
	}
	if err := r.driver.set(ctx, r.Key(), own); err != nil {
		return err
	}
	r.held = nil
	if surges {
		r.beginSurge(r.Next.Strategy().RollingUpdate, time.Now())
	}
	return nil
}

func (r *Rollout) goal(check Check) Goal {
	if r.MinReady() > 0 {
		check = r.confirmed(check)
	}
	return Goal{Key: r.Key(), Source: r.Source, Terms: readiness.Terms{Timeout: r.Policy.Timeout}, Check: check}
}

// Reach is the goal that the step's pods are new and ready. It follows Begin.
func (r *Rollout) Reach(step plan.Step) Goal {
	r.count = step
	goal := r.goal(func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []Write, error) {
		f, err := r.driver.Cluster.Fleet(ctx, r.Key())
		if err != nil {
			return readiness.Verdict{}, nil, err
		}
		if v, writes, err := r.emptied(ctx, f, clock); v.State != readiness.Ready || f.Desired() == 0 {
			return v, writes, err
		}
		f = r.counted(f)
		pods := r.podsAt(step, f)
		v := f.JudgeNew(pods, r.MinReady(), r.afterOldPods(f, clock))
		switch {
		case v.State == readiness.Ready || !f.Current():
			return v, nil, nil
		case r.leaving.takesRoom(ctx, r.driver.Cluster, clock.Now) && noRoom(f) && v.State != readiness.Failed:
			v.Reason = r.leaving.String() // and so no old pod is given up, and nothing is dropped
			v.Allowance = v.Allowance.With(readiness.ToStop(r.Next.Spec.Template.Spec))
			return v, nil, nil
		}
		r.crowded = r.crowded || noRoom(f)
		return v, holdFor(r.Workload, r.conceded).advance(f, pods, clock.Now).on(r.Key()), nil
	})
	return r.switching(goal.OrYielding(r.yield), true)
}

// Pods returns the pods that have the new template and are staying: those that
// can be tested, and those that cannot yet. While there is a preview pod, it is
// the only one.
func (r *Rollout) Pods(ctx context.Context) (ready, starting []*corev1.Pod, err error) {
	var pods []*corev1.Pod
	condition := corev1.PodReady
	switch {
	case r.preview != nil:
		var pod *corev1.Pod
		if pod, err = r.driver.Cluster.Pod(ctx, r.preview); pod != nil {
			pods, condition = []*corev1.Pod{pod}, corev1.ContainersReady
		}
	case r.written:
		var f readiness.Fleet
		f, err = r.fleet(ctx)
		pods = f.New
	}
	for _, pod := range pods {
		if readiness.Lasted(pod, condition, r.Warmup, time.Now()) {
			ready = append(ready, pod)
		} else if !readiness.Terminating(pod) {
			starting = append(starting, pod)
		}
	}
	return ready, starting, err
}

// OldPods returns the pods that serve and lack the new template.
func (r *Rollout) OldPods(ctx context.Context) ([]*corev1.Pod, error) {
	f, err := r.fleet(ctx)
	if err != nil {
		return nil, err
	}
	old := f.Old
	if r.Reconfigured || !r.written && !readiness.SameTemplate(f.Spec.Template, r.Next.Spec.Template) {
		old = f.Pods()
	}
	return lists.Filter(old, readiness.Serving), nil
}

// Written reports whether the workload has been given its new template.
func (r *Rollout) Written() bool { return r.written }

// Done reports whether the rollout has ended, and the workload is ready.
func (r *Rollout) Done(ctx context.Context) bool {
	s, err := r.driver.Cluster.Look(ctx, r.Key())
	if !r.written || r.held != nil || r.resizing || err != nil || s.Object == nil {
		return false
	}
	ready := readiness.Judge(s, r.Policy, readiness.Clock{Now: time.Now()}).State == readiness.Ready
	return ready && !r.stillHeld(readiness.NewFleet(s))
}

// Share counts the workload's new and old pods, and how many it wants.
func (r *Rollout) Share(ctx context.Context) report.Workload {
	share := report.Workload{Resource: r.Key().String(), Stepped: r.Stepped(), Note: r.Note, Replicas: r.Replicas, SurgedTo: r.surgedTo}
	if !r.written {
		share.OldPods = new(0)
		if r.Fleet != nil {
			share.OldPods = new(readiness.Count(r.Fleet.Pods(), readiness.Staying))
		}
	} else if f, err := r.fleet(ctx); err == nil {
		share.Replicas = f.Desired()
		share.NewPods, share.OldPods = readiness.Count(f.New, readiness.Staying), new(readiness.Count(f.Old, readiness.Staying))
	}
	return share
}

// hadPods reports whether the run found the workload with any pod.
func (r *Rollout) hadPods() bool { return r.Fleet != nil && len(r.Fleet.Pods()) > 0 }
