package action

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/progressive-helm/progressive-helm/internal/github"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const (
	inputPrefix = "INPUT_"
	// hostPrefix begins the variables in which the host action passes its inputs on, one in each.
	// The runner prints them, and would not mask a secret in a JSON object of them all.
	hostPrefix = "PROGRESSIVE_HELM_INPUT_"
	// hostValues has the values of all that the host action was given, with valueSeparator between
	// them. Nothing else shows that there is an input which the action does not know.
	hostValues     = "PROGRESSIVE_HELM_ALL_INPUTS"
	valueSeparator = "<|>"
)

// inputs has the inputs that are not empty, by name. It gathers their problems, so
// that even a refusal is reported in the right place, and names every problem.
type inputs struct {
	given    map[string]string
	problems []*report.Cause
}

func hasInputs(environ []string) bool {
	return len(withPrefix(environ, inputPrefix))+len(withPrefix(environ, hostPrefix)) > 0
}

// withPrefix returns the variables whose names have the prefix, by the rest of their names.
func withPrefix(environ []string, prefix string) map[string]string {
	found := map[string]string{}
	for _, variable := range environ {
		if rest, has := strings.CutPrefix(variable, prefix); has {
			name, value, _ := strings.Cut(rest, "=")
			found[name] = value
		}
	}
	return found
}

// countValues counts the parts of the texts, between separators, that are not blank.
func countValues(texts map[string]string) (count int) {
	for _, text := range texts {
		for value := range strings.SplitSeq(text, valueSeparator) {
			if strings.TrimSpace(value) != "" {
				count++
			}
		}
	}
	return count
}

func readInputs(environ []string) *inputs {
	in := &inputs{given: map[string]string{}}
	// In a step of the host action, any INPUT_* variable is another action's.
	found := withPrefix(environ, hostPrefix)
	if len(found) == 0 {
		found = withPrefix(environ, inputPrefix)
	} else if countValues(withPrefix(environ, hostValues)) > countValues(found) {
		in.refuse("the step has an input that the action does not know").
			Try(`correct the one that the runner's warning "Unexpected input(s)" names; action.yml has those that there are`)
	}
	// The runner spells a name with hyphens, and may have filled in a default: the spelling
	// with underscores is always the user's, and sorts later.
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if value := strings.TrimPrefix(found[name], "\ufeff"); strings.TrimSpace(value) != "" {
			in.given[strings.ReplaceAll(strings.ToLower(name), "_", "-")] = value
		}
	}
	return in
}

func (in *inputs) refuse(format string, args ...any) *report.Cause {
	in.problems = append(in.problems, report.Errorf(report.InvalidInput, format, args...))
	return in.problems[len(in.problems)-1]
}

// refusal returns the problems as one cause, or nil.
func (in *inputs) refusal() *report.Cause {
	if len(in.problems) == 0 {
		return nil
	}
	first := *in.problems[0]
	first.Also = in.problems[1:]
	return &first
}

func (in *inputs) text(name string) string { return strings.TrimSpace(in.given[name]) }

// items returns those of a list: one a line, less blank lines and comments, or as YAML has them.
func (in *inputs) items(name string) []string {
	items, isList := yamlList(in.text(name))
	if isList {
		return items
	}
	for line := range strings.FieldsFuncSeq(in.given[name], func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			items = append(items, strings.TrimSpace(strings.TrimPrefix(line, "- ")))
		}
	}
	return items
}

// yamlList reads a text that is [a, b] and no more, unlike the glob [ab]-test.
func yamlList(text string) (items []string, is bool) {
	if _, err := manifest.MeasureYAML([]byte(text)); err != nil || !strings.HasPrefix(text, "[") {
		return nil, false
	}
	var list, rest yaml.Node
	documents := yaml.NewDecoder(strings.NewReader(text))
	if documents.Decode(&list) != nil || !errors.Is(documents.Decode(&rest), io.EOF) || list.Content[0].Kind != yaml.SequenceNode {
		return nil, false
	}
	// Decoding a mapping takes time by the square of its keys.
	if slices.ContainsFunc(list.Content[0].Content, func(item *yaml.Node) bool { return len(item.Content) > 0 }) || list.Decode(&items) != nil {
		return nil, false
	}
	return items, true
}

// setting is text for an own input, whose preset also applies where no runner fills it in.
func (in *inputs) setting(name string) string {
	own, _ := lists.Find(ownInputs, func(own input) bool { return own.name == name })
	return cmp.Or(in.text(name), own.preset)
}

func (in *inputs) on(name string) bool {
	switch strings.ToLower(in.setting(name)) {
	case "true", "yes", "on", "1":
		return true
	case "false", "no", "off", "0", "":
	default:
		in.refuse("the %s input is %q", name, in.text(name)).Try("use true or false")
	}
	return false
}

// checkNames refuses what is not an input. The runner only warns, and a misspelt value-files
// would deploy the chart's defaults.
func (in *inputs) checkNames(known []input) {
	for _, name := range slices.Sorted(maps.Keys(in.given)) {
		if slices.ContainsFunc(known, func(k input) bool { return k.name == name }) {
			continue
		}
		remedy := "see action.yml for the list of inputs"
		if i := slices.IndexFunc(known, func(k input) bool { return k.flag == name || alike(k.name, name) || "github-"+k.name == name }); i >= 0 {
			remedy = fmt.Sprintf("write %s", known[i].name)
		} else if meant := report.Meant(name, lists.Map(known, func(k input) string { return k.name })); meant != "" {
			remedy = fmt.Sprintf("write %s, if you meant that input", meant)
		}
		in.refuse("there is no input %s", name).Try("%s; if the variable %s is not meant for this step, make it empty here",
			remedy, inputPrefix+strings.ToUpper(name))
	}
}

// alike reports whether two names differ only in hyphens and plurals.
func alike(a, b string) bool {
	stem := strings.NewReplacer("-", "", "s", "")
	return stem.Replace(a) == stem.Replace(b)
}

// reporting returns what GitHub is to be told.
func (in *inputs) reporting() github.Options {
	o := github.Options{
		Token: in.text("token"), Comment: in.on("comment"), Status: in.on("status"), Check: in.on("check"),
		Environment: in.text("deployment"), Name: in.text("status-name"),
	}
	switch strings.ToLower(o.Environment) {
	case "true":
		in.refuse("the deployment input is true").Try("name the environment, as in `deployment: staging`")
		fallthrough
	case "false":
		o.Environment = ""
	}
	var err error
	if o.Timeout, err = plan.ParseTimeout(in.setting("report-timeout")); err != nil {
		in.refuse("the report-timeout input is %q", in.text("report-timeout")).Try("%v", err)
		o.Timeout = 10 * time.Second // for the report of this very problem
	}
	return o
}

var fullSHA = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// overrideRun returns the run with the commit and the pull request that the inputs name.
func (in *inputs) overrideRun(run github.Run) github.Run {
	if commit := strings.ToLower(in.text("commit")); fullSHA.MatchString(commit) {
		run.Commit = commit
	} else if commit != "" {
		in.refuse("the commit input is %q", commit).Try("give a commit's full SHA")
	}
	text := in.text("pull-request")
	if number, err := strconv.Atoi(strings.TrimPrefix(text, "#")); err == nil && number > 0 {
		run.PullRequest = number
	} else if text != "" {
		in.refuse("the pull-request input is %q", text).Try("give a pull request's number")
	}
	return run
}
