//go:build e2e

package e2e

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

func TestHelmAndWeWorkOnEachOthersReleases(t *testing.T) {
	t.Parallel()
	for name, helm := range map[string]string{"Helm 3": helm3, "Helm 4": helm4} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			values := w.values(`{workloads: {app: {}}, tests: {check: {script: expect app}}}`)
			w.helmUpgrade(helm, fleet, values, "--wait")

			r := w.deploy(0, fleet, values, "--set=version=v2", "--steps=1")
			w.has(2, "v2")
			w.Equal(helm == helm4, strings.Contains(strings.Join(r.Warnings, "\n"), "on the client side"))
			w.Contains(w.helm(helm, "list"), "deployed")
			w.helm(helm, "test", "r")

			w.helmUpgrade(helm, fleet, values, "--wait", "--set=version=v3")
			w.untilHas(map[string]int{"v3": 2})
			w.helm(helm, "rollback", "r", "2", "--wait")
			w.untilHas(map[string]int{"v2": 2})

			w.deploy(1, fleet, values, "--set=version=v4,workloads.app.before=rm index.html", "--steps=1")
			w.helm(helm, "test", "r")
			w.helm(helm, "rollback", "r", "1", "--wait")
			w.untilHas(map[string]int{"v1": 2})

			w.helm(helm, "uninstall", "r", "--keep-history", "--wait")
			w.untilHas(map[string]int{})
			w.Equal(8, w.deploy(0, fleet, values).Revision)
			w.has(2, "v1")
		})
	}
}

func TestWholeLifecycleMatchesHelms(t *testing.T) {
	const chart = "testdata/lifecycle"
	w, stock := newWorld(t), anotherWorld(t)
	crds := anyKind.Resource(crds)
	t.Cleanup(func() {
		w.NoError(crds.Delete(context.Background(), "widgets.lifecycle.example.com", metav1.DeleteOptions{}))
	})
	ours, theirs := w.watchHooks(), stock.watchHooks()
	same := func() {
		t.Helper()
		hooks := theirs()
		w.NotEmpty(hooks)
		w.Equal(hooks, ours())
	}

	// We go first, so that it is we who install the CRD.
	r := w.deploy(0, chart)
	stock.helmUpgrade(helm3, chart, "--wait")
	same()
	w.matches(stock)
	w.Contains(r.text, "migrated to v1")
	w.Contains(r.text, "Revision 1 serves v1.")
	_, err := crds.Get(t.Context(), "gadgets.lifecycle.example.com", metav1.GetOptions{})
	w.True(apierrors.IsNotFound(err), "a disabled subchart's CRD is not installed")

	// A release that fails at the very end, when it has dropped and added objects.
	failing := "--set=version=v2,legacy=false,failTest=true"
	w.Contains(w.deploy(1, chart, failing).Cause.Log, "checked")
	stock.helmUpgrade(helm3, chart, "--wait", failing)
	stock.helm(helm3, "rollback", "r", "1", "--wait")
	same()
	w.Equal(stock.objects(chartKinds...), w.objects(chartKinds...))
	w.Equal(stock.helm(helm3, "get", "manifest", "r"), w.helm(helm3, "get", "manifest", "r"))

	upgrade := "--set=version=v3,legacy=false,kept=false,sub.colour=red"
	w.deploy(0, chart, upgrade, "--history-max=2")
	stock.helmUpgrade(helm3, chart, "--wait", upgrade, "--history-max=2")
	same()
	w.matches(stock)
	w.NotContains(w.objects(chartKinds...), "ConfigMap/dropped")
	w.Contains(w.objects(chartKinds...), "ConfigMap/kept")
	w.isClean()

	for _, world := range []*world{w, stock} {
		world.helm(helm3, "uninstall", "r", "--wait")
	}
	same()
	w.Equal(stock.objects(chartKinds...), w.objects(chartKinds...))
}

func TestHelmCreateScaffold(t *testing.T) {
	w := newWorld(t)
	for _, tag := range []string{"1", "2"} {
		w.deriveImage("scaffold.test/web:"+tag, "cd /tmp; echo "+tag+" > index.html; httpd -f -p 8080 & trap exit TERM; wait")
	}
	chart := filepath.Join(w.dir, "scaffold")
	w.helm(helm3, "create", chart)
	// Its test names an image with no tag, which a node would try to pull.
	test, err := os.ReadFile(filepath.Join(chart, "templates/tests/test-connection.yaml"))
	w.NoError(err)
	w.file("scaffold/templates/tests/test-connection.yaml", strings.Replace(string(test), "image: busybox", "image: "+testcluster.BaseImage, 1))
	w.standing = []string{"--set=image.repository=scaffold.test/web,service.port=8080"}

	w.Contains(w.deploy(0, chart, "--set-string=image.tag=1").Notes, "Get the application URL")
	r := w.deploy(0, chart, "--set-string=image.tag=2")

	w.Equal([]string{
		"r-scaffold-test-connection preview passed steered", "r-scaffold-test-connection 10% passed steered", "r-scaffold-test-connection final passed shared",
	}, r.runs())
	pods := w.pods("pod-template-hash")
	w.Len(pods, 1)
	w.Equal("scaffold.test/web:2", pods[0].Spec.Containers[0].Image)
	w.isClean()
}
