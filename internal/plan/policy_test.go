package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

// annotatedAs takes OURS and KRANE for the annotations' prefixes.
func annotatedAs(kind, annotations string) manifest.Resource {
	annotations = strings.NewReplacer("OURS", "progressive-helm.io", "KRANE", "krane.shopify.io").Replace(annotations)
	return fixture.Resource(fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: app, annotations: {%s}}, spec: {}}", kind, annotations))
}

func TestPolicies(t *testing.T) {
	type policy = readiness.Policy
	for _, tc := range []struct {
		kind, annotations string
		flag              readiness.OnDelete
		want              policy
	}{
		{"Deployment", "", readiness.Drive, policy{OnDelete: readiness.Drive}},
		{"Deployment", `OURS/wait: " After-Hooks ", OURS/timeout: "90"`, 0, policy{Wait: readiness.AfterHooks, Timeout: 90 * time.Second}},
		{"StatefulSet", "OURS/wait: never", readiness.Drive, policy{Wait: readiness.Never}},
		{"StatefulSet", "OURS/on-delete: skip", readiness.Drive, policy{}},
		{"Deployment", "KRANE/timeout-override: PT2M", 0, policy{Timeout: 2 * time.Minute}},
		{"Deployment", "KRANE/timeout-override: PT2M, OURS/timeout: 1m", 0, policy{Timeout: time.Minute}},

		{"Deployment", "KRANE/required-rollout: none", 0, policy{Required: readiness.Required{Partial: true}}},
		{"Deployment", "KRANE/required-rollout: 75%", 0, policy{Required: readiness.Required{Partial: true, Percent: 75}}},
		{"Deployment", "KRANE/required-rollout: maxUnavailable", 0, policy{Required: readiness.Required{Partial: true, WithinBudget: true}}},
		{"StatefulSet", "KRANE/required-rollout: full", 0, policy{OnDelete: readiness.WaitFor}},
		{"StatefulSet", "KRANE/required-rollout: full", readiness.Drive, policy{OnDelete: readiness.Drive}},
		{"StatefulSet", "KRANE/required-rollout: full, OURS/on-delete: skip", 0, policy{}},
		{"DaemonSet", "KRANE/required-rollout: full", 0, policy{OnDelete: readiness.WaitFor}},
		{"DaemonSet", "KRANE/required-rollout: none", 0, policy{}},
	} {
		got, err := PolicyOf(annotatedAs(tc.kind, tc.annotations), tc.flag)
		require.NoError(t, err, "%+v", tc)
		assert.Equal(t, tc.want, got, "%+v", tc)
	}
}

func TestBadPoliciesNameTheirTemplateAndTheRemedy(t *testing.T) {
	for _, tc := range []struct{ kind, annotations, want string }{
		{"StatefulSet", "KRANE/required-rollout: none", `takes only "full"`},
		{"StatefulSet", "KRANE/required-rollout: 50%", `takes only "full"`},
		{"Deployment", "KRANE/required-rollout: half", "use full, none"},
		{"Deployment", "KRANE/required-rollout: 101%", "up to 100%"},
		{"Deployment", `KRANE/required-rollout: "3"`, "percentage"},
		{"Deployment", "OURS/wait: later", "use one of ready, after-hooks, never"},
		{"Deployment", "OURS/on-delete: evict", "use one of skip, wait, drive"},
		{"Deployment", `OURS/timeout: "0"`, "no time"},
		{"Deployment", "KRANE/timeout-override: 25h", "at most 24 hours"},
		{"Deployment", "helm.sh/readiness-failure: broken", "is not a check"},
	} {
		_, err := PolicyOf(annotatedAs(tc.kind, tc.annotations), 0)
		assert.ErrorContains(t, err, tc.want)
		assert.ErrorContains(t, err, "/app in chart/templates/test.yaml: annotation ")
	}

	recreate := annotatedAs("Deployment", "KRANE/required-rollout: maxUnavailable")
	manifest.Section(manifest.Section(recreate.Object, "spec"), "strategy")["type"] = "Recreate"
	_, err := PolicyOf(recreate, 0)
	assert.ErrorContains(t, err, "Recreate")

	recreate.Add(manifest.KraneRolloutAnnotation, "some", "the settings")
	_, err = PolicyOf(recreate, 0)
	assert.ErrorContains(t, err, `in the settings: annotation krane.shopify.io/required-rollout is "some"`)
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{"300": 5 * time.Minute, "1.5": 1500 * time.Millisecond, "5m0s": 5 * time.Minute, "2M": 2 * time.Minute} {
		got, err := ParseDuration(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestKranesDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1H30M": 90 * time.Minute, "pt2m": 2 * time.Minute, "PT1.5S": 1500 * time.Millisecond, "P1D": 24 * time.Hour, "P0DT1H": time.Hour,
		"": 0, "P": 0, "300": 0, "0s": 0, "-5s": 0, "P1M": 0, "P1DT1S": 0, "5ms": 0, "1.2.3s": 0,
	} {
		got, err := parseKraneTimeout(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == 0, err != nil, text)
	}
}

func TestStepsStopAtWhatIsRequired(t *testing.T) {
	p := build(t, input(t, "1,75%", []app{{annotations: "krane.shopify.io/required-rollout: 50%"}}))
	w := p.Layers[0].Workloads[0]
	assert.Equal(t, 2, w.PodsAt(w.Steps[1], 4))
	assert.Equal(t, []string{"Deployment/app is waited for only until 2 of its 4 pods are new, so the final tests may meet old ones"}, p.Warnings)
}

func TestATestWaitsForAWorkloadThatNeedsTheHooks(t *testing.T) {
	p := build(t, input(t, "1", []app{{annotations: "progressive-helm.io/wait: after-hooks"}, {name: "other"}}))
	due, waiting := Due(p.Tests, map[manifest.Key]bool{p.Layers[0].Workloads[1].Key(): true}, false)
	assert.Empty(t, due)
	assert.Equal(t, []string{"test check waits, because Deployment/app has no new pod to test yet"}, waiting)
}

func TestAnnotationsWithoutEffectAreWarnedOf(t *testing.T) {
	in := input(t, "1", []app{{same: true, annotations: "progressive-helm.io/wait: never, progressive-helm.io/wiat: x"}})
	in.Hooks[0].Added = map[string]string{manifest.WaitAnnotation: "never"}
	assert.Equal(t, []string{
		"Deployment/app is not waited for, so it may not be ready",
		"Deployment/app has the annotation progressive-helm.io/wiat, which this version does not know",
		"hook Pod/check is waited for until it ends, whatever its annotations say",
	}, build(t, in).Warnings)

	in.Hooks[0].Added[manifest.TimeoutAnnotation] = "soon"
	_, err := Build(in)
	assert.ErrorContains(t, err, "Pod/check")
}
