//go:build e2e && unproven

package e2e

import (
	"testing"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Helm 3 records this release as deployed.
func TestCrashingSingleReplicaIsNotReady(t *testing.T) {
	const chart = "testdata/ready-too-early"
	w := newWorld(t)
	w.deploy(0, chart)

	r := w.deploy(1, chart, "--set=version=v2,crash=true")

	w.Contains(r.text, "fatal: bad build")
	w.Less(r.Seconds, 60.0)
	w.has(1, "v1")
}

// Helm waits out its timeout, and gives no reason.
func TestPodThatNeverStartsIsExplained(t *testing.T) {
	t.Parallel()
	const chart = "testdata/never-starts"
	for fault, tc := range map[string]struct {
		timeout string
		code    report.Code
		cause   string
	}{
		"image":  {"5m", report.PodFailed, "cannot pull image"},
		"secret": {"5m", report.PodFailed, `secret "absent" not found`},
		"node":   {"8", report.Timeout, "didn't match Pod's node affinity/selector"},
		"quota":  {"8", report.Timeout, "exceeded quota"},
	} {
		t.Run(fault, func(t *testing.T) {
			w := newWorld(t)
			w.deploy(0, chart)
			before := w.uids(appPods)

			r := w.deploy(1, chart, "--set=version=v2,fault="+fault, "--timeout="+tc.timeout)

			w.Equal(tc.code, r.Cause.Code)
			w.Contains(r.Cause.Message, tc.cause)
			w.NotEmpty(r.Cause.Remedy)
			w.Less(r.Seconds, 60.0)
			w.Equal(before, w.uids(appPods))
			w.has(2, "v1")
		})
	}
}

// The pod waits for the hook, and with --wait the hook waits for the pod.
func TestPodThatNeedsItsPostHook(t *testing.T) {
	const chart = "testdata/ready-after-hook"
	w := newWorld(t)

	r := w.deploy(1, chart, "--timeout=8")
	w.Equal(report.Timeout, r.Cause.Code)
	w.Contains(r.text, "post-install hook Job/r-init")
	w.Contains(r.text, "wait: after-hooks")

	hookPods := w.watchPods("job-name=r-init")
	w.deploy(0, chart, "--config", w.file("config.yaml", "resources: [{match: {kind: Deployment}, annotations: {progressive-helm.io/wait: after-hooks}}]"))
	w.has(1, "v1")
	w.Equal(map[string]int{"": 1}, hookPods().made)
	w.NotContains(w.deployment("r").Annotations, "progressive-helm.io/wait")
}
