package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func namesOf(keys []manifest.Key) []string {
	var names []string
	for _, key := range keys {
		names = append(names, key.Name)
	}
	return names
}

func TestWhatATestReaches(t *testing.T) {
	const config = "{apiVersion: v1, kind: ConfigMap, metadata: {name: urls}, data: {a: 'http://app', b: 'http://app-api'}}"
	one, other, both := []string{"app"}, []string{"app-api"}, []string{"app", "app-api"}
	for _, tc := range []struct {
		container        string
		addresses, needs []string
		when             When
	}{
		{"args: ['curl http://app:80/health']", one, one, Early},
		{"command: [curl, APP.shop.svc.corp.example]", one, one, Early},
		{"args: ['curl $APP_API_SERVICE_HOST']", other, other, Early},
		{"env: [{name: URL, value: 'https://app-api.shop/'}]", other, other, Early},
		{"env: [{valueFrom: {configMapKeyRef: {name: urls, key: a}}}]", one, one, Early},
		{"envFrom: [{configMapRef: {name: urls}}]", both, both, Early},
		{"args: [curl steady]", nil, nil, Early},
		{"image: tests", nil, both, Early},
		{"args: [curl app.example.com my-app app.elsewhere]", nil, both, Early},
		{"args: [curl app app-0.app]", one, one, Final},
		{"args: [curl app.shop.svc.cluster.local.]", nil, []string{"app"}, Final},
		{"args: [curl 10.0.0.9]", nil, []string{"app"}, Final},
	} {
		in := input(t, "1", []app{{service: "clusterIP: 10.0.0.9"}, {name: "app-api"}, {name: "steady", same: true}}, config)
		in.Hooks = []manifest.Hook{testHook("check", tc.container)}
		test := build(t, in).Tests[0]
		assert.Equal(t, tc.addresses, namesOf(test.Addresses), tc.container)
		assert.Equal(t, tc.needs, namesOf(test.Needs), tc.container)
		assert.Equal(t, tc.when, test.When, tc.container)
	}
}

func TestGlobs(t *testing.T) {
	test := Test{Hook: testHook("r-smoke", "")}
	test.Source = "shop/charts/db/templates/tests/smoke.yaml"
	for glob, want := range map[string]bool{
		"r-smoke": true, "*-smoke": true, "R-SMOK?": true, "smoke.yaml": true, "./templates/tests/*": true, "shop/charts/db/*": true, "*": true,
		"smoke": false, "r-smoke-2": false, "charts/web/*": false, "(": false, "r.smoke": false,
	} {
		assert.Equal(t, want, test.matches(glob), glob)
	}
}

func TestDue(t *testing.T) {
	front, store := manifest.Key{Kind: "Deployment", Name: "front"}, manifest.Key{Kind: "StatefulSet", Name: "store"}
	test := func(name string, weight int, when When, needs ...manifest.Key) Test {
		hook := testHook(name, "")
		hook.Weight = weight
		return Test{Hook: hook, When: when, Needs: needs}
	}
	helper := Test{Hook: manifest.Hook{Resource: fixture.Resource("{apiVersion: v1, kind: ConfigMap, metadata: {name: helper}}")}, When: Early}
	tests := []Test{
		helper, test("end", 0, Final), test("front", 0, Early, front), test("seed", 0, Early, store), test("steady", 0, Early), test("heavy", 1, Early, front),
	}
	for _, tc := range []struct {
		ready       map[manifest.Key]bool
		previewOnly bool
		want        []string
	}{
		{map[manifest.Key]bool{front: true, store: true}, false, []string{"helper", "front", "seed", "steady", "heavy"}},
		{map[manifest.Key]bool{front: true}, true, []string{"helper", "front"}},
		{nil, true, nil},
	} {
		due, _ := Due(tests, tc.ready, tc.previewOnly)
		var got []string
		for _, d := range due {
			got = append(got, d.GetName())
		}
		assert.Equal(t, tc.want, got)
	}
}

func TestTestThatCannotBeSteeredDelaysHeavierOnes(t *testing.T) {
	in := input(t, "1", []app{{}})
	seed := testHook("seed", "args: [curl app-0.app]")
	seed.Weight = -1
	in.Hooks = append(in.Hooks, seed)
	p := build(t, in)

	due, waiting := Due(p.Tests, map[manifest.Key]bool{p.Layers[0].Workloads[0].Key(): true}, false)
	assert.Empty(t, due)
	assert.Equal(t, []string{
		"test seed waits, because its command, variables or files name app-0.app, and that name cannot be pointed at a new pod",
		"test check waits, because a test of lower weight has not run",
	}, waiting)
}

func TestServiceThatLacksItsPortOnAWorkloadDoesNotLeadToIt(t *testing.T) {
	in := input(t, "1", []app{{}}, "{apiVersion: v1, kind: Service, metadata: {name: other}, spec: {selector: {app: app}, ports: [{port: 1, targetPort: admin}]}}")
	assert.Len(t, build(t, in).Layers[0].Workloads[0].Services, 1)
}
