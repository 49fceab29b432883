package preflight_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// failsLast is a hook that fails the release once all else has been written.
var failsLast = Hook("verify", "post-install,post-upgrade", fakecluster.Crashes)

// config returns all that a chart can say of the ConfigMap of that name.
func config(s *Scene) []map[string]string {
	o := fakecluster.Get[*corev1.ConfigMap](s.Cluster, "config")
	return []map[string]string{o.Data, o.Labels, o.Annotations}
}

func TestADeployRemovesWhatFailedRevisionsHaveLeft(t *testing.T) {
	for name, tc := range map[string]struct {
		first    string
		failures int
	}{"an install that worked": {"deployed", 0}, "a failed install": {"failed", 0}, "rollbacks since": {"deployed", 2}} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			plain, stray, claim, unwritten := ConfigMap("config", "v1"), ConfigMap("stray", ""), Claim("data", "1Gi"), ConfigMap("unwritten", "")
			extended := plain.With(`data: {feature: enabled}`)
			s.HelmStores(1, tc.first, time.Hour, plain)
			s.HelmStores(2, "failed", time.Hour, extended, stray, claim, unwritten)
			s.HelmStores(3, "failed", time.Hour, plain)
			for _, written := range []Part{extended, stray, claim} {
				s.Create(written.OwnedBy(Release).Text)
			}
			s.Create(unwritten.Text)
			for range tc.failures {
				s.Deploy(Chart{plain, Hook("migrate", "pre-upgrade", fakecluster.Crashes)}).Ends(report.RolledBack, report.HookFailed)
			}

			r := s.Deploy(Chart{plain}).Succeeds()

			assert.Equal(t, map[string]string{"value": "v1"}, config(s)[0])
			assert.False(t, s.Has("ConfigMap", "stray"))
			assert.True(t, s.Has("ConfigMap", "unwritten"), "someone else has made it")
			assert.True(t, s.Has("PersistentVolumeClaim", "data"))
			assert.Contains(t, r.Warned(), "PersistentVolumeClaim/data, which only a failed revision has")
		})
	}
}

func TestARollbackRemovesWhatAnEarlierFailureHasLeft(t *testing.T) {
	s := Installed(t, ConfigMap("config", "v1"))
	s.HelmStores(2, "failed", time.Hour, ConfigMap("config", "v1"), ConfigMap("stray", ""))
	s.HelmStores(3, "failed", time.Hour, ConfigMap("config", "v1"))
	s.Create(ConfigMap("stray", "").OwnedBy(Release).Text)

	s.Run("rollback", "1").Ends(report.Restored)

	assert.False(t, s.Has("ConfigMap", "stray"))
}

func TestAResourceBecomesAHook(t *testing.T) {
	for _, tc := range []struct{ events, policy, want string }{
		{"pre-upgrade", "before-hook-creation", "v2"},
		{"pre-upgrade", "hook-failed", "v2"},
		{"pre-upgrade", "hook-succeeded", "gone"},
		{"post-upgrade", "before-hook-creation", "v2"},
		{"post-upgrade", "hook-failed", "v2"},
		{"post-upgrade", "hook-succeeded", "gone"},
		{"pre-install", "before-hook-creation", "v1"},
		{"pre-install", "hook-succeeded", "gone"},
		{"pre-delete", "before-hook-creation", "gone"},
	} {
		t.Run(tc.events+" "+tc.policy, func(t *testing.T) {
			s := Installed(t, Deployment("web", "v1"), ConfigMap("config", "v1"))
			before := config(s)
			hook := ConfigMap("config", "v2").With(`data: {added: x}`).Annotated("helm.sh/hook", tc.events).Annotated("helm.sh/hook-delete-policy", tc.policy)

			s.Deploy(Chart{Deployment("web", "v1"), hook, failsLast}).Ends(report.RolledBack, report.HookFailed)
			assert.Equal(t, before, config(s))

			s.Deploy(Chart{Deployment("web", "v2"), hook}, "--steps=1,pause").Ends(report.Paused)
			s.Run("promote").Succeeds()
			got := "gone"
			if s.Has("ConfigMap", "config") {
				got = s.Value("config")
			}
			assert.Equal(t, tc.want, got)

			s.Run("rollback", "1").Ends(report.Restored)
			assert.Equal(t, before, config(s))
		})
	}
}

func TestAHookBecomesAResource(t *testing.T) {
	s := Installed(t, ConfigMap("config", "v1").With(`data: {dropped: x}`).Annotated("helm.sh/hook", "pre-install"), Hook("migrate", "pre-install", "v1"))
	before := config(s)

	s.Deploy(Chart{ConfigMap("config", "v2"), failsLast}).Ends(report.RolledBack, report.HookFailed)
	assert.Equal(t, before, config(s))

	s.Deploy(Chart{ConfigMap("config", "v2"), Job("migrate", "v2")}).Succeeds()
	assert.Equal(t, map[string]string{"value": "v2"}, config(s)[0])
	assert.NotContains(t, config(s)[2], "helm.sh/hook")

	s.Run("rollback", "1").Ends(report.Restored)
	assert.Equal(t, before, config(s))
}

func TestAWorkloadThatBecameAHookIsRolledBack(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Deploy(Chart{Deployment("web", "v2").Annotated("helm.sh/hook", "pre-upgrade"), failsLast}).Ends(report.RolledBack, report.HookFailed)
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
	assert.NotContains(t, s.Find("Deployment", "web").GetAnnotations(), "helm.sh/hook")
}

func TestAdoptedObjectsGetBackWhatTheyHad(t *testing.T) {
	for name, installed := range map[string]Chart{"install": nil, "upgrade": {ConfigMap("other", "")}} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			if installed != nil {
				s.Install(installed...)
			}
			s.Create(ConfigMap("config", "theirs").OwnedBy("another").Text)
			s.Create(Deployment("web", "v1").Text)
			before, web := config(s), fakecluster.Get[*appsv1.Deployment](s.Cluster, "web")
			chart := Chart{ConfigMap("config", "ours").With(`data: {added: x}`), Deployment("web", "v2"), failsLast}

			s.DeployAndDieAt("create Job/verify", chart, "--take-ownership")
			s.Run("abort")

			assert.Equal(t, before, config(s))
			now := fakecluster.Get[*appsv1.Deployment](s.Cluster, "web")
			assert.Equal(t, []any{web.Spec, web.Labels}, []any{now.Spec, now.Labels})
		})
	}
}
