//go:build e2e

package readiness

// Soaks that lose sight of their pods.

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/outage"
)

func TestSoakDoesNotPassWhileTheClusterIsCutOff(t *testing.T) {
	const soak, away = 5 * time.Second, 7 * time.Second
	harness.Parallel(t)
	for name, crashes := range map[string]bool{"the pod stays well": false, "the pod crashes meanwhile": true} {
		t.Run(name, func(t *testing.T) {
			e := harness.NewChaosEnv(t, "v1")
			var line outage.Line
			var run atomic.Pointer[harness.Subprocess]
			var begun atomic.Bool
			proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
				renews := strings.Contains(r.URL.Path, "/leases/")
				if run := run.Load(); renews && run != nil && strings.Contains(run.StderrText.String(), "Step 5s") && !begun.Swap(true) {
					time.AfterFunc(away, line.Cut())
					if crashes {
						e.SetRestarts(&e.Pods("version=v2")[0], 1, time.Now(), true)
					}
				}
				line.Carry(rw, r, cluster)
			})

			run.Store(e.StartDeploy(charts.Chaos, charts.GoodV2, "--steps=1,"+soak.String(), "--no-tests", proxyFlag))

			if crashes {
				r := run.Load().ExpectReport(1)
				e.Equal(report.PodFailed, r.Cause.Code)
				e.Contains(r.Cause.Message, "restarted during the 5s soak")
				e.RequireChaosAt("v1")
				return
			}
			var longest float64
			for _, layer := range run.Load().ExpectReport(0).Layers {
				for _, step := range layer.Steps {
					longest = max(longest, step.Seconds)
				}
			}
			e.GreaterOrEqual(longest, (soak + away).Seconds())
			e.RequireChaosAt("v2")
		})
	}
}
