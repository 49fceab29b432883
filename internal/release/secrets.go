package release

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// ValuePath leads through mappings to one of a release's values.
type ValuePath []string

func (p ValuePath) String() string { return strings.Join(p, ".") }

// SecretValue is one that a secret file has given.
type SecretValue struct {
	Path ValuePath
	// Texts are the forms in which a template may print it, or its items. An empty value has none.
	Texts []string
}

// Secrets returns the values of the secret files.
func (c *Chart) Secrets() (all []SecretValue) {
	var walk func(ValuePath, map[string]any)
	walk = func(at ValuePath, values map[string]any) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			path := append(slices.Clone(at), key)
			if inner, isMapping := values[key].(map[string]any); isMapping {
				walk(path, inner)
			} else {
				all = append(all, SecretValue{Path: path, Texts: texts(values[key])})
			}
		}
	}
	for _, file := range c.secret {
		walk(nil, file)
	}
	return all
}

// ValueAt returns the texts of the value that the revision was given at a path.
func (v *Revision) ValueAt(path ValuePath) []string {
	var value any = v.record.Config
	for _, key := range path {
		mapping, _ := value.(map[string]any)
		value = mapping[key]
	}
	return texts(value)
}

func texts(value any) []string {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		return texts(slices.Collect(maps.Values(value)))
	case []any:
		return lists.FlatMap(value, texts)
	case float64:
		// A template prints a large number with an exponent, unless told otherwise.
		return slices.Compact([]string{strconv.FormatFloat(value, 'f', -1, 64), fmt.Sprint(value)})
	default:
		if text := fmt.Sprint(value); text != "" {
			return []string{text}
		}
	}
	return nil
}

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
