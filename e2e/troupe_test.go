//go:build e2e

package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// chaos is the chart for the tests of kills, faults and rivals. Its pods are the understudy's.
const (
	chaos = "testdata/chaos"
	// holding keeps a run at one new pod of the database.
	holding = "--steps=1,4m"
)

// staged returns a world with an understudy, in which the chaos chart is installed at each version in turn.
func staged(t *testing.T, versions ...string) *world {
	t.Parallel()
	return anotherStage(t, versions...)
}

func anotherStage(t *testing.T, versions ...string) *world {
	w := anotherWorld(t)
	w.standing = []string{"--kubeconfig=" + w.file("understudy", w.understudy(func(*http.Request) {}))}
	for _, version := range versions {
		w.deploy(0, chaos, "--set=version="+version, "--steps=100%", "--no-tests")
	}
	return w
}

// through returns the flag that leads a run through a meddler, and then to the understudy's logs.
func (w *world) through(meddle testcluster.Meddler) string {
	return w.meddling(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		meddle(rw, r, w.withLogs(cluster))
	})
}

// writes reports whether a request may change the cluster.
func writes(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "reviews")
}

func ofLock(r *http.Request) bool { return strings.Contains(r.URL.Path, "/leases") }

// creates reports whether a request makes an object with the text in it.
func creates(r *http.Request, text string) bool {
	return r.Method == http.MethodPost && writes(r) && strings.Contains(bodyOf(r), text)
}

// bodyOf reads a request's body, and leaves it to be read again.
func bodyOf(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(strings.NewReader(string(body)))
	return string(body)
}

// startsTest reports whether a request makes the pod of the chaos chart's test.
func startsTest(r *http.Request) bool { return creates(r, `"helm.sh/hook":"test"`) }

// land lets a request take effect, and gives no answer.
func land(r *http.Request, cluster http.Handler) { cluster.ServeHTTP(httptest.NewRecorder(), r) }

// asHelmHasIt returns the objects of the chaos chart at a version, as stock Helm makes them.
func asHelmHasIt(t *testing.T, version string) map[string]string {
	w := anotherWorld(t)
	w.helmUpgrade(helm3, chaos, "--set=version="+version, "--no-hooks")
	w.until("the controllers have seen them", func() bool { return len(w.deployment("web").Annotations) > 4 })
	objects := w.charted()
	require.Contains(t, objects, "ConfigMap/only-"+version)
	return objects
}

// charted returns the objects of the kinds that charts make, but for those of the cluster itself.
func (w *world) charted() map[string]string {
	objects := withoutRevision(w.objects(chartKinds...))
	delete(objects, "ConfigMap/kube-root-ca.crt")
	return objects
}

// keepsBudget watches the chaos chart's pods. The function that it returns checks that as
// many were ready all along as the chart asks for.
func (w *world) keepsBudget() func() {
	db, web := w.watchPods("app=db"), w.watchPods("app=web,!progressive-helm.io/temporary")
	return func() {
		w.Helper()
		w.GreaterOrEqual(db().fewestReady, 2, "ready pods of the database")
		w.GreaterOrEqual(web().fewestReady, 3, "ready pods of the web server")
	}
}

// isAt checks that the chaos chart is deployed at a version, with no other pod and nothing of ours.
func (w *world) isAt(version string) {
	w.Helper()
	w.has(7, version)
	w.Len(w.pods(""), 7)
	w.Contains(w.objects(chartKinds...)["ConfigMap/settings"], "version: "+version)
	w.isClean()
	history := w.history()
	w.NotContains(strings.Join(history, " "), "pending")
	w.Equal(1, strings.Count(strings.Join(history, " "), "deployed"), history)
}

// surprises returns the warnings, but for those that the chaos chart always earns.
func (r result) surprises() []string {
	return slices.DeleteFunc(slices.Clone(r.Warnings), regexp.MustCompile(`is known to reach StatefulSet/db|scratch is not waited for`).MatchString)
}
