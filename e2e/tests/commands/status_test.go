//go:build e2e

package commands

// The command status.

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestStatusOfHelmsRelease(t *testing.T) {
	e := harness.NewEnv(t)
	e.Contains(e.Status(2).Cause.Message, "has no release r")
	values := e.ValuesFlag(`
workloads: {app: {replicas: "0"}}
extra:
- {apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: correct-horse}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: app}}`)
	e.HelmUpgrade(harness.Helm4, charts.Fleet, values, "--wait")
	before := e.Objects(append(harness.SideKinds, harness.ChartKinds...)...)

	r := e.Status(0)
	e.Equal("Ready ResourcesReady", r.TrueConditions())
	e.Len(r.Resources, 4)
	e.Contains(e.Status(0, e.AsEditor()).Resources, report.Resource{
		Resource: "Role/app", Namespace: e.Namespace, Source: "fleet/templates/workloads.yaml", State: report.IsUnknown, Reason: "it may not be read", Ignored: true,
	})
	e.Equal(before, e.Objects(append(harness.SideKinds, harness.ChartKinds...)...))

	e.NoError(harness.Client.CoreV1().Secrets(e.Namespace).Delete(t.Context(), "key", metav1.DeleteOptions{}))
	r = e.Status(1)
	e.Equal("Failed ResourceFailed", r.TrueConditions())
	e.Equal("Secret/key failed: it does not exist", r.Cause.Message)
}

func TestStatusOfAKeptRelease(t *testing.T) {
	e := harness.NewEnv(t)
	e.Deploy(0, charts.Fleet)
	e.Deploy(3, charts.Fleet, "--timeout=1", "--on-failure=keep", e.ValuesFlag(`workloads: {app: {podSpec: {`+charts.Unschedulable+`}}}`))

	r := e.Status(1)

	e.Equal("Failed RolloutAbandoned", r.TrueConditions())
	e.Contains(r.Next, "progressive-helm abort r")
}

func TestStatusOf200ResourcesTakesFewRequests(t *testing.T) {
	e := harness.NewEnv(t)
	lines := []string{"workloads:"}
	for i := range 30 {
		lines = append(lines, fmt.Sprintf(`  app%d: {replicas: "0"}`, i)) // each with its Service
	}
	lines = append(lines, "extra:")
	for i := range 140 {
		lines = append(lines, fmt.Sprintf("- {apiVersion: v1, kind: %s, metadata: {name: o%d}}", []string{"ConfigMap", "Secret", "ServiceAccount"}[i%3], i))
	}
	e.Deploy(0, charts.Fleet, e.ValuesFlag(strings.Join(lines, "\n")))

	var requests atomic.Int32
	_, proxyFlag := e.ObservingProxy(func(*http.Request) { requests.Add(1) })
	e.Len(e.Status(0, proxyFlag).Resources, 200)
	e.Less(requests.Load(), int32(50))
}

func startWatch(e *harness.Env, flags ...string) *harness.Subprocess {
	return e.StartCommand(harness.Program, append([]string{"status", "r", "--watch", "-o", "json"}, flags...)...)
}

// verdictsSeen lists a watch's verdicts so far, without repeats, each as outcome@revision.
func verdictsSeen(e *harness.Env, p *harness.Subprocess) string {
	var verdicts []string
	for line := range strings.Lines(p.StdoutText.String()) {
		if strings.HasSuffix(line, "\n") {
			var r report.Report
			e.NoError(json.Unmarshal([]byte(line), &r))
			verdicts = append(verdicts, fmt.Sprintf("%s@%d", r.Outcome, r.Revision))
		}
	}
	return strings.Join(slices.Compact(verdicts), " ")
}

func untilSeen(e *harness.Env, p *harness.Subprocess, last string) {
	e.Helper()
	e.Until("the watch says "+last, func() bool { return strings.HasSuffix(verdictsSeen(e, p), last) })
}

