//go:build e2e

package e2e

// The commands rollback and uninstall. No pod runs in these tests.

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// chain deploys Tasks a, b and c in an order that only --config gives, in the given
// versions, and then deletes the chart.
func (w *world) chain(tasks *tasks, values ...string) {
	chart := w.chart("c", map[string]string{"templates/all.yaml": tasks.task("c", moment, "") + tasks.task("b", moment, "") + tasks.task("a", moment, "")})
	config := w.file("config.yaml", `resources:
- {match: {name: a}, annotations: {helm.sh/resource-group: a}}
- {match: {name: b}, annotations: {helm.sh/resource-group: b, progressive-helm.io/depends-on: a}}`)
	for _, set := range values {
		exit := w.startDeploy(chart, "--config", config, "--set", set).wait()
		w.Equal(strings.Contains(set, "broken"), exit != 0, set)
	}
	w.NoError(os.RemoveAll(chart))
	tasks.took()
}

func TestRollbackGoesInLayerOrderToARevisionThatWorked(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	w.Contains(w.ours(2, "rollback").Cause.Message, "has no release r")
	w.chain(tasks, "global.version=v1")
	w.Contains(w.ours(2, "rollback").Cause.Message, "no earlier revision")
	w.chain(tasks, "global.version=v2,global.broken=a", "global.version=v3")
	w.Equal([]string{"superseded", "failed", "superseded", "deployed"}, w.history())
	w.Contains(w.ours(2, "rollback", "9").Cause.Message, "no finished revision 9")

	r := w.ours(0, "rollback")
	w.Equal(inTurn("v1", "a", "b", "c"), tasks.took())
	w.Equal(report.Restored, r.Outcome)
	w.Equal([]int{3, 4, 5}, []int{r.RestoredRevision, r.PreviousRevision, r.Revision})
	w.Contains(w.helm(helm3, "history", "r"), "Rollback to 3")
	w.Contains(w.helm(helm3, "get", "values", "r"), "v1")

	// A rollback that fails is itself undone.
	w.Contains(w.ours(1, "rollback", "2").Warnings, "revision 2 had failed")
	w.before(tasks.took(), "write a v2", "write a v1")
	w.Equal([]string{"superseded", "failed", "deployed"}, w.history()[4:])
}

func TestRollbackLeavesAClaimTheVolumeThatTheChartLookedUp(t *testing.T) {
	w := newWorld(t)
	chart := w.chart("c", map[string]string{"templates/all.yaml": `
apiVersion: v1
kind: PersistentVolume
metadata: {name: {{ .Release.Namespace }}}
spec: {storageClassName: {{ .Release.Namespace }}, accessModes: [ReadWriteOnce], capacity: {storage: 1Mi}, hostPath: {path: /nowhere}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, labels: {revision: "{{ .Release.Revision }}"}}
spec:
  storageClassName: {{ .Release.Namespace }}
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
  {{- with lookup "v1" "PersistentVolumeClaim" .Release.Namespace "data" }}
  volumeName: {{ .spec.volumeName }}
  {{- end }}`})
	w.deploy(0, chart)
	w.deploy(0, chart)
	w.Contains(w.helm(helm3, "get", "manifest", "r"), "volumeName: "+w.namespace)

	w.ours(0, "rollback")

	claim, err := client.CoreV1().PersistentVolumeClaims(w.namespace).Get(w.Context(), "data", metav1.GetOptions{})
	w.NoError(err)
	w.Equal([]string{"1", w.namespace}, []string{claim.Labels["revision"], claim.Spec.VolumeName})
	w.ours(0, "uninstall")
}

func TestRollbackOfAnUnfinishedRolloutAbortsIt(t *testing.T) {
	w := newWorld(t, "--on-failure=keep")
	tasks := w.tasks()
	w.chain(tasks, "global.version=v1", "global.version=v2", "global.version=v3,global.broken=c")

	w.Equal(2, w.ours(0, "rollback").RestoredRevision)

	w.before(tasks.took(), "write c v2", "write b v2", "write a v2")
	w.Equal([]string{"superseded", "superseded", "failed", "deployed"}, w.history())
}

func TestKilledRunIsAbortedInReverse(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	chart := w.chart("c", map[string]string{
		"templates/all.yaml": tasks.step("a", "") + tasks.step("b", "a") + tasks.task("c", 0, `progressive-helm.io/depends-on: b, progressive-helm.io/needs: "{{ .Values.needs }}"`),
	})
	w.deploy(0, chart)
	tasks.took()
	run := w.startDeploy(chart, v2, "--set=needs=secret/absent")
	run.says("Secret/absent")
	w.NoError(run.Process.Kill())
	run.wait()

	w.abort(0)

	w.Equal([]string{"write a v2", "write b v2", "write b v1", "write a v1"},
		slices.DeleteFunc(tasks.took(), func(event string) bool { return strings.HasPrefix(event, "ready") }))
	w.Equal([]string{"superseded", "failed", "deployed"}, w.history())
}

