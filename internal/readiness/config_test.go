package readiness

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestAPodHasStartedWithConfigurationOnlyThroughAContainerThatReadsIt(t *testing.T) {
	const (
		before, tie = "'2026-01-01T09:59:59Z'", "'2026-01-01T10:00:00Z'"
		mounts      = "volumeMounts: [{name: config}]"
	)
	written := time.Date(2026, 1, 1, 10, 0, 0, 0, time.UTC)
	diff := manifest.ConfigDiff{Object: manifest.NewKey(manifest.ConfigMap, "prod", "app"), Entries: []string{"changed"}}
	for name, tc := range map[string]struct {
		made, reads, status string
		want                bool
	}{
		"started before":              {before, mounts, "state: {running: {startedAt: " + before + "}}", false},
		"restarted in that second":    {before, mounts, "state: {running: {startedAt: " + tie + "}}", true},
		"has ended, as an init one":   {before, mounts, "state: {terminated: {startedAt: " + tie + "}}", true},
		"is between two crashes":      {before, mounts, "lastState: {terminated: {startedAt: " + tie + "}}", true},
		"made since, and not started": {tie, mounts, "", true},
		"made before, not started":    {before, mounts, "", false},
		"does not mount the volume":   {tie, "", "state: {running: {startedAt: " + tie + "}}", false},
		"reads another entry":         {tie, "env: [{name: A, valueFrom: {configMapKeyRef: {name: app, key: same}}}]", "", false},
		"reads the entry":             {tie, "env: [{name: A, valueFrom: {configMapKeyRef: {name: app, key: changed}}}]", "", true},
	} {
		pod := fixture.Typed[corev1.Pod](`{apiVersion: v1, kind: Pod, metadata: {name: app, namespace: prod, creationTimestamp: ` + tc.made + `},
  spec: {volumes: [{name: config, configMap: {name: app}}], initContainers: [{name: main, ` + tc.reads + `}], containers: [{name: sidecar}]},
  status: {initContainerStatuses: [{name: main, ` + tc.status + `}], containerStatuses: [{name: sidecar, state: {running: {startedAt: ` + tie + `}}}]}}`)
		assert.Equal(t, tc.want, StartedWith(pod, diff, written), name)
		assert.Equal(t, written, LastStart([]*corev1.Pod{pod}), name)
	}
}
