//go:build e2e

package e2e

// The order of a deploy. No pod runs in these tests.

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

const v2 = "--set=global.version=v2"

// results lists the report's layers as "name result".
func (r result) results() []string {
	var results []string
	for _, layer := range r.Layers {
		results = append(results, layer.Name+" "+string(layer.Result))
	}
	return results
}

func TestBranchesOverlap(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	group := func(name string, seconds float64, after string) string {
		return tasks.task(name, seconds, fmt.Sprintf("helm.sh/resource-group: %s, progressive-helm.io/depends-on: %q", name, after))
	}
	chart := w.chart("c", map[string]string{
		"templates/all.yaml": group("a1", 14, "") + group("a2", 2, "a1") + group("b1", 2, "") + group("b2", 14, "b1"),
	})

	r := w.deploy(0, chart)

	events := tasks.took()
	w.before(events, "ready b1", "write b2 v1", "ready a1", "write a2 v1")
	t.Logf("The branches took %.1f s; one wave after another would take 28 s.", r.Seconds)
	w.Equal([]string{"deployed"}, w.history())
}

func TestSubchartsInOrder(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	own := tasks.task("{{ .Chart.Name }}", moment, "")
	chart := w.chart("shop", map[string]string{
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

	w.deploy(0, chart)
	w.Equal(inTurn("v1", "disk", "db", "cache", "api", "shop"), tasks.took())

	// The order holds past a subchart that is switched off, and past a post-renderer
	// that drops the comments which name each template.
	r := w.deploy(0, chart, v2, "--set=cache.enabled=false", "--post-renderer", w.file("renderer", "#!/bin/sh\ngrep -v '^#'\n"))
	w.Equal(append(inTurn("v2", "disk", "db", "api", "shop"), "delete cache"), tasks.took())
	w.Contains(r.Warnings, "depends-on of api in shop/Chart.yaml names cache, which is switched off and so is not waited for")
}

func TestPackagedChartOrderedByItsSettings(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	chart := w.chart("shop", map[string]string{
		"templates/all.yaml":           tasks.step("migration", "") + tasks.step("last", "api/*"),
		"charts/api/templates/a.yaml":  tasks.task("api", moment, ""),
		"charts/db/templates/a.yaml":   tasks.task("db", moment, ""),
		"charts/disk/templates/a.yaml": tasks.task("disk", moment, ""),
		"progressive-helm.yaml": `subcharts: {db: {depends-on: [disk]}}
resources: [{match: {chart: api}, annotations: {progressive-helm.io/depends-on: [shop/migration]}}]`,
	})
	w.helm(helm3, "package", chart, "--destination", w.dir)

	w.deploy(0, filepath.Join(w.dir, "shop-1.0.0.tgz"))

	w.Equal(inTurn("v1", "disk", "db", "migration", "api", "last"), tasks.took())
	w.NotContains(w.objects(tasks.kind)["Task/api"], "depends-on", "settings are never written")
}

func TestWeightsAndWaves(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	chart := w.chart("shop", map[string]string{
		"values.yaml":               "{a: {weight: 10}, b: {weight: 2}}",
		"templates/own.yaml":        tasks.task("shop", moment, `argocd.argoproj.io/sync-wave: "-1"`),
		"charts/a/templates/a.yaml": tasks.task("a", moment, ""),
		"charts/b/templates/a.yaml": tasks.task("b", moment, `argocd.argoproj.io/sync-wave: "5"`),
	})

	w.deploy(0, chart)
	w.Equal(inTurn("v1", "b", "a", "shop"), tasks.took())

	w.Contains(w.deploy(2, chart, v2, "--order-by=argocd.argoproj.io/sync-wave").Cause.Message, "cycle")
	w.deploy(0, chart, v2, "--order-by=argocd.argoproj.io/sync-wave", "--no-weights")
	w.Equal(inTurn("v2", "shop", "a", "b"), tasks.took())
}

func TestFailureStopsItsDependentsAndIsUndoneInReverse(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	chart := w.chart("c", map[string]string{
		"templates/all.yaml": tasks.step("db", "") + tasks.step("migration", "db") + tasks.step("app", "migration") +
			strings.Replace(tasks.step("slow", "db"), "seconds: 0.3", `seconds: {{ if $g.broken }}3600{{ else }}0{{ end }}`, 1),
	})
	w.deploy(0, chart)
	before := w.objects(tasks.kind)
	tasks.took()

	r := w.deploy(1, chart, v2, "--set=global.broken=migration")

	events := tasks.took()
	w.before(events, "write db v2", "write migration v2", "write migration v1", "write db v1")
	w.NotContains(strings.Join(events, "\n"), "app")
	w.Equal([]string{"db passed", "migration failed", "slow stopped", "app skipped"}, r.results())
	w.Contains(r.Summary, "Failed in layer migration, rolled back to revision 1")
	w.Equal(before, w.objects(tasks.kind))
	w.Equal([]string{"superseded", "failed", "deployed"}, w.history())
}

func TestFailedInstallIsRemovedInReverse(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	chart := w.chart("c", map[string]string{"templates/all.yaml": tasks.step("a", "") + tasks.step("b", "a") + tasks.step("c", "b")})

	w.deploy(1, chart, "--set=global.broken=c,global.finalizer=true")

	w.until("the Tasks have gone", func() bool { return len(w.objects(tasks.kind)) == 0 })
	w.before(tasks.took(), "delete c", "gone c", "delete b", "gone b", "delete a")
}

func TestNeedsWaitsForWhatIsOutsideTheRelease(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	chart := w.chart("c", map[string]string{
		"templates/all.yaml": tasks.task("free", 0, "") + tasks.task("app", 0, `progressive-helm.io/needs: "{{ .Values.needs }}"`),
	})
	w.Contains(w.deploy(2, chart, "--set=needs=secrte/login").Cause.Message, "the cluster has no kind secrte")
	w.Contains(w.deploy(2, chart, "--set=needs=task."+tasks.kind.Group+"/free").Cause.Message, "in the release itself")

	run := w.startDeploy(chart, fmt.Sprintf(`--set=needs=Secret/login\,%s/task.%s/outside`, w.namespace, tasks.kind.Group))
	run.says("Secret/login: it does not exist yet, and Task/app needs it")
	w.create(resource("v1", "secrets"), w.namespace, "{apiVersion: v1, kind: Secret, metadata: {name: login}}")
	w.create(tasks.kind, w.namespace, fmt.Sprintf("{apiVersion: %s, kind: Task, metadata: {name: outside}, spec: {seconds: 1}}", tasks.kind.GroupVersion()))
	run.expect(0)

	w.before(tasks.took(), "ready free", "ready outside", "write app v1")
}

func TestJobIsMadeAgainOnlyWhenItChanges(t *testing.T) {
	w := newWorld(t)
	job := func(command, ending, recreate string) string {
		return w.values(`extra: [{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {progressive-helm.io/recreate: "` + recreate + `"}},
	spec: {` + ending + `, template: {spec: {restartPolicy: Never, ` + nowhere + `, containers: [{name: c, image: "busybox:1.35", args: [` + command + `]}]}}}}]`)
	}
	uid := func() string {
		job, err := client.BatchV1().Jobs(w.namespace).Get(t.Context(), "migrate", metav1.GetOptions{})
		if err != nil {
			return ""
		}
		return string(job.UID)
	}
	const passes, fails = "completions: 0", "activeDeadlineSeconds: 1"
	w.deploy(0, fleet, job("one", passes, "true"))
	first := uid()

	w.False(w.deploy(0, fleet, job("one", passes, "true")).Changed)
	w.Contains(w.deploy(2, fleet, job("two", passes, "false")).Cause.Remedy, "progressive-helm.io/recreate")
	w.deploy(1, fleet, job("two", passes, "true"), "--set=hooks.slow.script=sleep 60", "--timeout=1")
	w.Equal(first, uid(), "a run that never came to it leaves it alone")

	w.deploy(0, fleet, job("two", passes, "true"))
	w.NotContains([]string{"", first}, uid())

	w.Equal("Job/migrate", w.deploy(1, fleet, job("three", fails, "true")).Cause.Resource)
	w.Empty(uid(), "the previous one does not run again")
	w.status(0)
}

// Helm refuses this chart: no matches for kind "Memo".
func TestCRDAndItsResourceInOneChart(t *testing.T) {
	const chart = "testdata/crd-and-resource"
	w := newWorld(t)
	group := w.namespace + ".example.com"
	w.deleteAtEnd(crds, "memos."+group)

	for _, text := range []string{"one", "two"} {
		w.deploy(0, chart, "--set=text="+text)
		w.Contains(w.objects(resource(group+"/v1", "memos"))["Memo/r"], "text: "+text)
	}
	manifest := w.helm(helm3, "get", "manifest", "r")
	w.Contains(manifest, "kind: CustomResourceDefinition")
	w.Contains(manifest, "kind: Memo")
}

func TestStockHelmWorksWithOrderedCharts(t *testing.T) {
	t.Parallel()
	for name, helm := range map[string]string{"Helm 3": helm3, "Helm 4": helm4} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			chart := w.chart("c", map[string]string{"templates/all.yaml": `
{{- range $name, $more := dict "a" "" "b" (printf "%s: '[\"a\"]'" .Values.key) "hook-c" (printf "helm.sh/hook: 'pre-install,pre-rollback', %s: '[]'" .Values.key) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, annotations: {helm.sh/resource-group: {{ $name }}, {{ $more }} } }
data: {version: {{ $.Values.version }} }
{{- end }}`})
			configMaps := func() map[string]string { return w.objects(resource("v1", "configmaps")) }

			w.helmUpgrade(helm, chart, "--set=version=v0,key=progressive-helm.io/depends-on", "--wait")
			w.helm(helm, "uninstall", "r", "--wait")

			const illegal = "--set=key=helm.sh/depends-on/resource-groups"
			w.Equal([]string{"a passed", "b passed"}, w.deploy(0, chart, illegal, "--set=version=v1").results())
			w.deploy(0, chart, illegal, "--set=version=v2")
			w.helm(helm, "rollback", "r", "1", "--wait")
			w.Contains(configMaps()["ConfigMap/b"], "version: v1")

			// The order that was stored has come through Helm's rollback.
			w.deploy(0, chart, illegal, "--set=version=v3")
			w.Equal([]string{"a passed", "b passed"}, w.ours(0, "rollback").results())

			w.helm(helm, "uninstall", "r", "--wait")
			w.NotContains(configMaps(), "ConfigMap/a")
			w.NotContains(configMaps(), "ConfigMap/b")
		})
	}
}

