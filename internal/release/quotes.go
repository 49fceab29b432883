package release

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// These fit the messages that quote their input. The first group is the part to keep.
var (
	yamlQuote = regexp.MustCompile("(?s)(yaml: (?:unknown anchor|anchor|invalid map key:|cannot decode)|unsupported map key) .*")
	tplQuote  = regexp.MustCompile(`(error during tpl function execution for) "(?:[^"\\]|\\.)*"`)
	// The parser goes on to quote single words, which are not known as secrets.
	tplSyntax = regexp.MustCompile(`(?s)(error calling tpl: cannot parse template) .*`)
)

var secretKind = regexp.MustCompile(`kind"?:\s*["']?Secret\b`)

// WithoutQuotes takes out of an error of Render, which may be nil, the text that may have
// been meant for a Secret. Redaction cannot hide that text: no Secret has been rendered to learn it from.
func (c *Chart) WithoutQuotes(err error) error {
	cause, ok := errors.AsType[*report.Cause](err)
	if !ok {
		return err
	}
	quotes := []*regexp.Regexp{yamlQuote}
	if namesSecretTemplate(c.chart, cause.Message) {
		quotes = append(quotes, tplQuote, tplSyntax)
	} else if len(c.secret) > 0 {
		quotes = append(quotes, tplSyntax)
	}
	for _, quote := range quotes {
		cause.Message = quote.ReplaceAllString(cause.Message, "$1 "+report.Redacted)
	}
	return err
}

func namesSecretTemplate(c *chart.Chart, message string) bool {
	return c != nil && (slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return namesSecretTemplate(sub, message) }) ||
		slices.ContainsFunc(c.Templates, func(t *chart.File) bool {
			return strings.Contains(message, c.Name()+"/"+t.Name) && secretKind.Match(t.Data)
		}))
}

// redactValues returns an error that shows none of the values.
func redactValues(err error, values []string) error {
	var secrets report.Secrets
	secrets.Add(values...)
	return errors.New(secrets.Redact(err.Error()))
}
