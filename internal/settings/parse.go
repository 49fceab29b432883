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
func Parse(name string, data []byte) (Settings, error) { return read(name, data, false) }

// ParseChart is Parse for a chart's own file, which may have no pause and no gates.
func ParseChart(data []byte) (Settings, error) { return read("the chart's "+ChartFile, data, true) }

func read(name string, data []byte, ofChart bool) (Settings, error) {
	var s Settings
	parseSteps, readGates := plan.ParseSteps, func(list *yaml.Node) error { return s.readGates(name, list) }
	if ofChart {
		// A gate sends the runner's variables to any address.
		parseSteps, readGates = plan.ParseChartSteps, func(list *yaml.Node) error {
			return at(list, "a chart may not have gates; move them to a file of their own, for --config")
		}
	}
	root, err := onlyDocument(data)
	if err == nil && !empty(root) {
		err = readKeys(root, readers{
			"steps":     optional(func(list *yaml.Node) error { return s.readSteps(list, parseSteps) }),
			"surge":     optional(scalar("surge", &s.Surge, plan.ParseSurge)),
			"gates":     optional(readGates),
			"order-by":  optional(scalar("order-by", &s.OrderBy, ParseOrderBy)),
			"weights":   optional(boolean("weights", &s.Weights)),
			"checks":    optional(func(list *yaml.Node) error { return s.readChecks(list, ofChart) }),
			"subcharts": optional(func(mapping *yaml.Node) error { return s.readEdges(name, mapping) }),
			"resources": optional(func(list *yaml.Node) error { return s.readRules(name, list, ofChart) }),
		})
	}
	if err != nil {
		return Settings{}, report.Errorf(report.InvalidInput, "%s: %s", name, strings.TrimPrefix(err.Error(), "yaml: ")).
			Try("%s", manifest.YAMLRemedy(data, "correct the file, which is for the settings of progressive-helm; a chart's values go in with --values"))
	}
	return s, nil
}

func onlyDocument(data []byte) (*yaml.Node, error) {
	if len(data) > MaxSize {
		return nil, errors.New("the file is larger than 1 MiB")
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

func (s *Settings) readSteps(node *yaml.Node, parse func(string) ([]plan.Step, error)) error {
	var list []string
	if node.Kind == yaml.ScalarNode {
		list = []string{node.Value}
	} else if node.Decode(&list) != nil {
		return at(node, "steps must be a list of words, such as [preview, traffic:5%%, 10%%], with no space after a colon")
	}
	var err error
	if s.Steps, err = parse(strings.Join(list, ",")); err != nil {
		return at(node, "steps: %v", err)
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

func (s *Settings) readRules(file string, list *yaml.Node, ofChart bool) error {
	if list.Kind != yaml.SequenceNode {
		return at(list, "resources must be a list, whose items have match and annotations")
	}
	for _, item := range list.Content {
		r, hasMatch := rule{where: fmt.Sprintf("line %d of %s", item.Line, file)}, false
		err := readKeys(item, readers{
			"match": func(node *yaml.Node) error {
				hasMatch = true
				return r.read(node)
			},
			"annotations": texts(&r.annotations, manifest.Settable),
		})
		if err != nil {
			return err
		}
		if !hasMatch || r.annotations == nil {
			return at(item, "an item of resources needs both match and annotations")
		}
		if list := r.annotations[manifest.StepsAnnotation]; ofChart && strings.Contains(strings.ToLower(list), report.PauseStep) {
			_, err := plan.ParseChartSteps(list)
			return at(item, "%s: %v", manifest.StepsAnnotation, err)
		}
		s.rules = append(s.rules, r)
	}
	return nil
}

func (m *match) read(node *yaml.Node) error {
	return readKeys(node, readers{"kind": glob(&m.kind), "name": glob(&m.name), "chart": glob(&m.chart), "labels": texts(&m.labels, nil)})
}
