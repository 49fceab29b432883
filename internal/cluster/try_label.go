package cluster

import (
	"context"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// TryLabel returns the error with which the server would refuse to set a label.
func (c *Client) TryLabel(ctx context.Context, key manifest.Key, label, value string) error {
	return c.DryRun().Label(ctx, key, label, &value)
}
