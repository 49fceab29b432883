//go:build e2e && unproven

package e2e

import (
	"os"
	"testing"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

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
