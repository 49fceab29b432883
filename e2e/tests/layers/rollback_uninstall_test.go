//go:build e2e

package layers

// The commands rollback and uninstall. No pod runs in these tests.

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// deployChain deploys Tasks a, b and c in an order that only --config gives, in the given
// versions, and then deletes the chart.
func deployChain(e *harness.Env, tasks *taskController, values ...string) {
	chart := e.WriteChart("c", map[string]string{"templates/all.yaml": tasks.task("c", moment, "") + tasks.task("b", moment, "") + tasks.task("a", moment, "")})
	config := e.WriteFile("config.yaml", `resources:
- {match: {name: a}, annotations: {helm.sh/resource-group: a}}
- {match: {name: b}, annotations: {helm.sh/resource-group: b, progressive-helm.io/depends-on: a}}`)
	for _, set := range values {
		exit := e.StartDeploy(chart, "--config", config, "--set", set).WaitForExit()
		e.Equal(strings.Contains(set, "broken"), exit != 0, set)
	}
	e.NoError(os.RemoveAll(chart))
	tasks.takeEvents()
}

func TestRollbackGoesInLayerOrderToARevisionThatWorked(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	e.Contains(e.RunOnRelease(2, "rollback").Cause.Message, "has no release r")
	deployChain(e, tasks, "global.version=v1")
	e.Contains(e.RunOnRelease(2, "rollback").Cause.Message, "no earlier revision")
	deployChain(e, tasks, "global.version=v2,global.broken=a", "global.version=v3")
	e.Equal([]string{"superseded", "failed", "superseded", "deployed"}, e.History())
	e.Contains(e.RunOnRelease(2, "rollback", "9").Cause.Message, "no finished revision 9")

	r := e.RunOnRelease(0, "rollback")
	e.Equal(inTurn("v1", "a", "b", "c"), tasks.takeEvents())
	e.Equal(report.Restored, r.Outcome)
	e.Equal([]int{3, 4, 5}, []int{r.RestoredRevision, r.PreviousRevision, r.Revision})
	e.Contains(e.Helm(harness.Helm3, "history", "r"), "Rollback to 3")
	e.Contains(e.Helm(harness.Helm3, "get", "values", "r"), "v1")

	// A rollback that fails is itself undone.
	e.Contains(e.RunOnRelease(1, "rollback", "2").Warnings, "revision 2 had failed")
	requireOrder(e, tasks.takeEvents(), "write a v2", "write a v1")
	e.Equal([]string{"superseded", "failed", "deployed"}, e.History()[4:])
}

func TestRollbackLeavesAClaimTheVolumeThatTheChartLookedUp(t *testing.T) {
	e := harness.NewEnv(t)
	chart := e.WriteChart("c", map[string]string{"templates/all.yaml": `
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
	e.Deploy(0, chart)
	e.Deploy(0, chart)
	e.Contains(e.Helm(harness.Helm3, "get", "manifest", "r"), "volumeName: "+e.Namespace)

	e.RunOnRelease(0, "rollback")

	claim, err := harness.Client.CoreV1().PersistentVolumeClaims(e.Namespace).Get(e.Context(), "data", metav1.GetOptions{})
	e.NoError(err)
	e.Equal([]string{"1", e.Namespace}, []string{claim.Labels["revision"], claim.Spec.VolumeName})
	e.RunOnRelease(0, "uninstall")
}

func TestRollbackOfAnUnfinishedRolloutAbortsIt(t *testing.T) {
	e := harness.NewEnv(t, "--on-failure=keep")
	tasks := startTasks(e)
	deployChain(e, tasks, "global.version=v1", "global.version=v2", "global.version=v3,global.broken=c")

	e.Equal(2, e.RunOnRelease(0, "rollback").RestoredRevision)

	requireOrder(e, tasks.takeEvents(), "write c v2", "write b v2", "write a v2")
	e.Equal([]string{"superseded", "superseded", "failed", "deployed"}, e.History())
}

func TestKilledRunIsAbortedInReverse(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	chart := e.WriteChart("c", map[string]string{
		"templates/all.yaml": tasks.step("a", "") + tasks.step("b", "a") + tasks.task("c", 0, `progressive-helm.io/depends-on: b, progressive-helm.io/needs: "{{ .Values.needs }}"`),
	})
	e.Deploy(0, chart)
	tasks.takeEvents()
	run := e.StartDeploy(chart, v2, "--set=needs=secret/absent")
	run.UntilSays("Secret/absent")
	e.NoError(run.Process.Kill())
	run.WaitForExit()

	e.Abort(0)

	e.Equal([]string{"write a v2", "write b v2", "write b v1", "write a v1"},
		slices.DeleteFunc(tasks.takeEvents(), func(event string) bool { return strings.HasPrefix(event, "ready") }))
	e.Equal([]string{"superseded", "failed", "deployed"}, e.History())
}

func TestRollbackAndUninstallKeepWhatStoresData(t *testing.T) {
	e := harness.NewEnv(t)
	claim := func(name, annotations string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, annotations: {progressive-helm.io/wait: never, %s}},
	spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`, name, annotations)
	}
	e.Deploy(0, charts.Fleet, e.ValuesFlag("extra: ["+claim("odd", "helm.sh/resource-policy: Retain")+"]"))
	e.Deploy(0, charts.Fleet, e.ValuesFlag("extra: ["+claim("odd", "")+", "+claim("added", "")+"]"))

	e.Equal([]string{"PersistentVolumeClaim/added, which may contain data"}, e.RunOnRelease(0, "rollback").Left)
	e.RunOnRelease(0, "uninstall")

	claims := e.Objects(harness.Resource("v1", "persistentvolumeclaims"))
	e.Len(claims, 2)
	e.NotContains(fmt.Sprint(claims), "deletionTimestamp")
}

