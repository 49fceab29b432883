package readiness

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// silent lists, by group, the kinds that declare a status which their controllers
// do not write, or only if told to. No kinds means all of the group's.
var silent = map[string][]string{
	"monitoring.coreos.com":          {"ServiceMonitor", "PodMonitor", "Probe", "PrometheusRule", "ScrapeConfig", "AlertmanagerConfig"},
	"networking.istio.io":            nil,
	"security.istio.io":              nil,
	"telemetry.istio.io":             nil,
	"extensions.istio.io":            nil,
	"cilium.io":                      {"CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy"},
	"cloud.google.com":               {"BackendConfig"},
	"networking.gke.io":              {"FrontendConfig"},
	"elbv2.k8s.aws":                  {"IngressClassParams"},
	"configuration.konghq.com":       nil,
	"secrets-store.csi.x-k8s.io":     {"SecretProviderClass"},
	"metallb.io":                     nil,
	"keda.sh":                        {"TriggerAuthentication", "ClusterTriggerAuthentication"},
	"generators.external-secrets.io": nil,
}

func isSilent(key manifest.Key) bool {
	kinds, known := silent[key.Group]
	return known && (kinds == nil || slices.Contains(kinds, key.Kind))
}

// judgeCustom goes by the Ready condition, and leaves a status without one to
// kstatus. Unlike kstatus, it does not take no news for good news.
func judgeCustom(o *unstructured.Unstructured, declaresStatus bool) Verdict {
	const (
		unheard = `check that the controller of this kind runs; if none ever writes a status, annotate the resource "` + manifest.WaitAnnotation + `: never"`
		unwell  = "read the resource's status, and the log of its controller"
	)
	key, status := manifest.KeyOf(o), statusOf(o)
	ready, hasReady := findCondition(o, "Ready")
	stalled, _ := findCondition(o, "Stalled")
	issuing, _ := findCondition(o, "Issuing")
	switch {
	case len(status) == 0 && declaresStatus && !isSilent(key):
		return Verdict{Reason: "it has no status yet", Remedy: unheard}
	case stale(status, o) || ready.stale || stalled.stale && stalled.is(metav1.ConditionTrue):
		return Verdict{Reason: "its controller has not seen its latest change yet", Remedy: unheard}
	case stalled.is(metav1.ConditionTrue):
		return Verdict{State: Failed, Mendable: true, Grace: grace, Onset: stalled.since, Reason: stalled.String(), Remedy: unwell}
	case hasReady && !ready.is(metav1.ConditionTrue):
		return Verdict{Reason: ready.String(), Remedy: unwell}
	case !hasReady && (issuing.is(metav1.ConditionTrue) || declaresStatus && key.Group == "cert-manager.io"):
		// Several controllers write a Certificate's status, and Ready need not come first.
		return Verdict{Reason: "it has no Ready condition yet", Remedy: unwell}
	}
	// Charts ship resources whose status follows no convention. Helm 3 passes them.
	if result, err := kstatus.Compute(o); err == nil && result.Status != kstatus.CurrentStatus {
		return Verdict{Reason: because("it is still being worked on", result.Message), Remedy: unwell}
	}
	return Verdict{State: Ready}
}
