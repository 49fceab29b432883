package release

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"helm.sh/helm/v3/pkg/getter"
	"helm.sh/helm/v3/pkg/strvals"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Values has Helm's value flags.
type Values struct {
	Files                                        []ValuesFile
	Set, SetString, SetFile, SetJSON, SetLiteral []string
}

// ValuesFile is a path, a URL, or - for stdin.
type ValuesFile struct {
	Path string
	// Secret is set if none of its values may be shown.
	Secret bool
}

// readValues merges the values as Helm does, and also returns those of each secret file.
func (e *Env) readValues(given Values, log io.Writer) (merged map[string]any, secret []map[string]any, err error) {
	merged = map[string]any{}
	for _, file := range given.Files {
		documents, err := e.readValuesFile(file)
		if err != nil {
			return nil, nil, err
		}
		own := mergeDocuments(file.Path, documents, log)
		if file.Secret {
			secret = append(secret, own)
		}
		// The flags below change lists in place.
		merge(merged, runtime.DeepCopyJSON(own))
	}

	setFile := func(text string, into map[string]any) error {
		return strvals.ParseIntoFile(text, into, func(path []rune) (any, error) {
			data, err := e.read(string(path))
			return string(data), err
		})
	}
	for _, flag := range []struct {
		name  string
		texts []string
		set   func(string, map[string]any) error
	}{
		{"--set-json", given.SetJSON, strvals.ParseJSON},
		{"--set", given.Set, strvals.ParseInto},
		{"--set-string", given.SetString, strvals.ParseIntoString},
		{"--set-file", given.SetFile, setFile},
		{"--set-literal", given.SetLiteral, strvals.ParseLiteralInto},
	} {
		for _, text := range flag.texts {
			if err := flag.set(text, merged); err != nil {
				return nil, nil, badValues("%s: %v", flag.name, err).Try("correct the flag")
			}
		}
	}
	return merged, secret, nil
}

func badValues(format string, args ...any) *report.Cause {
	return report.Errorf(report.InvalidInput, "cannot read the values: "+format, args...)
}

func (e *Env) readValuesFile(file ValuesFile) ([]map[string]any, error) {
	data, err := e.read(file.Path)
	if err != nil {
		return nil, badValues("%v", err).Try("correct the path or the file")
	}
	if _, err := manifest.MeasureYAML(data); err != nil {
		return nil, badValues("%s: %v", file.Path, err).Try("use fewer aliases or levels")
	}
	documents, err := parseValues(data)
	if err == nil {
		return documents, nil
	}
	remedy := manifest.YAMLRemedy(data, "correct the file")
	if file.Secret {
		return nil, badValues("%s %s", file.Path, withoutQuotes(err)).Try("%s", remedy)
	}
	return nil, badValues("%s: %v", file.Path, err).Try("%s", remedy)
}

// read returns the content of a file, of a URL that Helm can get, or for - of stdin.
func (e *Env) read(path string) ([]byte, error) {
	var from io.Reader = os.Stdin
	if remote := e.getterFor(path); remote != nil {
		var err error
		if from, err = remote.Get(path, getter.WithURL(path)); err != nil {
			return nil, err
		}
	} else if strings.TrimSpace(path) != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	data, err := io.ReadAll(io.LimitReader(from, manifest.MaxYAML+1))
	if len(data) > manifest.MaxYAML {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, manifest.MaxYAML>>20)
	}
	return data, err
}

// getterFor returns nil for anything but a URL.
func (e *Env) getterFor(path string) getter.Getter {
	if u, err := url.Parse(path); err == nil && u.Scheme != "" {
		if found, err := getter.All(e.settings).ByScheme(u.Scheme); err == nil {
			return found
		}
	}
	return nil
}

// parseValues returns each document that is not empty, as Helm would read it alone.
func parseValues(data []byte) (documents []map[string]any, err error) {
	decoder := yamlv2.NewDecoder(bytes.NewReader(data))
	for n := 1; ; n++ {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if _, isMapping := document.(map[any]any); !isMapping && document != nil {
			return nil, fmt.Errorf("document %d is not a mapping of keys to values", n)
		}
		// Helm's parser reads only the first document of a text.
		if n > 1 {
			if data, err = yamlv2.Marshal(document); err != nil {
				return nil, err
			}
		}
		var values map[string]any
		if err := yaml.Unmarshal(data, &values); err != nil {
			return nil, err
		}
		if len(values) > 0 {
			documents = append(documents, values)
		}
	}
}

// mergeDocuments lets each document overrule those before it, as Helm 4 does.
func mergeDocuments(name string, documents []map[string]any, log io.Writer) map[string]any {
	if len(documents) > 1 {
		fmt.Fprintf(log, "%s has %d YAML documents, which are merged as in Helm 4; Helm 3 reads only the first\n", name, len(documents))
	}
	merged := map[string]any{}
	for _, document := range documents {
		merge(merged, document)
	}
	return merged
}

// merge joins mappings at any depth, and replaces all else.
func merge(into, from map[string]any) {
	for key, value := range from {
		old, was := into[key].(map[string]any)
		if inner, is := value.(map[string]any); was && is {
			merge(old, inner)
		} else {
			into[key] = value
		}
	}
}

// withoutQuotes keeps only the position of a syntax error, as YAML's messages may quote the text.
func withoutQuotes(err error) string {
	if place := manifest.YAMLPlace(err); place != "" {
		return "is not valid YAML" + place
	}
	return "is not a YAML mapping, or has a value that needs quotes"
}
