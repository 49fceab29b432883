//go:build e2e

package recovery

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// newFakeKubeletEnv returns an Env in which the pods of any chart are the fake kubelet's.
func newFakeKubeletEnv(t *testing.T) *harness.Env {
	e := harness.NewEnv(t)
	e.StartFakeKubelet(func(*http.Request) {})
	e.Flags = []string{"--post-renderer=" + e.WriteFile("post-renderer", "#!/bin/sh\nsed 's/^      containers:/      schedulerName: fake-kubelet\\n&/'\n")}
	return e
}

func TestKilledUpgradeBlocksNothing(t *testing.T) {
	harness.Parallel(t)
	const chart, slow, next = "testdata/killed-upgrade", "--set=version=v2,startupSeconds=200", "--set=version=v3"
	for name, tc := range map[string]struct {
		helm     string
		recovery []string
		history  []string
	}{
		"ours":                   {"", nil, []string{"superseded", "failed", "superseded", "deployed"}},
		"Helm's, by abort":       {harness.Helm3, nil, []string{"superseded", "failed", "superseded", "deployed"}},
		"Helm's, once it is old": {harness.Helm3, []string{"--timeout=20s"}, []string{"superseded", "failed", "deployed"}},
	} {
		t.Run(name, func(t *testing.T) {
			e := newFakeKubeletEnv(t)
			e.Deploy(0, chart)
			pods := e.WatchPods(harness.AppPods)
			killed := e.Command(harness.Program, "deploy", "r", chart, slow, e.Flags[0])
			if tc.helm != "" {
				killed = e.Command(tc.helm, "upgrade", "r", chart, slow, "--wait", e.Flags[0])
			}
			e.NoError(killed.Start())
			e.Until("there is a new pod", func() bool { return len(e.Pods("version=v2")) > 0 })
			e.Equal(report.Locked, e.Deploy(2, chart, next, "--lock-timeout=1").Cause.Code, "a live run is never taken over")
			e.NoError(killed.Process.Kill())
			killed.WaitForExit()
			e.Equal([]string{"deployed", "pending-upgrade"}, e.History())

			if tc.helm != "" && tc.recovery == nil {
				e.Contains(e.Status(1).Warnings[0], "Helm has left revision 2 pending-upgrade")
				e.Equal(report.Aborted, e.Abort(0).Outcome)
				e.RequirePods(2, "v1")
			}
			e.Deploy(0, chart, append(tc.recovery, next)...)

			e.RequirePods(2, "v3")
			e.Equal(2, pods().FewestReady)
			e.Equal(tc.history, e.History())
			e.RequireClean()
		})
	}
}

func TestImmutableFieldLeavesTheSamePods(t *testing.T) {
	const chart = "testdata/immutable-field"
	e := newFakeKubeletEnv(t)
	e.Deploy(0, chart)
	e.RequirePods(2, "v1")
	before, pods := e.ChartObjects(), e.PodUIDs(harness.AppPods)
	var wrote atomic.Bool
	_, proxyFlag := e.ObservingProxy(func(r *http.Request) { wrote.CompareAndSwap(false, harness.IsWrite(r) && !harness.IsAboutLock(r)) })

	r := e.Deploy(2, chart, proxyFlag, "--set=version=v2,headless=true")

	e.Equal("Service/r", r.Cause.Resource)
	e.Contains(r.Cause.Message, "spec.clusterIPs")
	e.False(wrote.Load())
	e.Equal(before, e.ChartObjects())
	e.Equal(pods, e.PodUIDs(harness.AppPods))
}

// killHelm kills a Helm once it has written all of the chaos chart but the database.
func killHelm(e *harness.Env, helm, version string) {
	started := make(chan *harness.Subprocess, 1)
	proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if harness.IsWrite(r) && strings.Contains(r.URL.Path, "/statefulsets") {
			_ = (<-started).Process.Kill() // its exit code tells
			return
		}
		cluster.ServeHTTP(rw, r)
	})
	killed := e.StartCommand(helm, "upgrade", "--install", "r", charts.Chaos, proxyFlag, "--set=version="+version, "--no-hooks")
	started <- killed
	e.Equal(-1, killed.WaitForExit())
}

