package release

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/util/validation"
)

// CheckLabels returns an error if a release's record could not be stored with the labels.
func CheckLabels(labels map[string]string) error {
	const form = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		switch reserved := driver.GetSystemLabels(); {
		case slices.Contains(reserved, key):
			return fmt.Errorf("the key %q is Helm's own; use none of %s", key, strings.Join(reserved, ", "))
		case len(validation.IsQualifiedName(key)) > 0:
			return fmt.Errorf("%q is not a label's key; use %s, after an optional prefix such as example.com/", key, form)
		case len(validation.IsValidLabelValue(labels[key])) > 0:
			return fmt.Errorf("%q is not a label's value; use %s", labels[key], form)
		}
	}
	return nil
}
