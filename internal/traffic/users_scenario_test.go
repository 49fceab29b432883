package traffic_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// route sends the requests for /NAME to each of some Services. The fake gateway acts at once.
func route(services ...string) Part {
	rules := lists.Map(services, func(name string) string {
		return fmt.Sprintf(`{matches: [{path: {value: /%s}}], backendRefs: [{name: %[1]s, port: 80}]}`, name)
	})
	return Object("gateway.networking.k8s.io/v1", "HTTPRoute", "shop").Annotated("drain", "0s").
		With(`spec: {parentRefs: [{name: %s}], hostnames: [shop.example.com], rules: [%s]}`, fakecluster.Gateway, strings.Join(rules, ","))
}

// routed is App behind a route.
func routed(image string, more ...Part) Chart {
	return App(image, append([]Part{route("web")}, more...)...)
}

func definition(group, kind, plural string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s},
  spec: {group: %[2]s, scope: Namespaced, names: {kind: %s, plural: %[1]s}, versions: [{name: v1}]}}`, plural, group, kind)
}

// shop is a release in a cluster with the Gateway API. It works out from the cluster's history what its users have met.
type shop struct {
	*Scene
	t *testing.T
	// opened is the length of the history at the end of the install, and found the route's spec then.
	opened int
	found  any
}

func open(t *testing.T, chart ...Part) *shop {
	s := &shop{Scene: New(t), t: t}
	s.Create(definition("gateway.networking.k8s.io", "HTTPRoute", "httproutes"))
	s.Install(chart...)
	s.opened, s.found = len(s.History()), s.routeSpec()
	return s
}

func (s *shop) routeSpec() any {
	if live, exists := s.Find("HTTPRoute", "shop").(*unstructured.Unstructured); exists {
		return live.Object["spec"]
	}
	return nil
}

// nobody stands for the requests that reach no pod.
const nobody = "nobody"

// shares has the percentage of some requests that reaches each image.
type shares map[string]int

// moment is the cluster after one change, by kind and name.
type moment map[string]fakecluster.Object

// request follows the requests for a path, as a gateway would.
func (m moment) request(path string, withHeader bool) shares {
	route, exists := m["HTTPRoute/shop"].(*unstructured.Unstructured)
	if !exists {
		return shares{nobody: 100}
	}
	var backends []map[string]any
	for _, rule := range fakecluster.Rules(route) {
		match := fakecluster.Items(rule, "matches")[0]
		if match["path"].(map[string]any)["value"] == path && (match["headers"] == nil || withHeader) {
			backends = fakecluster.Items(rule, "backendRefs") // a rule for the header comes after its original
		}
	}
	weights, total := map[string]float64{}, 0.0
	for _, backend := range backends {
		weight, images := float64(backend["weight"].(int64)), m.behind(backend["name"].(string), backend["port"].(int64))
		for _, image := range images {
			weights[image] += weight / float64(len(images))
		}
		total += weight
	}
	result := shares{}
	for image, weight := range weights {
		if weight > 0 {
			result[image] = int(math.Round(100 * weight / total))
		}
	}
	return result
}

// behind returns the image of each ready pod of a Service's port.
func (m moment) behind(name string, port int64) (images []string) {
	service, exists := m["Service/"+name].(*corev1.Service)
	if exists && slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return int64(p.Port) == port }) {
		for _, o := range m {
			if pod, is := o.(*corev1.Pod); is && readiness.Serving(pod) && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
				images = append(images, pod.Spec.Containers[0].Image)
			}
		}
	}
	if images == nil {
		return []string{nobody}
	}
	return images
}

// replay shows a function each moment since the install, and returns the last.
func (s *shop) replay(see func(moment)) moment {
	m := moment{}
	for i, change := range s.History() {
		name := change.Object.GetObjectKind().GroupVersionKind().Kind + "/" + change.Object.GetName()
		if m[name] = change.Object; change.Type == watch.Deleted {
			delete(m, name)
		}
		if i >= s.opened {
			see(m)
		}
	}
	return m
}

func (s *shop) now() moment { return s.replay(func(moment) {}) }

// most returns the highest share of a path's requests that each image has had at any moment.
func (s *shop) most(path string) shares {
	most := shares{}
	s.replay(func(m moment) {
		for image, share := range m.request(path, false) {
			most[image] = max(most[image], share)
		}
	})
	return most
}

// isWhole checks that no request for /web has ever been lost, and that only an image serves, through the route as it was found.
func (s *shop) isWhole(image string) {
	s.t.Helper()
	assert.NotContains(s.t, slices.Collect(maps.Keys(s.most("/web"))), nobody)
	assert.Equal(s.t, shares{image: 100}, s.now().request("/web", true))
	assert.Equal(s.t, s.found, s.routeSpec())
	assert.Empty(s.t, s.Leftovers())
}
