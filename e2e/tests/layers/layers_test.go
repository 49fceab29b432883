//go:build e2e

package layers

// The order of a deploy. No pod runs in these tests.

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const v2 = "--set=global.version=v2"

// layerResults lists the report's layers as "name result".
func layerResults(r harness.Result) []string {
	var results []string
	for _, layer := range r.Layers {
		results = append(results, layer.Name+" "+string(layer.Result))
	}
	return results
}

func TestBranchesOverlap(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	group := func(name string, seconds float64, after string) string {
		return tasks.task(name, seconds, fmt.Sprintf("helm.sh/resource-group: %s, progressive-helm.io/depends-on: %q", name, after))
	}
	chart := e.WriteChart("c", map[string]string{
		"templates/all.yaml": group("a1", 14, "") + group("a2", 2, "a1") + group("b1", 2, "") + group("b2", 14, "b1"),
	})

	r := e.Deploy(0, chart)

	events := tasks.takeEvents()
	requireOrder(e, events, "ready b1", "write b2 v1", "ready a1", "write a2 v1")
	t.Logf("The branches took %.1f s; one wave after another would take 28 s.", r.Seconds)
	e.Equal([]string{"deployed"}, e.History())
}

func TestSubchartsInOrder(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	own := tasks.task("{{ .Chart.Name }}", moment, "")
	chart := e.WriteChart("shop", map[string]string{
		"Chart.yaml": `dependencies:
- {name: part, alias: api, version: 1.0.0, depends-on: [cache]}
- {name: part, alias: cache, version: 1.0.0, depends-on: [store], condition: cache.enabled}
- {name: store, alias: db, version: 1.0.0}`,
		"values.yaml":                               "cache: {enabled: true}",
		"templates/own.yaml":                        own,
		"charts/part/templates/own.yaml":            own,
		"charts/store/templates/own.yaml":           own,
		"charts/store/charts/disk/templates/a.yaml": own,
	})

	e.Deploy(0, chart)
	e.Equal(inTurn("v1", "disk", "db", "cache", "api", "shop"), tasks.takeEvents())

	// The order survives a subchart that is switched off, and a post-renderer
	// that drops the comments which name each template.
	r := e.Deploy(0, chart, v2, "--set=cache.enabled=false", "--post-renderer", e.WriteFile("renderer", "#!/bin/sh\ngrep -v '^#'\n"))
	e.Equal(append(inTurn("v2", "disk", "db", "api", "shop"), "delete cache"), tasks.takeEvents())
	e.Contains(r.Warnings, "depends-on of api in shop/Chart.yaml names cache, which is switched off and so is not waited for")
}

func TestPackagedChartOrderedByItsSettings(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	chart := e.WriteChart("shop", map[string]string{
		"templates/all.yaml":           tasks.step("migration", "") + tasks.step("last", "api/*"),
		"charts/api/templates/a.yaml":  tasks.task("api", moment, ""),
		"charts/db/templates/a.yaml":   tasks.task("db", moment, ""),
		"charts/disk/templates/a.yaml": tasks.task("disk", moment, ""),
		"progressive-helm.yaml": `subcharts: {db: {depends-on: [disk]}}
resources: [{match: {chart: api}, annotations: {progressive-helm.io/depends-on: [shop/migration]}}]`,
	})
	e.Helm(harness.Helm3, "package", chart, "--destination", e.Dir)

	e.Deploy(0, filepath.Join(e.Dir, "shop-1.0.0.tgz"))

	e.Equal(inTurn("v1", "disk", "db", "migration", "api", "last"), tasks.takeEvents())
	e.NotContains(e.Objects(tasks.kind)["Task/api"], "depends-on", "settings are never written")
}

func TestWeightsAndWaves(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	chart := e.WriteChart("shop", map[string]string{
		"values.yaml":               "{a: {weight: 10}, b: {weight: 2}}",
		"templates/own.yaml":        tasks.task("shop", moment, `argocd.argoproj.io/sync-wave: "-1"`),
		"charts/a/templates/a.yaml": tasks.task("a", moment, ""),
		"charts/b/templates/a.yaml": tasks.task("b", moment, `argocd.argoproj.io/sync-wave: "5"`),
	})

	e.Deploy(0, chart)
	e.Equal(inTurn("v1", "b", "a", "shop"), tasks.takeEvents())

	e.Contains(e.Deploy(2, chart, v2, "--order-by=argocd.argoproj.io/sync-wave").Cause.Message, "cycle")
	e.Deploy(0, chart, v2, "--order-by=argocd.argoproj.io/sync-wave", "--no-weights")
	e.Equal(inTurn("v2", "shop", "a", "b"), tasks.takeEvents())
}

