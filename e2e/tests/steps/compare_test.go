//go:build e2e

package steps

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// untested has a web server that always gets ready, and no test.
const untested = "testdata/untested"

// only500 leaves the counts open, as a busy machine fits fewer rounds into a series.
const only500 = `GET /: old 200 \(\d+ of \d+\), new 500 \(\d+ of \d+\)$`

func requestResults(r harness.Result) []string {
	return lists.Map(r.Requests, func(q report.Request) string { return fmt.Sprint(q.Kind, " ", q.Path, " ", q.Step, " ", q.Result) })
}

// asUserWith returns the flag for a user who may deploy, and whose only way to a pod is a subresource such as "pods/proxy".
func asUserWith(e *harness.Env, name, subresource string) string {
	e.Create(harness.Resource("rbac.authorization.k8s.io/v1", "roles"), e.Namespace, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s}, rules: [
		{apiGroups: [""], resources: [pods, pods/log, services, secrets, configmaps, events, resourcequotas, persistentvolumeclaims, %s], verbs: ["*"]},
		{apiGroups: [apps, autoscaling, coordination.k8s.io, discovery.k8s.io, networking.k8s.io], resources: ["*"], verbs: ["*"]}]}`, name, subresource))
	return e.AsUser(name, "Role", name)
}

func TestAChartWithNoTestIsCaughtOnThePreviewPod(t *testing.T) {
	e := harness.NewEnv(t)
	e.Deploy(0, untested)
	traffic, old := e.SendTraffic("r-web"), e.PodUIDs(harness.AppPods)
	for _, tc := range []struct {
		flags []string
		cause report.Code
		says  string
	}{
		{[]string{"--set=root.status=500", e.AsEditor()}, report.ComparisonFailed, only500},
		{[]string{"--set=root.status=500,root.every=4", asUserWith(e, "proxy", "pods/proxy")}, report.ComparisonFailed, `GET /: old 200 \(40 of 40\), new 500 \(10 of 40\) and 200 \(30 of 40\)$`},
		{[]string{"--set=cart.status=500", "--check=/cgi-bin/cart"}, report.CheckFailed, `GET /cgi-bin/cart: expected 2xx, new 500 \(\d+ of \d+\)$`},
	} {
		pods := e.WatchPods(harness.AppPods)
		r := e.Deploy(1, untested, append(tc.flags, charts.GoodV2)...)
		e.Equal(tc.cause, r.Cause.Code)
		e.Regexp(tc.says, r.Cause.Message)
		e.Equal([]string{"preview failed"}, r.StepResults())
		e.Equal(map[string]int{"v2": 1}, pods().Made)
		e.Equal(old, e.PodUIDs(harness.AppPods))
	}
	good, failed := traffic()
	e.Positive(good)
	e.Zero(failed)

	r := e.Deploy(0, untested, charts.GoodV2, "--set=ingress=true")
	e.Equal([]string{"comparison / preview passed", "comparison /cgi-bin/cart preview passed", "comparison / 10% passed", "comparison /cgi-bin/cart 10% passed"}, requestResults(r))
	e.Empty(r.Warnings)
	e.RequirePods(4, "v2")
	e.RequireClean()
}

func TestAStatefulSetIsComparedAtItsFirstCountIfTheRoleAllows(t *testing.T) {
	e := harness.NewEnv(t, "--set=kind=StatefulSet,replicas=2,ingress=true")
	e.Deploy(0, untested)
	pods := e.WatchPods(harness.AppPods)

	r := e.Deploy(1, untested, charts.GoodV2, "--set=cart.status=404", asUserWith(e, "forward", "pods/portforward"))
	e.Equal([]string{"comparison / 10% passed", "comparison /cgi-bin/cart 10% failed"}, requestResults(r))
	e.Equal(1, pods().Made["v2"])
	e.RequirePods(2, "v1")

	r = e.Deploy(0, untested, charts.GoodV2, "--set=cart.status=404", asUserWith(e, "neither", "pods/log"))
	e.Equal([]string{"StatefulSet/r-web was not compared on GET /, /cgi-bin/cart: there is no way in: the permission to create pods/portforward, or to get pods/proxy, is missing"}, r.Warnings)
	e.RequirePods(2, "v2")
}

// starter returns the chart of `helm create` without its test, and installs an nginx server block for each version.
func starter(e *harness.Env, servers map[string]string) string {
	chart := filepath.Join(e.Dir, "web")
	e.Command(harness.Helm3, "create", chart).MustRun()
	e.NoError(os.RemoveAll(filepath.Join(chart, "templates", "tests")))
	for version, server := range servers {
		e.Create(harness.Resource("v1", "configmaps"), e.Namespace, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s},
			data: {site.conf: 'server { listen 80; location = /healthz { return 200; } %s }'}}`, version, server))
	}
	return chart
}

