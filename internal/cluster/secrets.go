package cluster

import (
	"context"
	"maps"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// HideSecrets keeps the live data of some Secrets out of all output. It leaves out those that cannot be
// read within the time for evidence.
func (c *Client) HideSecrets(ctx context.Context, secrets []manifest.Key) {
	ctx, cancel := context.WithTimeout(ctx, evidenceTime)
	defer cancel()
	distinct := map[manifest.Key]bool{}
	for _, key := range secrets {
		distinct[key] = true
	}
	_ = Each(ctx, slices.Collect(maps.Keys(distinct)), func(_ int, key manifest.Key) error {
		if live, err := c.Get(ctx, key); live != nil && err == nil {
			c.hide(manifest.SecretData(live)...)
		}
		return nil
	})
}
