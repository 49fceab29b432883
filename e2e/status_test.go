//go:build e2e

package e2e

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

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// holding lists the conditions that are true, each as its type and its reason.
func (r result) holding() string {
	var holding []string
	for _, c := range r.Conditions {
		if c.Status == "True" {
			holding = append(holding, c.Type+" "+c.Reason)
		}
	}
	return strings.Join(holding, ", ")
}

func TestStatusOfHelmsRelease(t *testing.T) {
	w := newWorld(t)
	w.Contains(w.status(2).Cause.Message, "has no release r")
	values := w.values(`
workloads: {app: {replicas: "0"}}
extra:
- {apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: correct-horse}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: app}}`)
	w.helmUpgrade(helm4, fleet, values, "--wait")
	before := w.objects(append(sideKinds, chartKinds...)...)

	r := w.status(0)
	w.Equal("Ready ResourcesReady", r.holding())
	w.Len(r.Resources, 4)
	w.Contains(w.status(0, w.asEditor()).Resources, report.Resource{
		Resource: "Role/app", Namespace: w.namespace, Source: "fleet/templates/workloads.yaml", State: report.IsUnknown, Reason: "it may not be read", Ignored: true,
	})
	w.Equal(before, w.objects(append(sideKinds, chartKinds...)...))

	w.NoError(client.CoreV1().Secrets(w.namespace).Delete(t.Context(), "key", metav1.DeleteOptions{}))
	r = w.status(1)
	w.Equal("Failed ResourceFailed", r.holding())
	w.Equal("Secret/key failed: it does not exist", r.Cause.Message)
}

func TestStatusOfAHeldRelease(t *testing.T) {
	w := newWorld(t)
	w.deploy(0, fleet)
	w.deploy(3, fleet, "--timeout=1", "--on-failure=keep", w.values(`workloads: {app: {podSpec: {`+nowhere+`}}}`))

	r := w.status(1)

	w.Equal("Failed RolloutAbandoned", r.holding())
	w.Contains(r.Next, "progressive-helm abort r")
}

func TestStatusOf200ResourcesTakesFewRequests(t *testing.T) {
	w := newWorld(t)
	lines := []string{"workloads:"}
	for i := range 30 {
		lines = append(lines, fmt.Sprintf(`  app%d: {replicas: "0"}`, i)) // each with its Service
	}
	lines = append(lines, "extra:")
	for i := range 140 {
		lines = append(lines, fmt.Sprintf("- {apiVersion: v1, kind: %s, metadata: {name: o%d}}", []string{"ConfigMap", "Secret", "ServiceAccount"}[i%3], i))
	}
	w.deploy(0, fleet, w.values(strings.Join(lines, "\n")))

	var requests atomic.Int32
	_, way := w.proxy(func(*http.Request) { requests.Add(1) })
	w.Len(w.status(0, way).Resources, 200)
	w.Less(requests.Load(), int32(50))
}

func (w *world) startWatch(flags ...string) *process {
	return w.start(program, append([]string{"status", "r", "--watch", "-o", "json"}, flags...)...)
}

// seen lists a watch's verdicts so far, without repeats, each as outcome@revision.
func (p *process) seen() string {
	var verdicts []string
	for line := range strings.Lines(p.stdout.String()) {
		if strings.HasSuffix(line, "\n") {
			var r report.Report
			p.w.NoError(json.Unmarshal([]byte(line), &r))
			verdicts = append(verdicts, fmt.Sprintf("%s@%d", r.Outcome, r.Revision))
		}
	}
	return strings.Join(slices.Compact(verdicts), " ")
}

func (p *process) untilSeen(last string) {
	p.w.Helper()
	p.w.until("the watch says "+last, func() bool { return strings.HasSuffix(p.seen(), last) })
}

func TestWatchTellsOfALossAndItsReturn(t *testing.T) {
	w := newWorld(t)
	values, setStatus := w.certificates("")
	ready := func(status string) {
		setStatus(`{"conditions": [{"type": "Ready", "status": "` + status + `", "message": "so says its issuer"}]}`)
	}
	w.deploy(0, fleet, values, "--config", w.file("config.yaml", "resources: [{match: {name: tls}, annotations: {progressive-helm.io/wait: never}}]"))
	ready("True")
	watch := w.startWatch()
	watch.untilSeen("ready@1")

	ready("False")
	watch.untilSeen("progressing@1")
	watch.says("so says its issuer")
	ready("True")
	watch.untilSeen("ready@1")
	w.Equal("ready@1 progressing@1 ready@1", watch.seen())
	w.deploy(0, fleet, values)
	watch.untilSeen("ready@2")
	w.NoError(watch.Process.Signal(os.Interrupt))
	w.Zero(watch.wait())

	watch = w.startWatch()
	watch.untilSeen("ready@2")
	w.helm(helm3, "uninstall", "r")
	watch.says("the release has been uninstalled")
	w.deploy(0, echo)
	watch.untilSeen("ready@1")
	w.helm(helm3, "uninstall", "r")
	watch.untilSeen("failed@1")
	w.NoError(watch.Process.Signal(os.Interrupt))
	w.Equal(1, watch.wait())
}

func TestWatchGivesNoVerdictWhileTheClusterDoesNotAnswer(t *testing.T) {
	t.Parallel()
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
			w := newWorld(t)
			w.deploy(0, echo)
			var down atomic.Bool
			mended := make(chan struct{})
			proxy, kubeconfig := w.proxy(func(r *http.Request) {
				if down.Load() {
					fail(r, mended)
				}
			})
			watch := w.startWatch(kubeconfig)
			watch.untilSeen("ready@1")

			down.Store(true)
			proxy.CloseClientConnections()
			watch.says("r cannot be judged: the cluster does not answer")
			down.Store(false)
			close(mended)

			watch.untilSeen("ready@1 refused@1 ready@1")
		})
	}
}

func TestStatusShowsTheLogOfACrashingPod(t *testing.T) {
	w := newWorld(t)
	values := w.values(`
workloads: {app: {replicas: 1}}
extra:
- {apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: correct-horse}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: bare}, spec: {selector: {matchLabels: {app: bare}},
	template: {metadata: {labels: {app: bare}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: c, image: "busybox:1.35", command: [sleep, "600"]}]}}}}`)
	w.helmUpgrade(helm4, fleet, values, "--wait")
	r := w.status(0)

	w.helmUpgrade(helm4, fleet, values, good, "--set=workloads.app.before=echo correct-horse refused; exit 1")
	w.until("it has crashed three times", func() bool {
		r = w.status(1)
		return r.Outcome == report.Failed
	})
	w.Equal("Failed ResourceFailed", r.holding())
	w.Equal(2, r.Revision)
	w.Equal("[redacted] refused\n", r.Cause.Log)
}

func TestWatchTellsOfAPodThatTurnsUnready(t *testing.T) {
	w := newWorld(t, "--set=workloads.app.replicas=1")
	w.deploy(0, fleet)
	watch := w.startWatch()
	watch.untilSeen("ready@1")

	pod := w.pods(appPods)[0].Name
	w.exec(pod, "rm /tmp/www/ready")
	watch.untilSeen("progressing@1")
	watch.says("has not passed its readiness probe (GET /ready on port 8080)")
	w.exec(pod, "touch /tmp/www/ready")
	watch.untilSeen("ready@1")
	w.deploy(0, fleet, good)
	watch.untilSeen("ready@2")

	w.NoError(watch.Process.Signal(os.Interrupt))
	w.Zero(watch.wait())
	w.Equal("ready@1 progressing@1 ready@1 progressing@2 ready@2", watch.seen())
}
