//go:build e2e

package helmcompat

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestOnePortForTCPAndUDP(t *testing.T) {
	const chart = "testdata/tcp-and-udp"
	e := harness.NewEnv(t, "--steps=1")
	service := func() corev1.ServiceSpec {
		service, err := harness.Client.CoreV1().Services(e.Namespace).Get(e.Context(), "r-web", metav1.GetOptions{})
		e.NoError(err)
		return service.Spec
	}
	e.Deploy(0, chart, "--no-tests")
	want := service()

	e.Deploy(1, chart, "--set=version=v2,udp=true,fault=wrong-answer")
	e.Equal(want, service())

	e.Contains(e.RunOnRelease(0, "plan", chart, "--set=udp=true").PlannedChanges()["update Service/r-web"].Diff, "+  - name: quic")
	e.Deploy(0, chart, "--set=udp=true", "--no-tests")
	quic := want.Ports[0]
	quic.Name, quic.Protocol = "quic", corev1.ProtocolUDP
	want.Ports = slices.Insert(want.Ports, 1, quic)
	e.Equal(want, service())
}

func TestRollbackRemovesAKeyOfStringData(t *testing.T) {
	const chart = "testdata/secret-key-rollback"
	e := harness.NewEnv(t)
	e.Deploy(0, chart, "--no-tests")
	pods := e.PodUIDs("app=r-web")

	e.Deploy(1, chart, "--set=version=v2,database=nowhere")

	secret, err := harness.Client.CoreV1().Secrets(e.Namespace).Get(e.Context(), "r-env", metav1.GetOptions{})
	e.NoError(err)
	e.Equal(map[string][]byte{"REGION": []byte("north")}, secret.Data)
	e.Equal(pods, e.PodUIDs("app=r-web"))
}

func TestDeployAfterFailedHelmUpgrades(t *testing.T) {
	const chart = "testdata/after-failed-helm"
	e := harness.NewEnv(t, "--set=replicas=0")
	e.HelmUpgrade(harness.Helm3, chart)
	for _, values := range []string{"version=v2,feature=true", "version=v3"} {
		e.NotZero(e.StartCommand(harness.Helm3, "upgrade", "r", chart, "--set=replicas=0,hookFails=true,"+values).WaitForExit())
	}
	e.Len(e.Deployment("r-web").Spec.Template.Spec.Containers, 2)

	e.Deploy(0, chart, "--set=version=v4")

	e.Len(e.Deployment("r-web").Spec.Template.Spec.Containers, 1)
	e.NotContains(e.Objects(harness.ChartKinds...), "ConfigMap/r-feature")
}

func TestConfigBecomesAHookAndAResourceAgain(t *testing.T) {
	const chart = "testdata/config-becomes-hook"
	e := harness.NewEnv(t, "--set=replicas=0")
	config := func() string { return e.Objects(harness.Resource("v1", "configmaps"))["ConfigMap/r-config"] }
	e.Deploy(0, chart)
	resource := config()

	e.Deploy(0, chart, "--set=version=v2,migration=true")
	hook := config()
	e.Contains(hook, "SCHEMA: v2")

	e.RunOnRelease(0, "rollback", "1")
	e.Equal(resource, config())
	e.RunOnRelease(0, "rollback", "2")
	e.Equal(hook, config())
	e.Deploy(0, chart)
	e.Equal(resource, config())
}

// appliedFields returns the fields that the manager helm has of each object, by the operation that set them.
func appliedFields(e *harness.Env) map[string]string {
	owned := map[string]string{}
	for _, kind := range harness.ChartKinds[:4] {
		list, err := harness.Dynamic.Resource(kind).Namespace(e.Namespace).List(e.Context(), metav1.ListOptions{})
		e.NoError(err)
		for _, o := range list.Items {
			for _, entry := range o.GetManagedFields() {
				if entry.Manager == "helm" {
					owned[fmt.Sprint(kind.Resource, "/", o.GetName(), " ", entry.Operation)] = string(entry.FieldsV1.GetRawBytes())
				}
			}
		}
	}
	return owned
}

func TestReleaseThatHelm4AppliedOnTheServerSideStaysSo(t *testing.T) {
	e, stock := harness.NewEnv(t), harness.NewExtraEnv(t)
	values := func(version, more string) string {
		return e.ValuesFlag(fmt.Sprintf(`{version: %s, workloads: {app: {}}, tests: {check: {script: expect app}},
  extra: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {version: %[1]s, %s}}]}`, version, more))
	}
	asEditor := e.AsEditor()
	for _, side := range []*harness.Env{e, stock} {
		side.HelmUpgrade(harness.Helm4, charts.Fleet, values("v1", "first: x"), "--wait")
	}

	e.Deploy(1, charts.Fleet, values("v2", "bad: x"), "--set=workloads.app.before=rm index.html", "--steps=1", asEditor)
	e.Equal(appliedFields(stock), appliedFields(e))

	killed := e.StartDeploy(charts.Fleet, values("v2", "lost: x"), "--steps=1,5m", "--no-tests", asEditor)
	killed.UntilSays("Step 5m")
	e.NoError(killed.Process.Kill())
	killed.WaitForExit()
	e.Abort(0, asEditor)
	e.Equal(appliedFields(stock), appliedFields(e))

	e.Deploy(0, charts.Fleet, values("v3", "added: x"), "--steps=1,pause", "--no-tests", asEditor)
	e.RunOnRelease(0, "promote", asEditor)
	stock.HelmUpgrade(harness.Helm4, charts.Fleet, values("v3", "added: x"))
	e.Equal(appliedFields(stock), appliedFields(e))

	for _, side := range []*harness.Env{e, stock} {
		side.HelmUpgrade(harness.Helm4, charts.Fleet, values("v4", ""))
	}
	e.Equal(harness.WithoutRevision(stock.Objects(harness.ChartKinds...)), harness.WithoutRevision(e.Objects(harness.ChartKinds...)))
	var methods []string
	for revision := range e.History() {
		var metadata struct{ ApplyMethod string }
		e.NoError(json.Unmarshal([]byte(e.Helm(harness.Helm4, "get", "metadata", "r", "-o", "json", fmt.Sprint("--revision=", revision+1))), &metadata))
		methods = append(methods, metadata.ApplyMethod)
	}
	e.Equal(slices.Repeat([]string{"ssa"}, 7), methods)
}
