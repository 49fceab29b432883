package manifest

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Definition is the kind that a CRD brings.
type Definition struct {
	// CRD is the key of the defining object.
	CRD        Key
	Kind       schema.GroupKind
	Versions   []string
	Namespaced bool
}

// Definitions returns the kinds that the CRDs among the resources define. A
// malformed CRD defines none; the API server will say what is wrong with it.
func Definitions(resources []Resource) map[schema.GroupKind]Definition {
	definitions := map[schema.GroupKind]Definition{}
	for _, r := range resources {
		if !r.Key().Is(CRD) {
			continue
		}
		crd, err := As[apiextensionsv1.CustomResourceDefinition](r.Unstructured)
		if err != nil {
			continue
		}
		d := Definition{
			CRD:        NewKey(CRD, "", crd.Name),
			Kind:       schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind},
			Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
		}
		for _, version := range crd.Spec.Versions {
			if version.Served {
				d.Versions = append(d.Versions, version.Name)
			}
		}
		definitions[d.Kind] = d
	}
	return definitions
}
