package manifest

import (
	"encoding/base64"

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
