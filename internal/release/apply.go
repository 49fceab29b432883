package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// The annotations by which Helm knows a release's objects.
const (
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
)

// Apply creates next, or patches the live object so that it has what next says.
// Previous is the same resource in the revision that we come from, or nil.
//
// Helm's own client cannot be cancelled or asked for a dry run, and reads each
// object three times.
func (r *Release) Apply(ctx context.Context, previous, next *unstructured.Unstructured) error {
	live, err := r.cluster.GetLike(ctx, next)
	if err != nil {
		return err
	}
	return r.apply(ctx, previous, next, live, false)
}

// ApplyOver is Apply for an object that has been read a moment ago. It reads the object again
// only if listed is nil, or the object has changed before the patch lands.
func (r *Release) ApplyOver(ctx context.Context, previous, next, listed *unstructured.Unstructured) error {
	if listed != nil {
		if err := r.apply(ctx, previous, next, listed, true); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return r.Apply(ctx, previous, next)
}

func (r *Release) apply(ctx context.Context, previous, next, live *unstructured.Unstructured, ifUnchanged bool) error {
	if err := r.checkEdits(previous, next, live); err != nil {
		return err
	}
	after, err := r.write(ctx, r.cluster, previous, next, live, ifUnchanged)
	// A workload is also written by its rollout.
	r.intact.Store(manifest.KeyOf(next), err == nil && after == live && !cluster.Patched(live) && !manifest.KeyOf(live).IsWorkload())
	return err
}

// Amend changes a live custom resource in a way that no revision has, and keeps whatever others write meanwhile.
// It reports whether it has sent a write, which it does not if the object is missing or the change makes no difference.
func (r *Release) Amend(ctx context.Context, key manifest.Key, change func(*unstructured.Unstructured) *unstructured.Unstructured) (sent bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := r.cluster.Get(ctx, key)
		if live == nil || err != nil {
			return err
		}
		p, err := mergePatch(live, change(live))
		if err != nil || p.empty() {
			return err
		}
		sent = true
		r.intact.Delete(key)
		_, err = r.cluster.PatchIf(ctx, live, p.kind, p.data, live.GetResourceVersion())
		return err
	})
	return sent, err
}

// Try returns the object as Apply would leave it. Live is nil if the object does not
// exist. If the server cannot or will not say, it returns the server's error
// beside a result worked out locally, which lacks the server's defaults.
func (r *Release) Try(ctx context.Context, previous, next, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	after, refusal := r.write(ctx, r.cluster.DryRun(), previous, next, live, false)
	if refusal != nil {
		return r.Guess(previous, next, live), refusal
	}
	return after, nil
}

// Guess is Try without the server.
func (r *Release) Guess(previous, next, live *unstructured.Unstructured) *unstructured.Unstructured {
	if live == nil {
		return next
	}
	p, err := diff(previous, r.withOwnership(next), live)
	if err != nil {
		return next
	}
	after, err := p.applyTo(live)
	if err != nil {
		return next
	}
	return after
}

func (r *Release) write(ctx context.Context, c *cluster.Client, previous, next, live *unstructured.Unstructured, ifUnchanged bool) (*unstructured.Unstructured, error) {
	next = r.withOwnership(next)
	if live == nil {
		next.SetResourceVersion("") // a chart may copy a whole object by lookup
		return c.Create(ctx, next)
	}
	previous, err := r.inVersionOf(ctx, live, previous)
	if err != nil {
		return nil, err
	}
	p, err := diff(previous, next, live)
	switch {
	case err != nil:
		return nil, err
	case p.empty() || p.changesNothing(live):
		return live, nil
	case ifUnchanged:
		return c.PatchIf(ctx, next, p.kind, p.data, live.GetResourceVersion())
	}
	return c.Patch(ctx, next, p.kind, p.data)
}

// withOwnership returns a copy that is marked as the release's.
func (r *Release) withOwnership(o *unstructured.Unstructured) *unstructured.Unstructured {
	o = o.DeepCopy()
	manifest.SetLabel(o, manifest.ManagedByLabel, "Helm")
	manifest.SetAnnotation(o, nameAnnotation, r.Name)
	manifest.SetAnnotation(o, namespaceAnnotation, r.Namespace)
	return o
}

// OtherOwner returns the name of another release that has taken the object over,
// or "".
func (r *Release) OtherOwner(live metav1.Object) string {
	name, namespace := live.GetAnnotations()[nameAnnotation], live.GetAnnotations()[namespaceAnnotation]
	if name == "" || name == r.Name && namespace == r.Namespace {
		return ""
	}
	return namespace + "/" + name
}

// CheckAdoption returns an error unless a live object that the previous revision
// lacks is marked as the release's own.
func (r *Release) CheckAdoption(live metav1.Object) error {
	if other := r.OtherOwner(live); other != "" {
		return fmt.Errorf("it belongs to release %s; rename it, or pass --take-ownership", other)
	}
	if live.GetAnnotations()[nameAnnotation] == "" || live.GetLabels()[manifest.ManagedByLabel] != "Helm" {
		return errors.New("it exists and is not managed by Helm; delete or rename it, or pass --take-ownership")
	}
	return nil
}

func (r *Release) checkEdits(previous, next, live *unstructured.Unstructured) error {
	if r.Edits == nil {
		return nil
	}
	edits := r.Edits(live)
	if len(edits) == 0 {
		return nil
	}
	after := r.Guess(previous, next, live)
	if undone := slices.DeleteFunc(edits, func(e manifest.Edit) bool { return e.In(after) }); len(undone) > 0 {
		return Edited(manifest.KeyOf(live), undone)
	}
	return nil
}

// Edited is the cause for a run that gives way to someone's edits of an object.
func Edited(key manifest.Key, edits []manifest.Edit) *report.Cause {
	return &report.Cause{
		Code: report.Conflict, Resource: key.String(), Message: fmt.Sprintf("someone has edited %s during the run", EditOf(key, edits)),
		Remedy: "ask who did, and put the change in the chart or deploy again to write over it; if the chart itself did, pass --overwrite-edits",
	}
}

// EditOf names an object, its edited fields and the tool.
func EditOf(key manifest.Key, edits []manifest.Edit) string {
	return fmt.Sprintf("%s (%s, by %s)", key, report.Some(lists.Map(edits, manifest.Edit.Field)), edits[0].By)
}

// Permanent reports whether a write's error would come again at a later try. Many would not: the
// object may need a namespace, a service account, a webhook or some quota that is about to come.
func Permanent(err error) bool {
	if meta.IsNoMatchError(err) || errors.Is(err, ErrMalformed) || apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return true
	}
	return (apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)) && !errtext.MayPassLater(err)
}

// WebhookDown reports whether a write has failed because the API server could not reach one of
// the revision's own webhooks.
func (v *Revision) WebhookDown(err error) bool {
	return err != nil && slices.ContainsFunc(v.Resources, func(r manifest.Resource) bool {
		services, _ := r.Backends()
		return slices.ContainsFunc(services, func(s manifest.Key) bool { return errtext.WebhookDown(err, s.Namespace, s.Name) })
	})
}
