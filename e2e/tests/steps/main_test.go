//go:build e2e

// Package steps tests how a workload is taken through its steps: previews, tests of new pods, soaks, pauses
// and gates, and the rollback of a release that fails a step.
package steps

import (
	"os"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
