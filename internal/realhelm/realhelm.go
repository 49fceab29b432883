// Package realhelm passes a command line on to the Helm on the PATH.
package realhelm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
)

// A helm on the PATH may be this program: a link to it, a copy, or a script that runs it. So each is
// first run with this variable, which Helm ignores, and at which this program only prints the variable's name.
const probe = "PROGRESSIVE_HELM_PROBE"

// AnswersProbe reports whether the program was run only to tell who it is, and has done so.
func AnswersProbe() bool {
	if os.Getenv(probe) == "" {
		return false
	}
	fmt.Println(probe)
	return true
}

// Helm is the path of the real Helm.
type Helm string

// Find returns the first helm on the PATH that is not this program, or "".
func Find(ctx context.Context) Helm {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		// LookPath would search the PATH for a name with no folder.
		if path, err := exec.LookPath(filepath.Join(dir, "helm")); err == nil && filepath.IsAbs(dir) && !leadsHere(ctx, path) {
			return Helm(path)
		}
	}
	return ""
}

// Lacks reports whether Helm says that it has no command or plugin of this name. It runs no plugin.
func (h Helm) Lacks(ctx context.Context, command string) bool {
	ask := exec.CommandContext(ctx, string(h), "help", command)
	ask.WaitDelay = time.Second
	answer, _ := ask.CombinedOutput() // in doubt, Helm has the command
	return errtext.UnknownHelpTopic(string(answer))
}

// Become replaces the process with Helm, which so gets its streams and signals, and gives the exit code.
// It returns only if Helm cannot be run.
func (h Helm) Become(args []string) error {
	// Helm tells its plugins its own first argument, by which they call it.
	return syscall.Exec(string(h), append([]string{string(h)}, args...), os.Environ())
}

func leadsHere(ctx context.Context, path string) bool {
	ask := exec.CommandContext(ctx, path, "version")
	ask.Env, ask.WaitDelay = append(os.Environ(), probe+"=true"), time.Second
	answer, _ := ask.Output() // whatever fails is not this program
	return strings.Contains(string(answer), probe+"\n")
}
