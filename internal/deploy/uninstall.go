package deploy

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// UninstallOptions is everything that `uninstall` can be told.
type UninstallOptions struct {
	Target

	IgnoreNotFound, KeepHistory bool
	Description                 string
}

// removal is one run of `uninstall`. Each part of it can be done twice.
type removal struct {
	*run

	options UninstallOptions
	history release.History
}

// Uninstall deletes a release from its last layer to its first, each once those after it
// have gone.
func Uninstall(ctx context.Context, options UninstallOptions, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	ctx, r, err := connect(ctx, options.Target, recorder)
	if err != nil {
		return report.Refused, causeOf(ctx, err)
	}
	defer r.close(ctx)
	u := &removal{run: r, options: options}
	if err = r.takeLock(ctx); err == nil {
		u.history, err = r.historyAfterHelm(ctx, r.LockTimeout)
	}
	_, resumes := errors.AsType[uninstallingError](err)
	switch latest := u.history.Latest; {
	case err != nil && !resumes && !apierrors.IsNotFound(err):
		return report.Refused, causeOf(ctx, err)
	case latest == nil && !options.IgnoreNotFound:
		return report.Refused, r.errNoRelease().Try("or pass --ignore-not-found")
	case latest == nil, latest.Uninstalled() && options.KeepHistory:
		return report.NothingToDo, nil
	}

	if u.history.Latest.Ours() {
		// Its record must not keep the holds, as it may be rolled back to.
		held, err := r.unfinished(ctx, u.history, wholly)
		if err == nil && held.journal.Pause != nil {
			err = r.endPause(ctx, u.history.Latest, held.journal)
		}
		if err != nil {
			return report.Refused, causeOf(ctx, err)
		}
		u.history.Latest = held.failed
	}

	if err := u.uninstall(ctx); err != nil {
		cause := causeOf(ctx, err)
		r.next("run `%s` again", r.command("uninstall"))
		if cause.Code == report.HookFailed {
			cause.Try("to go on without the hooks, pass --no-hooks")
		}
		return unended(cause), cause
	}
	return report.Uninstalled, nil
}

func (u *removal) uninstall(ctx context.Context) error {
	latest := u.history.Latest
	u.report.Update(func(r *report.Report) { r.Chart, r.Revision, r.Changed = latest.Chart(), latest.Number, true })
	u.report.Heading("Uninstalling %s from %s: %s", u.release.Name, u.release.Namespace, latest.Chart())
	var home []manifest.Key
	if !latest.Uninstalled() {
		keys := u.deletable()
		// The release's own Namespace would take its records and its lock along.
		own := manifest.NewKey(manifest.Namespace, "", u.release.Namespace)
		if i := slices.Index(keys, own); i >= 0 {
			home, keys = []manifest.Key{own}, slices.Delete(keys, i, i+1)
		}
		if err := u.dismantle(ctx, keys); err != nil {
			return err
		}
	}
	if err := u.endRecords(); err != nil {
		return err
	}
	_, err := u.deleteAndNote(ctx, home)
	return err
}

// deletable goes by the stored manifest, as Helm does, where any resource policy keeps an object.
func (u *removal) deletable() []manifest.Key {
	var keys []manifest.Key
	for _, resource := range inService(u.history) {
		if _, kept := resource.Annotation(manifest.PolicyAnnotation); kept {
			u.report.Update(func(r *report.Report) { r.Left = append(r.Left, resource.Key().String()+keptByPolicy) })
		} else {
			keys = append(keys, resource.Key())
		}
	}
	return keys
}

func (u *removal) dismantle(ctx context.Context, keys []manifest.Key) error {
	latest := u.history.Latest
	layers := u.orderOf(latest)
	u.warnOfDependents(ctx, latest, nil)
	// They have passed if the status is stored, and may need what has gone since.
	if !latest.Uninstalling() {
		if _, err := u.runHooks(ctx, latest, manifest.PreDelete); err != nil {
			return err
		}
		if err := u.release.BeginUninstall(latest); err != nil {
			return err
		}
	}
	u.cleanUp(ctx, release.History{}, latest)
	for _, batch := range teardown(layers, keys) {
		deleted, err := u.deleteAndNote(ctx, batch)
		if err != nil {
			return err
		}
		// What runs may need an earlier layer in order to stop. What does not can only be slow.
		slow := slices.DeleteFunc(slices.Clone(deleted), mustGo)
		if err := u.cluster.AwaitGone(ctx, u.Timeout, slices.DeleteFunc(deleted, func(key manifest.Key) bool { return !mustGo(key) })...); err != nil {
			return err
		}
		u.awaitGone(ctx, slow)
	}
	_, err := u.runHooks(ctx, latest, manifest.PostDelete)
	return cmp.Or(err, context.Cause(ctx))
}

func mustGo(key manifest.Key) bool { return key.RunsPods() || key.Custom() }

// teardown sorts objects into batches, each of which has gone before the next is deleted.
// Within a layer, custom resources go before the pods that may have to finalize them, and
// those before what they read.
func teardown(o order.Order, keys []manifest.Key) [][]manifest.Key {
	release.SortForUninstall(keys)
	var batches [][]manifest.Key
	for _, layers := range o.Backward(keys) {
		var parts [3][]manifest.Key
		for _, key := range layers {
			part := 1
			if key.Custom() {
				part = 0
			} else if order.Configures(key) {
				part = 2
			}
			parts[part] = append(parts[part], key)
		}
		batches = append(batches, parts[:]...)
	}
	return slices.DeleteFunc(batches, func(batch []manifest.Key) bool { return batch == nil })
}

func (u *removal) deleteAndNote(ctx context.Context, keys []manifest.Key) ([]manifest.Key, error) {
	deleted, left, err := u.delete(ctx, keys)
	u.report.Update(func(r *report.Report) { r.Left = append(r.Left, left...) })
	return deleted, err
}

func (u *removal) endRecords() error {
	if u.options.KeepHistory {
		return u.release.EndUninstall(u.history, cmp.Or(u.options.Description, "Uninstallation complete"))
	}
	if err := u.release.Purge(u.history); err != nil {
		return err
	}
	u.report.Update(func(r *report.Report) { r.Revision = 0 })
	return nil
}
