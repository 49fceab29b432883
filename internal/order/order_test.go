package order

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

var apiVersions = map[string]string{
	"Deployment": "apps/v1", "Job": "batch/v1", "HorizontalPodAutoscaler": "autoscaling/v2", "Ingress": "networking.k8s.io/v1",
	"Certificate": "cert-manager.io/v1", "Widget": "example.com/v1", "CustomResourceDefinition": "apiextensions.k8s.io/v1",
	"ValidatingWebhookConfiguration": "admissionregistration.k8s.io/v1", "APIService": "apiregistration.k8s.io/v1",
}

var shorthand = strings.NewReplacer("group:", manifest.GroupAnnotation+":", "after:", manifest.DependsOnAnnotation+":",
	"hip:", manifest.GroupsAnnotation+":", "needs:", manifest.NeedsAnnotation+":", "wave:", manifest.SyncWaveAnnotation+":", "werf:", manifest.WerfWeightAnnotation+":")

// resource reads "[subchart/…]Kind/name | annotations | other fields", for the chart shop.
func resource(line string) manifest.Resource {
	parts := append(strings.Split(line, " | "), "", "")
	names := strings.Split(parts[0], "/")
	kind, name := names[len(names)-2], names[len(names)-1]
	r := fixture.Resource(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {%s}}, %s}",
		cmp.Or(apiVersions[kind], "v1"), kind, name, shorthand.Replace(parts[1]), parts[2]))
	if kind == "Namespace" || strings.HasSuffix(apiVersions[kind], "tion.k8s.io/v1") || kind == "CustomResourceDefinition" {
		r.SetNamespace("")
	}
	r.Source = "shop"
	for _, sub := range names[:len(names)-2] {
		r.Source = path.Join(r.Source, "charts", sub)
	}
	r.Source += "/templates/" + name + ".yaml"
	r.Legalize()
	return r
}

type subcharts = []*manifest.Chart

type scenario struct {
	name      string
	resources []string
	chart     manifest.Chart
	by        string
	hooks     []manifest.Hook
	groups    []string
	// want is the layers, or a part of the error. Warning is a part of the only one.
	want, warning string
}

func (s scenario) run() (Order, []string, error) {
	s.chart.Name = "shop"
	in := Input{Chart: &s.chart, By: s.by, Hooks: s.hooks, Groups: s.groups}
	for _, line := range s.resources {
		in.Resources = append(in.Resources, resource(line))
	}
	return Of(in)
}

// sketch gives each layer as "name<after,after[resource resource +awaited]".
func sketch(o Order) string {
	var layers []string
	for _, layer := range o {
		var names []string
		for _, key := range layer.Resources {
			names = append(names, key.Name)
		}
		for _, key := range layer.Awaits {
			names = append(names, "+"+key.Name)
		}
		layers = append(layers, strings.TrimSuffix(layer.Name+"<"+strings.Join(layer.After, ","), "<")+fmt.Sprint(names))
	}
	return strings.Join(layers, " ")
}

const (
	served     = "spec: {template: {metadata: {labels: {app: op}}}}"
	mounting   = "spec: {template: {spec: {volumes: [{secret: {secretName: tls}}]}}}"
	service    = "Service/svc |  | spec: {selector: {app: op}}"
	crd        = "spec: {group: example.com, names: {kind: Widget}}"
	intercepts = "webhooks: [{clientConfig: {service: {namespace: shop, name: svc}}, rules: [{apiGroups: [example.com]}]}]"
)

