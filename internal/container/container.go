// Package container knows whether the program runs in the project's image, and the way out of it.
package container

import (
	"cmp"
	"fmt"
	"os"
)

// Inside reports whether this is the project's image.
func Inside() bool { return os.Getenv("PROGRESSIVE_HELM_CONTAINER") != "" }

// UseHost is the remedy for what the image lacks. It ends in two lines of a diff, so it comes last.
func UseHost() string {
	action := cmp.Or(os.Getenv("GITHUB_ACTION_REPOSITORY"), "progressive-helm/progressive-helm")
	return fmt.Sprintf("use the host action, which runs on the runner itself:\n- uses: %s@%s\n+ uses: %[1]s/host@%[2]s", action, cmp.Or(os.Getenv("GITHUB_ACTION_REF"), "v1"))
}