func TestRollbackAndUninstallKeepWhatHoldsData(t *testing.T) {
	w := newWorld(t)
	claim := func(name, annotations string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, annotations: {progressive-helm.io/wait: never, %s}},
	spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`, name, annotations)
	}
	w.deploy(0, fleet, w.values("extra: ["+claim("odd", "helm.sh/resource-policy: Retain")+"]"))
	w.deploy(0, fleet, w.values("extra: ["+claim("odd", "")+", "+claim("added", "")+"]"))

	w.Equal([]string{"PersistentVolumeClaim/added, which may hold data"}, w.ours(0, "rollback").Left)
	w.ours(0, "uninstall")

	claims := w.objects(resource("v1", "persistentvolumeclaims"))
	w.Len(claims, 2)
	w.NotContains(fmt.Sprint(claims), "deletionTimestamp")
}

func TestUninstalledRolloutIsNotTheOneToReturnTo(t *testing.T) {
	w := newWorld(t, "--on-failure=keep")
	tasks := w.tasks()
	w.chain(tasks, "global.version=v1", "global.version=v2,global.broken=b")

	w.ours(0, "uninstall", "--keep-history")

	w.Equal(1, w.ours(0, "rollback").RestoredRevision)
}

func TestUninstallGoesInReverse(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	reverse := []string{"delete c", "gone c", "delete b", "gone b", "delete a", "gone a"}
	w.Contains(w.ours(2, "uninstall").Cause.Remedy, "--ignore-not-found")
	w.Equal(report.NothingToDo, w.ours(0, "uninstall", "--ignore-not-found", "-n", w.namespace+"-absent").Outcome)
	w.chain(tasks, "global.finalizer=true")

	w.Equal(report.Uninstalled, w.ours(0, "uninstall", "--keep-history").Outcome)
	w.Equal(reverse, tasks.took())
	w.Equal([]string{"uninstalled"}, w.history())

	w.ours(0, "rollback")
	w.Equal(inTurn("v1", "a", "b", "c"), tasks.took())

	w.ours(0, "uninstall")
	w.Equal(reverse, tasks.took())
	w.Empty(w.objects(append(sideKinds, tasks.kind)...))
}

func TestUninstallThatIsCutShortCanBeFinished(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	chart := w.chart("c", map[string]string{"templates/all.yaml": tasks.step("db", "") + `---
{apiVersion: ` + tasks.kind.GroupVersion().String() + `, kind: Task, spec: {seconds: 3600}, metadata: {name: app, finalizers: [example.com/task],
	annotations: {progressive-helm.io/depends-on: db, progressive-helm.io/wait: never}}}`})
	w.deploy(0, chart)

	r := w.ours(3, "uninstall", "--timeout=1")
	w.Equal("Task/app was deleted, but is still there", r.Cause.Message)
	w.Contains(w.objects(tasks.kind), "Task/db", "what it needs stays while it does")
	w.Contains(r.Cause.Remedy, "example.com/task")
	w.Contains(w.deploy(2, chart).Cause.Remedy, "progressive-helm uninstall r")
	w.Equal("Uninstalling", w.status(1).Conditions[0].Reason)

	run := w.start(program, "uninstall", "r", "-o", "json")
	run.says("deleted Task/app")
	w.NoError(run.Process.Signal(syscall.SIGTERM))
	w.Equal(report.Interrupted, run.expect(3).Outcome)

	w.release(tasks.get("app"))
	w.ours(0, "uninstall")
	w.Empty(w.objects(append(sideKinds, tasks.kind)...))
}

func TestRollbackAndUninstallMatchHelms(t *testing.T) {
	w, stock := newWorld(t), anotherWorld(t)
	chart := w.chart("c", map[string]string{"templates/all.yaml": `
{{- range $name, $annotations := dict (print "only-" .Values.version) "" "kept" "helm.sh/resource-policy: keep" "both" ""
	"hook-pre" "helm.sh/hook: 'pre-rollback,pre-delete'" "hook-post" "helm.sh/hook: 'post-rollback,post-delete', helm.sh/hook-delete-policy: hook-succeeded" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $name }}, annotations: { {{ $annotations }} } }, data: {version: {{ $.Values.version }} } }
{{- end }}`})
	ours, theirs := w.watchHooks(), stock.watchHooks()
	for _, world := range []*world{w, stock} {
		world.helmUpgrade(helm3, chart, "--set=version=v1")
		world.helmUpgrade(helm3, chart, "--set=version=v2")
	}

	for _, args := range [][]string{{"rollback", "1"}, {"uninstall", "--keep-history"}} {
		r := w.ours(0, args[0], args[1])
		stock.helm(helm3, args[0], "r", args[1], "--wait")
		w.matches(stock)
		hooks := theirs()
		w.NotEmpty(hooks)
		w.Equal(hooks, ours())
		if args[0] == "uninstall" {
			w.Equal([]string{"ConfigMap/kept, which its resource policy keeps"}, r.Left)
		}
	}
}

func TestRollbackPastAVersionOfACRD(t *testing.T) {
	w := newWorld(t)
	group := w.namespace + ".example.com"
	w.deleteAtEnd(crds, "notes."+group)
	const schema = "{openAPIV3Schema: {type: object, properties: {a: {type: string}, {{ if .Values.v2 }}b: {type: string}{{ end }} } } }"
	chart := w.chart("c", map[string]string{"templates/all.yaml": fmt.Sprintf(`
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: notes.%[1]s}, spec: {group: %[1]s, scope: Namespaced,
	names: {kind: Note, plural: notes}, versions: [{name: v1, served: true, storage: true, schema: %[2]s},
	{{ if .Values.v2 }}{name: v2, served: true, storage: false, schema: %[2]s}{{ end }}]}}
