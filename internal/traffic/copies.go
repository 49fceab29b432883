package traffic

import (
	"context"
	"maps"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// side says which of a workload's pods a copy leads to.
type side string

const (
	oldPods side = "old"
	newPods side = "new"
)

// copyKey names a copy of a Service. A later run finds a split route by these names, so never change them.
func copyKey(service manifest.Key, pods side) manifest.Key {
	const room = 63 - len("-old-") - 6
	service.Name = service.Name[:min(len(service.Name), room)] + "-" + string(pods) + "-" + manifest.Tag(service.Namespace, service.Name)[:6]
	return service
}

// notCopied fits the annotations that would have a copy scraped, given an address of its own, or taken for an object of the release.
var notCopied = regexp.MustCompile(`^(prometheus\.io|ad\.datadoghq\.com|tailscale\.com|getambassador\.io|consul\.hashicorp\.com|` +
	`(meta\.)?helm\.sh|kubectl\.kubernetes\.io|argocd\.argoproj\.io|progressive-helm\.io)/`)

// copyOf returns a Service for those of another's pods that have one template hash. The copy has the original's annotations,
// in which gateways keep their settings, but none of its labels, by which scrapers find a Service. Beside it comes the
// error with which the cluster would deny the copy.
func copyOf(ctx context.Context, c cluster.DryRunner, service *corev1.Service, w *plan.Workload, pods side, hash, tag string) (*unstructured.Unstructured, error) {
	annotations := labels.Merge(service.Annotations, nil)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return notCopied.MatchString(key) || cluster.Publishes(key) })
	annotations[manifest.DrainAnnotation] = w.Split.Drain.String() // for a run that has no journal
	bare := &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: copyKey(plan.ServiceKey(service), pods).Name, Annotations: annotations,
			Labels:          map[string]string{manifest.TemporaryLabel: tag, manifest.CopyOfLabel: service.Name},
			OwnerReferences: []metav1.OwnerReference{rollout.OwnedBy(w)},
		},
		Spec: manifest.InnerSpec(service),
	}
	bare.Spec.Selector = labels.Merge(service.Spec.Selector, labels.Set{w.Next.RevisionLabel(): hash})
	bare.Spec.SessionAffinity, bare.Spec.SessionAffinityConfig = service.Spec.SessionAffinity, service.Spec.SessionAffinityConfig
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		bare.Spec.ClusterIP = corev1.ClusterIPNone
	}
	return cluster.Admissible(ctx, c, manifest.From(bare), service)
}

// TryCopy returns the error with which the cluster would refuse a copy of one of a workload's Services.
func TryCopy(ctx context.Context, c cluster.DryRunner, service *corev1.Service, w *plan.Workload, tag string) error {
	_, err := copyOf(ctx, c, service, w, newPods, "unknown", tag)
	return err
}

func portsOf(service *corev1.Service) []int32 {
	return lists.Map(service.Spec.Ports, func(p corev1.ServicePort) int32 { return p.Port })
}

// Divided returns a route as a workload's traffic steps will have it, with the most backends and the largest weights.
func Divided(route *unstructured.Unstructured, w *plan.Workload) *unstructured.Unstructured {
	d := planned(w, whole, func(service manifest.Key, pods side) string { return copyKey(service, pods).Name })
	if w.Split.Header {
		d.revision = "1"
	}
	return d.divide(route)
}

// Leads reports whether a route has any requests for a workload's traffic steps to divide.
func Leads(route *unstructured.Unstructured, w *plan.Workload) bool {
	return !equality.Semantic.DeepEqual(route, Divided(route, w))
}

// Pending returns a route as the pending revision shows it. Helm writes a route's rules only if they differ between
// two revisions, so these must differ from any chart's for `helm rollback` to end a split. They name each Service
// twice, and no copy, and so do no harm if `helm rollback` deploys the pending revision itself.
func Pending(route *unstructured.Unstructured, w *plan.Workload) *unstructured.Unstructured {
	return planned(w, whole/2, func(service manifest.Key, _ side) string { return service.Name }).divide(route)
}

func planned(w *plan.Workload, percent int, name func(manifest.Key, side) string) division {
	d := division{copies: map[manifest.Key]pair{}, weighting: weighting{percent: percent}}
	for _, service := range w.SplitServices() {
		key := plan.ServiceKey(service)
		d.copies[key] = pair{old: name(key, oldPods), new: name(key, newPods), ports: portsOf(service)}
	}
	return d
}
