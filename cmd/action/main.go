// The action command is progressive-helm.
package main

import (
	"os"

	"github.com/progressive-helm/progressive-helm/internal/cli"
)

func main() { os.Exit(cli.Main()) }
