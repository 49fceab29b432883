package release

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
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
