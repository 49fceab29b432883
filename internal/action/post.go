package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cli"
	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/github"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// postTime is what the rollback may take of the five minutes that a cancelled job has left.
const postTime = 3 * time.Minute

// Post is the post step. It finishes the rollback of a main step that was cancelled or has
// died, and closes what is pending on GitHub. A rollout that the main step has left paused
// or kept stays so. It fails only if the rollback does.
func Post(ctx context.Context, stdout, stderr io.Writer) int {
	id := os.Getenv("STATE_" + stateKey)
	if id == "" {
		return 0 // the main step never began
	}
	ending, cancel := cluster.Outlast(ctx, grace)
	defer cancel()
	m := memoryOf(id)
	err := m.recall(ctx)
	defer m.forget() //nolint:errcheck // the runner empties the folder after the job
	if errors.Is(err, fs.ErrNotExist) || err == nil && !m.cutShort() && len(m.Owed) == 0 {
		return 0
	}
	s := newStep(ctx, m, stdout, stderr)
	defer s.scratch.remove()
	reporter := s.reporter()
	reporter.Only(m.has)
	switch {
	case err != nil:
		s.runner.warn("what the main step has left cannot be read, so if it was cancelled, run `progressive-helm abort`: %v", err)
	case m.cutShort():
		result, code := s.finish(ctx)
		s.tell(ending, reporter, result)
		return code
	default:
		reporter.Only(func(topic github.Topic) bool { return slices.Contains(m.Owed, topic) })
		s.send(ending, reporter, s.annotated(*m.Report))
	}
	return 0
}

// cutShort reports whether the main step has ended before its command had: it was killed
// or cancelled, or has crashed.
func (m *memory) cutShort() bool {
	if m.Report == nil {
		return true
	}
	crashed := m.Report.Outcome == report.Failed && m.Report.Because(report.Internal)
	return crashed || m.Report.Outcome == report.Interrupted
}

// finish rolls back what the main step has left. It returns the account of them both, and the
// post step's exit code.
func (s *step) finish(ctx context.Context) (result report.Report, code int) {
	pending := s.memory.Pending
	result = *cmp.Or(s.memory.Report, s.killedReport())
	// A run that has reported its interruption was rolling back already, whatever it was asked.
	keeps := pending != nil && pending.Keep && result.Rollback == nil
	if keeps {
		result = report.Amend(result, func(r *report.Report) { r.Outcome = report.Kept })
	}
	if pending == nil || keeps {
		s.runner.say("%s", result.Summary)
		return result, 0
	}
	ctx, cancel := context.WithTimeoutCause(ctx, postTime, report.Errorf(report.Cancelled, "the post step has run out of time"))
	defer cancel()
	abort := cli.Call{Args: s.abortLine(*pending), Stdout: s.call.Stdout, Stderr: s.call.Stderr, Secrets: s.call.Secrets}
	aborted := *abort.Run(ctx)
	result = conclude(result, aborted)
	if !aborted.Succeeded() {
		code = result.ExitCode()
	}
	return result, code
}

// killedReport is the report that a main step which was killed could not give.
func (s *step) killedReport() *report.Report {
	outcome, recorder := report.Interrupted, report.Silent()
	recorder.Update(func(r *report.Report) {
		*r = s.named(*r)
		r.EndedPause = s.memory.Ended
		if pending := s.memory.Pending; pending != nil {
			r.Changed, r.Next = true, fmt.Sprintf("run `%s`", store.AddressOf(pending.Namespace, pending.Release).CommandLine("abort"))
		} else if r.Command != "uninstall" { // which deletes without a revision of its own
			outcome = report.Refused
		}
	})
	return new(recorder.Finish(outcome, report.Errorf(report.Killed, "the step was killed, or crashed, before it could report")))
}

// abortLine rolls back the pending revision and no other, with the main step's way to the
// cluster. It waits for the lock of a dead run even if that step would not.
func (s *step) abortLine(pending store.Pending) []string {
	abort, _ := commandNamed(s.commands, "abort")
	args := []string{abort.Name, pending.Release}
	for _, arg := range s.call.Args[1:slices.Index(s.call.Args, "--")] {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		if _, has := flagOf(abort, name); has && name != "lock-timeout" {
			args = append(args, arg)
		}
	}
	if s.subject.Command != abort.Name {
		args = append(args, "--spare-kept", "--unless-paused")
	}
	args = append(args, "--report=", "--markdown=", "--junit=") // the files are the main step's, be they from inputs or from variables
	return append(args, "--namespace="+pending.Namespace, fmt.Sprint("--revision=", pending.Revision))
}