func TestLayers(t *testing.T) {
	for _, s := range []scenario{
		{
			name:      "no order is Helm's, subcharts and all",
			resources: []string{"ConfigMap/c", "db/Deployment/db", "Deployment/app | wave: '1'"},
			chart:     manifest.Chart{Subcharts: subcharts{{Name: "db"}}},
			want:      "release[c db app]",
		},
		{
			name:      "what runs nothing goes first, and the rest last",
			resources: []string{"ConfigMap/c", "Deployment/x", "Job/a | group: a", "Job/b | group: b, hip: '[\"a\"]'", "Ingress/i"},
			want:      "base[c] a<base[a] b<a[b] shop<b[x i]",
		},
		{
			name:      "branches, and no edge that others imply",
			resources: []string{"Job/a | group: a", "Job/b | group: b", "Job/c | group: c, after: a", "Job/d | group: d, after: 'a, b, c'"},
			want:      "a[a] b[b] c<a[c] d<b,c[d]",
		},
		{
			name:      "one resource speaks for its group",
			resources: []string{"Job/a | group: a", "Job/b | group: b", "Job/c | group: b, after: a"},
			want:      "a[a] b<a[b c]",
		},
		{
			name:      "a chart's only group goes first",
			resources: []string{"Deployment/x", "Job/a | group: a"},
			want:      "a[a] shop<a[x]",
		},
		{
			name:      "an isolated group goes last",
			resources: []string{"Job/a | group: a", "Job/b | group: b, after: a", "Job/c | group: c"},
			want:      "a[a] b<a[b] shop<b[c]", warning: "group c of shop has no edge",
		},
		{
			name:      "under HIP-0025's key, so does one that needs a missing group",
			resources: []string{"Job/a | group: a", "Job/b | group: b, after: a", "Job/c | group: c, hip: '[\"ghost\"]'"},
			want:      "a[a] b<a[b] c<b[c]", warning: "names the group ghost, which has no resource",
		},
		{
			name:      "a group that the values switch off",
			resources: []string{"Job/c | group: c, after: seed"},
			chart:     manifest.Chart{Mentions: []string{"    helm.sh/resource-group: \"seed\"\r\n"}},
			want:      "c[c]", warning: "names the group seed",
		},
		{
			name:      "groups are local to their chart",
			resources: []string{"db/Job/a | group: g", "Job/b | group: g"},
			want:      "db/g[a] g<db/g[b]",
		},
		{
			name:      "subcharts by alias and by name, nested ones first",
			resources: []string{"api/Job/api", "cache/Job/cache", "db/Job/db", "db/disk/Job/disk", "Job/shop"},
			chart:     manifest.Chart{Subcharts: subcharts{{Name: "api", DependsOn: []string{"pg"}}, {Name: "cache"}, {Name: "db", Original: "pg"}}},
			want:      "cache[cache] db/disk[disk] db<db/disk[db] api<db[api] shop<cache,api[shop]",
		},
		{
			name:      "the annotation in Chart.yaml",
			resources: []string{"a/Job/a", "b/Job/b", "Job/shop"},
			chart:     manifest.Chart{Annotations: map[string]string{subchartsAnnotation: `["a"]`}, Subcharts: subcharts{{Name: "a"}, {Name: "b"}}},
			want:      "a[a] b[b] shop<a,b[shop]",
		},
		{
			name:      "order reaches past a disabled subchart",
			resources: []string{"a/Job/a", "c/Job/c"},
			chart:     manifest.Chart{Subcharts: subcharts{{Name: "a"}, {Name: "b", Disabled: true, DependsOn: []string{"a"}}, {Name: "c", DependsOn: []string{"b"}}}},
			want:      "a[a] c<a[c]", warning: "switched off",
		},
		{
			name:      "an edge across charts beats a parent following its subcharts",
			resources: []string{"api/Job/api | after: shop/migrate", "db/Job/db", "Job/migrate | group: migrate", "Ingress/i"},
			want:      "db[db] migrate<db[migrate] api<migrate[api] shop<api[i]",
		},
		{
			name:      "weights, equal ones at once",
			resources: []string{"a/Job/a", "b/Job/b", "c/Job/c", "d/Job/d"},
			chart:     manifest.Chart{Subcharts: subcharts{{Name: "a", Weight: "10"}, {Name: "b", Weight: "9"}, {Name: "c", Weight: "9"}, {Name: "d"}}},
			want:      "d[d] b<d[b] c<d[c] a<b,c[a]", warning: "subchart d has no weight",
		},
		{
			name:      "one weight is not helm-spray's",
			resources: []string{"a/Job/a", "b/Job/b"},
			chart:     manifest.Chart{Subcharts: subcharts{{Name: "a", Weight: `"heavy"`}, {Name: "b"}}},
			want:      "release[a b]", warning: "only subchart a has a weight",
		},
		{
			name:      "waves cross charts",
			resources: []string{"ConfigMap/c", "ConfigMap/late | wave: '2'", "db/Job/db", "Job/first | wave: '-1'", "Job/odd | wave: soon"},
			by:        manifest.SyncWaveAnnotation,
			want:      "base[c] wave -1<base[first] wave 0<wave -1[db odd] wave 2<wave 0[late]", warning: "it counts as 0, as in Argo CD",
		},
		{
			name:      "werf's weight is not for CRDs",
			resources: []string{"CustomResourceDefinition/crd | werf: '5' | " + crd, "Widget/w | werf: '-5'", "Job/j"},
			by:        manifest.WerfWeightAnnotation,
			want:      "base[crd] wave -5<base[w] wave 0<wave -5[j]",
		},
		{
			name:      "what needs something waits beside what may make it",
			resources: []string{"Deployment/app | needs: secret/s", "db/Job/maker"},
			want:      "Deployment/app[app] release[maker]",
		},
		{
			name: "claims and certificates are awaited with what uses them, or else last",
			resources: []string{
				"PersistentVolumeClaim/data", "PersistentVolumeClaim/spare", "Certificate/cert |  | spec: {secretName: tls}",
				"Deployment/app | group: app | spec: {template: {spec: {volumes: [{persistentVolumeClaim: {claimName: data}}, {secret: {secretName: tls}}]}}}",
			},
			want: "base[data spare cert] app<base[app +data +cert] shop<app[+spare]",
		},
		{
			name:      "a subchart that is only a certificate is waited for",
			resources: []string{"certs/Certificate/cert", "api/Job/api"},
			chart:     manifest.Chart{Subcharts: subcharts{{Name: "api", DependsOn: []string{"certs"}}, {Name: "certs"}}},
			want:      "base[cert] certs<base[+cert] api<certs[api]",
		},
		{
			name: "an autoscaler goes with its workload, and a Namespace with its configuration",
			resources: []string{
				"Namespace/shop | group: a", "ConfigMap/c", "Deployment/app | group: b, after: a",
				"HorizontalPodAutoscaler/h |  | spec: {scaleTargetRef: {kind: Deployment, name: app}}",
			},
			want: "a[shop c] b<a[app h]",
		},
		{
			name: "a CRD, its operator, its webhook and its resources",
			resources: []string{
				"op/CustomResourceDefinition/crd |  | " + crd, "op/" + service, "op/Deployment/op |  | " + served, "op/Widget/default",
				"op/APIService/api |  | spec: {service: {namespace: shop, name: svc}}", "op/ValidatingWebhookConfiguration/hook |  | " + intercepts, "Widget/w | after: op/*",
			},
			want: "base[crd svc] op<base[op] op webhooks<op[api hook default] shop<op webhooks[w]",
		},
		{
			name:      "a webhook precedes what it intercepts in another subchart",
			resources: []string{"op/" + service, "op/Deployment/op |  | " + served, "op/ValidatingWebhookConfiguration/hook |  | " + intercepts, "use/Widget/w", "Job/j | group: j"},
			want:      "base[svc] op<base[op] op webhooks<op[hook] use<op webhooks[w] j<use[j]",
		},
		{
			name:      "one that a post hook gives its CA goes last",
			resources: []string{"op/" + service, "op/Deployment/op |  | " + served, "op/ValidatingWebhookConfiguration/hook |  | " + intercepts, "Ingress/i | after: op/*"},
			hooks:     []manifest.Hook{{Resource: resource("op/Job/patch"), Events: []manifest.Event{manifest.PostInstall}}},
			want:      "base[svc] op<base[op] shop<op[i] webhooks<shop[hook]",
		},
		{
			name: "a certificate comes between its operator and the pods that mount it",
			resources: []string{
				"cm/CustomResourceDefinition/crd |  | spec: {group: cert-manager.io, names: {kind: Certificate}}", "cm/Deployment/cm",
				"Certificate/tls", "db/Deployment/db |  | " + mounting, "Job/app | group: app",
			},
			want: "base[crd] cm<base[cm] shop configuration<cm[tls] db<shop configuration[db] app<db[app]",
		},
		{
			name:      "configuration that waits still precedes its pods, in a subchart too",
			resources: []string{"db/Job/db", "api/Secret/tls | after: db/*", "api/Job/api | after: db/*", "api/redis/Deployment/redis |  | " + mounting},
			want:      "db[db] api configuration<db[tls] api/redis<api configuration[redis] api<api/redis[api]",
		},
		{
			name:      "pods that need a later layer",
			resources: []string{"Deployment/a | group: a | " + mounting, "Secret/tls | group: b, after: a"},
			want:      "a[a] b<a[tls]", warning: "Deployment/a (shop/templates/a.yaml) uses Secret/tls (shop/templates/tls.yaml), which comes in a later layer",
		},
		{
			name:      "a group of the settings that fits nothing",
			resources: []string{"Job/c | group: c, after: seed"}, groups: []string{"seed"},
			want: "c[c]", warning: "names the group seed",
		},
		{
			name:      "a subchart of one that is switched off",
			resources: []string{"Job/c | group: c, after: db/metrics/*"}, chart: manifest.Chart{Subcharts: subcharts{{Name: "db", Disabled: true}}},
			want: "c[c]", warning: "switched off",
		},
		{
			name:      "a CRD in a group precedes its resources",
			resources: []string{"CustomResourceDefinition/crd | group: b, after: a | " + crd, "Job/a | group: a", "Widget/w | group: c, after: a"},
			want:      "a[a] b<a[crd] c<b[w]",
		},
	} {
		o, warnings, err := s.run()
		require.NoError(t, err, s.name)
		assert.Equal(t, s.want, sketch(o), s.name)
		if s.warning == "" {
			assert.Empty(t, warnings, s.name)
		} else if assert.Len(t, warnings, 1, s.name) {
			assert.Contains(t, warnings[0], s.warning, s.name)
		}
	}
}

