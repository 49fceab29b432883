package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// problem is why a resource cannot be written. It is none if the error is nil.
type problem struct {
	manifest.Resource
	err error
}

// checkResources has the server try every write, and fills in each change's After.
func (d *deployment) checkResources(ctx context.Context, changes []plan.Change) ([]problem, error) {
	defined := manifest.Definitions(slices.Concat(d.crdsToCome(), everything(d.revision)))
	judged := d.podSecurityStays()
	problems := make([]problem, len(changes))
	return problems, cluster.Each(ctx, changes, func(i int, c plan.Change) error {
		if problems[i].Resource = c.Resource; c.Applied {
			return nil
		}
		if c.Live != nil && c.Previous == nil && !d.options.TakeOwnership {
			if problems[i].err = d.release.CheckAdoption(c.Live); problems[i].err != nil {
				changes[i].After = c.Unstructured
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
		switch {
		case d.refuses(err):
			problems[i].err = err
		case cluster.Unreached(err):
			return fmt.Errorf("checking %s: %w", c.Key(), err)
		case overQuota(err):
			d.report.Warn("%s fits only if room is made for it first: %v", c.Key(), err)
		case err != nil && !apierrors.IsAlreadyExists(err):
			d.rehearsal.unchecked(c.Key(), err)
		}
		if problems[i].err == nil && judged && makesPods(changes[i]) {
			problems[i].err = d.podRefusal(ctx, c.Resource)
		}
		return context.Cause(ctx)
	})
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

func overQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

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

// refusal lists every problem. It returns nil if there are none.
func refusal(problems []problem, versions func(schema.GroupKind) []string) error {
	problems = slices.DeleteFunc(slices.Clone(problems), func(p problem) bool { return p.err == nil })
	if len(problems) == 0 {
		return nil
	}
	var lines []string
	remedy := "correct the chart or its values"
	hint := func(applies bool, text string) {
		if applies && !strings.Contains(remedy, text) {
			remedy += "; " + text
		}
	}
	for _, p := range problems {
		why := p.err.Error()
		if served := versions(p.Key().GroupKind()); meta.IsNoMatchError(p.err) && len(served) > 0 {
			why = fmt.Sprintf("the cluster does not serve %s for this kind, but %s", p.GetAPIVersion(), strings.Join(served, ", "))
		}
		lines = append(lines, fmt.Sprintf("%s (%s): %s", p.Key(), p.Source, why))
		fixed := apierrors.IsInvalid(p.err) && unchangeable.MatchString(why)
		hint(fixed, "to change a field that is immutable, rename the object or delete it first")
		hint(fixed && p.Key().Is(manifest.Job), fmt.Sprintf(`to run a Job again whenever it changes, annotate it '%s: "true"'`, manifest.RecreateAnnotation))
		hint(denied(p.err), "or grant the permissions that are named")
	}
	return &report.Cause{
		Code:     report.Rejected,
		Message:  fmt.Sprintf("%s cannot be written:\n%s", report.Count(len(lines), "object"), strings.Join(lines, "\n")),
		Resource: problems[0].Key().String(),
		Source:   problems[0].Source,
		Remedy:   remedy,
	}
}

var unchangeable = regexp.MustCompile(`immutable|may not change|cannot change|Forbidden: `)

// together returns the first of some refusals, with the others beside it.
func together(ctx context.Context, errs ...error) error {
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) < 2 {
		return cmp.Or(errs...)
	}
	first := *causeOf(ctx, errs[0])
	for _, err := range errs[1:] {
		first.Also = append(first.Also, causeOf(ctx, err))
	}
	return &first
}