func TestWriteWaitsForTheReleasesOwnWebhook(t *testing.T) {
	w := newWorld(t)
	tasks := w.tasks()
	webhooks := client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	w.deleteAtEnd(resource("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations"), w.namespace)
	// Its Service has no endpoint, so the API server calls nothing.
	chart := w.chart("c", map[string]string{"templates/all.yaml": tasks.task("app", 0, "progressive-helm.io/depends-on: guard, progressive-helm.io/needs: secret/go") + `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Namespace }}, annotations: {helm.sh/resource-group: guard}}
webhooks:
- name: tasks.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: {{ .Release.Namespace }}, name: guard}}
  rules: [{apiGroups: [` + tasks.kind.Group + `], apiVersions: [v1], resources: [tasks], operations: [CREATE]}]
`})

	run := w.startDeploy(chart)
	run.says("Secret/go: it does not exist yet") // by when the webhook is in force
	w.create(resource("v1", "secrets"), w.namespace, "{apiVersion: v1, kind: Secret, metadata: {name: go}}")
	run.says("Task/app: it cannot be written yet")
	w.NoError(webhooks.Delete(t.Context(), w.namespace, metav1.DeleteOptions{}))

	w.Equal(report.Deployed, run.expect(0).Outcome)
	w.Contains(w.objects(tasks.kind), "Task/app")
}
