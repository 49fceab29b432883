package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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
			"weights":   optional(s.readWeights),
			"subcharts": optional(func(mapping *yaml.Node) error { return s.readEdges(name, mapping) }),
			"resources": optional(func(list *yaml.Node) error { return s.readRules(name, list) }),
		})
	}
	if err != nil {
		return Settings{}, report.Errorf(report.InvalidInput, "%s: %s", name, strings.TrimPrefix(err.Error(), "yaml: ")).
			Try("%s", manifest.YAMLRemedy(data, "correct the file"))
	}
	return s, nil
}

func onlyDocument(data []byte) (*yaml.Node, error) {
	if len(data) > MaxSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	if _, err := manifest.MeasureYAML(data); err != nil {
		return nil, err
	}
	only := &yaml.Node{}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return only, checkKeys(only)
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

func (s *Settings) readWeights(node *yaml.Node) error {
	if node.Decode(&s.Weights) != nil {
		return at(node, "weights must be true or false")
	}
	return nil
}

func (s *Settings) readEdges(file string, mapping *yaml.Node) error {
	return eachEntry(mapping, nil, func(subchart string, entry *yaml.Node) error {
		return readKeys(entry, readers{"depends-on": func(list *yaml.Node) error {
			e := edge{where: fmt.Sprintf("line %d of %s", list.Line, file), subchart: subchart}
			if list.Decode(&e.after) != nil {
				return at(list, "depends-on must be a list, such as [db]")
			}
			s.edges = append(s.edges, e)
			return nil
		}})
	})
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
