package release

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Footprint returns the form from which to patch an object that may have been written in several. Base
// is its form in the base revision, or nil. Each of the others may have been written or not, so they
// count as far as the live object bears them out.
func Footprint(base *unstructured.Unstructured, others []*unstructured.Unstructured, live *unstructured.Unstructured) *unstructured.Unstructured {
	nothing := &unstructured.Unstructured{}
	nothing.SetGroupVersionKind(live.GroupVersionKind())
	footprint, version, custom := nothing, live.GetAPIVersion(), schemaOf(live) == nil
	if base != nil && custom {
		// Its patch has only what differs from the footprint, which so must not claim what a failed revision has removed.
		others = append([]*unstructured.Unstructured{base}, others...)
	} else if base != nil {
		footprint, version = base, base.GetAPIVersion()
	}
	for _, form := range others {
		if form.GetAPIVersion() != live.GetAPIVersion() {
			version = form.GetAPIVersion()
		}
		form = form.DeepCopy()
		if manifest.KeyOf(form).Is(manifest.Secret) {
			foldStringData(form.Object)
		}
		keepBorneOut(form.Object, live.Object, custom)
		form.SetAPIVersion(live.GetAPIVersion())
		// A revision may have failed because the form is malformed. Then it was not written.
		if _, err := merged(form, form, form); err != nil {
			continue
		}
		if both, err := merged(nothing, form, footprint); err == nil {
			footprint = both
		}
	}
	if base != nil && custom {
		// What no revision has changed stays out of the patch, as an operator may have set it since.
		unchanged := base.DeepCopy()
		for _, form := range others {
			keepCommon(unchanged.Object, form.Object)
		}
		if both, err := merged(nothing, unchanged, footprint); err == nil {
			footprint = both
		}
	}
	footprint = footprint.DeepCopy()
	footprint.SetAPIVersion(version)
	return footprint
}

// keepBorneOut removes the fields that the live object lacks, or has with another value. A list stays,
// as a patch passes over the items that are not there. If lists are written whole, it is the live one.
func keepBorneOut(form, live fields, wholeLists bool) {
	for name, value := range form {
		_, isList := value.([]any)
		switch now := live[name]; {
		case now == nil:
			delete(form, name)
		case asFields(value) != nil:
			// An empty mapping would have the patch remove all that others have put in the live one.
			if keepBorneOut(asFields(value), asFields(now), wholeLists); len(asFields(value)) == 0 && len(asFields(now)) > 0 {
				delete(form, name)
			}
		case isList && wholeLists:
			form[name] = now
		case !isList && !sameValue(value, now):
			delete(form, name)
		}
	}
}

// keepCommon removes the fields that another form does not have alike.
func keepCommon(form, other fields) {
	for name, value := range form {
		if asFields(value) != nil && asFields(other[name]) != nil {
			keepCommon(asFields(value), asFields(other[name]))
		} else if !reflect.DeepEqual(value, other[name]) {
			delete(form, name)
		}
	}
}

// sameValue allows for the server's own spelling of a quantity.
func sameValue(written, live any) bool {
	quantity, err := resource.ParseQuantity(fmt.Sprint(written))
	return reflect.DeepEqual(written, live) || err == nil && live == quantity.String()
}
