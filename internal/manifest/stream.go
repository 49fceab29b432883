package manifest

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

var (
	sourceComment = regexp.MustCompile(`(?m)^# Source: (.*?)\r?$`)
	separator     = regexp.MustCompile(`(?m)^---[ \t\r]*\n`)
)

// Parse reads a stream of YAML documents, as Helm stores it. Empty documents
// are skipped and lists are flattened. A document that has no "# Source:"
// comment is credited to source.
func Parse(stream, source string) ([]Resource, error) {
	var resources []Resource
	documents := k8syaml.NewYAMLReader(bufio.NewReader(strings.NewReader(stream)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return resources, nil
		}
		from := source
		if match := sourceComment.FindSubmatch(document); match != nil {
			from = string(match[1])
		}
		var objects []*unstructured.Unstructured
		if err == nil {
			objects, err = parseDocument(document)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", cmp.Or(from, "the manifest"), err)
		}
		for _, o := range objects {
			resources = append(resources, Resource{Unstructured: o, Source: from})
		}
	}
}

func parseDocument(document []byte) ([]*unstructured.Unstructured, error) {
	parsed := &unstructured.Unstructured{}
	if err := k8syaml.Unmarshal(document, &parsed.Object); err != nil || len(parsed.Object) == 0 {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	collect := func(item runtime.Object) error {
		o, _ := item.(*unstructured.Unstructured)
		switch {
		case o.GetAPIVersion() == "" || o.GetKind() == "":
			return errors.New("an object has no apiVersion or no kind")
		case o.GetName() == "" && o.GetGenerateName() == "":
			return fmt.Errorf("a %s has no metadata.name, or one that is not a string", o.GetKind())
		}
		objects = append(objects, o)
		return nil
	}
	var err error
	switch isList := strings.HasSuffix(parsed.GetKind(), "List"); {
	case isList && parsed.IsList():
		err = parsed.EachListItem(collect)
	case isList && parsed.GetName() == "": // a list with no items
	default:
		err = collect(parsed)
	}
	return objects, err
}

// Format writes resources as a stream that Parse and Helm both read.
func Format(resources []Resource) (string, error) {
	var stream strings.Builder
	for _, r := range resources {
		document, err := yaml.Marshal(r.Object)
		if err != nil {
			return "", fmt.Errorf("%s: %w", r.Key(), err)
		}
		fmt.Fprintf(&stream, "---\n# Source: %s\n%s", r.Source, document)
	}
	return stream.String(), nil
}

// Legal returns a stream without the annotation that Resource.Legalize removes. The
// documents that lack it stay as they are written.
func Legal(stream string) (string, error) {
	if !strings.Contains(stream, GroupsAnnotation) {
		return stream, nil
	}
	var legal strings.Builder
	for _, document := range separator.Split(stream, -1) {
		resources, err := Parse(document, "")
		if err != nil {
			return "", err
		}
		changed := false
		for i := range resources {
			changed = resources[i].Legalize() || changed
		}
		if changed {
			if document, err = Format(resources); err != nil {
				return "", err
			}
			legal.WriteString(document)
		} else if strings.TrimSpace(document) != "" {
			legal.WriteString("---\n" + strings.TrimSuffix(document, "\n") + "\n")
		}
	}
	return legal.String(), nil
}
