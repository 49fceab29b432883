package release

import (
	"slices"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// DefaultKubeVersion is the version that is assumed where no cluster is asked.
const DefaultKubeVersion = "1.34.0"

// Offline returns a release that can only be rendered, as for a cluster of the version
// that serves the built-in kinds and the given API versions.
func (e *Env) Offline(name, kubeVersion string, apiVersions []string) (*Release, error) {
	version, err := chartutil.ParseKubeVersion(kubeVersion)
	if err != nil {
		return nil, report.Errorf(report.InvalidInput, "--kube-version %q: %v", kubeVersion, err).Try("use a version such as %s", DefaultKubeVersion)
	}
	assumed := chartutil.DefaultCapabilities.Copy()
	assumed.KubeVersion, assumed.APIVersions = *version, slices.Concat(assumed.APIVersions, apiVersions)
	return &Release{Name: name, Namespace: e.Namespace(), env: e, assumed: assumed, config: &action.Configuration{Log: func(string, ...any) {}}}, nil
}

// clusterWide lists the built-in kinds that charts make and that have no namespace.
var clusterWide = []string{
	"Namespace", "Node", "PersistentVolume", "CustomResourceDefinition", "APIService", "StorageClass", "CSIDriver", "ClusterRole", "ClusterRoleBinding",
	"PriorityClass", "RuntimeClass", "IngressClass", "GatewayClass", "FlowSchema", "PriorityLevelConfiguration",
	"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
}

// namespaced returns an error for a kind that it does not know.
func (r *Release) namespaced(kind schema.GroupKind) (bool, error) {
	switch {
	case r.cluster != nil:
		return r.cluster.Namespaced(kind)
	case slices.Contains(clusterWide, kind.Kind):
		return false, nil
	}
	return false, &meta.NoKindMatchError{GroupKind: kind}
}
