//go:build e2e

// Package helmcompat compares the program with stock Helm: releases, flags, sources of charts, and the
// faults that Helm's users report.
package helmcompat

import (
	"os"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
