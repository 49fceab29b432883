package githubtest

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Event is what starts a workflow.
type Event struct{ Name, SHA, Payload string }

func pullRequestEvent(name, sha, from string) Event {
	return Event{name, sha, fmt.Sprintf(`{"pull_request": {"number": %d, "head": {"sha": %q, "repo": {"full_name": %q}}}}`, PullRequest, Head, from)}
}

// The events. Each is about the one pull request.
var (
	OnPullRequest = pullRequestEvent("pull_request", Merge, Repository)
	OnFork        = pullRequestEvent("pull_request", Merge, "stranger/shop")
	OnForkTarget  = pullRequestEvent("pull_request_target", Main, "stranger/shop")
	OnPush        = Event{"push", Main, `{"ref": "refs/heads/main"}`}
	OnMergeGroup  = Event{"merge_group", Queued, fmt.Sprintf(
		`{"merge_group": {"head_sha": %q, "head_ref": "refs/heads/gh-readonly-queue/main/pr-%d-%s"}}`, Queued, PullRequest, Main)}
)

// Job is a job on a runner, with its folders.
type Job struct {
	*Server

	Event           Event
	Workspace, Temp string
	// Secrets has the values of the workflow's secrets.
	Secrets []string

	t testing.TB
	// defaults are those of the action's inputs.
	defaults map[string]string
}

// NewJob makes a job for a pull request, whose steps use the action that the file describes.
func NewJob(t testing.TB, actionFile string) *Job {
	j := &Job{Server: NewServer(t), Event: OnPullRequest, Workspace: t.TempDir(), Temp: t.TempDir(), t: t, defaults: map[string]string{}}
	for _, dir := range []string{"_github_home", "_github_workflow", "_runner_file_commands"} {
		require.NoError(t, os.Mkdir(filepath.Join(j.Temp, dir), 0o755))
	}
	var action struct {
		Inputs map[string]struct{ Default string }
	}
	data, err := os.ReadFile(actionFile)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(data, &action))
	for name, input := range action.Inputs {
		j.defaults[name] = strings.ReplaceAll(input.Default, "${{ github.token }}", Token)
	}
	return j
}

// Mask hides the job's secrets in a log as the runner does: each one whole, and each of its lines,
// as they are, in base64, and escaped once for JSON or for a URL.
func (j *Job) Mask(log string) string {
	for _, secret := range append([]string{Token}, j.Secrets...) {
		for _, part := range append([]string{secret}, strings.Split(secret, "\n")...) {
			if part = strings.TrimSpace(part); part == "" {
				continue
			}
			quoted := strconv.Quote(part)
			for _, form := range []string{part, quoted[1 : len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(part)), url.QueryEscape(part)} {
				log = strings.ReplaceAll(log, form, "***")
			}
		}
	}
	return log
}

// Step is one step of a job, before and after it has run.
type Step struct {
	// Inputs has those that were given, and every other with its default.
	Inputs map[string]string
	// Env has the runner's variables, with the host's paths, and without the inputs.
	Env map[string]string

	job *Job
}

// Step prepares a step with the given inputs.
func (j *Job) Step(with map[string]string) *Step {
	s := &Step{Inputs: maps.Clone(j.defaults), job: j, Env: map[string]string{
		"CI": "true", "GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": j.Workspace, "RUNNER_TEMP": j.Temp, "HOME": filepath.Join(j.Temp, "_github_home"),
		"GITHUB_API_URL": j.URL, "GITHUB_SERVER_URL": "https://github.example.com", "GITHUB_REPOSITORY": Repository,
		"GITHUB_RUN_ID": "42", "GITHUB_RUN_ATTEMPT": "1", "GITHUB_EVENT_NAME": j.Event.Name, "GITHUB_SHA": j.Event.SHA,
		"GITHUB_EVENT_PATH": filepath.Join(j.Temp, "_github_workflow", "event.json"),
	}}
	maps.Copy(s.Inputs, with)
	require.NoError(j.t, os.WriteFile(s.Env["GITHUB_EVENT_PATH"], []byte(j.Event.Payload), 0o644))
	for _, name := range []string{"GITHUB_OUTPUT", "GITHUB_STATE", "GITHUB_STEP_SUMMARY", "GITHUB_ENV", "GITHUB_PATH"} {
		s.Env[name] = filepath.Join(j.Temp, "_runner_file_commands", rand.Text())
		require.NoError(j.t, os.WriteFile(s.Env[name], nil, 0o644))
	}
	return s
}

// Post prepares the step's post step, with the state that it has saved by now.
func (s *Step) Post() *Step {
	post := s.job.Step(s.Inputs)
	for name, value := range s.entries("GITHUB_STATE") {
		post.Env["STATE_"+name] = value
	}
	return post
}

// Variables returns Env and the inputs, as an action that is not composite gets them.
func (s *Step) Variables() map[string]string {
	all := maps.Clone(s.Env)
	for name, value := range s.Inputs {
		all["INPUT_"+strings.ToUpper(name)] = value
	}
	return all
}

func (s *Step) read(variable string) string {
	data, err := os.ReadFile(s.Env[variable])
	require.NoError(s.job.t, err)
	return string(data)
}

// Summary returns the step's, which must be small enough for the runner to keep.
func (s *Step) Summary() string {
	text := s.read("GITHUB_STEP_SUMMARY")
	require.LessOrEqual(s.job.t, len(text), 1<<20)
	return text
}

// Outputs returns those that the step has set.
func (s *Step) Outputs() map[string]string { return s.entries("GITHUB_OUTPUT") }

// entries reads a file as the runner does, which fails the step if it is malformed.
func (s *Step) entries(variable string) map[string]string {
	entries := map[string]string{}
	for rest := s.read(variable); rest != ""; {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		name, value, assigns := strings.Cut(line, "=")
		if before, delimiter, opens := strings.Cut(line, "<<"); opens && len(before) < len(name) {
			name = before
			value, rest, assigns = strings.Cut(rest, "\n"+delimiter+"\n")
		}
		require.True(s.job.t, assigns, "%s has a malformed entry: %q", variable, line)
		entries[name] = value
	}
	return entries
}

var (
	command       = regexp.MustCompile(`^\s*::[\w-]+( [^:]*)?::`)
	legacyCommand = regexp.MustCompile(`##\[[\w-]+.*?]`)
)

// Commands returns the lines of a log that the runner would take for commands.
func Commands(log string) []string {
	lines := strings.FieldsFunc(log, func(r rune) bool { return r == '\n' || r == '\r' })
	return lists.Filter(lines, func(line string) bool { return command.MatchString(line) || legacyCommand.MatchString(line) })
}
