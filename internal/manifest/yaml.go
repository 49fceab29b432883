package manifest

import (
	"bytes"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// The limits of a YAML text.
const (
	// MaxYAML is the most bytes that it may have, with its aliases written out or not.
	MaxYAML  = 16 << 20
	maxDepth = 200
)

// MeasureYAML returns about how many bytes a text comes to once its aliases are written out,
// without doing so. It fails only past a limit, and quotes nothing: it leaves bad syntax to
// whoever reads the text.
func MeasureYAML(text []byte) (size int, err error) {
	size = len(text)
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if documents.Decode(&document) != nil {
			return size, nil
		}
		if err := measure(&document, 0, false, &size); err != nil {
			return 0, err
		}
	}
}

// measure adds to the size what the aliases at or below a node stand for. Each node that is so
// copied counts as at least a byte, so the limit bounds the time too.
func measure(node *yaml.Node, depth int, copied bool, size *int) error {
	if node.Alias != nil && !copied {
		*size -= len("*" + node.Value)
	}
	if node.Alias != nil {
		node, copied = node.Alias, true
	}
	if copied {
		*size += len(node.Value) + 1
	}
	switch {
	case copied && *size > MaxYAML:
		return fmt.Errorf("its aliases expand to more than %d MiB", MaxYAML>>20)
	case depth > maxDepth && node.Kind != yaml.ScalarNode:
		return fmt.Errorf("line %d: it is nested more than %d deep", node.Line, maxDepth)
	}
	return lists.Each(node.Content, func(child *yaml.Node) error { return measure(child, depth+1, copied, size) })
}

// commonMistakes are mistakes that are hard to see, and that YAML's own messages do not name.
var commonMistakes = []struct {
	form   *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile("(?m)^```"), "remove the Markdown fence from line %d"},
	{regexp.MustCompile(`(?m)^ *\t`), "indent line %d with spaces, not tabs"},
	{regexp.MustCompile(`(?m)(^ *-?|:)\x{a0}`), "replace the no-break space in line %d with a plain one"},
}

// YAMLRemedy returns the likely remedy for a text that does not parse, or else the usual one.
func YAMLRemedy(text []byte, usual string) string {
	for _, mistake := range commonMistakes {
		if at := mistake.form.FindIndex(text); at != nil {
			return usual + "; perhaps " + fmt.Sprintf(mistake.remedy, 1+bytes.Count(text[:at[0]], []byte("\n")))
		}
	}
	return usual
}

var lineNumber = regexp.MustCompile(`^yaml:( line \d+)`)

// YAMLPlace returns " at line N" for a syntax error, or "". The rest of its message may quote the text.
func YAMLPlace(err error) string {
	if at := lineNumber.FindStringSubmatch(err.Error()); at != nil {
		return " at" + at[1]
	}
	return ""
}
