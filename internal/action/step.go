package action

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cli"
	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/github"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// grace is how long a step may go on reporting to GitHub once it has been cancelled.
func grace(cause error) time.Duration {
	if errors.Is(cause, release.ErrRunaway) {
		return 0 // the post step sends the reports
	}
	// The runner sends SIGTERM 7.5 s after SIGINT, and stops listening soon after.
	return 6500 * time.Millisecond
}

// step is what the inputs ask for, which the main step and the post step both get.
type step struct {
	runner  runner
	in      *inputs
	scratch *scratch
	memory  *memory

	commands    []cli.Command
	call        cli.Call
	unused      []string
	destination release.Destination

	usesChart, offline, allowFork bool

	run       github.Run
	reporting github.Options
	subject   github.Subject
}

// newStep reads the inputs. What is wrong with them is left in s.in, and the caller must
// remove the scratch files.
func newStep(ctx context.Context, m *memory, stdout, stderr io.Writer) *step {
	s := &step{in: readInputs(os.Environ()), memory: m, commands: cli.Commands(ctx)}
	s.runner, s.call.Stdout, s.call.Stderr = newRunner(stdout, stderr)
	known := allInputs(s.commands)
	s.in.checkNames(known)
	command := s.in.command(s.commands)
	s.scratch = unpack(ctx, s.in)
	line := s.in.commandLine(command, known, s.scratch.paths)
	s.call.Args, s.unused = line.args, line.unused
	s.call.Help = "correct the input of that name; action.yml describes each"
	s.usesChart = slices.Contains(command.Arguments, "CHART")
	s.offline = slices.Contains(line.args, "--offline=true")
	s.allowFork = s.in.on("allow-fork")

	s.destination = s.call.Destination()
	s.run = s.in.overrideRun(github.ReadRun(os.Getenv))
	s.reporting = s.in.reporting()
	s.subject = github.Subject{
		ID: m.id, Command: command.Name, Release: s.in.text("release"), Namespace: s.destination.Namespace,
		ClusterName: s.in.text("cluster-name"), Cluster: cmp.Or(s.in.text("cluster-name"), identity(s.destination)),
		AboutPause: command.Name == "promote" || command.Name == "abort" && s.in.text("revision")+s.in.text("unless-paused") != "",
	}

	if s.subject.Cluster == "" && !s.offline {
		s.reporting.Comment = false // no later run would find it
	}

	// The runner masks a secret whole, but not a part of one, nor what it decodes to.
	s.call.Secrets = s.scratch.passwords
	if s.in.text("kubeconfig") != "" {
		s.call.Secrets = append(s.call.Secrets, s.destination.Secrets...)
	}
	s.runner.mask(s.call.Secrets)
	s.call.Secrets = append(s.call.Secrets, s.reporting.Token, s.in.text("password"), s.in.text("kube-token"))
	return s
}

// identity tells a cluster from others. Kubeconfigs often give different clusters one name,
// but on loopback it is the address that says nothing.
func identity(d release.Destination) string {
	if loopback(d.Server) != "" {
		return d.Cluster
	}
	return d.Server
}

// Run is the main step. It returns the command's exit code.
func Run(ctx context.Context, stdout, stderr io.Writer) int {
	ending, cancel := cluster.Outlast(ctx, grace)
	defer cancel()
	s := newStep(ctx, newMemory(), stdout, stderr)
	defer s.scratch.remove()
	defer s.memory.lock.Close()
	reporter := s.reporter()
	s.announce(reporter.Topics())
	reporter.Begin(ctx)

	result := s.runCommand(ctx)
	s.memory.Report, s.memory.Owed = &result, reporter.Topics()
	s.remember()
	s.memory.Owed = s.tell(ending, reporter, result)
	s.remember()
	return result.ExitCode()
}

// announce makes the step known to the job's post steps, before anything is begun.
func (s *step) announce(topics []github.Topic) {
	if !s.runner.present {
		return
	}
	_, err := s.memory.lock.TryLock()
	if err = errors.Join(err, s.memory.take(topics)); err != nil {
		s.runner.warn("the job's post steps will not know of this one: %v", err)
	}
	s.remember()
	s.runner.set("state", stateKey, s.memory.id)
}

func (s *step) remember() {
	if !s.runner.present {
		return
	}
	if err := s.memory.save(); err != nil {
		s.runner.warn("if this step is cancelled, its post step cannot finish the rollback: %v", err)
	}
}

func (s *step) reporter() *github.Reporter {
	reporter, err := github.NewReporter(s.run, s.reporting, s.subject)
	if err != nil {
		s.runner.warn("GitHub gets no reports: %v", err)
	}
	return reporter
}

func (s *step) runCommand(ctx context.Context) report.Report {
	cause := s.in.refusal()
	if cause == nil {
		cause = s.checkEnvironment(ctx)
	}
	if cause != nil {
		return s.named(s.call.Refuse(cause))
	}
	if len(s.unused) > 0 {
		s.runner.say("%s has no use for the inputs %s", s.subject.Command, strings.Join(s.unused, ", "))
	}
	if s.in.text("kubeconfig") == "" && s.destination.Cluster != "" && !s.offline {
		// A secret that is misspelt or out of reach comes to an empty input.
		s.runner.say("There is no kubeconfig input, so the cluster is %s, of the runner's own kubeconfig", s.destination.Cluster)
	}
	s.call.OnPending = func(pending store.Pending) {
		s.memory.Pending, s.memory.Ended = &pending, cmp.Or(pending.Ends, s.memory.Ended)
		s.remember()
	}
	s.call.Origin = s.run.Origin(s.subject)
	// No input asks for help, so there is a report.
	return s.named(*s.call.Run(ctx))
}

// named fills in what a command cannot know if it has not understood its arguments.
func (s *step) named(r report.Report) report.Report {
	if r.Release == "" {
		r.Command, r.Release, r.Namespace = s.subject.Command, s.subject.Release, s.subject.Namespace
	}
	return r
}

// tell gives the result to the runner, and then to GitHub. It returns what that
// may still lack.
func (s *step) tell(ctx context.Context, reporter *github.Reporter, result report.Report) (owed []github.Topic) {
	s.setOutputs(result)
	if path := os.Getenv("GITHUB_STEP_SUMMARY"); path != "" {
		if err := cli.WriteMarkdown(path, result); err != nil {
			s.runner.warn("the step has no summary: %v", err)
		}
	}
	annotated := s.annotated(result)
	for _, a := range annotated.Annotations {
		s.runner.annotate(a)
	}
	return s.send(ctx, reporter, annotated)
}

func (s *step) annotated(result report.Report) github.Result {
	// A chart that is not in the workspace gets a folder in which no file is found.
	chart := cmp.Or(inWorkspace(s.in.text("chart")), "/")
	return github.Result{Report: result, Annotations: github.Annotations(result, os.DirFS(workspace()), chart)}
}

func (s *step) send(ctx context.Context, reporter *github.Reporter, result github.Result) (owed []github.Topic) {
	topics := reporter.Close(result.EndedPause)
	if s.runner.present {
		_ = s.memory.take(topics) // announce has warned
	}
	warnings, owed := reporter.Finish(ctx, result)
	var secrets report.Secrets
	secrets.Add(s.call.Secrets...)
	for _, warning := range warnings {
		s.runner.warn("%s", secrets.Redact(warning))
	}
	return owed
}
