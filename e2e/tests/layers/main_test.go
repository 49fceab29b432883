//go:build e2e

// Package layers tests order: of a chart's layers and its shared dependencies in a deploy, and in reverse
// in a rollback or an uninstall.
package layers

import (
	"os"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
