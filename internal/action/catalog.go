package action

import (
	"fmt"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/cli"
)

// input is one of the action's. Both action.yml files are drawn from these.
type input struct {
	name, description string
	// preset is the default that the runner fills in. A flag's own is left to the flag, as a
	// settings file may overrule it.
	preset string
	// flag is the one that it is passed to, if any.
	flag string
}

// ownInputs are those that are not simply a flag under its own name.
var ownInputs = []input{
	{name: "command", preset: "deploy", description: "deploy, plan, status, abort, rollback or uninstall"},
	{name: "release", description: "the release's name"},
	{name: "chart", description: "a folder, an archive, a URL, an oci:// reference, or a chart's name in the repository input"},
	{name: "chart-version", flag: "version", description: "the chart's version, or a range; the latest by default"},
	{name: "repository", flag: "repo", description: "URL of the chart's repository"},
	// Of these three, each overrules those before it.
	{name: "value-files", flag: "values", description: "files or URLs with values, one a line"},
	{name: "values", flag: "values", description: "values as YAML; they overrule value-files"},
	{name: "secret-values", flag: "secret-values", description: "values as YAML that are redacted in every report; they overrule values"},
	{name: "kubeconfig", flag: "kubeconfig", description: "a kubeconfig: its content, that in base64, or its path"},
	{name: "registry-logins", flag: "registry-config", description: "logins for chart registries, as HOST USER PASSWORD, one a line"},
	{name: "token", preset: "${{ github.token }}", description: "the token with which to report to GitHub; if empty, there is only the step's summary"},
	{name: "comment", preset: "true", description: "keep one comment on the pull request for this release; needs pull-requests: write"},
	{name: "status", preset: "true", description: "set a commit status; needs statuses: write"},
	{name: "check", preset: "false", description: "make a check run; needs checks: write"},
	{name: "deployment", description: "record a GitHub deployment to the environment of this name; needs deployments: write"},
	{name: "status-name", description: "the name of the status and the check run, if it is to be the same for every namespace"},
	{name: "cluster-name", description: "a name for the cluster, to tell its comment and status from those of others"},
	{name: "pull-request", description: "the number of the pull request to comment on, if not that of the event or the commit"},
	{name: "commit", description: "the full SHA of the commit to report on, if not that of the event"},
	{name: "report-timeout", preset: "30s", description: "how long to wait for GitHub once the command has ended"},
	{name: "allow-fork", preset: "false", description: "use a chart although this run has the repository's secrets and may be for a fork's pull request"},
}

// allInputs returns the own inputs, and then one for each other flag of any command.
func allInputs(commands []cli.Command) []input {
	all := slices.Clone(ownInputs)
	renamed := []string{"version", "repo"}
	var flags []input
	for _, command := range commands {
		for _, flag := range command.Flags {
			named := func(in input) bool { return in.name == flag.Name }
			if !slices.Contains(renamed, flag.Name) && !slices.ContainsFunc(all, named) && !slices.ContainsFunc(flags, named) {
				flags = append(flags, input{name: flag.Name, flag: flag.Name, description: describe(flag.Name, commands)})
			}
		}
	}
	slices.SortFunc(flags, func(a, b input) int { return strings.Compare(a.name, b.name) })
	return append(all, flags...)
}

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

func flagOf(command cli.Command, name string) (cli.Flag, bool) {
	if i := slices.IndexFunc(command.Flags, func(f cli.Flag) bool { return f.Name == name }); i >= 0 {
		return command.Flags[i], true
	}
	return cli.Flag{}, false
}
