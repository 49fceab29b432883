package fakecluster

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// byHand is the only manager whose fields managedFields tell of.
const byHand = "kubectl-edit"

// noteManager also gives a ConfigMap or Secret the time of Helm's last change.
func noteManager(next, live Object, manager string) error {
	helms := slices.DeleteFunc(slices.Clone(live.GetManagedFields()), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == byHand })
	err := noteEdits(next, live, manager)
	if kind := kindName(next); manager == "helm" && (kind == "ConfigMap" || kind == "Secret") {
		helms = []metav1.ManagedFieldsEntry{{Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, Time: new(now())}}
	}
	next.SetManagedFields(slices.Concat(next.GetManagedFields(), helms))
	return err
}

// noteEdits gives the fields that a write changes to byHand if that is the writer, and takes
// them from byHand otherwise. With no schema, a list counts as one field.
func noteEdits(next, live Object, manager string) error {
	entries := slices.DeleteFunc(slices.Clone(live.GetManagedFields()), func(e metav1.ManagedFieldsEntry) bool { return e.Manager != byHand })
	next.SetManagedFields(entries)
	if manager != byHand && len(entries) == 0 {
		return nil
	}
	edited := fieldpath.NewSet()
	for _, entry := range entries {
		if err := edited.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
			return err
		}
	}
	changed, err := changedFields(live, next)
	if err != nil {
		return err
	}
	if manager == byHand {
		edited = edited.Union(changed)
	} else {
		edited = edited.Difference(changed)
	}
	if edited.Empty() {
		next.SetManagedFields(nil)
		return nil
	}
	text, err := edited.ToJSON()
	if err != nil {
		return err
	}
	fields := &metav1.FieldsV1{}
	err = fields.UnmarshalJSON(text)
	next.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: byHand, Operation: metav1.ManagedFieldsOperationUpdate, FieldsType: "FieldsV1", FieldsV1: fields}})
	return err
}

func changedFields(before, after Object) (*fieldpath.Set, error) {
	from, err := typed.DeducedParseableType.FromUnstructured(content(before))
	if err != nil {
		return nil, err
	}
	to, err := typed.DeducedParseableType.FromUnstructured(content(after))
	if err != nil {
		return nil, err
	}
	difference, err := from.Compare(to)
	if err != nil {
		return nil, err
	}
	byServer := fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "generation"))
	return difference.Modified.Union(difference.Added).Difference(byServer), nil
}
