package plan

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// maxDiffLines is how much of one object's diff is kept.
const maxDiffLines = 200

// What stands for a value that is not shown.
const (
	hidden        = "[hidden]"
	hiddenChanged = "[hidden, changed]"
)

// Secrets returns the values in an object that are not to be shown anywhere.
func Secrets(o *unstructured.Unstructured) []string {
	values := manifest.SecretData(o)
	for name, value := range manifest.Data(o) {
		if manifest.KeyOf(o).Is(manifest.ConfigMap) && report.SecretName(name) {
			values = append(values, value)
		}
	}
	if template := (manifest.Resource{Unstructured: o}).Template(); template != nil {
		for _, c := range manifest.Containers(template.Spec) {
			for _, variable := range c.Env {
				if report.SecretName(variable.Name) {
					values = append(values, variable.Value)
				}
			}
		}
	}
	return values
}

// Diff compares two forms of an object, either of which may be nil, as a unified diff
// of YAML. Every text goes through redact, and a Secret shows only which entries change.
func Diff(before, after *unstructured.Unstructured, redact func(string) string) (string, error) {
	old, next := withoutServerFields(before), withoutServerFields(after)
	conceal(next, old, redact, false)
	conceal(old, nil, redact, false)
	var texts [2]string
	for i, object := range []map[string]any{old, next} {
		if object == nil {
			continue
		}
		text, err := yaml.Marshal(object)
		if err != nil {
			return "", err
		}
		texts[i] = string(text)
	}
	lines := strings.SplitAfter(udiff.Unified("live", "planned", texts[0], texts[1]), "\n")
	lines = lines[min(2, len(lines)):] // the names of the two sides
	if more := len(lines) - 1 - maxDiffLines; more > 0 {
		lines = append(lines[:maxDiffLines], fmt.Sprintf("(%d more lines)\n", more))
	}
	return strings.Join(lines, ""), nil
}

// confidential marks a mapping of which every value is secret.
type confidential map[string]any

// withoutServerFields returns a copy without what the server keeps for itself.
func withoutServerFields(o *unstructured.Unstructured) map[string]any {
	if o == nil {
		return nil
	}
	object := o.DeepCopy().Object
	delete(object, "status")
	metadata := manifest.Section(object, "metadata")
	for _, field := range []string{"managedFields", "resourceVersion", "uid", "generation", "creationTimestamp"} {
		delete(metadata, field)
	}
	// This annotation has a copy of a Secret's data.
	unstructured.RemoveNestedField(metadata, "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	if manifest.KeyOf(o).Is(manifest.Secret) {
		data := confidential{}
		for name, value := range manifest.Data(o) {
			data[name] = value
		}
		delete(object, "stringData")
		object["data"] = data
	}
	return object
}

// conceal replaces the secrets within a part, and returns it. Was is the same part of
// the earlier form, if there is one: by that it tells of a hidden change.
func conceal(part, was any, redact func(string) string, secret bool) any {
	switch part := part.(type) {
	case confidential:
		earlier, _ := was.(confidential)
		for key, value := range part {
			part[key] = conceal(value, earlier[key], redact, true)
		}
	case map[string]any:
		earlier, _ := was.(map[string]any)
		name, _ := part["name"].(string)
		for key, value := range part {
			part[key] = conceal(value, earlier[key], redact, report.SecretName(key) || key == "value" && report.SecretName(name))
		}
	case []any:
		for i, item := range part {
			part[i] = conceal(item, counterpart(item, i, was), redact, false)
		}
	case string:
		earlier, existed := was.(string)
		shown := redact(part)
		switch changed := existed && earlier != part; {
		case changed && (secret || shown == redact(earlier)):
			return hiddenChanged
		case secret:
			return hidden
		}
		return shown
	case int64, float64:
		if text := fmt.Sprint(part); redact(text) != text {
			return conceal(text, textOf(was), redact, secret)
		}
	}
	return part
}

func textOf(value any) any {
	if value == nil {
		return nil
	}
	return fmt.Sprint(value)
}

// counterpart finds an item in the earlier form of its list: by its name, if it has one.
func counterpart(item any, position int, was any) any {
	nameOf := func(item any) string {
		fields, _ := item.(map[string]any)
		name, _ := fields["name"].(string)
		return name
	}
	earlier, _ := was.([]any)
	for i, other := range earlier {
		if nameOf(other) == nameOf(item) && (nameOf(item) != "" || i == position) {
			return other
		}
	}
	return nil
}
