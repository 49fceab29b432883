package manifest

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Data returns the entries of a ConfigMap or Secret as plain text. Entries that
// the API server would reject are left out.
func Data(o *unstructured.Unstructured) map[string]string {
	data := map[string]string{}
	for _, field := range []string{"data", "stringData"} {
		entries, _ := o.Object[field].(map[string]any)
		for name, entry := range entries {
			text, valid := entry.(string)
			if field == "data" && KeyOf(o).Is(Secret) {
				decoded, err := base64.StdEncoding.DecodeString(text)
				text, valid = string(decoded), valid && err == nil
			}
			if valid {
				data[name] = text
			}
		}
	}
	return data
}

// SecretData returns every value of a Secret as plain text, with those that Data leaves out.
// It returns nil for any other object.
func SecretData(o *unstructured.Unstructured) []string {
	if o == nil || !KeyOf(o).Is(Secret) {
		return nil
	}
	var values []string
	var collect func(part any, encoded bool)
	collect = func(part any, encoded bool) {
		switch part := part.(type) {
		case nil:
		case map[string]any:
			collect(slices.Collect(maps.Values(part)), encoded)
		case []any:
			for _, item := range part {
				collect(item, encoded)
			}
		default:
			text := fmt.Sprint(part)
			if decoded, err := base64.StdEncoding.DecodeString(text); encoded && err == nil {
				text = string(decoded)
			}
			values = append(values, text)
		}
	}
	collect(o.Object["data"], true)
	collect(o.Object["stringData"], false)
	return values
}
