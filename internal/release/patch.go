package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// patch takes a live object to its next form.
type patch struct {
	kind   types.PatchType
	data   []byte
	schema strategicpatch.LookupPatchMeta // nil for a custom resource
}

// diff makes the patch that Helm 3 would send. A built-in kind gets a three-way
// merge: what the chart sets is set, what it no longer sets is removed, and what
// others have added stays. A custom resource gets only what changed between the
// two revisions, unless it is being adopted.
func diff(previous, next, live *unstructured.Unstructured) (patch, error) {
	adopting := previous == nil
	if adopting {
		previous = next
	} else if manifest.KeyOf(previous).Is(manifest.Claim) {
		// Charts look up a claim's volume once it is bound, so the first revision lacks volumeName, which cannot be unset.
		previous = previous.DeepCopy()
		unstructured.RemoveNestedField(previous.Object, "spec", "volumeName")
	}
	from, errFrom := json.Marshal(previous.Object)
	to, errTo := json.Marshal(next.Object)
	now, errNow := json.Marshal(live.Object)
	err := errors.Join(errFrom, errTo, errNow)
	if err != nil {
		return patch{}, err
	}

	p := patch{kind: types.MergePatchType}
	typed, unknown := scheme.Scheme.New(next.GroupVersionKind())
	switch {
	case unknown == nil:
		p.kind = types.StrategicMergePatchType
		if p.schema, err = strategicpatch.NewPatchMetaFromStruct(typed); err == nil {
			p.data, err = strategicpatch.CreateThreeWayMergePatch(from, to, now, p.schema, true)
		}
	case adopting:
		p.data, err = jsonmergepatch.CreateThreeWayJSONMergePatch(from, to, now)
	default:
		p.data, err = jsonpatch.CreateMergePatch(from, to)
	}
	if err != nil {
		return patch{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return p, nil
}

// ErrMalformed says that a resource does not have the shape of its kind.
var ErrMalformed = errors.New("it cannot be merged with the live object")

func (p patch) empty() bool { return string(p.data) == "{}" }

// changesNothing reports whether a custom resource is already as the patch would make it. Sending the
// patch anyway would need the resource's webhook to be up.
func (p patch) changesNothing(live *unstructured.Unstructured) bool {
	if p.schema != nil {
		return false
	}
	after, err := p.applyTo(live)
	return err == nil && reflect.DeepEqual(after.Object, live.Object)
}

// applyTo applies the patch locally, without the API server's defaults and
// validation.
func (p patch) applyTo(live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(live.Object)
	if err != nil {
		return nil, err
	}
	if p.schema != nil {
		data, err = strategicpatch.StrategicMergePatchUsingLookupPatchMeta(data, p.data, p.schema)
	} else {
		data, err = jsonpatch.MergePatch(data, p.data)
	}
	if err != nil {
		return nil, err
	}
	after := &unstructured.Unstructured{}
	return after, after.UnmarshalJSON(data)
}
