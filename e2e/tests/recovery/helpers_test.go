//go:build e2e

package recovery

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

// scratchClaim is the claim that only v1 of the chaos chart has.
const scratchClaim = "PersistentVolumeClaim/scratch"

// untilDroppedClaimIsGone waits for the claim's finalizer, if the claim has been deleted.
func untilDroppedClaimIsGone(e *harness.Env) {
	e.Until("the deleted claim has gone", func() bool {
		return !strings.Contains(e.ChartObjects()[scratchClaim], "deletionTimestamp")
	})
}

// objectsByHelm returns the objects of the chaos chart at a version, as stock Helm makes them.
func objectsByHelm(t *testing.T, version string) map[string]string {
	e := harness.NewExtraEnv(t)
	e.HelmUpgrade(harness.Helm3, charts.Chaos, "--set=version="+version, "--no-hooks")
	e.Until("the controllers have seen them", func() bool { return len(e.Deployment("web").Annotations) > 4 })
	objects := e.ChartObjects()
	require.Contains(t, objects, "ConfigMap/only-"+version)
	return objects
}

// watchBudget watches the chaos chart's pods. The function that it returns checks that as
// many were ready all along as the chart asks for.
func watchBudget(e *harness.Env) func() {
	db, web := e.WatchPods("app=db"), e.WatchPods("app=web,!progressive-helm.io/temporary")
	return func() {
		e.Helper()
		e.GreaterOrEqual(db().FewestReady, 2, "ready pods of the database")
		e.GreaterOrEqual(web().FewestReady, 3, "ready pods of the web server")
	}
}
