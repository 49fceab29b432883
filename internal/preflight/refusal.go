package preflight

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const correctTheChart = "correct the chart or its values"

// refusal lists every resource that cannot be written. It returns nil if there is none.
func refusal(results []dryRun, versions func(schema.GroupKind) []string) error {
	results = lists.Filter(results, dryRun.refused)
	if len(results) == 0 {
		return nil
	}
	var lines, remedies []string
	for _, r := range results {
		why, more := r.explain(versions(r.Key().GroupKind()))
		lines, remedies = append(lines, fmt.Sprintf("%s (%s): %s", r.Key(), r.Source, why)), append(remedies, more...)
	}
	return &report.Cause{
		Code: report.Rejected, Resource: results[0].Key().String(), Source: results[0].Source,
		Message: fmt.Sprintf("%s cannot be written:\n%s", report.Count(len(lines), "object"), strings.Join(lines, "\n")),
		Remedy:  strings.Join(lists.Unique(remedies, func(remedy string) string { return remedy }), "; "),
	}
}

// refusalOffline is refusal for what any API server would refuse to decode.
func refusalOffline(resources []manifest.Resource) error {
	results := lists.Map(resources, func(r manifest.Resource) dryRun {
		if misfits(r, nil) == nil {
			return dryRun{}
		}
		return dryRun{Resource: r, err: release.ErrMalformed}
	})
	err := refusal(results, func(schema.GroupKind) []string { return nil })
	if cause, refused := errors.AsType[*report.Cause](err); refused {
		cause.Code = report.InvalidInput // no server has rejected anything
	}
	return err
}

// explain says why a write was refused, and what to do. Served has the versions in which the cluster serves the kind.
func (d dryRun) explain(served []string) (why string, remedies []string) {
	if meta.IsNoMatchError(d.err) {
		why, remedy := unserved(d.GroupVersionKind(), served)
		return why, []string{remedy}
	}
	why, remedies = d.err.Error(), []string{correctTheChart}
	add := func(applies bool, remedy string) {
		if applies {
			remedies = append(remedies, remedy)
		}
	}
	undecoded := apierrors.IsBadRequest(d.err) || apierrors.IsInvalid(d.err) || errors.Is(d.err, release.ErrMalformed)
	if found := misfits(d.Resource, d.err); undecoded && found != nil {
		why = strings.Join(lists.Map(found, func(m manifest.Misfit) string {
			return m.Says(!d.Key().Is(manifest.Secret) && !report.SecretName(m.Name))
		}), "; ")
		add(slices.ContainsFunc(found, func(m manifest.Misfit) bool { return m.Want == manifest.WantString }),
			"to make a string of a number or a boolean, put it in quotes, as `quote` does in a template")
	}
	add(errtext.Immutable(d.err), "to change a field that is immutable, rename the object or delete it first")
	add(errtext.Immutable(d.err) && d.Key().Is(manifest.Job), fmt.Sprintf(`to run a Job again whenever it changes, annotate it '%s: "true"'`, manifest.RecreateAnnotation))
	add(errtext.DeniedByRBAC(d.err), "where a permission is named, grant that")
	return why, remedies
}

// unserved explains an apiVersion and kind that the cluster does not know.
func unserved(kind schema.GroupVersionKind, served []string) (why, remedy string) {
	why = fmt.Sprintf("the cluster does not serve the kind %s in %s", kind.Kind, kind.GroupVersion())
	builtIn := scheme.Scheme.IsGroupRegistered(kind.Group) || !strings.Contains(kind.Group, ".")
	if len(served) > 0 {
		why += ", but only in " + strings.Join(lists.Map(served, func(version string) string {
			return schema.GroupVersion{Group: kind.Group, Version: version}.String()
		}), ", ")
	}
	switch {
	case builtIn && (len(served) > 0 || scheme.Scheme.Recognizes(kind)):
		return why, "update the chart, so that it uses only the APIs that this version of Kubernetes has"
	case builtIn:
		return why, "check the spelling of the kind and the apiVersion; if Kubernetes has removed that API, update the chart"
	case len(served) > 0:
		return why, fmt.Sprintf("use versions of the chart and of the CRDs of %s that go together", kind.Group)
	}
	return why, fmt.Sprintf("first install the CRDs of %s, or the operator that brings them, or else turn those objects off in the chart's values", kind.Group)
}

// misfits returns the fields of the wrong type. For a custom resource, only the server's error knows those beyond the metadata.
func misfits(r manifest.Resource, err error) []manifest.Misfit {
	into := cmp.Or(scheme.Scheme.AllKnownTypes()[r.GroupVersionKind()], reflect.TypeFor[metav1.PartialObjectMetadata]())
	found := manifest.Misfits(r.Object, into)
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if found != nil || !answered || status.ErrStatus.Details == nil {
		return found
	}
	causes := status.ErrStatus.Details.Causes
	manifest.WalkFields(r.Object, func(f manifest.Field) bool {
		for _, cause := range causes {
			if want := errtext.WantedType(cause.Message); want != "" && cause.Field == f.Path.String() {
				found = append(found, manifest.Misfit{Field: f, Want: "of type " + want})
			}
		}
		return true
	})
	return found
}
