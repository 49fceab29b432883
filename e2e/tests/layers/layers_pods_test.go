//go:build e2e

package layers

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

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// watchPodEvents follows every pod. The function that it returns lists, in order, when each was
// "made", got "ready", "ended" well, "restarted" and was "gone", since it was last called.
// A pod goes by its app and version, its Job, or else its name.
func watchPodEvents(e *harness.Env) func() []string {
	list, err := harness.Client.CoreV1().Pods(e.Namespace).List(e.Context(), metav1.ListOptions{})
	e.NoError(err)
	watcher, err := harness.Client.CoreV1().Pods(e.Namespace).Watch(e.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	e.NoError(err)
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
			for i, happened := range []bool{event.Type == watch.Added, testcluster.Serving(pod), pod.Status.Phase == corev1.PodSucceeded, restarted, event.Type == watch.Deleted} {
				what := []string{"made", "ready", "ended", "restarted", "gone"}[i]
				if happened && !told[what+string(pod.UID)] {
					told[what+string(pod.UID)] = true
					events = append(events, what+" "+cmp.Or(name, pod.Name))
				}
			}
			mu.Unlock()
		}
	}()
	return func() []string {
		// Once the watch shows the mark, it has shown all that came before.
		e.Create(harness.Resource("v1", "pods"), e.Namespace, `{apiVersion: v1, kind: Pod, metadata: {name: mark}, spec: {`+charts.Unschedulable+`, containers: [{name: c, image: c}]}}`)
		e.NoError(harness.Client.CoreV1().Pods(e.Namespace).Delete(e.Context(), "mark", metav1.DeleteOptions{}))
		var seen []string
		e.Until("the watch has caught up", func() bool {
			mu.Lock()
			defer mu.Unlock()
			if slices.Contains(events, "gone mark") {
				seen, events = events, nil
			}
			return seen != nil
		})
		e.NotContains(strings.Join(seen, "\n"), "restarted")
		return seen
	}
}

// requireAllBefore checks that the last of one event came before the first of another.
func requireAllBefore(e *harness.Env, events []string, earlier, later string) {
	e.Helper()
	first := slices.Index(events, later)
	e.GreaterOrEqual(first, 0, "%q is not in %q", later, events)
	e.Contains(events[:first], earlier, "before %q", later)
	e.NotContains(events[first:], earlier, "after %q", later)
}

// startIssuer stands in for cert-manager. It notes in early each pod that is there before a
// Certificate has been issued.
func startIssuer(e *harness.Env, early *atomic.Int64) {
	startController(e, "cert-manager.io", "Issuer", func(_ watch.EventType, o *unstructured.Unstructured) { setPhase(e, o, "Done") })
	startController(e, "cert-manager.io", "Certificate", func(event watch.EventType, o *unstructured.Unstructured) {
		if event != watch.Added {
			return
		}
		time.AfterFunc(2*time.Second, func() {
			name, _, _ := unstructured.NestedString(o.Object, "spec", "secretName")
			if pods, err := harness.Client.CoreV1().Pods(e.Namespace).List(e.Context(), metav1.ListOptions{}); err == nil {
				early.Add(int64(len(pods.Items)))
			}
			_, _ = harness.Client.CoreV1().Secrets(e.Namespace).Create(e.Context(),
				&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"tls.crt": "issued"}}, metav1.CreateOptions{})
			setPhase(e, o, "Done")
		})
	})
}

func TestShopExample(t *testing.T) {
	const shop = "../examples/shop"
	e := harness.NewEnv(t)
	// The affinity keeps the database on the node that has its data. For a volume, matchFields is ignored.
	e.Create(harness.Resource("v1", "persistentvolumes"), "", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {
		accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, claimRef: {namespace: %[1]s, name: data-r-db-0}, hostPath: {path: %[2]q, type: DirectoryOrCreate},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[3]s]}]}]}}}}`,
		e.Namespace, "/var/local/"+e.Namespace, workerNode(e)))
	var early atomic.Int64
	startIssuer(e, &early)
	lives := watchPodEvents(e)

	e.Deploy(0, shop)
	events := lives()
	e.Zero(early.Load(), "pods before the certificate was issued")
	requireAllBefore(e, events, "ready r-db", "made r-migration")
	requireAllBefore(e, events, "ended r-migration", "made r-app v1")
	e.Exec("r-db-0", `PGPASSWORD=$(cat /secret/password) psql -h 127.0.0.1 -U postgres -c "INSERT INTO products VALUES ('teapot')"`)
	app := e.PodUIDs(harness.AppPods)

	r := e.Deploy(1, shop, "--set=version=v2,migration=SELECT nonsense")
	e.Equal("Job/r-migration", r.Cause.Resource)
	e.Contains(r.Cause.Log, `column "nonsense" does not exist`)
	e.NotContains(strings.Join(lives(), "\n"), "r-app")

	r = e.Deploy(1, shop, "--set=version=v2,broken=true,db.maxConnections=60", "--steps=1")
	e.Equal(report.TestFailed, r.Cause.Code)
	events = lives()
	requireAllBefore(e, events, "made r-app v2", "gone r-app v2")
	requireAllBefore(e, events[slices.Index(events, "made r-app v2"):], "gone r-app v2", "gone r-db")
	e.ElementsMatch(app, e.PodUIDs(harness.AppPods))
	e.Exec("r-db-0", `export PGPASSWORD=$(cat /secret/password) PGHOST=127.0.0.1 PGUSER=postgres
		[ "$(psql -Atc 'SHOW max_connections')" = 50 ]; psql -Atc 'SELECT name FROM products' | grep teapot`)

	e.Deploy(0, shop, "--set=version=v2")
	e.RequirePods(3, "v2")
	lives()
	e.RunOnRelease(0, "uninstall")
	requireAllBefore(e, lives(), "gone r-app v2", "gone r-db")
}

// workerNode returns the name of a node that takes pods.
func workerNode(e *harness.Env) string {
	nodes, err := harness.Client.CoreV1().Nodes().List(e.Context(), metav1.ListOptions{})
	e.NoError(err)
	i := slices.IndexFunc(nodes.Items, func(node corev1.Node) bool { return len(node.Spec.Taints) == 0 })
	e.GreaterOrEqual(i, 0)
	return nodes.Items[i].Name
}

// tiersValues has a db and then an app, each with a test of its own. The db's annotations and
// size are given.
func tiersValues(e *harness.Env, annotations, db string) string {
	return e.ValuesFlag(`workloads:
	db: {annotations: {helm.sh/resource-group: db, ` + annotations + `}, ` + db + `}
	app: {annotations: {helm.sh/resource-group: app, progressive-helm.io/depends-on: db}}
