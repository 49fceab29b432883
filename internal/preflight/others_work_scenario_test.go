package preflight_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestOthersEntriesOutliveAFailedRevision(t *testing.T) {
	t.Parallel()
	for name, live := range map[string]string{"that wrote nothing": "{theirs: precious}", "that wrote its entry": "{theirs: precious, value: x}"} {
		t.Run(name, func(t *testing.T) {
			empty := Object("v1", "ConfigMap", "config")
			s := Installed(t, empty)
			s.Patch("ConfigMap", "config", "data: "+live)
			s.HelmStores(2, "failed", time.Hour, ConfigMap("config", "x"))

			s.Deploy(Chart{empty}).Succeeds()

			assert.Equal(t, map[string]string{"theirs": "precious"}, fakecluster.Get[*corev1.ConfigMap](s.Cluster, "config").Data)
		})
	}
}

func TestOthersFieldsOutliveAFailedRevision(t *testing.T) {
	web := Deployment("web", "v1")
	s := Installed(t, web, WidgetDefinition(), Widget("w", 1))
	s.Patch("Deployment", "web", `spec: {template: {metadata: {annotations: {restartedAt: now}}}}`)
	s.Patch("Widget", "w", `spec: {size: 9}`)
	s.HelmStores(2, "failed", time.Hour, web.With(`spec: {template: {metadata: {annotations: {a: b}}}}`), WidgetDefinition(), Widget("w", 1))

	s.Deploy(Chart{web, WidgetDefinition(), Widget("w", 1)}).Succeeds()

	assert.Equal(t, map[string]string{"restartedAt": "now"}, fakecluster.Get[*appsv1.Deployment](s.Cluster, "web").Spec.Template.Annotations)
	assert.EqualValues(t, 9, manifest.SpecField(s.Find("Widget", "w").(*unstructured.Unstructured), "size"))
}

func TestAStrayThatMayNotBeDeletedStays(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.HelmStores(2, "failed", time.Hour, Deployment("web", "v1"), Service("stray"))
	s.Create(Service("stray").OwnedBy(Release).Text)
	s.Deny("services", "delete")

	assert.Contains(t, s.Deploy(Chart{Deployment("web", "v2")}).Succeeds().Warned(), "Service/stray, which only a failed revision has, is left in place")
}

func TestARollbackToAHookDoesNotRemakeAnObjectThatIsKept(t *testing.T) {
	config := ConfigMap("config", "v1").Annotated("helm.sh/resource-policy", "keep")
	s := Installed(t, config.Annotated("helm.sh/hook", "pre-install"))
	s.Deploy(Chart{config}).Succeeds()

	assert.NotContains(t, s.Run("rollback", "1").Ends(report.Restored).Writes, "delete ConfigMap/config")
}

func TestARollbackThatRewritesAHooksObjectHasChangedSomething(t *testing.T) {
	hook := func(value string) Part {
		return ConfigMap("config", value).Annotated("helm.sh/hook", "pre-upgrade,pre-rollback")
	}
	s := Installed(t, ConfigMap("other", ""))
	s.Deploy(Chart{ConfigMap("other", ""), hook("a")}).Succeeds()
	s.Deploy(Chart{ConfigMap("other", ""), hook("b")}).Succeeds()

	assert.NotContains(t, s.Run("rollback").Ends(report.Restored).Summary, "No object changed")
	assert.Equal(t, "a", s.Value("config"))
}
