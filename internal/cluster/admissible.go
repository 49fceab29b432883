package cluster

import (
	"context"
	"maps"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
)

// DryRunner returns the error with which the server would refuse a new object.
type DryRunner interface {
	TryCreate(context.Context, *unstructured.Unstructured) error
}

// publishing fits the annotations that would send users to a temporary object, whatever a policy asks for.
var publishing = regexp.MustCompile(`^(external-dns\.|cloud\.google\.com/neg)`)

// Publishes reports whether an annotation is one of those.
func Publishes(annotation string) bool { return publishing.MatchString(annotation) }

// Admissible gives a temporary object those of its original's labels and annotations without which the
// cluster denies it, and no others, which would attract load balancers, scrapers and sidecars. If none
// help, it also returns the error of the dry run.
func Admissible(ctx context.Context, c DryRunner, bare *unstructured.Unstructured, original metav1.Object) (*unstructured.Unstructured, error) {
	err := c.TryCreate(ctx, bare)
	if !errtext.Denied(err) {
		return bare, err
	}
	allLabels, annotations := labels.Merge(original.GetLabels(), bare.GetLabels()), labels.Merge(nil, bare.GetAnnotations())
	dressed := func() *unstructured.Unstructured {
		o := bare.DeepCopy()
		o.SetLabels(allLabels)
		o.SetAnnotations(annotations)
		return o
	}
	try := func() error { return c.TryCreate(ctx, dressed()) }
	if err = try(); err != nil {
		maps.Copy(annotations, original.GetAnnotations())
		maps.DeleteFunc(annotations, func(key, _ string) bool { return Publishes(key) })
		err = try()
	}
	if err != nil {
		return dressed(), err
	}
	for _, entries := range []map[string]string{allLabels, annotations} {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if value := entries[key]; bare.GetLabels()[key]+bare.GetAnnotations()[key] == "" {
				if delete(entries, key); try() != nil {
					entries[key] = value
				}
			}
		}
	}
	return dressed(), nil
}
