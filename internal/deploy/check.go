package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// checkResources has the server try every write, fills in each change's After,
// and refuses if any write would fail.
func (d *deployment) checkResources(ctx context.Context, changes []plan.Change) error {
	defined := manifest.Definitions(slices.Concat(d.crdsToCome(), everything(d.revision)))
	resources := make([]manifest.Resource, len(changes))
	problems := make([]error, len(changes))
	err := cluster.Each(ctx, changes, func(i int, c plan.Change) error {
		resources[i] = c.Resource
		if c.Live != nil && c.Previous == nil && !d.options.TakeOwnership {
			if problems[i] = d.release.CheckAdoption(c.Live); problems[i] != nil {
				return nil
			}
		}
		// The server would judge and prune it by the CRD that it has now.
		if _, toCome := defined[c.Key().GroupKind()]; toCome {
			changes[i].After = d.release.Guess(c.Previous, c.Unstructured, c.Live)
			if changes[i].Differs() {
				d.rehearsal.unchecked(c.Key(), nil)
			}
			return nil
		}
		var err error
		changes[i].After, err = d.release.Try(ctx, c.Previous, c.Unstructured, c.Live)
		if c.Recreates && c.Live != nil && changes[i].Outdated(apierrors.IsInvalid(err)) {
			changes[i].Rerun = true
			changes[i].After, err = d.release.Try(ctx, nil, c.Unstructured, nil)
		}
		if d.refuses(err) {
			problems[i] = err
		} else if err != nil && !apierrors.IsAlreadyExists(err) {
			d.rehearsal.unchecked(c.Key(), err)
		}
		return context.Cause(ctx)
	})
	return cmp.Or(err, refusal(resources, problems))
}

// checkTests refuses if the server would not create a test that is to run.
func (d *deployment) checkTests(ctx context.Context) error {
	var resources []manifest.Resource
	var problems []error
	for _, t := range plan.AtTheEnd(d.plan.Tests) {
		if !t.Runs() {
			continue
		}
		// The server checks that the name is free only once all else has passed.
		if _, err := d.cluster.DryRun().Create(ctx, t.Unstructured); d.refuses(err) {
			resources, problems = append(resources, t.Resource), append(problems, err)
		}
	}
	return cmp.Or(context.Cause(ctx), refusal(resources, problems))
}

// checkEvictions refuses if pods are to be driven by someone who may not evict them.
func (d *deployment) checkEvictions(ctx context.Context) error {
	for _, layer := range d.plan.Layers {
		for _, w := range layer.Workloads {
			if !w.Driven() || w.Fleet == nil || len(w.Fleet.Pods()) == 0 {
				continue
			}
			if _, err := d.cluster.DryRun().Evict(ctx, w.Fleet.Pods()[0]); err != nil && !d.rehearsal.excuses(err) {
				return err
			}
		}
	}
	return nil
}

func (d *deployment) refuses(err error) bool { return certain(err) && !d.rehearsal.excuses(err) }

// certain reports whether a dry run's error will come again at the real write.
// Many will not: the object may need a namespace, a service account, a webhook
// or some quota that the release is about to bring.
func certain(err error) bool {
	switch {
	case err == nil:
		return false
	case meta.IsNoMatchError(err), errors.Is(err, release.ErrMalformed), apierrors.IsInvalid(err), apierrors.IsRequestEntityTooLargeError(err):
		return true
	}
	mayPass := slices.ContainsFunc([]string{"not found", "quota", "does not support dry run", "was found"}, func(words string) bool {
		return strings.Contains(err.Error(), words)
	})
	return !mayPass && (apierrors.IsForbidden(err) || apierrors.IsBadRequest(err))
}

// refusal lists every problem, each with the resource at the same position. It
// returns nil if there are none.
func refusal(resources []manifest.Resource, problems []error) error {
	var lines []string
	var first manifest.Resource
	for i, problem := range problems {
		if problem == nil {
			continue
		}
		if lines == nil {
			first = resources[i]
		}
		lines = append(lines, fmt.Sprintf("%s (%s): %v", resources[i].Key(), resources[i].Source, problem))
	}
	if lines == nil {
		return nil
	}
	return &report.Cause{
		Code:     report.Rejected,
		Message:  fmt.Sprintf("%s cannot be written:\n%s", report.Count(len(lines), "object"), strings.Join(lines, "\n")),
		Resource: first.Key().String(),
		Source:   first.Source,
		Remedy:   "correct the chart or its values; to change a field that is immutable, rename the object or delete it first" + recreateHint(first),
	}
}

func recreateHint(r manifest.Resource) string {
	if !r.Key().Is(manifest.Job) {
		return ""
	}
	return fmt.Sprintf(`; to run a Job again whenever it changes, annotate it '%s: "true"'`, manifest.RecreateAnnotation)
}