func TestFailureStopsItsDependentsAndIsUndoneInReverse(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	chart := e.WriteChart("c", map[string]string{
		"templates/all.yaml": tasks.step("db", "") + tasks.step("migration", "db") + tasks.step("app", "migration") +
			strings.Replace(tasks.step("slow", "db"), "seconds: 0.3", `seconds: {{ if $g.broken }}3600{{ else }}0{{ end }}`, 1),
	})
	e.Deploy(0, chart)
	before := e.Objects(tasks.kind)
	tasks.takeEvents()

	r := e.Deploy(1, chart, v2, "--set=global.broken=migration")

	events := tasks.takeEvents()
	requireOrder(e, events, "write db v2", "write migration v2", "write migration v1", "write db v1")
	e.NotContains(strings.Join(events, "\n"), "app")
	e.Equal([]string{"db passed", "migration failed", "slow stopped", "app skipped"}, layerResults(r))
	e.Contains(r.Summary, "Failed in layer migration, rolled back to revision 1")
	e.Equal(before, e.Objects(tasks.kind))
	e.Equal([]string{"superseded", "failed", "deployed"}, e.History())
}

func TestFailedInstallIsRemovedInReverse(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	chart := e.WriteChart("c", map[string]string{"templates/all.yaml": tasks.step("a", "") + tasks.step("b", "a") + tasks.step("c", "b")})

	e.Deploy(1, chart, "--set=global.broken=c,global.finalizer=true")

	e.Until("the Tasks have gone", func() bool { return len(e.Objects(tasks.kind)) == 0 })
	requireOrder(e, tasks.takeEvents(), "delete c", "gone c", "delete b", "gone b", "delete a")
}

func TestNeedsWaitsForWhatIsOutsideTheRelease(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	chart := e.WriteChart("c", map[string]string{
		"templates/all.yaml": tasks.task("free", 0, "") + tasks.task("app", 0, `progressive-helm.io/needs: "{{ .Values.needs }}"`),
	})
	e.Contains(e.Deploy(2, chart, "--set=needs=secrte/login").Cause.Message, "the cluster has no kind secrte")
	e.Contains(e.Deploy(2, chart, "--set=needs=task."+tasks.kind.Group+"/free").Cause.Message, "in the release itself")

	run := e.StartDeploy(chart, fmt.Sprintf(`--set=needs=Secret/login\,%s/task.%s/outside`, e.Namespace, tasks.kind.Group))
	run.UntilSays("Secret/login: it does not exist yet, and Task/app needs it")
	e.Create(harness.Resource("v1", "secrets"), e.Namespace, "{apiVersion: v1, kind: Secret, metadata: {name: login}}")
	e.Create(tasks.kind, e.Namespace, fmt.Sprintf("{apiVersion: %s, kind: Task, metadata: {name: outside}, spec: {seconds: 1}}", tasks.kind.GroupVersion()))
	run.ExpectReport(0)

	requireOrder(e, tasks.takeEvents(), "ready free", "ready outside", "write app v1")
}

func TestJobIsMadeAgainOnlyWhenItChanges(t *testing.T) {
	e := harness.NewEnv(t)
	job := func(command, ending, recreate string) string {
		return e.ValuesFlag(`extra: [{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {progressive-helm.io/recreate: "` + recreate + `"}},
	spec: {` + ending + `, template: {spec: {restartPolicy: Never, ` + charts.Unschedulable + `, containers: [{name: c, image: "busybox:1.35", args: [` + command + `]}]}}}}]`)
	}
	uid := func() string {
		job, err := harness.Client.BatchV1().Jobs(e.Namespace).Get(t.Context(), "migrate", metav1.GetOptions{})
		if err != nil {
			return ""
		}
		return string(job.UID)
	}
	const passes, fails = "completions: 0", "activeDeadlineSeconds: 1"
	e.Deploy(0, charts.Fleet, job("one", passes, "true"))
	first := uid()

	e.False(e.Deploy(0, charts.Fleet, job("one", passes, "true")).Changed)
	e.Contains(e.Deploy(2, charts.Fleet, job("two", passes, "false")).Cause.Remedy, "progressive-helm.io/recreate")
	e.Deploy(1, charts.Fleet, job("two", passes, "true"), "--set=hooks.slow.script=sleep 60", "--timeout=1")
	e.Equal(first, uid(), "a run that never came to it leaves it alone")

	e.Deploy(0, charts.Fleet, job("two", passes, "true"))
	e.NotContains([]string{"", first}, uid())

	e.Equal("Job/migrate", e.Deploy(1, charts.Fleet, job("three", fails, "true")).Cause.Resource)
	e.Empty(uid(), "the previous one does not run again")
	e.Status(0)
}

