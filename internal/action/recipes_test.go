package action

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/internal/cli"
)

type workflowStep struct {
	Uses string
	With with
}

var (
	ourAction  = regexp.MustCompile(`^(\./(host)?$|progressive-helm/progressive-helm(/host)?@)`)
	yamlBlock  = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	expression = regexp.MustCompile(`\$\{\{.*?}}`)
	choice     = regexp.MustCompile(`\$\{\{.*? && '(\w+)' \|\| '(\w+)' }}`)
)

// stepsIn returns those of a workflow, or of the first YAML in a page, with each side of a choice.
func stepsIn(t *testing.T, path string) []workflowStep {
	text := read(t, path)
	if block := yamlBlock.FindStringSubmatch(text); block != nil {
		text = block[1]
	}
	var steps []workflowStep
	for _, chosen := range slices.Compact([]string{choice.ReplaceAllString(text, "$1"), choice.ReplaceAllString(text, "$2")}) {
		var file struct {
			Steps []workflowStep
			Jobs  map[string]struct{ Steps []workflowStep }
		}
		require.NoError(t, yaml.Unmarshal([]byte(expression.ReplaceAllString(chosen, "1")), &file), path)
		steps = append(steps, file.Steps...)
		for _, job := range file.Jobs {
			steps = append(steps, job.Steps...)
		}
	}
	return slices.DeleteFunc(steps, func(s workflowStep) bool { return !ourAction.MatchString(s.Uses) })
}

// understood checks that a command line parses: it gets as far as its files or the cluster.
func understood(t *testing.T, args []string) {
	var log strings.Builder
	result := cli.Call{Args: args, Stdout: &log, Stderr: &log}.Run(t.Context())
	assert.Equal(t, args[0], result.Command, log.String())
}

func TestEveryWorkflowInTheProjectUsesTheActionRightly(t *testing.T) {
	paths, _ := filepath.Glob("../../docs/recipes/github-*.yml")
	var steps []workflowStep
	for _, path := range append(paths, "../../.github/workflows/ci.yml", "../../docs/reference/action.md", "../../docs/how-to/log-in.md", "../../README.md") {
		require.NotEmpty(t, stepsIn(t, path), path)
		steps = append(steps, stepsIn(t, path)...)
	}
	newJob(t)
	commands := cli.Commands(t.Context())
	for _, step := range steps {
		in := &inputs{given: step.With}
		in.checkNames(allInputs(commands))
		in.reporting()
		line := in.commandLine(in.command(commands), allInputs(commands), with{"values": os.DevNull})
		assert.Empty(t, in.problems, step)
		assert.Empty(t, line.unused, step)
		understood(t, line.args)
	}
}

func TestTheGitLabRecipesCommandsParse(t *testing.T) {
	lines := regexp.MustCompile(`(?m)(?:- |then )progressive-helm ([^;\n]*)`).FindAllStringSubmatch(read(t, "../../docs/recipes/gitlab-ci.yml"), -1)
	require.Len(t, lines, 3)
	newJob(t)
	for _, line := range lines {
		understood(t, strings.Fields(line[1]))
	}
}
