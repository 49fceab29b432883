package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker in a release.
var version string

// Version is that of the release, or else the one that Go derives from the module or the commit.
func Version() string {
	if build, known := debug.ReadBuildInfo(); version == "" && known {
		return build.Main.Version
	}
	return version
}

func versionLine() string {
	return fmt.Sprintf("progressive-helm %s %s/%s\n", Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			fmt.Fprint(command.OutOrStdout(), versionLine())
		},
	}
}
