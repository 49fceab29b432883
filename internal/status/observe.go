package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// observation is what one look at a release shows. The zero value is no release.
type observation struct {
	phase state.Phase
	// These are of the latest revision.
	revision            int
	status, description string
	resources           []observed
}

// observed is one resource in an observation.
type observed struct {
	cluster.Finding
	policy          readiness.Policy
	missing, denied bool
	// waiting is set if only a pause keeps the resource from being new and ready.
	waiting bool
}

func (in *inspection) observe(ctx context.Context) (observation, error) {
	phase, err := in.phase(ctx)
	if phase == state.Absent || err != nil {
		return observation{}, err
	}
	latest, paused := in.found.Latest, in.found.Pause.BegunWorkloads()
	seen := observation{phase, latest.Number, latest.Status(), latest.Description(), make([]observed, len(latest.Resources))}
	return seen, cluster.Each(ctx, latest.Resources, func(i int, resource manifest.Resource) (err error) {
		seen.resources[i], err = in.observeResource(ctx, i, resource, paused[resource.Key()].Hold)
		return err
	})
}

// phase classifies the release by the records as they were last read, and by the lock as it is now.
func (in *inspection) phase(ctx context.Context) (state.Phase, error) {
	phase := in.Phase(ctx, in.found)
	if phase == state.Abandoned && !in.abandoned {
		// The run may have ended or paused the revision, and then unlocked, since the records were read.
		before := in.found.Revision
		if err := in.read(ctx); err != nil {
			return state.Absent, err
		}
		in.found.Locked = in.found.Revision != before
		phase = in.found.Classify(time.Now())
	}
	in.abandoned = phase == state.Abandoned
	return phase, nil
}

func (in *inspection) observeResource(ctx context.Context, i int, resource manifest.Resource, hold *rollout.PausedHold) (observed, error) {
	o := observed{Finding: cluster.Finding{Key: resource.Key(), Source: resource.Source}, policy: in.policies[i], denied: in.denied[i]}
	if o.denied {
		return o, nil
	}
	subject, err := in.Cluster.LookBatched(ctx, o.Key)
	if apierrors.IsForbidden(err) {
		in.denied[i], o.denied = true, true
		in.Report.Warn("%s objects were not checked, as they may not be read", o.Key.Kind)
	} else if err != nil {
		return o, fmt.Errorf("reading %s: %w", o.Key, err)
	}
	o.Verdict = readiness.Glance(subject, o.policy, time.Now())
	o.missing = subject.Object == nil || subject.Deleted
	live, _ := subject.Object.(*unstructured.Unstructured)
	if _, isSplit := traffic.SplitOf(live, resource.Unstructured); isSplit && o.State == readiness.Ready {
		o.Reason = "until the rollout ends, a traffic step has this route lead to temporary Services"
	}
	switch {
	case hold != nil && !o.missing:
		o.Verdict = hold.Glance(readiness.NewFleet(subject), time.Now())
		o.waiting = o.State == readiness.Ready
	case hold != nil:
		o.missing = false // no point of the rollout excuses a held workload's absence
	case in.found.Pause == nil:
	case (o.missing || o.Key.IsWorkload() && o.State == readiness.Ready) && slices.Contains(in.found.Pause.Unwritten, o.Key):
		o.Verdict, o.waiting = readiness.Verdict{Reason: unwritten(o, subject)}, true
	case o.missing && o.State == readiness.Failed:
		o.Verdict = readiness.Verdict{Reason: "it was deleted during the pause"}
	}
	return o, nil
}

// unwritten describes a resource that a paused rollout has yet to write. A preview pod may have tried its template.
func unwritten(o observed, subject readiness.Subject) string {
	if o.missing {
		return "not created yet"
	}
	old := readiness.Count(readiness.NewFleet(subject).Pods(), readiness.Staying)
	return "not updated yet, with " + report.Pods(report.Workload{OldPods: &old})
}
