package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = 1 << 20

// Parse reads a file strictly: a key that it does not know is an error. The name is
// for messages.
func Parse(name string, data []byte) (Settings, error) {
	var s Settings
	root, err := onlyDocument(data)
	if err == nil && !empty(root) {
		err = readKeys(root, readers{
			"steps":     optional(s.readSteps),
			"order-by":  optional(s.readOrderBy),
			"resources": optional(func(list *yaml.Node) error { return s.readRules(name, list) }),
		})
	}
	if err != nil {
		return Settings{}, report.Errorf(report.InvalidInput, "%s: %s", name, strings.TrimPrefix(err.Error(), "yaml: ")).Try("correct the file")
	}
	return s, nil
}

func onlyDocument(data []byte) (*yaml.Node, error) {
	if len(data) > MaxSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	only := &yaml.Node{}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return only, nil
		case err != nil:
			return nil, err
		case empty(document.Content[0]):
		case !empty(only):
			return nil, at(&document, "a second document begins; put everything in one")
		default:
			only = document.Content[0]
		}
	}
}

func (s *Settings) readSteps(node *yaml.Node) error {
	var list []string
	if node.Kind == yaml.ScalarNode {
		list = []string{node.Value}
	} else if node.Decode(&list) != nil {
		return at(node, "steps must be a list, such as [preview, 10%%]")
	}
	var err error
	if s.Steps, err = plan.ParseSteps(strings.Join(list, ",")); err != nil {
		return at(node, "steps: %v", err)
	}
	return nil
}

func (s *Settings) readOrderBy(node *yaml.Node) (err error) {
	if s.OrderBy, err = ParseOrderBy(node.Value); err != nil {
		return at(node, "order-by: %v", err)
	}
	return nil
}

// ParseOrderBy reads the name of an annotation.
func ParseOrderBy(text string) (string, error) {
	if text = strings.TrimSpace(text); len(validation.IsQualifiedName(strings.ToLower(text))) > 0 {
		return "", errors.New("use the name of an annotation, such as " + manifest.SyncWaveAnnotation)
	}
	return text, nil
}

func (s *Settings) readRules(file string, list *yaml.Node) error {
	if list.Kind != yaml.SequenceNode {
		return at(list, "resources must be a list, whose items have match and annotations")
	}
	for _, item := range list.Content {
		r, hasMatch := rule{where: fmt.Sprintf("line %d of %s", item.Line, file)}, false
		err := readKeys(item, readers{
			"match": func(match *yaml.Node) error {
				hasMatch = true
				return readKeys(match, readers{"kind": glob(&r.kind), "name": glob(&r.name), "chart": glob(&r.chart), "labels": texts(&r.labels, nil)})
			},
			"annotations": texts(&r.annotations, manifest.Settable),
		})
		if err != nil {
			return err
		}
		if !hasMatch || r.annotations == nil {
			return at(item, "an item of resources needs both match and annotations")
		}
		s.rules = append(s.rules, r)
	}
	return nil
}

// readers holds what to do with the value of each key of a mapping.
type readers map[string]func(*yaml.Node) error

func readKeys(mapping *yaml.Node, known readers) error {
	return eachEntry(mapping, slices.Sorted(maps.Keys(known)), func(key string, value *yaml.Node) error { return known[key](value) })
}

// optional passes over a key that has no value. Within a match that would not do:
// it would fit more than was meant.
func optional(read func(*yaml.Node) error) func(*yaml.Node) error {
	return func(node *yaml.Node) error {
		if empty(node) {
			return nil
		}
		return read(node)
	}
}

func glob(target *string) func(*yaml.Node) error {
	return func(node *yaml.Node) error {
		*target = strings.ToLower(strings.TrimSpace(node.Value))
		if _, err := path.Match(*target, ""); err != nil || *target == "" {
			return at(node, `expected one name, or a glob such as "*-tls"`)
		}
		return nil
	}
}

// texts reads a mapping whose values are meant as text, quoted or not. A list
// becomes JSON, which is how an annotation holds one.
func texts(target *map[string]string, keys []string) func(*yaml.Node) error {
	return func(mapping *yaml.Node) error {
		*target = map[string]string{}
		return eachEntry(mapping, keys, func(key string, value *yaml.Node) error {
			if value.Kind == yaml.ScalarNode {
				(*target)[key] = value.Value
				return nil
			}
			var list []string
			if value.Decode(&list) != nil {
				return at(value, "%s must be text or a list; quote a value that begins with {", key)
			}
			text, err := json.Marshal(list)
			if key == manifest.StepsAnnotation {
				text = []byte(strings.Join(list, ","))
			}
			(*target)[key] = string(text)
			return err
		})
	}
}

// eachEntry calls do for each entry of a mapping, with aliases and merges resolved.
// Unless keys is nil, each key must be one of them, in any case.
func eachEntry(mapping *yaml.Node, keys []string, do func(key string, value *yaml.Node) error) error {
	if mapping = resolved(mapping); mapping.Kind != yaml.MappingNode {
		return at(mapping, "expected keys with their values")
	}
	var entries map[string]yaml.Node
	if err := mapping.Decode(&entries); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, written := range slices.Sorted(maps.Keys(entries)) {
		key, value := written, entries[written]
		if keys != nil {
			key = strings.ToLower(written)
		}
		switch {
		case keys != nil && !slices.Contains(keys, key):
			return at(keyNode(mapping, written), "unknown key %q; use %s", written, strings.Join(keys, ", "))
		case seen[key]:
			return at(keyNode(mapping, written), "%q is there twice", key)
		}
		seen[key] = true
		if err := do(key, resolved(&value)); err != nil {
			return err
		}
	}
	return nil
}

// keyNode returns where a key is written, or the mapping if it was merged in.
func keyNode(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[0]
		}
	}
	return mapping
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Alias != nil {
		return node.Alias
	}
	return node
}

func empty(node *yaml.Node) bool { return node.IsZero() || node.ShortTag() == "!!null" }

func at(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", node.Line, fmt.Sprintf(format, args...))
}
