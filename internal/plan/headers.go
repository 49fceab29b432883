package plan

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Headers are those of a gate or a check as written: with the names of variables, and none of their values.
type Headers map[string]string

// runnersOwn fits the variables that carry the credentials of the job itself. Whoever can write a
// paused rollout's Secret chooses where its headers are sent.
var runnersOwn = regexp.MustCompile(`(?i)^(INPUT_|ACTIONS_|PROGRESSIVE_HELM_|HELM_|KUBE|AWS_|AZURE_|ARM_|GOOGLE_|CLOUDSDK_|CI_|(GITHUB|GH)_TOKEN$)`)

// Fill returns the headers as they are sent, and adds each variable's value to the secrets. The owner is for messages.
func (h Headers) Fill(owner string, getenv func(string) string, secrets *report.Secrets) (http.Header, error) {
	headers := http.Header{"User-Agent": {"progressive-helm"}}
	var problem *report.Cause
	for _, header := range slices.Sorted(maps.Keys(h)) {
		headers.Set(header, Variable.ReplaceAllStringFunc(h[header], func(match string) string {
			name := VariableName(match)
			value := strings.TrimSpace(getenv(name))
			secrets.Add(value)
			bad := func(why string) *report.Cause {
				return report.Errorf(report.InvalidInput, "header %s of %s needs the variable %s, which %s", header, owner, name, why)
			}
			switch {
			case runnersOwn.MatchString(name):
				problem = bad("is named like one of the job's own credentials").Try("give it a variable of its own, such as GATE_TOKEN")
			case value == "":
				problem = bad("is not set").Try("set it for both `deploy` and `promote`; in a workflow, under `env:`")
			case !httpguts.ValidHeaderFieldValue(value):
				problem = bad("has a line break or a control character").Try("put its value on one line")
			}
			return value
		}))
	}
	if problem != nil {
		return nil, problem
	}
	return headers, nil
}