// nginxValues has the starter run a version, with one of its server blocks.
func nginxValues(version, server string) string {
	return fmt.Sprintf(`{replicaCount: 2, podLabels: {version: %s}, image: {repository: nginx, tag: %s}, serviceAccount: {automount: false}, livenessProbe: null,
		readinessProbe: {httpGet: {path: /healthz}, periodSeconds: 1},
		volumes: [{name: site, configMap: {name: %s}}], volumeMounts: [{name: site, mountPath: /etc/nginx/conf.d}]}`, version, testcluster.NginxTag, server)
}

const goodSite = `location / { return 200 "v1\n"; }`

func TestNginxInTheStarterChartIsCaughtOnThePreviewPod(t *testing.T) {
	e := harness.NewEnv(t)
	chart := starter(e, map[string]string{"good": goodSite, "bad": `location / { rewrite ^ /again last; }`})
	e.Deploy(0, chart, e.ValuesFlag(nginxValues("v1", "good")))
	traffic, pods := e.SendTraffic("r-web"), e.WatchPods(harness.AppPods)

	r := e.Deploy(1, chart, e.ValuesFlag(nginxValues("v2", "bad")))

	e.Contains(r.Summary, "Caught on a preview pod with 0 of 2 pods replaced")
	e.Regexp(only500, r.Cause.Message)
	e.Contains(r.Cause.Log, "rewrite or internal redirection cycle")
	e.Len(r.NewErrors[0].Lines, 1)
	e.Equal(map[string]int{"v2": 1}, pods().Made)
	_, failed := traffic()
	e.Zero(failed)
}

// server returns a chart of two pods that run a script, behind a Service with one port.
func server(e *harness.Env, image, script, port, probe string) string {
	return e.WriteChart("server", map[string]string{"templates/app.yaml": fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: app}
spec: {selector: {app: app}, ports: [%s]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 2
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app, version: "{{ .Values.version }}"}}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 999}
      containers: [{name: app, image: %q, command: [sh, -ec, %q], readinessProbe: {periodSeconds: 1, %s}}]
`, port, image, script, probe)})
}

func TestPostgreSQLIsSentNoHTTP(t *testing.T) {
	e := harness.NewEnv(t)
	chart := server(e, testcluster.PostgresImage, "initdb --no-sync --locale=C /tmp/db; exec postgres -D /tmp/db -c listen_addresses=* -c unix_socket_directories=/tmp",
		"{name: http, port: 80, targetPort: 5432}", "exec: {command: [pg_isready, --host=127.0.0.1]}")
	e.Deploy(0, chart, "--set=version=v1", "--no-tests")

	r := e.Deploy(0, chart, charts.GoodV2, "--steps=preview,1,pause")

	e.Equal([]string{"comparison  preview skipped"}, requestResults(r))
	e.Equal([]string{"preview skipped", "1 passed", "pause paused"}, r.StepResults())
	e.Len(e.Pods(harness.AppPods), 3)
	for _, pod := range e.Pods(harness.AppPods) {
		log, err := harness.Client.CoreV1().Pods(e.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(e.Context())
		e.NoError(err)
		e.Contains(string(log), "ready to accept connections")
		e.NotContains(string(log), "startup packet")
	}
}

// E2E_UPGRADES is the number for each program.
func TestGoodUpgradesRaiseNoAlarm(t *testing.T) {
	harness.Parallel(t)
	upgrades, err := strconv.Atoi(cmp.Or(os.Getenv("E2E_UPGRADES"), "1"))
	if err != nil {
		t.Fatal(err)
	}
	// Each returns its chart, and the flag for a version.
	for name, program := range map[string]func(*harness.Env) (string, func(string) string){
		"nginx with a rate limit": func(e *harness.Env) (string, func(string) string) {
			limited := `} limit_req_zone all zone=z:1m rate=50r/s; server { listen 80 default_server; location = /healthz { return 200; } location / { limit_req zone=z burst=5 nodelay; root /etc; index passwd; }`
			return starter(e, map[string]string{"site": limited}), func(version string) string { return e.ValuesFlag(nginxValues(version, "site")) }
		},
		"httpd that fails one request in five": func(*harness.Env) (string, func(string) string) {
			return untested, func(version string) string {
				return "--set=replicas=2,ingress=true,root.status=500,root.every=5,version=" + version
			}
		},
		"Prometheus": func(e *harness.Env) (string, func(string) string) {
			chart := server(e, testcluster.PrometheusImage, "cd /tmp; touch prometheus.yml; exec prometheus", "{port: 9090}", "httpGet: {path: /-/ready, port: 9090}")
			return chart, func(version string) string { return "--set=version=" + version }
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.NewEnv(t)
			chart, flag := program(e)
			e.Deploy(0, chart, flag("v0"))
			results := map[report.Result]int{}
			for n := 1; n <= upgrades; n++ {
				r := e.Deploy(0, chart, flag(fmt.Sprint("v", n)))
				for _, q := range r.Requests {
					results[q.Result]++
				}
				e.RequirePods(2, fmt.Sprint("v", n))
			}
			t.Logf("%d upgrades had these comparisons: %v", upgrades, results)
			e.Greater(results[report.Pass]+results[report.Warned], upgrades)
		})
	}
}
