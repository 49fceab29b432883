//go:build e2e

package harness

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
)

// NewChaosEnv returns an Env with the fake kubelet, in which the chaos chart is deployed at each version in turn.
func NewChaosEnv(t *testing.T, versions ...string) *Env {
	Parallel(t)
	TakeSlot(t)
	return NewExtraChaosEnv(t, versions...)
}

// NewExtraChaosEnv is NewChaosEnv, but does not make the test parallel.
func NewExtraChaosEnv(t *testing.T, versions ...string) *Env {
	e := NewExtraEnv(t)
	e.Flags = []string{"--kubeconfig=" + e.WriteFile("fake-kubelet", e.StartFakeKubelet(func(*http.Request) {}))}
	for _, version := range versions {
		e.Deploy(0, charts.Chaos, "--set=version="+version, "--steps=100%", "--no-tests")
	}
	return e
}

// StartsChaosTest reports whether a request makes the pod of the chaos chart's test.
func StartsChaosTest(r *http.Request) bool { return IsCreateOf(r, `"helm.sh/hook":"test"`) }

// ChartObjects returns the objects of the kinds that charts make, but for those of the cluster itself.
func (e *Env) ChartObjects() map[string]string {
	objects := WithoutRevision(e.Objects(ChartKinds...))
	delete(objects, "ConfigMap/kube-root-ca.crt")
	return objects
}

// RequireChaosAt checks that the chaos chart is deployed at a version, with no other pod and nothing of ours.
func (e *Env) RequireChaosAt(version string) {
	e.Helper()
	e.RequirePods(7, version)
	e.Len(e.Pods(""), 7)
	e.Contains(e.Objects(ChartKinds...)["ConfigMap/settings"], "version: "+version)
	e.RequireClean()
	history := e.History()
	e.NotContains(strings.Join(history, " "), "pending")
	e.Equal(1, strings.Count(strings.Join(history, " "), "deployed"), history)
}

// UnexpectedWarnings returns the warnings, but for those that the chaos chart always earns.
func (r Result) UnexpectedWarnings() []string {
	return slices.DeleteFunc(slices.Clone(r.Warnings), regexp.MustCompile(`is known to reach StatefulSet/db|scratch is not waited for|does not undo whatever hook Pod/migrate did`).MatchString)
}

// UntilChaosSoaks waits until a deploy of the chaos chart with charts.SoakAtOnePod has its one new pod.
func (e *Env) UntilChaosSoaks() { e.UntilPods(map[string]int{"v1": 6, "v2": 1}) }
