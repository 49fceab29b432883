package report

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// ShortestSecret keeps values such as "true" or "5432" from blanking out
// ordinary words.
const ShortestSecret = 6

// Secrets is a set of values that must not be shown. The zero value is empty,
// and it is safe for concurrent use.
type Secrets struct {
	mu       sync.Mutex
	values   []string
	replacer *strings.Replacer
}

// Add hides values from now on: whole, in base64, escaped for a URL, JSON or YAML, and line by line.
func (s *Secrets) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, value := range values {
		if len(value) >= ShortestSecret {
			s.add(value)
		}
	}
}

func (s *Secrets) add(value string) {
	quoted, _ := json.Marshal(value)
	forms := []string{value, url.QueryEscape(value), url.PathEscape(value), string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(value, "'", "''")}
	forms = append(forms, base64.StdEncoding.EncodeToString([]byte(value)))
	// Within a longer text, as in a login, it may begin at any of base64's three positions.
	// The characters at its ends then also depend on its neighbours.
	for shift := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString([]byte(strings.Repeat(" ", shift) + value))
		forms = append(forms, encoded[(shift*8+5)/6:(shift+len(value))*8/6])
	}
	s.values = append(s.values, slices.Compact(forms)...)
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= ShortestSecret {
			s.values = append(s.values, line)
		}
	}
	s.replacer = nil
}

var urlPassword = regexp.MustCompile(`(\w://[^\s/:@]*:)[^\s/]+@`)

// Redact returns the text without any of the values, and without the password of any URL.
func (s *Secrets) Redact(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replacer == nil {
		// Longest first, or a value that begins another would expose its end.
		slices.SortFunc(s.values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
		var pairs []string
		for _, value := range s.values {
			pairs = append(pairs, value, "[redacted]")
		}
		s.replacer = strings.NewReplacer(pairs...)
	}
	return urlPassword.ReplaceAllString(s.replacer.Replace(text), "${1}[redacted]@")
}

// redactReport cleans the fields that hold free text. Names stay whole, so that
// scripts can match them.
func (s *Secrets) redactReport(r *Report) {
	texts := []*string{&r.Notes}
	addAll := func(list []string) {
		for i := range list {
			texts = append(texts, &list[i])
		}
	}
	addCause := func(cause *Cause) {
		for _, c := range cause.All() {
			texts = append(texts, &c.Message, &c.Log, &c.Remedy)
			addAll(c.Events)
		}
	}
	addAll(r.Warnings)
	addAll(r.Left)
	addCause(r.Cause)
	if r.Rollback != nil {
		addAll(r.Rollback.Left)
		addCause(r.Rollback.Cause)
	}
	for i := range r.Conditions {
		texts = append(texts, &r.Conditions[i].Message)
	}
	for i := range r.Resources {
		texts = append(texts, &r.Resources[i].Reason)
	}
	for i := range r.Tests {
		texts = append(texts, &r.Tests[i].Log, &r.Tests[i].Note)
	}
	for _, layer := range r.Layers {
		for i := range layer.Steps {
			texts = append(texts, &layer.Steps[i].Note)
		}
	}
	if s.Redact(r.URL) != r.URL {
		r.URL = ""
	}
	for _, text := range texts {
		*text = s.Redact(*text)
	}
}
