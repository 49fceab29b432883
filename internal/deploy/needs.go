package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// askAgainEvery is how often a wait asks for what cannot be watched.
const askAgainEvery = time.Second

// keyOf finds the object that a resource needs. It is in the resource's namespace unless
// the need names another.
func (r *run) keyOf(need manifest.Need, by plan.Change) (manifest.Key, error) {
	kind, err := r.cluster.KindOf(need.Kind)
	if err != nil {
		return manifest.Key{Kind: need.Kind, Name: need.Name}, err
	}
	key := manifest.NewKey(kind, "", need.Name)
	namespaced, err := r.cluster.Namespaced(kind)
	if namespaced {
		key.Namespace = cmp.Or(need.Namespace, by.GetNamespace(), r.release.Namespace)
	}
	return key, err
}

// checkNeeds refuses a need that could never be seen to be met.
func (d *deployment) checkNeeds(ctx context.Context, changes []plan.Change) error {
	own := manifest.Index(d.revision.Resources)
	kindsToCome := len(manifest.Definitions(slices.Concat(d.crdsToCome(), d.revision.Resources))) > 0
	for _, c := range changes {
		for _, need := range c.Needs {
			key, err := d.keyOf(need, c)
			if err == nil {
				_, err = d.cluster.Look(ctx, key)
			}
			switch _, inRelease := own[key]; {
			case meta.IsNoMatchError(err) && (kindsToCome || d.rehearsal.excuses(err)):
			case meta.IsNoMatchError(err):
				return report.Errorf(report.InvalidInput, "%s, and the cluster has no kind %s", c.Cite(manifest.NeedsAnnotation), need.Kind).
					Try("correct the kind, or install its CRD first")
			case err != nil:
				return fmt.Errorf("%s: %w", c.Cite(manifest.NeedsAnnotation), err)
			case inRelease:
				return report.Errorf(report.InvalidInput, "%s, and %s is in the release itself", c.Cite(manifest.NeedsAnnotation), key).
					Try("put that in a group, and name the group in %s", manifest.DependsOnAnnotation)
			}
		}
	}
	return nil
}

// awaitNeeds waits for what the layer's resources need outside the release.
func (l *layerRun) awaitNeeds(ctx context.Context) error {
	var goals []rollout.Goal
	for _, c := range l.Changes {
		for _, need := range c.Needs {
			goal := l.d.met(need, c)
			if !slices.ContainsFunc(goals, func(other rollout.Goal) bool { return other.Key == goal.Key }) {
				goals = append(goals, goal)
			}
		}
	}
	return l.await(ctx, goals)
}

// met is the goal that an object outside the release is there, and ready.
func (r *run) met(need manifest.Need, by plan.Change) rollout.Goal {
	key, unknown := r.keyOf(need, by)
	where := ""
	if need.Namespace != "" {
		where = " in " + need.Namespace
	}
	missing := readiness.Verdict{
		Reason: fmt.Sprintf("it does not exist yet%s, and %s needs it", where, by.Key()),
		Remedy: fmt.Sprintf("create it, or correct the annotation %s in %s", manifest.NeedsAnnotation, by.Where(manifest.NeedsAnnotation)),
	}
	var asked time.Time
	goal := rollout.Goal{Key: key, Source: by.Source, Terms: readiness.Terms{Timeout: by.Policy.Timeout}}
	goal.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error) {
		if unknown != nil && clock.Now.Sub(asked) >= askAgainEvery {
			r.cluster.Rediscover()
			asked = clock.Now
			key, unknown = r.keyOf(need, by)
		}
		if unknown != nil {
			return missing, nil
		}
		s, err := r.cluster.Look(ctx, key)
		if s.Object == nil || s.Deleted || s.Object.GetDeletionTimestamp() != nil {
			return missing, err
		}
		v := readiness.Judge(s, readiness.Policy{}, clock)
		v.Reason = cmp.Or(v.Reason, "it is there")
		return v, err
	}
	return goal
}
