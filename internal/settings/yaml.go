package settings

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// readers says what to do with the value of each key of a mapping.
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

// scalar reads the one value of a key.
func scalar[T any](key string, target *T, parse func(string) (T, error)) func(*yaml.Node) error {
	return func(node *yaml.Node) (err error) {
		if node.Kind != yaml.ScalarNode {
			return at(node, "%s must be one value; quote one that begins with { or [", key)
		}
		if *target, err = parse(strings.TrimSpace(node.Value)); err != nil {
			return at(node, "%s: %v", key, err)
		}
		return nil
	}
}

// boolean reads true or false into a bool, or into a pointer to one.
func boolean(key string, target any) func(*yaml.Node) error {
	return func(node *yaml.Node) error {
		if node.Decode(target) != nil {
			return at(node, "%s must be true or false", key)
		}
		return nil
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
// becomes JSON, which is how an annotation carries one.
func texts(target *map[string]string, keys []string) func(*yaml.Node) error {
	return func(mapping *yaml.Node) error {
		*target = map[string]string{}
		return eachEntry(mapping, keys, func(key string, value *yaml.Node) error {
			if value.Kind == yaml.ScalarNode {
				(*target)[key] = value.Value
				if keys != nil && empty(value) {
					(*target)[key] = ""
				}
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
			key, _ = lists.Find(keys, func(known string) bool { return strings.EqualFold(known, written) })
		}
		switch {
		case keys != nil && key == "":
			return at(keyNode(mapping, written), "unknown key %q; use %s", written, cmp.Or(report.Meant(written, keys), strings.Join(keys, ", ")))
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

const maxKeys = 200

// checkKeys comes before any decoding, which compares each key of a mapping with each
// other, and makes a message for every pair that is the same.
func checkKeys(node *yaml.Node) error {
	if node.Kind == yaml.MappingNode {
		if len(node.Content) > 2*maxKeys {
			return at(node, "a mapping has more than %d keys", maxKeys)
		}
		for pair := range slices.Chunk(node.Content, 2) {
			if first := keyNode(node, pair[0].Value); first != pair[0] {
				return at(pair[0], "%q is already defined at line %d", first.Value, first.Line)
			}
		}
	}
	return lists.Each(node.Content, checkKeys)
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
