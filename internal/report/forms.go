package report

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// forms returns the ways in which a template or a program may print a value.
func forms(value string) (all []string) {
	for _, text := range slices.Compact([]string{value, strings.TrimSpace(value)}) {
		// Even of a short value, this is no ordinary word.
		if len(text) > 3 {
			all = append(all, inBase64(base64.StdEncoding.EncodeToString([]byte(text)))...)
		}
		if len(strings.TrimSpace(text)) >= ShortestSecret {
			all = slices.Concat(all, escaped(text), amidBase64(text))
		}
	}
	all = slices.AppendSeq(all, strings.Lines(value))
	slices.Sort(all)
	return slices.Compact(all)
}

func escaped(text string) []string {
	unquoted := func(quoted string) string { return quoted[1:strings.LastIndex(quoted, `"`)] }
	forHTML, _ := json.Marshal(text)
	var plain strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text)
	return []string{
		text, unquoted(string(forHTML)), unquoted(plain.String()), unquoted(strconv.Quote(text)), unquoted(strconv.QuoteToASCII(text)),
		url.QueryEscape(text), url.PathEscape(text), strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), url.User(text).String(),
		strings.ReplaceAll(text, "'", "''"), strings.ReplaceAll(text, "'", `'\''`), html.EscapeString(text),
	}
}

// amidBase64 is for a text within a longer one, as in a login. It may begin at any of base64's
// three positions, and the characters at its ends then also depend on its neighbours.
func amidBase64(text string) (all []string) {
	for shift := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString([]byte(strings.Repeat(" ", shift) + text))
		all = append(all, inBase64(encoded[(shift*8+5)/6:(shift+len(text))*8/6])...)
	}
	return all
}

var forURL = strings.NewReplacer("+", "-", "/", "_")

// inBase64 gives an encoded text in both alphabets.
func inBase64(encoded string) []string { return []string{encoded, forURL.Replace(encoded)} }

const secretWord = `(?:passw(?:or)?d|(?:\b|_)(?:pass|pwd)|secret|token|credentials?|(?:api|private|access|secret)[_-]?key)`

var (
	secretName = regexp.MustCompile(`(?i)` + secretWord + `$`)
	// setting fits a password in JSON, YAML, an INI file, a connection string or a flag.
	setting = regexp.MustCompile(`(?i)(` + secretWord + `|"auth")["']?[ \t]*[:=][ \t]*(?:("(?:[^"\\\n]|\\.)*")|'([^'\n]*)'|(\S+))`)
)

// SecretName reports whether a variable or an entry is named as a secret would be.
func SecretName(name string) bool { return secretName.MatchString(name) }

// Passwords returns those within a text, which a program may print apart from the rest: that
// of a URL, of a registry's login, and each setting with a SecretName.
func Passwords(text string) (found []string) {
	if !strings.ContainsAny(text, ":=") {
		return nil
	}
	for _, match := range urlPassword.FindAllStringSubmatch(text, -1) {
		decoded, _ := url.PathUnescape(match[1])
		found = append(found, match[1], decoded)
	}
	for _, match := range setting.FindAllStringSubmatch(text, -1) {
		value := match[3] + match[4]
		if quoted := match[2]; quoted != "" && json.Unmarshal([]byte(quoted), &value) != nil {
			value = quoted[1 : len(quoted)-1]
		}
		found = append(found, value)
		if end := strings.IndexAny(match[4], ";&,"); end > 0 {
			found = append(found, value[:end])
		}
		if login, err := base64.StdEncoding.DecodeString(value); err == nil && match[1] == `"auth"` {
			_, password, _ := strings.Cut(string(login), ":")
			found = append(found, password)
		}
	}
	return found
}
