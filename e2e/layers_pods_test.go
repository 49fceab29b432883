//go:build e2e

package e2e

// Layers whose pods run.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// lives follows every pod. The function that it returns lists, in order, when each was
// "made", got "ready", "ended" well, "restarted" and was "gone", since it was last called.
// A pod goes by its app and version, its Job, or else its name.
func (w *world) lives() func() []string {
	list, err := client.CoreV1().Pods(w.namespace).List(w.Context(), metav1.ListOptions{})
	w.NoError(err)
	watcher, err := client.CoreV1().Pods(w.namespace).Watch(w.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	w.NoError(err)
	var mu sync.Mutex
	var events []string
	go func() {
		told := map[string]bool{}
		for event := range watcher.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				return
			}
			name := strings.TrimSpace(pod.Labels["app"] + pod.Labels["job-name"] + " " + pod.Labels["version"])
			restarted := slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
				func(s corev1.ContainerStatus) bool { return s.RestartCount > 0 })
			mu.Lock()
			for i, holds := range []bool{event.Type == watch.Added, testcluster.Serving(pod), pod.Status.Phase == corev1.PodSucceeded, restarted, event.Type == watch.Deleted} {
				what := []string{"made", "ready", "ended", "restarted", "gone"}[i]
				if holds && !told[what+string(pod.UID)] {
					told[what+string(pod.UID)], events = true, append(events, what+" "+cmp.Or(name, pod.Name))
				}
			}
			mu.Unlock()
		}
	}()
	return func() []string {
		// Once the watch shows the mark, it has shown all that came before.
		w.create(resource("v1", "pods"), w.namespace, `{apiVersion: v1, kind: Pod, metadata: {name: mark}, spec: {`+nowhere+`, containers: [{name: c, image: c}]}}`)
		w.NoError(client.CoreV1().Pods(w.namespace).Delete(w.Context(), "mark", metav1.DeleteOptions{}))
		var seen []string
		w.until("the watch has caught up", func() bool {
			mu.Lock()
			defer mu.Unlock()
			if slices.Contains(events, "gone mark") {
				seen, events = events, nil
			}
			return seen != nil
		})
		w.NotContains(strings.Join(seen, "\n"), "restarted")
		return seen
	}
}

// allBefore checks that the last of one event came before the first of another.
func (w *world) allBefore(events []string, earlier, later string) {
	w.Helper()
	first := slices.Index(events, later)
	w.GreaterOrEqual(first, 0, "%q is not in %q", later, events)
	w.Contains(events[:first], earlier, "before %q", later)
	w.NotContains(events[first:], earlier, "after %q", later)
}

// issuing stands in for cert-manager. It notes in early each pod that is there before a
// Certificate has been issued.
func (w *world) issuing(early *atomic.Int64) {
	w.control("cert-manager.io", "Issuer", func(_ watch.EventType, o *unstructured.Unstructured) { w.settle(o, "Done") })
	w.control("cert-manager.io", "Certificate", func(event watch.EventType, o *unstructured.Unstructured) {
		if event != watch.Added {
			return
		}
		time.AfterFunc(2*time.Second, func() {
			name, _, _ := unstructured.NestedString(o.Object, "spec", "secretName")
			if pods, err := client.CoreV1().Pods(w.namespace).List(w.Context(), metav1.ListOptions{}); err == nil {
				early.Add(int64(len(pods.Items)))
			}
			_, _ = client.CoreV1().Secrets(w.namespace).Create(w.Context(),
				&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"tls.crt": "issued"}}, metav1.CreateOptions{})
			w.settle(o, "Done")
		})
	})
}