tests:
	db: {script: expect db, annotations: {helm.sh/resource-group: db}}
	app: {script: expect app}`)
}

func TestEachLayerIsSteppedAndTestedBeforeTheNext(t *testing.T) {
	e := harness.NewEnv(t, "--steps=1")
	values := tiersValues(e, "", "")
	e.Deploy(0, charts.Fleet, values)
	lives := watchPodEvents(e)

	planned := e.RunOnRelease(0, "plan", charts.Fleet, values, charts.GoodV2, "--steps=1")
	r := e.Deploy(0, charts.Fleet, values, charts.GoodV2)
	requireAllBefore(e, lives(), "gone db v1", "made app v2")
	e.Equal([]string{"db 1 passed steered", "app 1 passed steered", "app final passed shared", "db final passed shared"}, r.TestRuns())
	e.Equal(strings.ReplaceAll(fmt.Sprint(r.TestRuns()), "passed", "planned"), fmt.Sprint(planned.TestRuns()))

	r = e.Deploy(1, charts.Fleet, values, "--set=version=v3,workloads.db.before=rm index.html")
	e.Contains(r.Summary, "Caught on 1 new pod beside 2 old in layer db")
	e.NotContains(strings.Join(lives(), "\n"), "app v")

	e.Deploy(1, charts.Fleet, values, "--set=version=v3,workloads.app.before=rm index.html")
	requireAllBefore(e, lives(), "gone app v3", "made db v2")
	e.RequirePods(4, "v2")
	e.RequireClean()

	e.RunOnRelease(0, "rollback", "1")
	requireAllBefore(e, lives(), "ready db v1", "made app v1")
	e.RequirePods(4, "v1")
}

func TestLayerWithNoStepsIsTestedBeforeTheNext(t *testing.T) {
	e := harness.NewEnv(t)
	values := tiersValues(e, "", "kind: StatefulSet, replicas: 1")
	e.Deploy(0, charts.Fleet, values)
	app := e.PodUIDs("app=app")

	r := e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--set=workloads.db.before=echo wrong > index.html")

	e.Equal([]string{"db 100% failed shared"}, r.TestRuns())
	e.ElementsMatch(app, e.PodUIDs("app=app"))
	e.RequirePods(3, "v1")
}

func TestWorkloadThatMayNotBeDowngraded(t *testing.T) {
	e := harness.NewEnv(t, "--steps=1")
	values := tiersValues(e, "progressive-helm.io/on-failure: keep", "")
	e.Deploy(0, charts.Fleet, values)

	r := e.Deploy(3, charts.Fleet, values, charts.GoodV2, "--set=workloads.app.before=rm index.html")
	e.Equal([]string{"Deployment/db"}, r.Rollback.Kept)
	e.Equal(map[string]int{"v1": 2, "v2": 2}, e.CountPods())
	e.Contains(e.Helm(harness.Helm3, "get", "manifest", "r"), "version: v2")
	e.RequireClean()

	e.Equal(report.Kept, e.Deploy(3, charts.Fleet, values, "--set=version=v3,workloads.db.before=rm index.html").Outcome)
	e.Contains(e.Deploy(2, charts.Fleet, values, charts.GoodV2).Cause.Message, "asks not to be rolled back")
	e.Abort(0)
	e.Deploy(0, charts.Fleet, values, charts.GoodV2)
	e.RequirePods(4, "v2")
}

func TestCrashIsExcusedWhileAnotherBranchIsOnItsWay(t *testing.T) {
	e := harness.NewEnv(t)

	e.Deploy(0, charts.Fleet, e.ValuesFlag(`workloads:
	db: {replicas: 1, before: sleep 45, annotations: {helm.sh/resource-group: db, progressive-helm.io/needs: serviceaccount/default}}
	app: {replicas: 1, before: "timeout 5 wget -qO- db || exit 1", annotations: {helm.sh/resource-group: app, progressive-helm.io/needs: serviceaccount/default}}`))

	e.RequirePods(2, "v1")
}
