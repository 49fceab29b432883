package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Annotation returns an annotation as it is to be honoured: the one that the
// settings add, else the chart's own.
func (r Resource) Annotation(key string) (value string, set bool) {
	if value, set = r.Added[key]; !set {
		var written any
		if written, set, _ = unstructured.NestedFieldNoCopy(r.Object, "metadata", "annotations", key); written != nil {
			value = fmt.Sprint(written)
		}
	}
	return strings.TrimSpace(value), set
}

// Add gives the resource an annotation in memory, and notes where that was asked for.
func (r *Resource) Add(key, value, where string) {
	if r.Added == nil {
		r.Added, r.AddedBy = map[string]string{}, map[string]string{}
	}
	r.Added[key], r.AddedBy[key] = value, where
}

// Where names the file that gives the resource an annotation.
func (r Resource) Where(key string) string {
	return cmp.Or(r.AddedBy[key], r.Source, "the post-renderer's output")
}

// Cite tells of an annotation so that a reader can find it.
func (r Resource) Cite(key string) string {
	value, _ := r.Annotation(key)
	return fmt.Sprintf("%s has %s: %s (%s)", r.Key(), key, value, r.Where(key))
}

// Annotated sets the target from an annotation, if the resource has it.
func Annotated[T any](r Resource, key string, target *T, parse func(string) (T, error)) error {
	text, set := r.Annotation(key)
	if !set {
		return nil
	}
	value, err := parse(text)
	if err != nil {
		return fmt.Errorf("%s in %s: annotation %s is %q: %w", r.Key(), r.Where(key), key, text, err)
	}
	*target = value
	return nil
}

// ParseNames reads a JSON list of names, or names with commas between them. It
// returns them sorted, each once.
func ParseNames(text string) ([]string, error) {
	var names []string
	if text = strings.TrimSpace(text); !strings.HasPrefix(text, "[") {
		names = strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\n' })
	} else if json.Unmarshal([]byte(text), &names) != nil {
		return nil, errors.New(`use a JSON list such as '["a", "b"]', or names with commas between them`)
	}
	names = lists.Map(names, strings.TrimSpace)
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" }), nil
}

// Legalize moves the annotation with two slashes out of the object and into Added. It
// is removed from pod templates too, where charts copy their common annotations.
// It reports whether the object has changed.
func (r *Resource) Legalize() bool {
	if value, set := r.Annotation(GroupsAnnotation); set {
		r.Add(GroupsAnnotation, value, r.Where(GroupsAnnotation))
	}
	return strip(r.Object)
}

func strip(part any) (found bool) {
	switch part := part.(type) {
	case map[string]any:
		written, _, _ := unstructured.NestedFieldNoCopy(part, "metadata", "annotations")
		annotations, _ := written.(map[string]any)
		_, found = annotations[GroupsAnnotation]
		delete(annotations, GroupsAnnotation)
		for _, value := range part {
			found = strip(value) || found
		}
	case []any:
		for _, item := range part {
			found = strip(item) || found
		}
	}
	return found
}

// Need is an object outside the release that a resource waits for.
type Need struct {
	// Kind is as kubectl takes it: Secret, deployments or certificate.cert-manager.io.
	Namespace, Kind, Name string
}

func (n Need) String() string { return strings.TrimPrefix(n.Namespace+"/"+n.Kind+"/"+n.Name, "/") }

// ParseNeeds reads a list of [namespace/]kind/name.
func ParseNeeds(text string) ([]Need, error) {
	names, err := ParseNames(text)
	var needs []Need
	for _, name := range names {
		switch parts := strings.Split(name, "/"); {
		case slices.Contains(parts, "") || len(parts) < 2 || len(parts) > 3 || strings.ContainsAny(name, " \t"):
			return nil, errors.New("use kind/name or namespace/kind/name, with commas between several")
		case len(parts) == 2:
			needs = append(needs, Need{Kind: parts[0], Name: parts[1]})
		default:
			needs = append(needs, Need{Namespace: parts[0], Kind: parts[1], Name: parts[2]})
		}
	}
	return needs, err
}
