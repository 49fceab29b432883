//go:build e2e

package action

// A stand-in for GitHub's runner, which starts the two actions as their action.yml files say.

import (
	"cmp"
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/test/githubtest"
)

type with = map[string]string

// actionFile is the part of an action.yml that the runner reads.
type actionFile struct {
	Runs struct {
		PostEntrypoint string `json:"post-entrypoint"`
		Steps          []struct {
			ID, Run string
			Env     with
		}
	}
}

func readAction(e *harness.Env, path string) (action actionFile) {
	data, err := os.ReadFile(path)
	e.NoError(err)
	e.NoError(yaml.Unmarshal(data, &action))
	return action
}

// job is a job on that runner. Its workspace has the scripted chart, as "chart".
type job struct {
	*harness.Env

	github *githubtest.Job
	// commonInputs are given to every step.
	commonInputs with
	// variables are those that the runner and earlier steps have given to the container.
	variables with
	// host is the folder of the host action, or "" for the container.
	host string
}

func newJob(e *harness.Env, inputs with) *job {
	j := &job{Env: e, github: githubtest.NewJob(e.T, "../action.yml"), commonInputs: with{"release": "r", "chart": "chart", "namespace": e.Namespace}}
	maps.Copy(j.commonInputs, inputs)
	e.NoError(os.CopyFS(filepath.Join(j.github.Workspace, "chart"), os.DirFS(charts.Scripted)))
	return j
}

// step is a main or a post step that has been started.
type step struct {
	*githubtest.Step
	*harness.Subprocess

	job       *job
	container string
	// installed has the outputs of the host action's first step.
	installed with
	// header is what the runner prints of a step's inputs or env before it starts the step.
	header string
}

func (j *job) startStep(inputs with) *step {
	all := maps.Clone(j.commonInputs)
	maps.Copy(all, inputs)
	s := &step{Step: j.github.Step(all), job: j}
	if j.host == "" {
		return s.startContainer()
	}
	install := (&step{Step: j.github.Step(all), job: j}).startOnHost("install")
	j.Zero(install.WaitForExit())
	s.installed = install.Outputs()
	return s.startOnHost("main")
}

// run runs a step, which must end with the given exit code.
func (j *job) run(exit int, inputs with) *step {
	j.Helper()
	return j.startStep(inputs).ends(exit)
}

func (s *step) ends(exit int) *step {
	s.job.Helper()
	s.job.Equal(exit, s.WaitForExit(), "the exit code, after:\n%.20000s", s.log())
	return s
}

func (s *step) log() string { return s.StdoutText.String() + s.StderrText.String() }

// shown is the step's part of the job's log, as a reader of the job sees it.
func (s *step) shown() string { return s.job.github.Mask(s.header + s.log()) }

func header(title string, variables with) string {
	lines := []string{title + ":\n"}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		lines = append(lines, "  "+name+": "+variables[name]+"\n")
	}
	return strings.Join(lines, "")
}

// post runs the step's post step.
func (s *step) post(exit int) *step {
	s.job.Helper()
	post := &step{Step: s.Post(), job: s.job, installed: s.installed}
	if s.job.host == "" {
		return post.startContainer("--entrypoint", readAction(s.job.Env, "../action.yml").Runs.PostEntrypoint).ends(exit)
	}
	return post.startOnHost("post").ends(exit)
}

// startContainer gives Docker the runner's command line, less its socket. The container
// joins kind's network, as it would join that of a job with services.
func (s *step) startContainer(flags ...string) *step {
	temp := s.job.github.Temp
	mounts := [][2]string{
		{temp + "/_github_home", "/github/home"}, {temp + "/_github_workflow", "/github/workflow"},
		{temp + "/_runner_file_commands", "/github/file_commands"}, {temp, "/github/runner_temp"}, {s.job.github.Workspace, "/github/workspace"},
	}
	s.header = header("with", s.Inputs)
	s.container = "e2e-" + strings.ToLower(rand.Text())
	args := slices.Concat([]string{"run", "--pull=never", "--network=kind", "--name", s.container, "--label", "e2e", "--workdir", "/github/workspace", "--rm"}, flags)
	maps.Copy(s.Env, s.job.variables)
	for name, value := range s.Variables() {
		if i := slices.IndexFunc(mounts, func(m [2]string) bool { return strings.HasPrefix(value, m[0]) }); i >= 0 {
			value = mounts[i][1] + strings.TrimPrefix(value, mounts[i][0])
		}
		// The runner sets these for the client instead, but with another HOME the client loses its context.
		args = append(args, "-e", name+"="+fromContainer(s.job.Env, value))
	}
	for _, m := range mounts {
		args = append(args, "-v", m[0]+":"+m[1])
	}
	s.Subprocess = s.job.Docker(append(args, actionImage(s.job.Env))...)
	s.job.NoError(s.Start())
	return s
}

var expression = regexp.MustCompile(`\$\{\{ .*? }}`)

// evaluate gives the value of an expression in the host action.
func (s *step) evaluate(text string) string {
	if first, second, is := strings.Cut(text, " || "); is {
		return cmp.Or(s.evaluate(first), s.evaluate(second))
	}
	if name, is := strings.CutPrefix(text, "inputs."); is {
		return s.Inputs[name]
	}
	if separator, is := strings.CutPrefix(text, "join(inputs.*, '"); is {
		return strings.Join(slices.Collect(maps.Values(s.Inputs)), strings.TrimSuffix(separator, "')"))
	}
	name, is := strings.CutPrefix(text, "steps.install.outputs.")
	s.job.True(is, "the stand-in cannot evaluate %s", text)
	s.job.Contains(s.installed, name)
	return s.installed[name]
}

// startOnHost starts one of the composite action's steps.
func (s *step) startOnHost(id string) *step {
	for _, own := range readAction(s.job.Env, s.job.host+"/action.yml").Runs.Steps {
		if own.ID != id {
			continue
		}
		s.Subprocess = s.job.Command("bash", "--noprofile", "--norc", "-eo", "pipefail", s.job.WriteFile(rand.Text()+".sh", own.Run))
		variables := with{"GITHUB_ACTION_PATH": s.job.host}
		maps.Copy(variables, s.Env)
		delete(variables, "STATE_step") // a composite action's steps get no state
		for name, value := range own.Env {
			own.Env[name] = expression.ReplaceAllStringFunc(value, func(text string) string { return s.evaluate(strings.Trim(text, "${} ")) })
		}
		maps.Copy(variables, own.Env)
		s.header = header("with", s.Inputs) + header("env", own.Env)
		for name, value := range variables {
			s.Cmd.Env = append(s.Cmd.Env, name+"="+value)
		}
	}
	s.Dir = s.job.github.Workspace
	s.job.NoError(s.Start())
	return s
}
