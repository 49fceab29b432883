//go:build e2e

package helmcompat

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

// TestRandomRevisionsEndAsAFreshInstallWould draws each object afresh for each revision, so one upgrade
// tries as many pairs as the chart has objects. No pod runs.
func TestRandomRevisionsEndAsAFreshInstallWould(t *testing.T) {
	e, fresh := harness.NewEnv(t), harness.NewExtraEnv(t)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("RAPID_SEED"), "1"), 10, 64)
	e.NoError(err)
	seed = cmp.Or(seed, rand.Uint64())
	t.Logf("RAPID_SEED=%d", seed)
	draw := dice{rand.New(rand.NewPCG(seed, 0))}
	e.Create(harness.Resource("v1", "configmaps"), e.Namespace, `{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}`)
	chart := func(name string) string {
		return e.WriteChart(name, map[string]string{"templates/objects.yaml": draw.revision(), "templates/fails.yaml": failingHook})
	}

	e.Deploy(0, chart("first"))
	for round := range 2 {
		before, next := drawnObjects(e), chart(fmt.Sprint("next", round))
		e.Contains(e.Deploy(1, next, "--set=fails=true").Cause.Message, "ConfigMap/taken")
		requireSameObjects(e, before, drawnObjects(e))

		if round == 1 {
			// Helm fails too, and leaves whatever it has written.
			e.NotZero(e.StartCommand(harness.Helm3, "upgrade", "r", chart("helms"), "--set=fails=true").WaitForExit())
		}
		e.Deploy(0, next, "--set=fails=false")
		fresh.HelmUpgrade(harness.Helm3, next)
		requireSameObjects(e, drawnObjects(fresh), drawnObjects(e))
		e.Empty(e.RunOnRelease(0, "plan", next).PlannedChanges())
		fresh.Helm(harness.Helm3, "uninstall", "r")
	}
}

// failingHook fails once all else has been written, as its name is taken.
const failingHook = `{{ if .Values.fails }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: taken, annotations: {helm.sh/hook: post-upgrade, helm.sh/hook-delete-policy: hook-succeeded}}}
{{ end }}`

func drawnObjects(e *harness.Env) map[string]string {
	objects := harness.WithoutRevision(e.Objects(append(harness.ChartKinds[:5:5],
		harness.Resource("v1", "secrets"), harness.Resource("batch/v1", "cronjobs"), harness.Resource("autoscaling/v2", "horizontalpodautoscalers"))...))
	maps.DeleteFunc(objects, func(name, _ string) bool { return !strings.Contains(name, "/drawn-") })
	return objects
}

func requireSameObjects(e *harness.Env, want, got map[string]string) {
	e.Helper()
	e.Equal(harness.Names(want), harness.Names(got))
	for name := range want {
		e.Equal(want[name], got[name], name)
	}
}

// dice draws parts of a chart, as YAML.
type dice struct{ *rand.Rand }

func (d dice) one(choices ...string) string { return choices[d.IntN(len(choices))] }

// some returns some of the items, in any order, each followed by a comma.
func (d dice) some(atLeast int, items ...string) (text string) {
	for _, i := range d.Perm(len(items))[:atLeast+d.IntN(len(items)-atLeast+1)] {
		text += strings.ReplaceAll(items[i], "?", d.one("1", "2")) + ", "
	}
	return text
}

func (d dice) revision() (text string) {
	for i := range 4 {
		selector := fmt.Sprintf("selector: {matchLabels: {app: a%d}}", i)
		workload := "kind: Deployment, spec: {" + d.some(0, "strategy: "+d.one("{type: Recreate}", "{rollingUpdate: {maxSurge: ?}}"))
		if i%2 == 1 {
			workload = "kind: StatefulSet, spec: {" + d.some(0, "updateStrategy: {type: OnDelete}")
		}
		for _, object := range []string{
			"apiVersion: v1, kind: ConfigMap, data: {" + d.some(1, "a: v?", "b: v?", "c: v?") + "}",
			"apiVersion: v1, kind: Secret, " + d.some(0, "data: {"+d.some(1, "a: YWE?", "b: YWE?")+"}", "stringData: {"+d.some(1, "a: v?", "b: v?", "c: v?")+"}"),
			"apiVersion: v1, kind: Service, spec: {ports: [" + d.ports("port") + "]}",
			"kind: HorizontalPodAutoscaler, " + d.autoscaler(),
			"apiVersion: apps/v1, " + workload + "replicas: 0, " + selector + ", " + d.template(i, "Always") + "}",
			"apiVersion: batch/v1, kind: CronJob, spec: {suspend: true, schedule: '@daily', jobTemplate: {spec: {" + d.template(i, "Never") + "}}}",
		} {
			if d.IntN(8) > 0 {
				text += fmt.Sprintf("---\n{metadata: {name: drawn-%d, labels: {%s}}, %s}\n", i, d.some(0, "a: v?", "b: v?"), object)
			}
		}
	}
	return text
}

func (d dice) ports(key string) string {
	return strings.ReplaceAll(d.some(1, "{name: tcp?, KEY: 53}", "{name: udp?, KEY: 53, protocol: UDP}", "{name: web, KEY: 8?, protocol: TCP}"), "KEY", key)
}

func (d dice) autoscaler() string {
	const spec = "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}, maxReplicas: 5, "
	metric := func(name string) string {
		return "{type: Resource, resource: {name: " + name + ", target: {type: Utilization, averageUtilization: 5?}}}"
	}
	return d.one(
		"apiVersion: autoscaling/v1, "+spec+d.some(0, "minReplicas: ?", "targetCPUUtilizationPercentage: 6?")+"}",
		"apiVersion: autoscaling/v2, "+spec+d.some(0, "minReplicas: ?", "metrics: ["+d.some(1, metric("cpu"), metric("memory"))+"]",
			"behavior: {scaleDown: {stabilizationWindowSeconds: ?}}")+"}")
}

func (d dice) template(app int, restartPolicy string) string {
	container := func(name string) string {
		return "{name: " + name + ", image: 'unused:?', " + d.some(0,
			"env: ["+d.some(1, "{name: A, value: v?}", "{name: A, value: w?}", "{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}", "{name: B, value: v?}")+"]",
			"ports: ["+d.ports("containerPort")+"]", "resources: {limits: {cpu: 0.?}}") + "}"
	}
	spread := func(when string) string {
		return "{topologyKey: zone, maxSkew: ?, whenUnsatisfiable: " + when + "}"
	}
	return fmt.Sprintf("template: {metadata: {labels: {app: a%d}}, spec: {restartPolicy: %s, containers: [%s], %s}}", app, restartPolicy,
		d.some(1, container("main"), container("side")), d.some(0,
			"serviceAccountName: account?",
			"hostAliases: ["+d.some(1, "{ip: 192.0.2.1, hostnames: [a?]}", "{ip: 192.0.2.1, hostnames: [b?]}", "{ip: 192.0.2.2, hostnames: [c]}")+"]",
			"topologySpreadConstraints: ["+d.some(1, spread("DoNotSchedule"), spread("ScheduleAnyway"))+"]",
			"volumes: [{name: v, "+d.one("emptyDir: {}", "configMap: {name: c?}", "secret: {secretName: s?}")+"}]"))
}
