package hooks_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestAHooksSidecarIsGivenTimeToEnd(t *testing.T) {
	t.Parallel()
	for name, ends := range map[string]bool{"it ends": true, "it runs on": false} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			timeout := map[bool]string{true: "1m", false: "8s"}[ends]
			run := s.StartDeploy(Chart{Hook("migrate", "pre-install", fakecluster.Meshed).Annotated("timeout", timeout), ConfigMap("settings", "")})
			s.Await("it waits", func() bool { return strings.Contains(run.Output(), "an injected one runs on") })
			if ends {
				s.Treat(fakecluster.Meshed, fakecluster.Works)
			}

			run.Wait().Succeeds()
			assert.Equal(t, ends, s.Has("Job", "migrate"))
			assert.Equal(t, ends, len(fakecluster.List[*corev1.Pod](s.Cluster)) > 0)
		})
	}
}

func TestAJobOfTheReleaseIsReadyBesideItsSidecar(t *testing.T) {
	s := New(t)

	s.Deploy(Chart{Job("seed", fakecluster.Meshed)}, "--timeout=10s").Succeeds()

	assert.True(t, s.Has("Job", "seed"))
}
