package traffic

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

func TestARoutesAddressFollowsItsListener(t *testing.T) {
	for listeners, want := range map[string]string{
		"":                             "https://shop.example.com",
		"{protocol: HTTP, port: 80}":   "http://shop.example.com",
		"{protocol: HTTP, port: 8000}": "http://shop.example.com:8000",
		"{protocol: HTTP, port: 80}, {protocol: HTTPS, port: 443}": "https://shop.example.com",
		"{protocol: 'HTTP> a/b', port: 80}":                        "https://shop.example.com",
	} {
		g, err := manifest.As[gateway](object(t, "Gateway", "spec: {listeners: ["+listeners+"]}"))
		require.NoError(t, err)
		assert.Equal(t, want, listenerURL("https://shop.example.com", parentRef{}, *g), listeners)
	}
}
