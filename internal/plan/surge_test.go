package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASurgeIsANumberOrAPercentage(t *testing.T) {
	for text, pods := range map[string]int{"3": 3, " 03 ": 3, "99": 10, "100%": 10, "25 %": 3, "1%": 1, "0": 0, "0%": 0} {
		surge, err := ParseSurge(text)
		require.NoError(t, err, text)
		assert.Equal(t, pods, surge.Of(10), text)
	}
	for _, text := range []string{"", "%", "-1", "101%", "1.5", "all", "5s", "99999999999"} {
		_, err := ParseSurge(text)
		assert.ErrorContains(t, err, "use a number of pods", text)
	}
}

func TestWhoMaySurge(t *testing.T) {
	const (
		rolling  = "updateStrategy: {rollingUpdate: {maxUnavailable: 1}}"
		hostPath = "volumes: [{name: logs, hostPath: {path: /logs}}], initContainers: [{volumeMounts: [{name: logs, readOnly: "
	)
	for _, tc := range []struct {
		app          app
		steps, surge string
		pods         int
		warning      string
	}{
		{app{}, "1", "100%", 4, ""},
		{app{spec: "strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}"}, "1", "1", 0, "the chart allows it no extra pod"},
		{app{kind: "DaemonSet", spec: rolling}, "1", "50%", 2, ""},
		{app{kind: "DaemonSet", spec: rolling, pod: hostPath + "true}]}]"}, "1", "2", 2, ""},

		{app{}, "1", "", 0, ""},
		{app{}, "1", "1", 0, ""},
		{app{kind: "StatefulSet"}, "1", "100%", 0, ""},
		{app{kind: "DaemonSet", spec: "updateStrategy: {rollingUpdate: {maxUnavailable: 3}}"}, "1", "2", 0, ""},

		{app{}, "100%", "100%", 0, "it has no steps"},
		{app{pod: mountClaim}, "1", "100%", 0, "claim data"},
		{app{pod: "hostNetwork: true"}, "1", "100%", 0, "its node's ports"},
		{app{kind: "DaemonSet", spec: rolling, pod: hostPath + "false}]}]"}, "1", "2", 0, "hostPath"},
		{app{kind: "DaemonSet", spec: "updateStrategy: {type: OnDelete}", annotations: "progressive-helm.io/on-delete: drive"}, "1", "2", 0, "OnDelete"},
	} {
		in := input(t, tc.steps, []app{tc.app}, claim)
		in.Surge = Surge(tc.surge)
		p := build(t, in)

		assert.Equal(t, tc.pods, p.Workloads()[0].SurgePods, "%+v", tc)
		_, why, warned := strings.Cut(strings.Join(p.Warnings, "\n"), "does not surge")
		assert.Equal(t, tc.warning != "", warned, "%+v", tc)
		assert.Contains(t, why, tc.warning)
	}
}