func TestUninstalledRolloutIsNotTheOneToReturnTo(t *testing.T) {
	e := harness.NewEnv(t, "--on-failure=keep")
	tasks := startTasks(e)
	deployChain(e, tasks, "global.version=v1", "global.version=v2,global.broken=b")

	e.RunOnRelease(0, "uninstall", "--keep-history")

	e.Equal(1, e.RunOnRelease(0, "rollback").RestoredRevision)
}

func TestUninstallGoesInReverse(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	reverse := []string{"delete c", "gone c", "delete b", "gone b", "delete a", "gone a"}
	e.Contains(e.RunOnRelease(2, "uninstall").Cause.Remedy, "--ignore-not-found")
	e.Equal(report.NothingToDo, e.RunOnRelease(0, "uninstall", "--ignore-not-found", "-n", e.Namespace+"-absent").Outcome)
	deployChain(e, tasks, "global.finalizer=true")

	e.Equal(report.Uninstalled, e.RunOnRelease(0, "uninstall", "--keep-history").Outcome)
	e.Equal(reverse, tasks.takeEvents())
	e.Equal([]string{"uninstalled"}, e.History())

	e.RunOnRelease(0, "rollback")
	e.Equal(inTurn("v1", "a", "b", "c"), tasks.takeEvents())

	e.RunOnRelease(0, "uninstall")
	e.Equal(reverse, tasks.takeEvents())
	e.Empty(e.Objects(append(harness.SideKinds, tasks.kind)...))
}

func TestUninstallThatIsCutShortCanBeFinished(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	chart := e.WriteChart("c", map[string]string{"templates/all.yaml": tasks.step("db", "") + `---
{apiVersion: ` + tasks.kind.GroupVersion().String() + `, kind: Task, spec: {seconds: 3600}, metadata: {name: app, finalizers: [example.com/task],
	annotations: {progressive-helm.io/depends-on: db, progressive-helm.io/wait: never}}}`})
	e.Deploy(0, chart)

	r := e.RunOnRelease(3, "uninstall", "--timeout=1")
	e.Equal("Task/app was deleted, but is still there", r.Cause.Message)
	e.Contains(e.Objects(tasks.kind), "Task/db", "what it needs stays while it does")
	e.Contains(r.Cause.Remedy, "example.com/task")
	e.Contains(e.Deploy(2, chart).Cause.Remedy, "progressive-helm uninstall r")
	e.Equal("Uninstalling", e.Status(1).Conditions[0].Reason)

	run := e.StartCommand(harness.Program, "uninstall", "r", "-o", "json")
	run.UntilSays("deleted Task/app")
	e.NoError(run.Process.Signal(syscall.SIGTERM))
	e.Equal(report.Interrupted, run.ExpectReport(3).Outcome)

	removeFinalizers(e, tasks.get("app"))
	e.RunOnRelease(0, "uninstall")
	e.Empty(e.Objects(append(harness.SideKinds, tasks.kind)...))
}

func TestRollbackAndUninstallMatchHelms(t *testing.T) {
	e, stock := harness.NewEnv(t), harness.NewExtraEnv(t)
	chart := e.WriteChart("c", map[string]string{"templates/all.yaml": `
{{- range $name, $annotations := dict (print "only-" .Values.version) "" "kept" "helm.sh/resource-policy: keep" "both" ""
	"hook-pre" "helm.sh/hook: 'pre-rollback,pre-delete'" "hook-post" "helm.sh/hook: 'post-rollback,post-delete', helm.sh/hook-delete-policy: hook-succeeded" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $name }}, annotations: { {{ $annotations }} } }, data: {version: {{ $.Values.version }} } }
{{- end }}`})
	ours, theirs := e.WatchHooks(), stock.WatchHooks()
	for _, side := range []*harness.Env{e, stock} {
		side.HelmUpgrade(harness.Helm3, chart, "--set=version=v1")
		side.HelmUpgrade(harness.Helm3, chart, "--set=version=v2")
	}

	for _, args := range [][]string{{"rollback", "1"}, {"uninstall", "--keep-history"}} {
		r := e.RunOnRelease(0, args[0], args[1])
		stock.Helm(harness.Helm3, args[0], "r", args[1], "--wait")
		e.RequireSameRelease(stock)
		hooks := theirs()
		e.NotEmpty(hooks)
		e.Equal(hooks, ours())
		if args[0] == "uninstall" {
			e.Equal([]string{"ConfigMap/kept, which its resource policy keeps"}, r.Left)
		}
	}
}

