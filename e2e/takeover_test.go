//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// understudied returns a world in which the pods of any chart are the understudy's.
func understudied(t *testing.T) *world {
	w := newWorld(t)
	w.understudy(func(*http.Request) {})
	w.standing = []string{"--post-renderer=" + w.file("cast", "#!/bin/sh\nsed 's/^      containers:/      schedulerName: understudy\\n&/'\n")}
	return w
}

func TestKilledUpgradeBlocksNothing(t *testing.T) {
	t.Parallel()
	const chart, slow, next = "testdata/killed-upgrade", "--set=version=v2,startupSeconds=200", "--set=version=v3"
	for name, tc := range map[string]struct {
		helm    string
		cure    []string
		history []string
	}{
		"ours":                   {"", nil, []string{"superseded", "failed", "superseded", "deployed"}},
		"Helm's, by abort":       {helm3, nil, []string{"superseded", "failed", "superseded", "deployed"}},
		"Helm's, once it is old": {helm3, []string{"--timeout=20s"}, []string{"superseded", "failed", "deployed"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := understudied(t)
			w.deploy(0, chart)
			pods := w.watchPods(appPods)
			doomed := w.command(program, "deploy", "r", chart, slow, w.standing[0])
			if tc.helm != "" {
				doomed = w.command(tc.helm, "upgrade", "r", chart, slow, "--wait", w.standing[0])
			}
			w.NoError(doomed.Start())
			w.until("there is a new pod", func() bool { return len(w.pods("version=v2")) > 0 })
			w.Equal(report.Locked, w.deploy(2, chart, next, "--lock-timeout=1").Cause.Code, "a live run is never taken over")
			w.NoError(doomed.Process.Kill())
			doomed.wait()
			w.Equal([]string{"deployed", "pending-upgrade"}, w.history())

			if tc.helm != "" && tc.cure == nil {
				w.Contains(w.status(1).Warnings[0], "Helm has left revision 2 pending-upgrade")
				w.Equal(report.Aborted, w.abort(0).Outcome)
				w.has(2, "v1")
			}
			w.deploy(0, chart, append(tc.cure, next)...)

			w.has(2, "v3")
			w.Equal(2, pods().fewestReady)
			w.Equal(tc.history, w.history())
			w.isClean()
		})
	}
}

func TestImmutableFieldLeavesTheSamePods(t *testing.T) {
	const chart = "testdata/immutable-field"
	w := understudied(t)
	w.deploy(0, chart)
	w.has(2, "v1")
	before, pods := w.charted(), w.uids(appPods)
	var wrote atomic.Bool
	_, way := w.proxy(func(r *http.Request) { wrote.CompareAndSwap(false, writes(r) && !ofLock(r)) })

	r := w.deploy(2, chart, way, "--set=version=v2,headless=true")

	w.Equal("Service/r", r.Cause.Resource)
	w.Contains(r.Cause.Message, "spec.clusterIPs")
	w.False(wrote.Load())
	w.Equal(before, w.charted())
	w.Equal(pods, w.uids(appPods))
}

// killHelm kills a Helm once it has written all of the chaos chart but the database.
func (w *world) killHelm(helm, version string) {
	started := make(chan *process, 1)
	way := w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if writes(r) && strings.Contains(r.URL.Path, "/statefulsets") {
			_ = (<-started).Process.Kill() // its exit code tells
			return
		}
		cluster.ServeHTTP(rw, r)
	})
	doomed := w.start(helm, "upgrade", "--install", "r", chaos, way, "--set=version="+version, "--no-hooks")
	started <- doomed
	w.Equal(-1, doomed.wait())
}

func TestHelmKilledHalfWayLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for name, helm := range map[string]string{"Helm 3": helm3, "Helm 4": helm4} {
		for _, installed := range [][]string{nil, {"v1"}} {
			for _, cure := range []string{"abort", "deploy"} {
				t.Run(fmt.Sprint(name, installed, cure), func(t *testing.T) {
					w := staged(t, installed...)
					before := w.charted()
					w.killHelm(helm, "v2")
					w.Contains(w.charted(), "ConfigMap/only-v2")

					if cure == "abort" {
						w.abort(0, w.standing...)
						w.Equal(before, w.charted())
						return
					}
					w.Contains(w.deploy(0, chaos, "--set=version=v3", "--timeout=15s", "--steps=1").Warnings[0], "by Helm")
					w.isAt("v3")
					w.Equal([]string{"ConfigMap/only-v3", "ConfigMap/settings", "Deployment/web", "Service/web", "StatefulSet/db"}, names(w.charted()))
				})
			}
		}
	}
}

func TestMigrationOfADeadRunIsLeftToFinish(t *testing.T) {
	w := staged(t, "v1")
	doomed := w.startDeploy(chaos, good, "--set=migration=25")
	w.until("the migration runs", func() bool { return len(w.pods("!version")) > 0 })
	began := time.Now()
	w.NoError(doomed.Process.Kill())
	doomed.wait()

	w.abort(0, w.standing...)

	w.Greater(time.Since(began), 24*time.Second)
	w.isAt("v1")
}

func TestJournalOfADeletedRevisionDeletesNothing(t *testing.T) {
	w := staged(t)
	withConfigMaps := func(path string, args ...string) *process {
		p := w.command(path, args...)
		p.Env = append(p.Env, "HELM_DRIVER=configmap") // so the journal has no owner
		w.NoError(p.Start())
		return p
	}
	withConfigMaps(program, "deploy", "r", chaos, "-o=json", "--no-tests", w.standing[0]).expect(0)
	held := withConfigMaps(program, "deploy", "r", chaos, "-o=json", good, "--steps=100%", "--set=verdict=fail", "--on-failure=keep", w.standing[0]).expect(3)
	w.Contains(held.Next, "HELM_DRIVER=configmap progressive-helm abort r")
	w.abort(0) // with the wrong driver
	w.Len(w.objects(resource("v1", "secrets")), 1)
	w.NoError(client.CoreV1().ConfigMaps(w.namespace).Delete(t.Context(), "sh.helm.release.v1.r.v2", metav1.DeleteOptions{}))
	w.Zero(withConfigMaps(helm3, "upgrade", "r", chaos, "--no-hooks").wait())

	withConfigMaps(program, "abort", "r", "-o=json").expect(0)

	claim, err := client.CoreV1().PersistentVolumeClaims(w.namespace).Get(t.Context(), "scratch", metav1.GetOptions{})
	w.NoError(err)
	w.Nil(claim.DeletionTimestamp)
	w.Empty(w.objects(resource("v1", "secrets")))
}

func TestAbortNeedsNoJournal(t *testing.T) {
	w := staged(t, "v1")
	installed := w.charted()
	w.deploy(3, chaos, good, "--steps=1", "--set=verdict=fail", "--on-failure=keep")
	w.NoError(client.CoreV1().Secrets(w.namespace).Delete(t.Context(), "progressive-helm.r.v2", metav1.DeleteOptions{}))

	w.Equal(report.Aborted, w.abort(0, w.standing...).Outcome)

	w.Equal(installed, w.charted())
	w.isAt("v1")
}
