package release

import (
	"cmp"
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
	schema strategicpatch.LookupPatchMeta // nil for a JSON merge patch
}

// diff makes the patch that Helm 3 would send, unless that would not do what is meant. A built-in
// kind gets a three-way merge: what the chart sets is set, what it no longer sets is removed, and
// what others have added stays. A custom resource gets only what changed between the two revisions,
// unless it is being adopted.
func diff(previous, next, live *unstructured.Unstructured) (p patch, err error) {
	adopting := previous == nil
	previous, next = asStored(cmp.Or(previous, next), next)
	if adopting || schemaOf(next) != nil {
		p, err = threeWay(previous, next, live)
	} else {
		p, err = mergePatch(previous, next)
	}
	if err != nil {
		return patch{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return p, nil
}

// schemaOf returns nil for a custom resource.
func schemaOf(o *unstructured.Unstructured) strategicpatch.LookupPatchMeta {
	typed, err := scheme.Scheme.New(o.GroupVersionKind())
	if err != nil {
		return nil
	}
	return strategicpatch.PatchMetaFromStruct{T: reflect.TypeOf(typed).Elem()}
}

// threeWay makes the patch of a three-way merge. Where a list repeats a merge key, no strategic merge
// patch can say which item is meant. Then the merge is made here, and the patch has such lists whole.
func threeWay(previous, next, live *unstructured.Unstructured) (patch, error) {
	schema, keys := schemaOf(next), standIns{}
	previous, next, result := previous.DeepCopy(), next.DeepCopy(), live.DeepCopy()
	if schema != nil {
		keys.assign(forms{previous.Object, next.Object, result.Object}, schema)
	}
	from, errFrom := json.Marshal(previous.Object)
	to, errTo := json.Marshal(next.Object)
	now, errNow := json.Marshal(result.Object)
	if err := errors.Join(errFrom, errTo, errNow); err != nil {
		return patch{}, err
	}
	if schema == nil {
		data, err := jsonmergepatch.CreateThreeWayJSONMergePatch(from, to, now)
		return patch{kind: types.MergePatchType, data: data}, err
	}
	data, err := strategicpatch.CreateThreeWayMergePatch(from, to, now, schema, true)
	strategic := patch{kind: types.StrategicMergePatchType, data: data, schema: schema}
	if err != nil || len(keys) == 0 {
		return strategic, err
	}
	if result, err = strategic.applyTo(result); err != nil {
		return patch{}, err
	}
	keys.restore(result.Object)
	return mergePatch(live, result)
}

// merged returns the result of a three-way merge.
func merged(previous, next, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	p, err := threeWay(previous, next, live)
	if err != nil {
		return nil, err
	}
	return p.applyTo(live)
}

// mergePatch makes the JSON merge patch that takes one object to another.
func mergePatch(before, after *unstructured.Unstructured) (patch, error) {
	from, errFrom := json.Marshal(before.Object)
	to, errTo := json.Marshal(after.Object)
	data, err := jsonpatch.CreateMergePatch(from, to)
	return patch{kind: types.MergePatchType, data: data}, cmp.Or(errFrom, errTo, err)
}

// Reversal returns the JSON merge patch that takes back a write, given the object after it and
// before. It leaves out a workload's spec, which a rollback restores whole.
func Reversal(after, before *unstructured.Unstructured) (json.RawMessage, error) {
	after, before = content(after), content(before)
	if manifest.KeyOf(before).IsWorkload() {
		after.Object["spec"] = before.Object["spec"]
	}
	p, err := mergePatch(after, before)
	return p.data, err
}

// ErrMalformed says that a resource does not have the shape of its kind.
var ErrMalformed = errors.New("the manifest cannot be merged with the live object")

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