func TestRefusals(t *testing.T) {
	var tooMany []string
	for i := range maxLayers + 1 {
		tooMany = append(tooMany, fmt.Sprintf("Job/j%d | wave: '%[1]d'", i))
	}
	for _, s := range []scenario{
		{
			resources: []string{"Job/a | group: a, after: c", "Job/b | group: b, after: a", "Job/c | group: c, hip: '[\"b\"]'"},
			want: `the order has a cycle: c → a → b → c
a comes after c: Job/a has progressive-helm.io/depends-on: c (shop/templates/a.yaml)
b comes after a: Job/b has progressive-helm.io/depends-on: a (shop/templates/b.yaml)
c comes after b: Job/c has helm.sh/depends-on/resource-groups: ["b"] (shop/templates/c.yaml)`,
		},
		{resources: []string{"Job/a | group: a, after: a"}, want: "cycle: a → a"},
		{
			chart: manifest.Chart{Subcharts: subcharts{{Name: "a", DependsOn: []string{"b"}}, {Name: "b", DependsOn: []string{"a"}}}},
			want:  "a comes after b: subchart a has depends-on: b (shop/Chart.yaml)",
		},
		{
			resources: []string{"Job/a | group: store", "Job/b | after: stor"},
			chart:     manifest.Chart{Mentions: []string{"{helm.sh/resource-group: store, progressive-helm.io/depends-on: stor}"}},
			want:      `annotation progressive-helm.io/depends-on of Job/b in shop/templates/b.yaml names the group "stor", and shop has no such group`,
		},
		{resources: []string{"Job/b | after: bd/main", "db/Job/a"}, want: `names "bd", and there is no such chart`},
		{resources: []string{"a/db/Job/a", "b/db/Job/b", "Job/c | after: db/*"}, want: "may be shop/a/db or shop/b/db"},
		{chart: manifest.Chart{Subcharts: subcharts{{Name: "a", DependsOn: []string{"x"}}}}, want: `depends-on of a in shop/Chart.yaml names "x"`},
		{
			chart: manifest.Chart{Subcharts: subcharts{{Name: "a", DependsOn: []string{"pg"}}, {Name: "b", Original: "pg"}, {Name: "c", Original: "pg"}}},
			want:  "may be shop/b or shop/c",
		},
		{chart: manifest.Chart{Subcharts: subcharts{{Name: "a", Weight: `"1"`}, {Name: "b", Weight: "2"}}}, want: `a.weight is "1"`},
		{chart: manifest.Chart{Subcharts: subcharts{{Name: "a", Weight: "-1"}, {Name: "b", Weight: "2"}}}, want: "a.weight is -1"},
		{resources: []string{"Job/a | after: '[a'"}, want: "use a JSON list"},
		{resources: []string{"Job/a | group: 'a,b'"}, want: "in one group"},
		{resources: []string{"Job/a | needs: secret"}, want: "use kind/name"},
		{resources: []string{"Job/a | werf: soon"}, by: manifest.WerfWeightAnnotation, want: "use a whole number"},
		{resources: tooMany, by: manifest.SyncWaveAnnotation, want: "at most 500"},
	} {
		_, _, err := s.run()
		if assert.ErrorContains(t, err, s.want) {
			assert.NotEmpty(t, report.CauseOf(err, report.Internal).Remedy, s.want)
		}
	}
}

