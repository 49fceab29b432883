// The action command is progressive-helm.
package main

import (
	"os"

	"github.com/progressive-helm/progressive-helm/internal/action"
)

func main() { os.Exit(action.Main()) }
