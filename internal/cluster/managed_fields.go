package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Patched reports whether an object has fields that we, or Helm 3, have set. To the server, a
// manager that patches and one that applies are strangers, although they have one name.
func Patched(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return ours(e) && !applied(e) })
}

// LastWritten returns when, by the API server's clock, we or Helm last set one of an object's fields.
// The server notes no time for a write that only removes fields.
func LastWritten(live *unstructured.Unstructured) (last time.Time) {
	for _, e := range lists.Filter(live.GetManagedFields(), ours) {
		if e.Time != nil && e.Time.After(last) {
			last = e.Time.Time
		}
	}
	return last
}

func ours(e metav1.ManagedFieldsEntry) bool { return e.Manager == FieldManager && e.Subresource == "" }

func applied(e metav1.ManagedFieldsEntry) bool {
	return ours(e) && e.Operation == metav1.ManagedFieldsOperationApply
}

// MarkApplied makes a live object that was patched look as if form had been applied on the server
// side: our manager owns just the form's fields. It changes only managedFields.
func (c *Client) MarkApplied(ctx context.Context, form, live *unstructured.Unstructured) error {
	const tries = 5
	for try := 1; live != nil && Patched(live); try++ {
		entries, err := c.entriesIfApplied(ctx, form, live)
		if err != nil {
			return err
		}
		const path = "/metadata/managedFields"
		patch, err := json.Marshal([]operation{{"test", path, live.GetManagedFields()}, {"replace", path, entries}})
		if err != nil {
			return err
		}
		// The test fails if someone has written meanwhile.
		if _, err := c.Patch(ctx, form, types.JSONPatchType, patch); !apierrors.IsInvalid(err) || try == tries {
			return IgnoreAbsent(err)
		}
		if live, err = c.GetLike(ctx, form); err != nil {
			return err
		}
	}
	return nil
}

// entriesIfApplied has the server work out, in a dry run, which fields a form has. Some forms can
// be patched but not applied, such as one that sets a variable twice. Then all that we have set counts.
func (c *Client) entriesIfApplied(ctx context.Context, form, live *unstructured.Unstructured) ([]metav1.ManagedFieldsEntry, error) {
	api, err := c.resourceOf(form)
	if err != nil {
		return nil, err
	}
	tried, err := api.Apply(ctx, form.GetName(), form, metav1.ApplyOptions{FieldManager: FieldManager, Force: true, DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		return append(lists.Filter(tried.GetManagedFields(), applied), slices.DeleteFunc(live.GetManagedFields(), ours)...), nil
	}
	folded := live.DeepCopy()
	err = csaupgrade.UpgradeManagedFields(folded, sets.New(FieldManager), FieldManager)
	return folded.GetManagedFields(), err
}
