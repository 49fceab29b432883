//go:build e2e

package traffic

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

func gatewayAPI(resource string) schema.GroupVersionResource {
	return harness.Resource("gateway.networking.k8s.io/v1", resource)
}

// gateway is the Gateway "public" of a namespace, and the address of its node port.
type gateway struct{ namespace, address string }

// startGateway runs Traefik, with its default settings, until the test and its subtests have ended.
func startGateway(t *testing.T) gateway {
	e := harness.NewExtraEnv(t)
	installCRDs(e)
	e.Create(harness.Resource("rbac.authorization.k8s.io/v1", "clusterrolebindings"), "", fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding,
	metadata: {name: %s}, roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: default, namespace: %[1]s}]}`, e.Namespace))
	e.Create(gatewayAPI("gatewayclasses"), "", fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: %s},
	spec: {controllerName: traefik.io/gateway-controller}}`, e.Namespace))
	e.Create(gatewayAPI("gateways"), e.Namespace, fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: public},
	spec: {gatewayClassName: %s, listeners: [{name: web, protocol: HTTP, port: 8000, allowedRoutes: {namespaces: {from: All}}}]}}`, e.Namespace))
	e.Create(harness.Resource("v1", "pods"), e.Namespace, `{apiVersion: v1, kind: Pod, metadata: {name: traefik, labels: {app: traefik}},
	spec: {automountServiceAccountToken: true, terminationGracePeriodSeconds: 0, containers: [{name: traefik, image: "traefik:v3.7.1",
		command: [traefik, "--entrypoints.web.address=:8000", --providers.kubernetesgateway, --global.checknewversion=false],
		resources: {requests: {cpu: 500m}}, readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1, timeoutSeconds: 10}}]}}`)
	e.Create(harness.Resource("v1", "services"), e.Namespace, `{apiVersion: v1, kind: Service, metadata: {name: traefik},
	spec: {type: NodePort, selector: {app: traefik}, ports: [{port: 8000}]}}`)
	e.Until("Traefik is up", func() bool { return testcluster.Serving(&e.Pods("")[0]) })
	service, err := harness.Client.CoreV1().Services(e.Namespace).Get(e.Context(), "traefik", metav1.GetOptions{})
	e.NoError(err)
	return gateway{e.Namespace, net.JoinHostPort(e.Pods("")[0].Status.HostIP, strconv.Itoa(int(service.Spec.Ports[0].NodePort)))}
}

// installCRDs leaves the Gateway API in the cluster, as other tests may be listing its kinds.
func installCRDs(e *harness.Env) {
	folder, err := harness.ToolOutput(e.Context(), "../hack/tool", "gateway-api")
	e.NoError(err)
	for _, resource := range []string{"gatewayclasses", "gateways", "httproutes", "grpcroutes", "tlsroutes", "referencegrants", "backendtlspolicies"} {
		text, err := os.ReadFile(filepath.Join(folder, "gateway.networking.k8s.io_"+resource+".yaml"))
		e.NoError(err)
		crd := &unstructured.Unstructured{}
		e.NoError(yaml.Unmarshal(text, crd))
		if _, err := harness.Dynamic.Resource(harness.CRDs).Create(e.Context(), crd, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			e.NoError(err)
		}
		e.Until("the cluster serves "+resource, func() bool {
			_, err := harness.Dynamic.Resource(gatewayAPI(resource)).List(e.Context(), metav1.ListOptions{})
			return err == nil
		})
	}
}
