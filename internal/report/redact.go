package report

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// ShortestSecret keeps values such as "true" or "5432" from blanking out
// ordinary words.
const ShortestSecret = 6

// longestName is the most characters that the name of an object may have.
const longestName = 253

// Redacted stands for a secret.
const Redacted = "[redacted]"

// Gap stands for the middle of a long line.
const Gap = gapEdge + cut + gapEdge

const gapEdge = "…"

// Secrets is a set of values that must not be shown. The zero value is empty,
// and it is safe for concurrent use.
type Secrets struct {
	mu     sync.RWMutex
	values map[string]bool
	forms  finder
	names  map[string]bool
}

// Spare leaves the names of objects whole where a secret is only a part of one, as the user
// "elastic" is of "elasticsearch". The gap in a name that anyone can guess would give it away.
func (s *Secrets) Spare(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil {
		s.names = map[string]bool{}
	}
	for _, name := range names {
		s.names[name] = true
	}
}

// withinName reports whether a longer name that is spared contains the span. More may follow the
// name after a dash, as in that of a pod.
func (s *Secrets) withinName(text string, at span) bool {
	ofName := func(i int) bool {
		return i >= 0 && i < len(text) && (text[i] == '-' || 'a' <= text[i] && text[i] <= 'z' || '0' <= text[i] && text[i] <= '9')
	}
	from := at.from
	for ofName(from-1) && at.to-from < longestName {
		from--
	}
	for to := at.to; to-from <= longestName; to++ {
		ends := !ofName(to) || text[to] == '-'
		if name := text[from:to]; ends && len(name) > at.to-at.from && s.names[name] && !s.values[name] {
			return true
		}
		if !ofName(to) {
			break
		}
	}
	return false
}

// Add hides values from now on, and the passwords within them, in each of their forms.
func (s *Secrets) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]bool{}
	}
	for _, value := range values {
		if s.values[value] {
			continue
		}
		s.values[value] = true
		for _, secret := range append(Passwords(value), value) {
			for _, form := range forms(secret) {
				s.forms.add(form)
			}
		}
	}
}

var urlPassword = regexp.MustCompile(`://[^\s/:@]*:([^\s/]+)@`)

// shapes fit what is secret whatever its value, in their first group.
var shapes = []*regexp.Regexp{
	urlPassword,
	// A JSON web token, such as a pod's own.
	regexp.MustCompile(`(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)`),
	// The API server quotes the whole of a patch that it cannot decode.
	regexp.MustCompile(`Secret\b.*?patch: Invalid value: "((?:[^"\\]|\\.)*)`),
}

// Redact returns the text without any of the values, and without what has the shape of a secret.
func (s *Secrets) Redact(text string) string {
	s.mu.RLock()
	found := slices.DeleteFunc(s.forms.find(text), func(at span) bool { return s.withinName(text, at) })
	s.mu.RUnlock()
	for _, shape := range shapes {
		for _, match := range shape.FindAllStringSubmatchIndex(text, -1) {
			found = append(found, span{match[2], match[3]})
		}
	}
	return blank(text, append(found, besideGaps(text)...))
}

// besideGaps returns the two sides of each gap, where a part of a secret may be too short to be found.
func besideGaps(text string) (sides []span) {
	const width = pieceLength + pieceStride
	for from := 0; ; {
		i := strings.Index(text[from:], Gap)
		if i < 0 {
			return sides
		}
		start := from + i
		from = start + len(Gap)
		sides = append(sides, span{max(start-width, 0), start + len(gapEdge)}, span{from - len(gapEdge), min(from+width, len(text))})
	}
}

// blank replaces each span, and those that overlap as one.
func blank(text string, spans []span) string {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var shown strings.Builder
	done := 0
	for _, s := range spans {
		// A piece may begin or end within a character.
		for s.from > 0 && !utf8.RuneStart(text[s.from]) {
			s.from--
		}
		for s.to < len(text) && !utf8.RuneStart(text[s.to]) {
			s.to++
		}
		if s.from >= done {
			shown.WriteString(text[done:s.from] + Redacted)
		}
		done = max(done, s.to)
	}
	return shown.String() + text[done:]
}

// nameFields stay whole, so that scripts can match them. Every other field of a report whose
// type is string is free text.
var nameFields = []string{
	"Command", "Release", "Namespace", "Chart", "Resource", "Source", "Name", "Layer", "After", "Step", "Steps",
	"Pod", "Targets", "Kept", "Down", "Replaced", "Misconfigured", "TriedBy", "UnreadBy", "OldConfig", "Routes",
	"Event", "Action", "Condition.Type", "Condition.Status", "Condition.Reason",
	"Origin.Repository", "Origin.Commit",
	"Next", // a command that must still work, with nothing foreign in it but names
}

// redactReport cleans a report in place, with those of its shared dependencies.
func (s *Secrets) redactReport(r *Report) {
	if s.Redact(r.URL) != r.URL {
		r.URL = ""
	}
	s.redactPart(reflect.ValueOf(r), false)
}

func (s *Secrets) redactPart(part reflect.Value, isName bool) {
	switch kind := part.Kind(); {
	case kind == reflect.Pointer:
		s.redactPart(part.Elem(), isName)
	case kind == reflect.Slice:
		for i := range part.Len() {
			s.redactPart(part.Index(i), isName)
		}
	case kind == reflect.Struct:
		for i := range part.NumField() {
			if field := part.Type().Field(i); field.IsExported() {
				s.redactPart(part.Field(i), slices.Contains(nameFields, field.Name) || slices.Contains(nameFields, part.Type().Name()+"."+field.Name))
			}
		}
	case kind == reflect.String && part.Type() == reflect.TypeFor[string]() && !isName:
		part.SetString(s.Redact(part.String()))
	}
}
