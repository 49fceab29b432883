//go:build e2e

package layers

import (
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestATestThatNoStepHasRunComesBeforeTheNextLayer(t *testing.T) {
	const chart = "testdata/preview-only-layer"
	e := harness.NewEnv(t)
	e.Deploy(0, chart, "--no-tests")
	front := e.WatchPods("app=front")

	r := e.Deploy(1, chart, "--set=version=v2,bad=true", "--steps=preview")

	e.Equal([]string{"test-api preview passed steered", "test-db 100% failed shared"}, r.TestRuns())
	e.Empty(front().Made)
}
