//go:build e2e

// Package action tests what is shipped: both GitHub actions and each way to install the program.
// It also checks that no log or report shows a secret.
package action

import (
	"os"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