func TestHelmKilledHalfWayLeavesNothingBehind(t *testing.T) {
	harness.Parallel(t)
	for name, helm := range map[string]string{"Helm 3": harness.Helm3, "Helm 4": harness.Helm4} {
		for _, installed := range [][]string{nil, {"v1"}} {
			for _, recovery := range []string{"abort", "deploy"} {
				t.Run(fmt.Sprint(name, installed, recovery), func(t *testing.T) {
					e := harness.NewChaosEnv(t, installed...)
					before := e.ChartObjects()
					killHelm(e, helm, "v2")
					e.Contains(e.ChartObjects(), "ConfigMap/only-v2")

					if recovery == "abort" {
						e.Abort(0, e.Flags...)
						e.Equal(before, e.ChartObjects())
						return
					}
					e.Contains(e.Deploy(0, charts.Chaos, "--set=version=v3", "--timeout=15s", "--steps=1").Warnings[0], "by Helm")
					e.RequireChaosAt("v3")
					e.Equal([]string{"ConfigMap/only-v3", "ConfigMap/settings", "Deployment/web", "Service/web", "StatefulSet/db"}, harness.Names(e.ChartObjects()))
				})
			}
		}
	}
}

func TestMigrationOfADeadRunIsLeftToFinish(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	killed := e.StartDeploy(charts.Chaos, charts.GoodV2, "--set=migration=25")
	e.Until("the migration runs", func() bool { return len(e.Pods("!version")) > 0 })
	began := time.Now()
	e.NoError(killed.Process.Kill())
	killed.WaitForExit()

	e.Abort(0, e.Flags...)

	e.Greater(time.Since(began), 24*time.Second)
	e.RequireChaosAt("v1")
}

func TestJournalOfADeletedRevisionDeletesNothing(t *testing.T) {
	e := harness.NewChaosEnv(t)
	withConfigMaps := func(path string, args ...string) *harness.Subprocess {
		p := e.Command(path, args...)
		p.Env = append(p.Env, "HELM_DRIVER=configmap") // so the journal has no owner
		e.NoError(p.Start())
		return p
	}
	withConfigMaps(harness.Program, "deploy", "r", charts.Chaos, "-o=json", "--no-tests", e.Flags[0]).ExpectReport(0)
	kept := withConfigMaps(harness.Program, "deploy", "r", charts.Chaos, "-o=json", charts.GoodV2, "--steps=100%", "--set=verdict=fail", "--on-failure=keep", e.Flags[0]).ExpectReport(3)
	e.Contains(kept.Next, "HELM_DRIVER=configmap progressive-helm abort r")
	e.Abort(0) // with the wrong driver
	e.Len(e.Objects(harness.Resource("v1", "secrets")), 1)
	e.NoError(harness.Client.CoreV1().ConfigMaps(e.Namespace).Delete(t.Context(), "sh.helm.release.v1.r.v2", metav1.DeleteOptions{}))
	e.Zero(withConfigMaps(harness.Helm3, "upgrade", "r", charts.Chaos, "--no-hooks").WaitForExit())

	withConfigMaps(harness.Program, "abort", "r", "-o=json").ExpectReport(0)

	claim, err := harness.Client.CoreV1().PersistentVolumeClaims(e.Namespace).Get(t.Context(), "scratch", metav1.GetOptions{})
	e.NoError(err)
	e.Nil(claim.DeletionTimestamp)
	e.Empty(e.Objects(harness.Resource("v1", "secrets")))
}

func TestAbortNeedsNoJournal(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	installed := e.ChartObjects()
	e.Deploy(3, charts.Chaos, charts.GoodV2, "--steps=1", "--set=verdict=fail", "--on-failure=keep")
	e.NoError(harness.Client.CoreV1().Secrets(e.Namespace).Delete(t.Context(), "progressive-helm.r.v2", metav1.DeleteOptions{}))

	e.Equal(report.Aborted, e.Abort(0, e.Flags...).Outcome)

	e.Equal(installed, e.ChartObjects())
	e.RequireChaosAt("v1")
}
