package cluster

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// HideSecrets keeps the live data of some Secrets out of all output. It leaves out those that cannot be
// read within the time for evidence.
func (c *Client) HideSecrets(ctx context.Context, secrets []manifest.Key) {
	ctx, cancel := context.WithTimeout(ctx, evidenceTime)
	defer cancel()
	_ = Each(ctx, sets.New(secrets...).UnsortedList(), func(_ int, key manifest.Key) error {
		if live, err := c.Get(ctx, key); live != nil && err == nil {
			c.hide(manifest.SecretData(live)...)
		}
		return nil
	})
}
