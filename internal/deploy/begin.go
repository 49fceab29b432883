package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// errStranded marks a failure after which the revision may be left pending.
var errStranded = errors.New("the revision may be left pending")

// unbegun returns the outcome of a run that an error has kept from changing any object.
func unbegun(ctx context.Context, err error) report.Outcome {
	if errors.Is(err, errStranded) {
		return unended(causeOf(ctx, err))
	}
	return report.Refused
}

// begin makes the first writes, and ends by storing the revision as pending.
func (d *deployment) begin(ctx context.Context) error {
	if err := d.layGround(ctx); err != nil {
		return err
	}
	if err := d.endLatest(ctx); err != nil {
		return err
	}
	d.claim(d.revision, d.options.Keep)
	if err := d.release.Begin(d.revision, d.purpose(), d.HistoryMax); cluster.Unreached(err) {
		return errors.Join(err, errStranded)
	} else if err != nil {
		return err
	}
	err := d.saveJournal(ctx, d.revision, d.journal)
	if err == nil && d.held != nil {
		err = d.release.SaveManifest(d.revision, d.held)
	}
	if err != nil && d.release.Forget(d.revision) != nil {
		return errors.Join(err, errStranded)
	} else if err != nil {
		return err
	}
	d.report.Update(func(r *report.Report) { r.Revision, r.Changed = d.revision.Number, d.plan.Changed })
	return nil
}

// endLatest does what a dead run has left undone about the revision before this one.
func (d *deployment) endLatest(ctx context.Context) error {
	latest := d.history.Latest
	switch {
	case latest == nil:
		return nil
	case !d.takesOver:
		d.resumeCommit(ctx, latest, d.revision.Resources)
		return nil
	}
	if err := d.hooksOf(latest).Settle(ctx, d.release.Began(ctx, latest)); err != nil {
		return err
	}
	if err := d.mayEnd(latest); err != nil {
		return err
	}
	return d.release.Save(latest)
}

// heldResources returns what the cluster may hold while the rollout is under
// way, or nil if that is just the chart's own resources.
func (d *deployment) heldResources() ([]manifest.Resource, error) {
	resources := slices.Clone(d.revision.Resources)
	for _, drop := range d.plan.Dropped {
		resources = append(resources, drop.Resource)
	}
	differs := len(d.plan.Dropped) > 0
	for _, layer := range d.layers {
		for _, r := range layer.stepped {
			held, err := r.Held()
			if err != nil {
				return nil, err
			}
			resources[slices.IndexFunc(resources, func(other manifest.Resource) bool { return other.Key() == r.Key() })] = held
			differs = true
		}
	}
	if !differs {
		return nil, nil
	}
	return resources, nil
}

// layGround makes what must be there before the revision is: the namespace and
// crds/. Neither belongs to the release, and neither is ever removed.
func (d *deployment) layGround(ctx context.Context) error {
	if d.lock == nil {
		if err := d.moveIn(ctx); err != nil {
			return err
		}
		if history, err := d.release.History(); err != nil || history.Latest != nil {
			return cmp.Or[error](err, report.Errorf(report.Locked, "another run has installed release %s meanwhile", d.release.Name).Try("run this again"))
		}
	}
	return d.installCRDs(ctx)
}

// moveIn makes the release's namespace, and takes the lock in it.
func (d *deployment) moveIn(ctx context.Context) error {
	name := d.release.Namespace
	namespace, err := manifest.From(&corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}},
	})
	if err == nil {
		_, err = d.cluster.Create(ctx, namespace)
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating namespace %s: %w", name, err)
	}
	return d.takeLock(ctx)
}

func (d *deployment) installCRDs(ctx context.Context) error {
	var created []manifest.Resource
	for _, crd := range d.crds {
		// Reading first lets someone who may not create CRDs use those that exist.
		if live, _ := d.cluster.Get(ctx, crd.Key()); live != nil {
			continue
		}
		if _, err := d.cluster.Create(ctx, crd.Unstructured); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating %s from %s: %w", crd.Key(), crd.Source, err)
		}
		d.report.Info("created %s from crds/", crd.Key())
		created = append(created, crd)
	}
	return d.cluster.AwaitKinds(ctx, created)
}
