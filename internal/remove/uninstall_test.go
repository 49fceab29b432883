package remove

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
)

func TestTheOrderOfAnUninstall(t *testing.T) {
	widget := schema.GroupKind{Group: "example.com", Kind: "Widget"}
	var all []manifest.Key
	layer := func(name string, after []string, kinds ...schema.GroupKind) order.Layer {
		l := order.Layer{Name: name, After: after, Ground: after == nil}
		for _, kind := range kinds {
			l.Resources = append(l.Resources, manifest.NewKey(kind, "shop", name))
		}
		all = append(all, l.Resources...)
		return l
	}
	layers := order.Order{
		layer("base", nil, manifest.Secret, manifest.Service),
		layer("db", []string{"base"}, manifest.ConfigMap, manifest.Service, manifest.Deployment, widget),
		layer("app", []string{"db"}, manifest.Deployment),
	}
	assert.Equal(t, "[[Deployment/app] [Widget/db] [Service/db Deployment/db] [ConfigMap/db] [Service/base] [Secret/base]]", fmt.Sprint(teardown(layers, all)))
}
