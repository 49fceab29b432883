package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestOnlyAHookThatJustSleepsIsShortened(t *testing.T) {
	spec := func(hook, more string) corev1.PodSpec {
		return fixture.Typed[corev1.Pod](`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{lifecycle: {preStop: ` + hook + `}}` + more + `]}}`).Spec
	}
	for hook, want := range map[string]string{
		`{sleep: {seconds: 15}}`:                           `{sleep: {seconds: 1}}`,
		`{exec: {command: [sleep, "15"]}}`:                 `{exec: {command: [sleep, "0"]}}`,
		`{exec: {command: [/bin/sh, -c, "sleep 15s;\n"]}}`: `{exec: {command: [/bin/sh, -c, "sleep 0s;\n"]}}`,
		`{exec: {command: [sh, -c, "sleep 15; flush"]}}`:   "",
		`{exec: {command: [sh, -c, "quit && sleep 15"]}}`:  "",
		`{httpGet: {port: 15}}`:                            "",
	} {
		if want == "" {
			want = hook
		}
		alone, withSidecar := spec(hook, ""), spec(hook, ", {name: proxy}")
		skipDraining(&alone)
		skipDraining(&withSidecar)

		assert.Equal(t, spec(want, ""), alone)
		assert.Equal(t, spec(hook, ", {name: proxy}"), withSidecar)
	}
}