func TestRollbackPastAVersionOfACRD(t *testing.T) {
	e := harness.NewEnv(t)
	group := e.Namespace + ".example.com"
	e.DeleteAtEnd(harness.CRDs, "notes."+group)
	const schema = "{openAPIV3Schema: {type: object, properties: {a: {type: string}, {{ if .Values.v2 }}b: {type: string}{{ end }} } } }"
	chart := e.WriteChart("c", map[string]string{"templates/all.yaml": fmt.Sprintf(`
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: notes.%[1]s}, spec: {group: %[1]s, scope: Namespaced,
	names: {kind: Note, plural: notes}, versions: [{name: v1, served: true, storage: true, schema: %[2]s},
	{{ if .Values.v2 }}{name: v2, served: true, storage: false, schema: %[2]s}{{ end }}]}}
---
{apiVersion: %[1]s/v1, kind: Note, metadata: {name: note}, a: one, {{ if .Values.v2 }}b: two{{ end }} }`, group, schema)})
	e.Deploy(0, chart)

	e.Contains(e.RunOnRelease(0, "plan", chart, "--set=v2=true").PlannedChanges()["update Note/note"].Diff, "+b: two")
	e.Deploy(0, chart, "--set=v2=true")
	e.RunOnRelease(0, "rollback")

	e.Empty(e.Objects(harness.Resource(group+"/v2", "notes")))
	e.NotContains(e.Objects(harness.Resource(group+"/v1", "notes"))["Note/note"], "two")
}

func TestUninstallDeletesTheReleasesOwnNamespaceLast(t *testing.T) {
	e := harness.NewEnv(t)
	name := e.Namespace + "-own"
	values := e.ValuesFlag(`extra: [{apiVersion: v1, kind: Namespace, metadata: {name: ` + name + `}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]`)
	e.Deploy(0, charts.Fleet, values, "-n", name, "--create-namespace")

	e.Empty(e.RunOnRelease(0, "uninstall", "-n", name).Warnings)

	namespace, err := harness.Client.CoreV1().Namespaces().Get(t.Context(), name, metav1.GetOptions{})
	e.True(apierrors.IsNotFound(err) || namespace.DeletionTimestamp != nil)
}

func TestUndoingLeavesDataACRDAndWhatWasAdopted(t *testing.T) {
	harness.Parallel(t)
	for _, how := range []string{"install", "upgrade", "rollback"} {
		t.Run(how, func(t *testing.T) {
			e := harness.NewEnv(t)
			tasks, group := startTasks(e), "data."+e.Namespace+".example.com"
			claims, volumes := harness.Resource("v1", "persistentvolumeclaims"), harness.Resource("v1", "persistentvolumes")
			e.DeleteAtEnd(harness.CRDs, "notes."+group)
			e.Create(harness.Resource("v1", "configmaps"), e.Namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {mine: precious}}")
			e.Create(volumes, "", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {capacity: {storage: 1Mi},
	accessModes: [ReadWriteOnce], hostPath: {path: /nowhere}, claimRef: {namespace: %[1]s, name: data}}}`, e.Namespace))
			chart := e.WriteChart("keeper", map[string]string{"templates/all.yaml": `{{- if .Values.all }}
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
				e.Deploy(0, chart)
			}
			var left []string
			if how == "rollback" {
				e.Deploy(0, chart, "--set=all=true", "--take-ownership")
				left = e.RunOnRelease(0, "rollback").Left
			} else {
				left = e.Deploy(1, chart, "--set=all=true,global.broken=last", "--take-ownership").Rollback.Left
			}

			for _, name := range []string{"PersistentVolumeClaim/data", "CustomResourceDefinition/notes." + group, "ConfigMap/adopted"} {
				e.Contains(strings.Join(left, "\n"), name)
			}
			e.NotContains(e.ChartObjects(), "ConfigMap/created")
			e.Contains(e.ChartObjects()["ConfigMap/adopted"], "mine: precious")
			for kind, name := range map[schema.GroupVersionResource]string{claims: "data", harness.CRDs: "notes." + group} {
				live, err := harness.Dynamic.Resource(kind).Namespace(map[bool]string{true: e.Namespace}[kind == claims]).Get(t.Context(), name, metav1.GetOptions{})
				e.NoError(err)
				e.Nil(live.GetDeletionTimestamp())
			}
			volume, err := harness.Client.CoreV1().PersistentVolumes().Get(t.Context(), e.Namespace, metav1.GetOptions{})
			e.NoError(err)
			e.EqualValues("Bound", volume.Status.Phase)
		})
	}
}
