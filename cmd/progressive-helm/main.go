// The progressive-helm command is cmd/action, under the name that `go install` should give it.
package main

import (
	"os"

	"github.com/progressive-helm/progressive-helm/internal/action"
)

func main() { os.Exit(action.Main()) }
