package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Fields has new values for parts of an object, by JSON pointer.
type Fields map[string]any

// Set replaces the given parts of an object whole, in one write, and leaves the
// rest as it is.
func (c *Client) Set(ctx context.Context, key manifest.Key, fields Fields) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	var patch []operation
	// Sorted, a part comes before the parts within it.
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		patch = append(patch, operation{Op: "add", Path: path, Value: fields[path]})
	}
	return c.edit(ctx, key, types.JSONPatchType, patch)
}

// Label sets a label, or removes it if the value is nil.
func (c *Client) Label(ctx context.Context, key manifest.Key, label string, value *string) error {
	type labels = map[string]*string
	return c.edit(ctx, key, types.MergePatchType, map[string]map[string]labels{"metadata": {"labels": {label: value}}})
}

func (c *Client) edit(ctx context.Context, key manifest.Key, kind types.PatchType, patch any) error {
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = c.patch(ctx, key, "", kind, data)
	}
	return err
}
