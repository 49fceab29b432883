package manifest

import (
	"bytes"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Edit is a field of a live object that a person has set, as its managedFields tell.
type Edit struct {
	// By is the tool, such as kubectl-edit.
	By    string
	path  fieldpath.Path
	value any
}

// ByHand reports whether an entry is of a tool that people use. Controllers also change a
// release's objects, and Helm has always written over them.
func ByHand(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource != "status" && (strings.HasPrefix(entry.Manager, "kubectl") || entry.Manager == "oc" || entry.Manager == "k9s")
}

// Edits returns the fields that were last set by hand. The object may be nil.
func Edits(live *unstructured.Unstructured) []Edit {
	if live == nil {
		return nil
	}
	entries := live.GetManagedFields()
	if !slices.ContainsFunc(entries, ByHand) {
		return nil
	}
	all, owned := fieldpath.NewSet(), make([]fieldpath.Set, len(entries))
	for i, entry := range entries {
		if entry.FieldsV1 != nil && owned[i].FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil {
			all = all.Union(&owned[i])
		}
	}
	var edits []Edit
	// Whoever made a mapping stays its owner, although others have set all that is in it.
	leaves := all.Leaves()
	for i, entry := range entries {
		if !ByHand(entry) {
			continue
		}
		for path := range owned[i].Intersection(leaves).All() {
			if found, exists := at(live.Object, path); exists && !isEmptyMap(found) {
				edits = append(edits, Edit{By: entry.Manager, path: path.Copy(), value: found})
			}
		}
	}
	return edits
}

// isEmptyMap reports whether a value is a mapping from which anyone may have removed the last entry.
func isEmptyMap(found any) bool {
	fields, is := found.(map[string]any)
	return is && len(fields) == 0
}

// Field returns the edit's place, such as .spec.replicas.
func (e Edit) Field() string { return e.path.String() }

// Same reports whether two edits give one field one value.
func (e Edit) Same(other Edit) bool {
	return e.path.Equals(other.path) && reflect.DeepEqual(e.value, other.value)
}

// In reports whether an object has the edit.
func (e Edit) In(o *unstructured.Unstructured) bool {
	found, _ := at(o.Object, e.path)
	plain, name := e.plainEntry(o)
	return reflect.DeepEqual(found, e.value) && plain[name] == nil
}

// plainEntry returns where a Secret may have the stringData that overrules the edit.
func (e Edit) plainEntry(o *unstructured.Unstructured) (entries map[string]any, name string) {
	if len(e.path) != 2 || e.path[:1].String() != ".data" || e.path[1].FieldName == nil {
		return nil, ""
	}
	entries, _ = o.Object["stringData"].(map[string]any)
	return entries, *e.path[1].FieldName
}

// Edited returns a copy of an object, with the edits made to it. It leaves out those within
// an item of a list that the object lacks, unless they have made that item.
func Edited(o *unstructured.Unstructured, edits []Edit) *unstructured.Unstructured {
	o = o.DeepCopy()
	for _, e := range edits {
		if !e.fits(o, edits) {
			continue
		}
		put(o.Object, e.path, runtime.DeepCopyJSONValue(e.value))
		plain, name := e.plainEntry(o)
		delete(plain, name)
	}
	return o
}

func (e Edit) fits(o *unstructured.Unstructured, all []Edit) bool {
	for i, step := range e.path {
		if _, exists := at(o.Object, e.path[:i+1]); exists || step.Key == nil {
			continue
		}
		key := append(e.path[:i+1].Copy(), fieldpath.PathElement{FieldName: &keysOf(step)[0].Name})
		if !slices.ContainsFunc(all, func(other Edit) bool { return other.path.Equals(key) }) {
			return false
		}
	}
	return true
}

func at(part any, path fieldpath.Path) (found any, exists bool) {
	for _, step := range path {
		if step.FieldName != nil {
			fields, _ := part.(map[string]any)
			part = fields[*step.FieldName]
		} else if items, _ := part.([]any); indexOf(items, step) >= 0 {
			part = items[indexOf(items, step)]
		} else {
			return nil, false
		}
	}
	return part, part != nil
}

// put returns the part with the leaf at the path, and with whatever leads there.
func put(part any, path fieldpath.Path, leaf any) any {
	if len(path) == 0 {
		return leaf
	}
	step := path[0]
	if step.FieldName != nil {
		fields, _ := part.(map[string]any)
		if fields == nil {
			fields = map[string]any{}
		}
		fields[*step.FieldName] = put(fields[*step.FieldName], path[1:], leaf)
		return fields
	}
	items, _ := part.([]any)
	i := indexOf(items, step)
	if i < 0 {
		item := map[string]any{}
		for _, field := range keysOf(step) {
			item[field.Name] = field.Value.Unstructured()
		}
		i = len(items)
		items = append(items, item)
	}
	items[i] = put(items[i], path[1:], leaf)
	return items
}

// indexOf finds an item of a list by its value or its keys. A chart may leave out a key
// that has a default, such as a port's protocol.
func indexOf(items []any, step fieldpath.PathElement) int {
	return slices.IndexFunc(items, func(item any) bool {
		if step.Value != nil {
			return value.Equals(*step.Value, value.NewValueInterface(item))
		}
		fields, _ := item.(map[string]any)
		return step.Key != nil && !slices.ContainsFunc(keysOf(step), func(key value.Field) bool {
			return fields[key.Name] != nil && !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
		})
	})
}

func keysOf(step fieldpath.PathElement) value.FieldList {
	if step.Key == nil {
		return nil
	}
	return *step.Key
}