// Helm refuses this chart: no matches for kind "Memo".
func TestCRDAndItsResourceInOneChart(t *testing.T) {
	const chart = "testdata/crd-and-resource"
	e := harness.NewEnv(t)
	group := e.Namespace + ".example.com"
	e.DeleteAtEnd(harness.CRDs, "memos."+group)

	for _, text := range []string{"one", "two"} {
		e.Deploy(0, chart, "--set=text="+text)
		e.Contains(e.Objects(harness.Resource(group+"/v1", "memos"))["Memo/r"], "text: "+text)
	}
	manifest := e.Helm(harness.Helm3, "get", "manifest", "r")
	e.Contains(manifest, "kind: CustomResourceDefinition")
	e.Contains(manifest, "kind: Memo")
}

func TestStockHelmWorksWithOrderedCharts(t *testing.T) {
	harness.Parallel(t)
	for name, helm := range map[string]string{"Helm 3": harness.Helm3, "Helm 4": harness.Helm4} {
		t.Run(name, func(t *testing.T) {
			e := harness.NewEnv(t)
			chart := e.WriteChart("c", map[string]string{"templates/all.yaml": `
{{- range $name, $more := dict "a" "" "b" (printf "%s: '[\"a\"]'" .Values.key) "hook-c" (printf "helm.sh/hook: 'pre-install,pre-rollback', %s: '[]'" .Values.key) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, annotations: {helm.sh/resource-group: {{ $name }}, {{ $more }} } }
data: {version: {{ $.Values.version }} }
{{- end }}`})
			configMaps := func() map[string]string { return e.Objects(harness.Resource("v1", "configmaps")) }

			e.HelmUpgrade(helm, chart, "--set=version=v0,key=progressive-helm.io/depends-on", "--wait")
			e.Helm(helm, "uninstall", "r", "--wait")

			const illegal = "--set=key=helm.sh/depends-on/resource-groups"
			e.Equal([]string{"a passed", "b passed"}, layerResults(e.Deploy(0, chart, illegal, "--set=version=v1")))
			e.Deploy(0, chart, illegal, "--set=version=v2")
			e.Helm(helm, "rollback", "r", "1", "--wait")
			e.Contains(configMaps()["ConfigMap/b"], "version: v1")

			// The order that was stored has come through Helm's rollback.
			e.Deploy(0, chart, illegal, "--set=version=v3")
			e.Equal([]string{"a passed", "b passed"}, layerResults(e.RunOnRelease(0, "rollback")))

			e.Helm(helm, "uninstall", "r", "--wait")
			e.NotContains(configMaps(), "ConfigMap/a")
			e.NotContains(configMaps(), "ConfigMap/b")
		})
	}
}

func TestWriteWaitsForTheReleasesOwnWebhook(t *testing.T) {
	e := harness.NewEnv(t)
	tasks := startTasks(e)
	webhooks := harness.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	e.DeleteAtEnd(harness.Resource("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations"), e.Namespace)
	// Its Service has no endpoint, so the API server calls nothing.
	chart := e.WriteChart("c", map[string]string{"templates/all.yaml": tasks.task("app", 0, "progressive-helm.io/depends-on: policy, progressive-helm.io/needs: secret/go") + `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Namespace }}, annotations: {helm.sh/resource-group: policy}}
webhooks:
- name: tasks.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: {{ .Release.Namespace }}, name: policy}}
  rules: [{apiGroups: [` + tasks.kind.Group + `], apiVersions: [v1], resources: [tasks], operations: [CREATE]}]
`})

	run := e.StartDeploy(chart)
	run.UntilSays("Secret/go: it does not exist yet") // by when the webhook is in force
	e.Create(harness.Resource("v1", "secrets"), e.Namespace, "{apiVersion: v1, kind: Secret, metadata: {name: go}}")
	run.UntilSays("Task/app: it cannot be written yet")
	e.NoError(webhooks.Delete(t.Context(), e.Namespace, metav1.DeleteOptions{}))

	e.Equal(report.Deployed, run.ExpectReport(0).Outcome)
	e.Contains(e.Objects(tasks.kind), "Task/app")
}