---
{apiVersion: %[1]s/v1, kind: Note, metadata: {name: note}, a: one, {{ if .Values.v2 }}b: two{{ end }} }`, group, schema)})
	w.deploy(0, chart)

	w.Contains(w.ours(0, "plan", chart, "--set=v2=true").changes()["update Note/note"].Diff, "+b: two")
	w.deploy(0, chart, "--set=v2=true")
	w.ours(0, "rollback")

	w.Empty(w.objects(resource(group+"/v2", "notes")))
	w.NotContains(w.objects(resource(group+"/v1", "notes"))["Note/note"], "two")
}

func TestUninstallDeletesTheReleasesOwnNamespaceLast(t *testing.T) {
	w := newWorld(t)
	name := w.namespace + "-own"
	values := w.values(`extra: [{apiVersion: v1, kind: Namespace, metadata: {name: ` + name + `}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]`)
	w.deploy(0, fleet, values, "-n", name, "--create-namespace")

	w.Empty(w.ours(0, "uninstall", "-n", name).Warnings)

	namespace, err := client.CoreV1().Namespaces().Get(t.Context(), name, metav1.GetOptions{})
	w.True(apierrors.IsNotFound(err) || namespace.DeletionTimestamp != nil)
}

func TestUndoingLeavesDataACRDAndWhatWasAdopted(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"install", "upgrade", "rollback"} {
		t.Run(how, func(t *testing.T) {
			w := newWorld(t)
			tasks, group := w.tasks(), "data."+w.namespace+".example.com"
			claims, volumes := resource("v1", "persistentvolumeclaims"), resource("v1", "persistentvolumes")
			w.deleteAtEnd(crds, "notes."+group)
			w.create(resource("v1", "configmaps"), w.namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {mine: precious}}")
			w.create(volumes, "", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {capacity: {storage: 1Mi},
	accessModes: [ReadWriteOnce], hostPath: {path: /nowhere}, claimRef: {namespace: %[1]s, name: data}}}`, w.namespace))
			chart := w.chart("keeper", map[string]string{"templates/all.yaml": `{{- if .Values.all }}
` + definition(group, "Note") + `
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {chart: too}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: created}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: {helm.sh/resource-group: data}},
	spec: {storageClassName: "", volumeName: {{ .Release.Namespace }}, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
` + tasks.step("last", "data") + "{{- end }}"})

			if how != "install" {
				w.deploy(0, chart)
			}
			var left []string
			if how == "rollback" {
				w.deploy(0, chart, "--set=all=true", "--take-ownership")
				left = w.ours(0, "rollback").Left
			} else {
				left = w.deploy(1, chart, "--set=all=true,global.broken=last", "--take-ownership").Rollback.Left
			}

			for _, name := range []string{"PersistentVolumeClaim/data", "CustomResourceDefinition/notes." + group, "ConfigMap/adopted"} {
				w.Contains(strings.Join(left, "\n"), name)
			}
			w.NotContains(w.charted(), "ConfigMap/created")
			w.Contains(w.charted()["ConfigMap/adopted"], "mine: precious")
			for kind, name := range map[schema.GroupVersionResource]string{claims: "data", crds: "notes." + group} {
				live, err := anyKind.Resource(kind).Namespace(map[bool]string{true: w.namespace}[kind == claims]).Get(t.Context(), name, metav1.GetOptions{})
				w.NoError(err)
				w.Nil(live.GetDeletionTimestamp())
			}
			volume, err := client.CoreV1().PersistentVolumes().Get(t.Context(), w.namespace, metav1.GetOptions{})
			w.NoError(err)
			w.EqualValues("Bound", volume.Status.Phase)
		})
	}
}
