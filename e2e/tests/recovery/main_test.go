//go:build e2e

// Package recovery tests runs that are killed, cancelled or cut off from the cluster, runs that meet
// other writers, and the commands that finish their work.
package recovery

import (
	"os"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
