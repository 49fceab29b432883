package traffic

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// object reads the fields of an object in the namespace prod.
func object(t require.TestingT, kind, fields string) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	text := fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: shop, namespace: prod, generation: 2}, %s}`, kind, fields)
	require.NoError(t, yaml.Unmarshal([]byte(text), o))
	return o
}

func withTheRules(t require.TestingT, rules string) *unstructured.Unstructured {
	return object(t, "HTTPRoute", "spec: {rules: ["+rules+"]}")
}

func divisionOf(service string, percent int, revision string) division {
	copies := pair{old: service + "-old", new: service + "-new", ports: []int32{80, 81}}
	return division{copies: map[manifest.Key]pair{manifest.NewKey(manifest.Service, "prod", service): copies}, weighting: weighting{percent, revision}}
}

func TestDivide(t *testing.T) {
	const header = `{type: Exact, name: X-Progressive-Helm-Revision, value: "8"}`
	for name, tc := range map[string]struct {
		percent        int
		revision       string
		rules, divided string
	}{
		"no share yet": {0, "", `{backendRefs: [{name: web, port: 80}]}`, `{backendRefs: [{name: web-old, port: 80, weight: 100}]}`},
		"other backends keep their shares, and all keep their filters": {
			5, "", `{name: a, filters: [{type: F}], backendRefs: [{name: web, port: 80, weight: 3, filters: [{type: G}]}, {name: legacy, port: 80}]}`,
			`{name: a, filters: [{type: F}], backendRefs: [{name: web-old, port: 80, weight: 285, filters: [{type: G}]},
			  {name: web-new, port: 80, weight: 15, filters: [{type: G}]}, {name: legacy, port: 80, weight: 100}]}`,
		},
		"the header is added to each match, in a rule with the same filters": {
			0, "8", `{name: a, filters: [{type: F}], matches: [{method: GET}, {headers: [{name: tenant, value: x}]}], backendRefs: [{name: web, port: 80}]}, {name: b}`,
			`{name: a, filters: [{type: F}], matches: [{method: GET}, {headers: [{name: tenant, value: x}]}], backendRefs: [{name: web-old, port: 80, weight: 100}]}, {name: b},
			 {filters: [{type: F}], matches: [{method: GET, headers: [` + header + `]}, {headers: [{name: tenant, value: x}, ` + header + `]}], backendRefs: [{name: web-new, port: 80, weight: 1}]}`,
		},
		"a rule with no match": {
			0, "8", `{backendRefs: [{name: web, port: 80}]}`,
			`{backendRefs: [{name: web-old, port: 80, weight: 100}]}, {matches: [{headers: [` + header + `]}], backendRefs: [{name: web-new, port: 80, weight: 1}]}`,
		},
	} {
		assert.Equal(t, withTheRules(t, tc.divided), divisionOf("web", tc.percent, tc.revision).divide(withTheRules(t, tc.rules)), name)
	}
}

func TestDivideLeavesWhatIsNotTheWorkloads(t *testing.T) {
	for _, backend := range []string{
		"name: other, port: 80", "name: web, namespace: staging, port: 80", "name: web, kind: ServiceImport, port: 80", "name: web, group: serving.knative.dev, port: 80",
		"name: web, port: 80, weight: 0", "name: web, port: 9090",
	} {
		route := withTheRules(t, "{backendRefs: [{"+backend+"}]}")
		assert.Equal(t, route, divisionOf("web", 5, "8").divide(route), backend)
	}
}

func TestSplitsEndInAnyOrderAndLeaveTheRouteAsItWas(t *testing.T) {
	backend := rapid.StringMatching(`\{name: (web|api|other), port: 8[012], weight: (0|1|7|100)\}`)
	rule := rapid.Map(rapid.SliceOfN(backend, 1, 4), func(backends []string) string { return "{backendRefs: [" + strings.Join(backends, ",") + "]}" })
	rapid.Check(t, func(t *rapid.T) {
		found := withTheRules(t, strings.Join(rapid.SliceOfN(rule, 1, 3).Draw(t, "rules"), ","))
		route := found
		for range rapid.IntRange(1, 4).Draw(t, "steps") {
			d := divisionOf(rapid.SampledFrom([]string{"web", "api"}).Draw(t, "service"), rapid.IntRange(0, 100).Draw(t, "percent"), rapid.SampledFrom([]string{"", "8"}).Draw(t, "revision"))
			route = d.divide(d.reunite(route))
		}
		for _, service := range rapid.Permutation([]string{"web", "api"}).Draw(t, "order") {
			route = divisionOf(service, 0, "").reunite(route)
		}
		assert.Equal(t, found, route)
	})
}

func TestCopiesHaveValidNamesThatNeverChange(t *testing.T) {
	name := func(service string, pods side) string {
		return copyKey(manifest.NewKey(manifest.Service, "prod", service), pods).Name
	}
	assert.Equal(t, "web-old-01c91e", name("web", oldPods))
	long := strings.Repeat("a", 62)
	assert.Empty(t, validation.IsDNS1035Label(name(long+"b", newPods)))
	assert.NotEqual(t, name(long+"b", newPods), name(long+"c", newPods))
}

func TestShare(t *testing.T) {
	for name, tc := range map[string]struct{ given, target, oldReady, newReady, needed, want int }{
		"a new pod waits for its tests":                  {0, 5, 3, 1, 3, 0},
		"even if the chart's budget has cost an old pod": {0, 25, 3, 1, 3, 0},
		"it then has the step's share":                   {5, 5, 3, 1, 3, 5},
		"a step that takes old pods moves users along":   {5, 90, 6, 4, 8, 40},
		"but never past its share":                       {5, 25, 6, 4, 8, 25},
		"old pods that fail do not raise the share":      {5, 5, 1, 1, 3, 5},
		"no new pod": {5, 5, 3, 0, 3, 0},
		"no old pod": {5, 5, 0, 1, 3, 100},
	} {
		assert.Equal(t, tc.want, percentNow(tc.given, tc.target, tc.oldReady, tc.newReady, tc.needed), name)
	}
}
