//go:build e2e

package helmcompat

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

func TestHelmAndWeWorkOnEachOthersReleases(t *testing.T) {
	harness.Parallel(t)
	for name, helm := range map[string]string{"Helm 3": harness.Helm3, "Helm 4": harness.Helm4} {
		t.Run(name, func(t *testing.T) {
			e := harness.NewEnv(t)
			values := e.ValuesFlag(`{workloads: {app: {}}, tests: {check: {script: expect app}}}`)
			e.HelmUpgrade(helm, charts.Fleet, values, "--wait")

			e.Deploy(0, charts.Fleet, values, "--set=version=v2", "--steps=1")
			e.RequirePods(2, "v2")
			e.Contains(e.Helm(helm, "list"), "deployed")
			e.Helm(helm, "test", "r")

			e.HelmUpgrade(helm, charts.Fleet, values, "--wait", "--set=version=v3")
			e.UntilPods(map[string]int{"v3": 2})
			e.Helm(helm, "rollback", "r", "2", "--wait")
			e.UntilPods(map[string]int{"v2": 2})

			e.Deploy(1, charts.Fleet, values, "--set=version=v4,workloads.app.before=rm index.html", "--steps=1")
			e.Helm(helm, "test", "r")
			e.Helm(helm, "rollback", "r", "1", "--wait")
			e.UntilPods(map[string]int{"v1": 2})

			e.Helm(helm, "uninstall", "r", "--keep-history", "--wait")
			e.UntilPods(map[string]int{})
			e.Equal(8, e.Deploy(0, charts.Fleet, values).Revision)
			e.RequirePods(2, "v1")
		})
	}
}

func TestWholeLifecycleMatchesHelms(t *testing.T) {
	const chart = "testdata/lifecycle"
	e, stock := harness.NewEnv(t), harness.NewExtraEnv(t)
	crds := harness.Dynamic.Resource(harness.CRDs)
	t.Cleanup(func() {
		e.NoError(crds.Delete(context.Background(), "widgets.lifecycle.example.com", metav1.DeleteOptions{}))
	})
	ours, theirs := e.WatchHooks(), stock.WatchHooks()
	same := func() {
		t.Helper()
		hooks := theirs()
		e.NotEmpty(hooks)
		e.Equal(hooks, ours())
	}

	// We go first, so that it is we who install the CRD.
	r := e.Deploy(0, chart)
	stock.HelmUpgrade(harness.Helm3, chart, "--wait")
	same()
	e.RequireSameRelease(stock)
	e.Contains(r.Text, "migrated to v1")
	e.Contains(r.Text, "Revision 1 serves v1.")
	_, err := crds.Get(t.Context(), "gadgets.lifecycle.example.com", metav1.GetOptions{})
	e.True(apierrors.IsNotFound(err), "a disabled subchart's CRD is not installed")

	// A release that fails at the very end, when it has dropped and added objects.
	failing := "--set=version=v2,legacy=false,failTest=true"
	e.Contains(e.Deploy(1, chart, failing).Cause.Log, "checked")
	stock.HelmUpgrade(harness.Helm3, chart, "--wait", failing)
	stock.Helm(harness.Helm3, "rollback", "r", "1", "--wait")
	same()
	e.Equal(stock.Objects(harness.ChartKinds...), e.Objects(harness.ChartKinds...))
	e.Equal(stock.Helm(harness.Helm3, "get", "manifest", "r"), e.Helm(harness.Helm3, "get", "manifest", "r"))

	upgrade := "--set=version=v3,legacy=false,kept=false,sub.colour=red"
	e.Deploy(0, chart, upgrade, "--history-max=2")
	stock.HelmUpgrade(harness.Helm3, chart, "--wait", upgrade, "--history-max=2")
	same()
	e.RequireSameRelease(stock)
	e.NotContains(e.Objects(harness.ChartKinds...), "ConfigMap/dropped")
	e.Contains(e.Objects(harness.ChartKinds...), "ConfigMap/kept")
	e.RequireClean()

	for _, side := range []*harness.Env{e, stock} {
		side.Helm(harness.Helm3, "uninstall", "r", "--wait")
	}
	same()
	e.Equal(stock.Objects(harness.ChartKinds...), e.Objects(harness.ChartKinds...))
}

func TestHelmCreateScaffold(t *testing.T) {
	e := harness.NewEnv(t)
	for _, tag := range []string{"1", "2"} {
		e.DeriveImage("scaffold.test/web:"+tag, "cd /tmp; echo "+tag+" > index.html; httpd -f -p 8080 & trap exit TERM; wait")
	}
	chart := filepath.Join(e.Dir, "scaffold")
	e.Helm(harness.Helm3, "create", chart)
	// The scaffold's test names an image with no tag, which a node would try to pull.
	test, err := os.ReadFile(filepath.Join(chart, "templates/tests/test-connection.yaml"))
	e.NoError(err)
	e.WriteFile("scaffold/templates/tests/test-connection.yaml", strings.Replace(string(test), "image: busybox", "image: "+testcluster.BaseImage, 1))
	e.Flags = []string{"--set=image.repository=scaffold.test/web,service.port=8080"}

	e.Contains(e.Deploy(0, chart, "--set-string=image.tag=1").Notes, "Get the application URL")
	r := e.Deploy(0, chart, "--set-string=image.tag=2")

	e.Equal([]string{
		"r-scaffold-test-connection preview passed steered", "r-scaffold-test-connection 10% passed steered", "r-scaffold-test-connection final passed shared",
	}, r.TestRuns())
	pods := e.Pods("pod-template-hash")
	e.Len(pods, 1)
	e.Equal("scaffold.test/web:2", pods[0].Spec.Containers[0].Image)
	e.RequireClean()
}