func TestWatchTellsOfALossAndItsReturn(t *testing.T) {
	e := harness.NewEnv(t)
	values, setStatus := e.Certificates("")
	ready := func(status string) {
		setStatus(`{"conditions": [{"type": "Ready", "status": "` + status + `", "message": "so says its issuer"}]}`)
	}
	e.Deploy(0, charts.Fleet, values, "--config", e.WriteFile("config.yaml", "resources: [{match: {name: tls}, annotations: {progressive-helm.io/wait: never}}]"))
	ready("True")
	watch := startWatch(e)
	untilSeen(e, watch, "ready@1")

	ready("False")
	untilSeen(e, watch, "progressing@1")
	watch.UntilSays("so says its issuer")
	ready("True")
	untilSeen(e, watch, "ready@1")
	e.Equal("ready@1 progressing@1 ready@1", verdictsSeen(e, watch))
	e.Deploy(0, charts.Fleet, values)
	untilSeen(e, watch, "ready@2")
	e.NoError(watch.Process.Signal(os.Interrupt))
	e.Zero(watch.WaitForExit())

	watch = startWatch(e)
	untilSeen(e, watch, "ready@2")
	e.Helm(harness.Helm3, "uninstall", "r")
	watch.UntilSays("the release has been uninstalled")
	e.Deploy(0, charts.Echo)
	untilSeen(e, watch, "ready@1")
	e.Helm(harness.Helm3, "uninstall", "r")
	untilSeen(e, watch, "failed@1")
	e.NoError(watch.Process.Signal(os.Interrupt))
	e.Equal(1, watch.WaitForExit())
}

func TestWatchGivesNoVerdictWhileTheClusterDoesNotAnswer(t *testing.T) {
	harness.Parallel(t)
	for name, fail := range map[string]func(*http.Request, <-chan struct{}){
		"closing": func(*http.Request, <-chan struct{}) { panic(http.ErrAbortHandler) },
		"hanging": func(r *http.Request, mended <-chan struct{}) {
			select {
			case <-mended:
			case <-r.Context().Done():
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.NewEnv(t)
			e.Deploy(0, charts.Echo)
			var down atomic.Bool
			mended := make(chan struct{})
			proxy, kubeconfig := e.ObservingProxy(func(r *http.Request) {
				if down.Load() {
					fail(r, mended)
				}
			})
			watch := startWatch(e, kubeconfig)
			untilSeen(e, watch, "ready@1")

			down.Store(true)
			proxy.CloseClientConnections()
			watch.UntilSays("r cannot be judged: the cluster does not answer")
			down.Store(false)
			close(mended)

			untilSeen(e, watch, "ready@1 refused@1 ready@1")
		})
	}
}

func TestStatusShowsTheLogOfACrashingPod(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`
workloads: {app: {replicas: 1}}
extra:
- {apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: correct-horse}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: bare}, spec: {selector: {matchLabels: {app: bare}},
	template: {metadata: {labels: {app: bare}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: c, image: "busybox:1.35", command: [sleep, "600"]}]}}}}`)
	e.HelmUpgrade(harness.Helm4, charts.Fleet, values, "--wait")
	r := e.Status(0)

	e.HelmUpgrade(harness.Helm4, charts.Fleet, values, charts.GoodV2, "--set=workloads.app.before=echo correct-horse refused; exit 1")
	e.Until("it has crashed three times", func() bool {
		r = e.Status(1)
		return r.Outcome == report.Failed
	})
	e.Equal("Failed ResourceFailed", r.TrueConditions())
	e.Equal(2, r.Revision)
	e.Equal("[redacted] refused\n", r.Cause.Log)
}

func TestWatchTellsOfAPodThatTurnsUnready(t *testing.T) {
	e := harness.NewEnv(t, "--set=workloads.app.replicas=1")
	e.Deploy(0, charts.Fleet)
	watch := startWatch(e)
	untilSeen(e, watch, "ready@1")

	pod := e.Pods(harness.AppPods)[0].Name
	e.Exec(pod, "rm /tmp/www/ready")
	untilSeen(e, watch, "progressing@1")
	watch.UntilSays("has not passed its readiness probe (GET /ready on port 8080)")
	e.Exec(pod, "touch /tmp/www/ready")
	untilSeen(e, watch, "ready@1")
	e.Deploy(0, charts.Fleet, charts.GoodV2)
	untilSeen(e, watch, "ready@2")

	e.NoError(watch.Process.Signal(os.Interrupt))
	e.Zero(watch.WaitForExit())
	e.Equal("ready@1 progressing@1 ready@1 progressing@2 ready@2", verdictsSeen(e, watch))
}
