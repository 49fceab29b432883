package action

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/cli"
)

const generated = "# `make generate` writes the rest, from the program's flags.\n"

// describe says what a flag does for each command that has it. It is "" for a hidden one.
func describe(name string, commands []cli.Command) string {
	var texts []string
	users := map[string][]string{}
	for _, command := range commands {
		flag, has := flagOf(command, name)
		if !has || flag.Hidden {
			continue
		}
		text := usage(flag)
		if users[text] = append(users[text], command.Name); len(users[text]) == 1 {
			texts = append(texts, text)
		}
	}
	for i, text := range texts {
		if len(users[text]) < len(commands) {
			texts[i] = fmt.Sprintf("for %s: %s", strings.Join(users[text], ", "), text)
		}
	}
	for _, command := range commands {
		if slices.Contains(command.Arguments, "["+strings.ToUpper(name)+"]") {
			texts = append(texts, fmt.Sprintf("for %s: the %s to go to", command.Name, name))
		}
	}
	return strings.Join(texts, "; ")
}

func usage(flag cli.Flag) string {
	var notes []string
	if flag.Repeatable {
		notes = append(notes, "one a line")
	}
	if len(flag.Choices) > 0 {
		notes = append(notes, strings.Join(flag.Choices, ", "))
	}
	if flag.Default != "" {
		notes = append(notes, flag.Default+" by default")
	}
	text := strings.TrimSuffix(strings.TrimSuffix(flag.Usage, " (repeatable)"), ".")
	if notes == nil {
		return text
	}
	return fmt.Sprintf("%s (%s)", text, strings.Join(notes, "; "))
}

func metadata(t *testing.T, composite bool) string {
	var out strings.Builder
	out.WriteString("inputs:\n")
	commands := cli.Commands(t.Context())
	for _, in := range allInputs(commands) {
		if description := cmp.Or(in.description, describe(in.name, commands)); description != "" {
			fmt.Fprintf(&out, "  %s:\n    description: %q\n", in.name, description)
		}
		if in.preset != "" {
			fmt.Fprintf(&out, "    default: %q\n", in.preset)
		}
	}
	out.WriteString("\noutputs:\n")
	for _, o := range outputs {
		fmt.Fprintf(&out, "  %s:\n    description: %q\n", o.name, o.description)
		if composite {
			fmt.Fprintf(&out, "    value: ${{ steps.post.outputs.%[1]s || steps.main.outputs.%[1]s }}\n", o.name)
		}
	}
	return out.String()
}

var hostVariableLines = regexp.MustCompile(`(?m)(^ +` + hostPrefix + `.*\n)+`)

// hostVariables returns the entries of a step's env that pass each input on. As in the container,
// a name may be spelt with underscores.
func hostVariables(t *testing.T) string {
	var out strings.Builder
	pass := func(name, value string) {
		fmt.Fprintf(&out, "        %s%s: ${{ %s }}\n", hostPrefix, strings.ToUpper(name), value)
	}
	for _, in := range allInputs(cli.Commands(t.Context())) {
		switch underscored := strings.ReplaceAll(in.name, "-", "_"); {
		case underscored == in.name:
			pass(in.name, "inputs."+in.name)
		case in.preset == "":
			pass(underscored, "inputs."+underscored+" || inputs."+in.name)
		default: // both spellings may have a value, and each value must be passed on to be counted
			pass(in.name, "inputs."+in.name)
			pass(underscored, "inputs."+underscored)
		}
	}
	return out.String()
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestBothActionsDescribeEveryInputAndOutput(t *testing.T) {
	for path, composite := range map[string]bool{"../../action.yml": false, "../../host/action.yml": true} {
		head, _, found := strings.Cut(read(t, path), generated)
		require.True(t, found)
		want := hostVariableLines.ReplaceAllLiteralString(head, hostVariables(t)) + generated + metadata(t, composite)
		if os.Getenv("UPDATE_GOLDEN") != "" {
			require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
		}
		assert.Equal(t, want, read(t, path), "run `make generate`")
	}
}

func TestEveryFlagHasAnInput(t *testing.T) {
	commands := cli.Commands(t.Context())
	known := allInputs(commands)
	for _, command := range commands {
		assert.Contains(t, ownInputs[0].description, command.Name)
		for _, flag := range command.Flags {
			assert.True(t, slices.ContainsFunc(known, func(in input) bool { return in.flag == flag.Name }), flag.Name)
		}
	}
	for _, in := range known {
		assert.NotContains(t, []string{"args", "entrypoint", "help"}, in.name, "the runner or the parser would take it")
	}
}

func TestTheReferenceHasJustTheOwnInputsAndTheOutputs(t *testing.T) {
	reference := read(t, "../../docs/reference/action.md")
	listed := func(heading string) (names []string) {
		_, section, _ := strings.Cut(reference, "## "+heading+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		for _, cell := range regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(section, -1) {
			names = append(names, regexp.MustCompile(`[a-z-]+`).FindAllString(cell, -1)...)
		}
		return names
	}
	var inputNames, outputNames []string
	for _, in := range ownInputs {
		inputNames = append(inputNames, in.name)
	}
	for _, o := range outputs {
		outputNames = append(outputNames, o.name)
	}
	assert.ElementsMatch(t, inputNames, listed("Inputs"))
	assert.ElementsMatch(t, outputNames, listed("Outputs"))
}