func TestShopExample(t *testing.T) {
	const shop = "../examples/shop"
	w := newWorld(t)
	// The affinity keeps the database on the node that has its data. For a volume, matchFields is ignored.
	w.create(resource("v1", "persistentvolumes"), "", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {
		accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, claimRef: {namespace: %[1]s, name: data-r-db-0}, hostPath: {path: %[2]q, type: DirectoryOrCreate},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[3]s]}]}]}}}}`,
		w.namespace, "/var/local/"+w.namespace, w.worker()))
	var early atomic.Int64
	w.issuing(&early)
	lives := w.lives()

	w.deploy(0, shop)
	events := lives()
	w.Zero(early.Load(), "pods before the certificate was issued")
	w.allBefore(events, "ready r-db", "made r-migration")
	w.allBefore(events, "ended r-migration", "made r-app v1")
	w.exec("r-db-0", `PGPASSWORD=$(cat /secret/password) psql -h 127.0.0.1 -U postgres -c "INSERT INTO products VALUES ('teapot')"`)
	app := w.uids(appPods)

	r := w.deploy(1, shop, "--set=version=v2,migration=SELECT nonsense")
	w.Equal("Job/r-migration", r.Cause.Resource)
	w.Contains(r.Cause.Log, `column "nonsense" does not exist`)
	w.NotContains(strings.Join(lives(), "\n"), "r-app")

	r = w.deploy(1, shop, "--set=version=v2,broken=true,db.maxConnections=60", "--steps=1")
	w.Equal(report.TestFailed, r.Cause.Code)
	events = lives()
	w.allBefore(events, "made r-app v2", "gone r-app v2")
	w.allBefore(events[slices.Index(events, "made r-app v2"):], "gone r-app v2", "gone r-db")
	w.ElementsMatch(app, w.uids(appPods))
	w.exec("r-db-0", `export PGPASSWORD=$(cat /secret/password) PGHOST=127.0.0.1 PGUSER=postgres
		[ "$(psql -Atc 'SHOW max_connections')" = 50 ]; psql -Atc 'SELECT name FROM products' | grep teapot`)

	w.deploy(0, shop, "--set=version=v2")
	w.has(3, "v2")
	lives()
	w.ours(0, "uninstall")
	w.allBefore(lives(), "gone r-app v2", "gone r-db")
}

// worker returns the name of a node that takes pods.
func (w *world) worker() string {
	nodes, err := client.CoreV1().Nodes().List(w.Context(), metav1.ListOptions{})
	w.NoError(err)
	i := slices.IndexFunc(nodes.Items, func(node corev1.Node) bool { return len(node.Spec.Taints) == 0 })
	w.GreaterOrEqual(i, 0)
	return nodes.Items[i].Name
}

// tiers has a db and then an app, each with a test of its own. The db's annotations and
// size are given.
func (w *world) tiers(annotations, db string) string {
	return w.values(`workloads:
	db: {annotations: {helm.sh/resource-group: db, ` + annotations + `}, ` + db + `}
	app: {annotations: {helm.sh/resource-group: app, progressive-helm.io/depends-on: db}}
tests:
	db: {script: expect db, annotations: {helm.sh/resource-group: db}}
	app: {script: expect app}`)
}

func TestEachLayerIsSteppedAndTestedBeforeTheNext(t *testing.T) {
	w := newWorld(t, "--steps=1")
	values := w.tiers("", "")
	w.deploy(0, fleet, values)
	lives := w.lives()

	planned := w.ours(0, "plan", fleet, values, good, "--steps=1")
	r := w.deploy(0, fleet, values, good)
	w.allBefore(lives(), "gone db v1", "made app v2")
	w.Equal([]string{"db 1 passed steered", "app 1 passed steered", "app final passed shared", "db final passed shared"}, r.runs())
	w.Equal(strings.ReplaceAll(fmt.Sprint(r.runs()), "passed", "planned"), fmt.Sprint(planned.runs()))

	r = w.deploy(1, fleet, values, "--set=version=v3,workloads.db.before=rm index.html")
	w.Contains(r.Summary, "Caught on 1 of 2 pods in layer db")
	w.NotContains(strings.Join(lives(), "\n"), "app v")

	w.deploy(1, fleet, values, "--set=version=v3,workloads.app.before=rm index.html")
	w.allBefore(lives(), "gone app v3", "made db v2")
	w.has(4, "v2")
	w.isClean()

	w.ours(0, "rollback", "1")
	w.allBefore(lives(), "ready db v1", "made app v1")
	w.has(4, "v1")
}

func TestLayerWithNoStepsIsTestedBeforeTheNext(t *testing.T) {
	w := newWorld(t)
	values := w.tiers("", "kind: StatefulSet, replicas: 1")
	w.deploy(0, fleet, values)
	app := w.uids("app=app")

	r := w.deploy(1, fleet, values, good, "--set=workloads.db.before=echo wrong > index.html")

	w.Equal([]string{"db 100% failed shared"}, r.runs())
	w.ElementsMatch(app, w.uids("app=app"))
	w.has(3, "v1")
}

func TestWorkloadThatMayNotBeDowngraded(t *testing.T) {
	w := newWorld(t, "--steps=1")
	values := w.tiers("progressive-helm.io/on-failure: keep", "")
	w.deploy(0, fleet, values)

	r := w.deploy(3, fleet, values, good, "--set=workloads.app.before=rm index.html")
	w.Equal([]string{"Deployment/db"}, r.Rollback.Kept)
	w.Equal(map[string]int{"v1": 2, "v2": 2}, w.census())
	w.Contains(w.helm(helm3, "get", "manifest", "r"), "version: v2")
	w.isClean()

	w.Equal(report.Kept, w.deploy(3, fleet, values, "--set=version=v3,workloads.db.before=rm index.html").Outcome)
	w.Contains(w.deploy(2, fleet, values, good).Cause.Message, "asks not to be rolled back")
	w.abort(0)
	w.deploy(0, fleet, values, good)
	w.has(4, "v2")
}

func TestCrashIsExcusedWhileAnotherBranchIsOnItsWay(t *testing.T) {
	w := newWorld(t)

	w.deploy(0, fleet, w.values(`workloads:
	db: {replicas: 1, before: sleep 45, annotations: {helm.sh/resource-group: db, progressive-helm.io/needs: serviceaccount/default}}
	app: {replicas: 1, before: "timeout 5 wget -qO- db || exit 1", annotations: {helm.sh/resource-group: app, progressive-helm.io/needs: serviceaccount/default}}`))

	w.has(2, "v1")
}
