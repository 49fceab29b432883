package cluster

import (
	"context"
	"maps"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// HideSecrets gives Hide the live data of some Secrets. It leaves out those that cannot be
// read within the time for evidence.
func (c *Client) HideSecrets(ctx context.Context, secrets []manifest.Key) {
	if c.Hide == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, evidenceTime)
	defer cancel()
	distinct := map[manifest.Key]bool{}
	for _, key := range secrets {
		distinct[key] = true
	}
	_ = Each(ctx, slices.Collect(maps.Keys(distinct)), func(_ int, key manifest.Key) error {
		if live, err := c.Get(ctx, key); live != nil && err == nil {
			c.Hide(manifest.SecretData(live)...)
		}
		return nil
	})
}
