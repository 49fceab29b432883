//go:build e2e

// Package traffic tests the steps by traffic weight, with Traefik as the gateway and requests from outside the cluster.
package traffic

import (
	"os"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
