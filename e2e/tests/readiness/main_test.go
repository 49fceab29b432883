//go:build e2e

// Package readiness tests when a wait ends, and what a failed wait says about its cause.
package readiness

import (
	"os"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
