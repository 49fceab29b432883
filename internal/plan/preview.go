package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// PreviewPod is the decision on a workload's preview.
type PreviewPod struct {
	// Skip says why there is none.
	Skip string
	// Labels are the pod's labels.
	Labels map[string]string
	// Exposed names a Service whose load balancer may send it traffic.
	Exposed string
	// ForRequests is set if no test needs the pod, and ForConfig if the pod is there to try changed configuration.
	ForRequests, ForConfig bool
}

// PreviewIsIdle reports whether a preview pod would have no test, no request and no configuration to try.
func (w *Workload) PreviewIsIdle() bool {
	return w.Preview.ForRequests && !w.Preview.ForConfig && w.Requests() == nil
}

func planPreview(w *Workload, around relatedObjects) PreviewPod {
	if why := cannotPreview(w, around); why != "" {
		return PreviewPod{Skip: why}
	}
	preview := PreviewPod{Labels: maps.Clone(w.Next.Spec.Template.Labels)}
	// A load balancer that addresses pods ignores their readiness. The only way to
	// hide from it is not to be selected.
	for _, service := range w.Services {
		selected := labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(preview.Labels))
		if !selected || !around.balanced(service) && !w.awaitsBalancer() {
			continue
		}
		keys := slices.Sorted(maps.Keys(service.Spec.Selector))
		keys = slices.DeleteFunc(keys, func(key string) bool { return around.policyMentions(w.GetNamespace(), key) })
		if len(keys) == 0 {
			preview.Exposed = service.Name
			continue
		}
		preview.Labels[keys[0]] = "progressive-helm-preview"
	}
	return preview
}

func cannotPreview(w *Workload, around relatedObjects) string {
	if !w.Key().Is(manifest.Deployment) {
		return "only a Deployment can have one"
	}
	if why := noSecondPod(w, around); why != "" {
		return why
	}
	if w.NoSurge {
		return "the chart allows no extra pod"
	}
	for _, service := range w.Services {
		if service.Spec.PublishNotReadyAddresses {
			return fmt.Sprintf("Service/%s sends traffic to pods that are not ready", service.Name)
		}
	}
	return ""
}

// noSecondPod says why a new pod may be unable to start beside an old one, or returns "".
func noSecondPod(w *Workload, around relatedObjects) string {
	if claim := around.exclusiveClaim(w.Next); claim != "" {
		return fmt.Sprintf("claim %s is not meant for two pods at once", claim)
	}
	if pod := w.Next.Spec.Template.Spec; pod.HostNetwork || slices.ContainsFunc(ports(pod), func(p corev1.ContainerPort) bool { return p.HostPort != 0 }) {
		return "it listens on its node's ports"
	}
	return ""
}

// dropIdlePreviews skips each preview that would have no use, as a preview pod is real, and reads queues.
func dropIdlePreviews(workloads []*Workload, tests []Test) {
	possible := previewable(workloads)
	due, _ := Due(tests, possible, true)
	for _, w := range workloads {
		if w.Stepped() && possible[w.Key()] && !addressed(w, due) {
			w.previewOnlyForRequests("no test or request is known to reach a preview pod")
		}
	}
}

func (w *Workload) previewOnlyForRequests(whyNoTest string) {
	if w.Preview.ForRequests = true; w.PreviewIsIdle() {
		w.Preview = PreviewPod{Skip: whyNoTest}
	}
}

// previewable marks the workloads that can have a new pod at the preview step.
func previewable(workloads []*Workload) map[manifest.Key]bool {
	possible := map[manifest.Key]bool{}
	for _, w := range workloads {
		possible[w.Key()] = w.Renamed || w.Stepped() && w.Steps[0].Kind == Preview && w.Preview.Skip == ""
	}
	return possible
}

func (s relatedObjects) policyMentions(namespace, label string) bool {
	return slices.ContainsFunc(s.policies, func(p *networkingv1.NetworkPolicy) bool { return p.Namespace == namespace && quotes(p.Spec, label) })
}

// quotes reports whether the word is a key or a value anywhere in a spec.
func quotes(spec any, word string) bool {
	data, err := json.Marshal(spec)
	return err == nil && strings.Contains(string(data), `"`+word+`"`)
}