func TestEachLayerSaysWhy(t *testing.T) {
	o, _, err := scenario{resources: []string{"db/Job/db", "Job/a | group: a", "Job/b | group: b, after: a, needs: secret/s"}}.run()
	require.NoError(t, err)
	assert.Equal(t, []string{
		"Job/a has helm.sh/resource-group: a (shop/templates/a.yaml)", "after db: chart shop follows its subcharts (shop/Chart.yaml)",
	}, o[1].Why)
	assert.Equal(t, []string{
		"Job/b has helm.sh/resource-group: b (shop/templates/b.yaml)", "Job/b has progressive-helm.io/needs: secret/s (shop/templates/b.yaml)",
		"after a: Job/b has progressive-helm.io/depends-on: a (shop/templates/b.yaml)",
	}, o[2].Why)
}

func TestHooksAreWeighedByTheSameAnnotation(t *testing.T) {
	hooks := []manifest.Hook{{Resource: resource("Job/a | werf: '-3'"), Weight: 7}, {Resource: resource("Job/b"), Weight: 1}}
	require.NoError(t, Weigh(hooks, manifest.WerfWeightAnnotation))
	assert.Equal(t, []int{-3, 1}, []int{hooks[0].Weight, hooks[1].Weight})
}

func TestStoredOrderIsFittedToItsResources(t *testing.T) {
	o, _, err := scenario{resources: []string{"Job/a | group: a", "Job/b | group: b, after: a"}}.run()
	require.NoError(t, err)
	assert.Equal(t, "a[] b<a[b c]", sketch(o.Fit([]manifest.Resource{resource("Job/c"), resource("Job/b")})))
	assert.Equal(t, "a[a] b<a[b]", sketch(o))
}
