package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// command is a contender's arguments, and the exit code that it must end with.
type command struct {
	args []string
	exit int
	// mayFail is set if any exit code will do.
	mayFail bool
}

// run runs commands one after another, and returns the most memory that one took, in bytes.
func (l *lane) run(ctx context.Context, commands ...command) (peak int, err error) {
	for _, c := range commands {
		memory, err := l.runOne(ctx, c)
		if err != nil {
			return 0, err
		}
		peak = max(peak, memory)
	}
	return peak, nil
}

func (l *lane) runOne(ctx context.Context, c command) (peak int, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	process := exec.CommandContext(ctx, map[contender]string{ours: l.program, helm: l.helm}[l.who], c.args...)
	process.Env = append(testcluster.Environment(l.kubeconfig()), "HELM_NAMESPACE="+l.namespace, "KUBECACHEDIR="+l.home,
		"HELM_CACHE_HOME="+l.home, "HELM_CONFIG_HOME="+l.home, "HELM_DATA_HOME="+l.home, fmt.Sprint("HELM_QPS=", l.qps))
	var printed bytes.Buffer
	if process.Stdout = &printed; l.verbose {
		process.Stdout = io.MultiWriter(&printed, os.Stderr)
	}
	process.Stderr = process.Stdout
	if err := process.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error)
	go func() { ended <- process.Wait() }()
	for looks := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-looks:
			peak = max(peak, highWater(process.Process.Pid))
		case <-ended:
			if exit := process.ProcessState.ExitCode(); exit != c.exit && c.mayFail {
				fmt.Fprintf(os.Stderr, "`%s` ended with %d, and counts all the same\n", process, exit)
			} else if exit != c.exit {
				return 0, fmt.Errorf("`%s` ended with %d, not %d:\n%s", process, exit, c.exit, &printed)
			}
			return peak, nil
		}
	}
}

// highWater returns the most memory that a process has had so far, or 0 where Linux's /proc is
// missing. What wait4 tells of a child is never less than its parent has.
func highWater(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024
}
