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

	"github.com/progressive-helm/progressive-helm/internal/report"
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

// Become replaces the process with Helm, which so gets its streams and signals, and gives the exit code.
// It returns only if there is no Helm to run.
func Become(ctx context.Context, args []string) *report.Cause {
	const remedy = "see `progressive-helm --help` for its own commands; for the others, and for a dry run, install Helm"
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		// LookPath would search the PATH for a name with no folder.
		if path, err := exec.LookPath(filepath.Join(dir, "helm")); err == nil && filepath.IsAbs(dir) && !leadsHere(ctx, path) && ctx.Err() == nil {
			// Helm tells its plugins its own first argument, by which they call it.
			err = syscall.Exec(path, append([]string{path}, args...), os.Environ())
			return report.Errorf(report.InvalidInput, "cannot run %s: %v", path, err).Try(remedy)
		}
	}
	if ctx.Err() != nil {
		return report.CauseOf(context.Cause(ctx), report.Cancelled)
	}
	return report.Errorf(report.InvalidInput, "progressive-helm does not carry this command out itself, and the PATH has no real Helm to pass it to").Try(remedy)
}

func leadsHere(ctx context.Context, path string) bool {
	ask := exec.CommandContext(ctx, path, "version")
	ask.Env, ask.WaitDelay = append(os.Environ(), probe+"=true"), time.Second
	answer, _ := ask.Output() // whatever fails is not this program
	return strings.Contains(string(answer), probe+"\n")
}
