package release

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	yamlv2 "go.yaml.in/yaml/v2"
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

// ValuesFile is a path, a URL, or - for stdin. What a plugin gets from a URL is secret, as the plugin may have decrypted it.
type ValuesFile struct {
	Path string
	// Secret is set if none of its values may be shown.
	Secret bool
}

// readValues merges the values as Helm does, and also returns those of each secret file.
func (e *Env) readValues(ctx context.Context, given Values, log io.Writer) (merged map[string]any, secret []map[string]any, err error) {
	merged = map[string]any{}
	for _, file := range given.Files {
		data, byPlugin, err := e.read(ctx, file.Path)
		if err != nil {
			return nil, nil, causeOr(err, badValues("%v", err).Try("correct the path or the file"))
		}
		file.Secret = file.Secret || byPlugin
		documents, err := file.parse(data)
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
		contents, isSecret := map[string]string{}, false
		err := strvals.ParseIntoFile(text, into, func(path []rune) (any, error) {
			data, byPlugin, err := e.read(ctx, string(path))
			contents[string(path)], isSecret = string(data), isSecret || byPlugin
			return string(data), err
		})
		if err != nil || !isSecret {
			return err
		}
		own, err := strvals.ParseFile(text, func(path []rune) (any, error) { return contents[string(path)], nil })
		secret = append(secret, own)
		return err
	}
	const pairs = "key=value, with a backslash before any comma in the value"
	for _, flag := range []struct {
		name, form string
		texts      []string
		set        func(string, map[string]any) error
	}{
		{"--set-json", `key=JSON, such as 'a.b=["c"]'`, given.SetJSON, strvals.ParseJSON},
		{"--set", pairs, given.Set, strvals.ParseInto},
		{"--set-string", pairs, given.SetString, strvals.ParseIntoString},
		{"--set-file", "key=path, with the path of a file that exists", given.SetFile, setFile},
		{"--set-literal", "key=value", given.SetLiteral, strvals.ParseLiteralInto},
	} {
		for _, text := range flag.texts {
			if err := flag.set(text, merged); err != nil {
				return nil, nil, causeOr(err, badValues("%s: %v", flag.name, err).Try("give %s as %s", flag.name, flag.form))
			}
		}
	}
	return merged, secret, nil
}

// causeOr returns err's own cause, if it has one.
func causeOr(err error, other *report.Cause) *report.Cause {
	own, _ := errors.AsType[*report.Cause](err)
	return cmp.Or(own, other)
}

func badValues(format string, args ...any) *report.Cause {
	return report.Errorf(report.InvalidInput, "cannot read the values: "+format, args...)
}

func (file ValuesFile) parse(data []byte) ([]map[string]any, error) {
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
