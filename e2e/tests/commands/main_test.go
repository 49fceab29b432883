//go:build e2e

// Package commands tests what the commands say without changing a release: `plan`, `status`, and refusals
// before the first write. It also runs the manual's examples.
package commands

import (
	"os"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
