package traffic

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// URL is manifest.RoutedURL, but gives an HTTPRoute the scheme and the port of its Gateway's listener.
func URL(ctx context.Context, c *cluster.Client, resources []manifest.Resource) string {
	for _, r := range resources {
		switch guess := manifest.RoutedURL([]manifest.Resource{r}); {
		case guess == "":
		case r.Key().Is(manifest.HTTPRoute):
			parent, g := gatewayOf(ctx, c, r.Unstructured)
			return listenerURL(guess, parent, g)
		default:
			return guess
		}
	}
	return ""
}

// gatewayOf returns a route's first parent. The Gateway is empty if it may not be read, as it is often another team's.
func gatewayOf(ctx context.Context, c *cluster.Client, route *unstructured.Unstructured) (parent parentRef, g gateway) {
	if parents := attachmentOf(route).Spec.ParentRefs; parents != nil {
		parent = parents[0]
		if o, _ := c.Get(ctx, manifest.NewKey(manifest.Gateway, parent.Namespace, parent.Name)); o != nil {
			typed, _ := manifest.As[gateway](o)
			g = *cmp.Or(typed, &g)
		}
	}
	return parent, g
}

// listenerURL keeps the guess unless the listener's protocol is safe to put in a link.
func listenerURL(guess string, parent parentRef, g gateway) string {
	address := addressOf([]string{strings.TrimPrefix(guess, "https://")}, parent, g)
	if address.Scheme != "http" && address.Scheme != "https" {
		return guess
	}
	return address.String()
}
