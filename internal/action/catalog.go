package action

import (
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/cli"
	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// input is one of the action's. Both action.yml files are drawn from these.
type input struct {
	name string
	// description is empty for a flag under its own name, whose help describes it.
	description string
	// preset is the default that the runner fills in. A flag's own is left to the flag, as a
	// settings file may overrule it.
	preset string
	// flag is the one that it is passed to, if any.
	flag string
}

// ownInputs are those that are not simply a flag under its own name.
var ownInputs = []input{
	{name: "command", preset: "deploy", description: "deploy, plan, status, test, promote, abort, rollback or uninstall"},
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
	{name: "check-paths", flag: "check", description: "paths that new pods must answer with 2xx, whatever the old ones do, one a line"},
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
				flags = append(flags, input{name: flag.Name, flag: flag.Name})
			}
		}
	}
	slices.SortFunc(flags, func(a, b input) int { return strings.Compare(a.name, b.name) })
	return append(all, flags...)
}

// commandNamed finds a command in any letter case.
func commandNamed(commands []cli.Command, name string) (cli.Command, bool) {
	return lists.Find(commands, func(c cli.Command) bool { return strings.EqualFold(c.Name, name) })
}

func flagOf(command cli.Command, name string) (cli.Flag, bool) {
	return lists.Find(command.Flags, func(f cli.Flag) bool { return f.Name == name })
}
