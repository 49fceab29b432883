package remove_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestWhatTheChartDropsIsDeletedAtItsMoment(t *testing.T) {
	autoscaler := Object("autoscaling/v2", "HorizontalPodAutoscaler", "web").With(`spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}`)
	s := Installed(t, Deployment("web", "v1"), Deployment("worker", "v1"), autoscaler, Claim("uploads", "1Gi"))
	s.Before("delete PersistentVolumeClaim/uploads", func() { assert.Equal(t, "deployed", s.Find("Secret", RecordName(2)).GetLabels()["status"]) })

	r := s.Deploy(Chart{Deployment("web", "v2"), Hook("after", "post-upgrade", "job")}).Succeeds()

	r.WroteInOrder("delete HorizontalPodAutoscaler/web", "patch Deployment/web", "delete Deployment/worker", "create Job/after", "delete PersistentVolumeClaim/uploads")
	assert.Empty(t, s.Pods("worker"))
}

func TestDroppedDataSurvivesAFailedRelease(t *testing.T) {
	s := Installed(t, Claim("uploads", "1Gi"))

	r := s.Deploy(Chart{Hook("verify", "post-upgrade", fakecluster.Crashes)}).Ends(report.RolledBack, report.HookFailed)

	assert.Empty(t, r.WritesOf("PersistentVolumeClaim/"))
}

func TestADroppedObjectStaysIfItIsKeptOrAnothers(t *testing.T) {
	s := Installed(t, ConfigMap("precious", "").Annotated("helm.sh/resource-policy", "keep"), ConfigMap("moved", ""), ConfigMap("plain", ""))
	s.Patch("ConfigMap", "moved", ConfigMap("moved", "").OwnedBy("other").Text)

	r := s.Deploy(Chart{Deployment("web", "v1")}).Succeeds()

	assert.Equal(t, []string{"delete ConfigMap/plain"}, r.WritesOf("ConfigMap/"))
	assert.Contains(t, r.Warned(), "ConfigMap/moved")
}

func TestAbortMakesTheLastDeletionsOfADeadRunButSparesWhatIsNew(t *testing.T) {
	s := Installed(t, Claim("first", "1Gi"), Claim("second", "1Gi"))
	s.DeployAndDieAt("delete PersistentVolumeClaim/", Chart{ConfigMap("settings", "")})
	s.Backdate(time.Minute)
	s.Delete("PersistentVolumeClaim", "second")
	s.Create(Claim("second", "1Gi").OwnedBy(Release).Text)

	r := s.Run("abort").Ends(report.NothingToDo)

	assert.Equal(t, []string{"delete PersistentVolumeClaim/first"}, r.WritesOf("PersistentVolumeClaim/"))
	s.IsAtRest("superseded", "deployed")
}

func TestUninstallGoesFromTheLastLayerToTheFirst(t *testing.T) {
	s := Installed(t,
		WidgetDefinition().In("crds"), Widget("one", 1).InLayer("app"), ConfigMap("settings", ""),
		Deployment("db", "v1").InLayer("db"), StatefulSet("web", "v1").InLayer("app", "db"),
		ConfigMap("precious", "").Annotated("helm.sh/resource-policy", "keep"), Hook("before", "pre-delete", "job"), Hook("after", "post-delete", "job"))

	r := s.Run("uninstall").Ends(report.Uninstalled)

	r.WroteInOrder("create Job/before", "delete Widget/one", "delete StatefulSet/web", "delete Deployment/db", "delete ConfigMap/settings", "create Job/after", "delete Secret/"+RecordName(1))
	assert.True(t, s.Has("ConfigMap", "precious"))
	assert.True(t, s.Has("CustomResourceDefinition", "widgets.example.com"))
	assert.Contains(t, strings.Join(r.Left, "\n"), "ConfigMap/precious")
	s.IsAtRest()
}

func TestUninstallNeedsARelease(t *testing.T) {
	s := New(t)

	s.Run("uninstall").IsRefused(report.InvalidInput)
	s.Run("uninstall", "--ignore-not-found").Ends(report.NothingToDo)
	s.Run("uninstall", "--ignore-not-found", "--namespace", "missing").Ends(report.NothingToDo)
}

func TestAnUninstallThatKeepsTheHistoryCanBeRolledBack(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))

	s.Run("uninstall", "--keep-history").Ends(report.Uninstalled)
	assert.Empty(t, s.Pods("web"))
	s.IsAtRest("uninstalled")
	s.Run("uninstall", "--keep-history").Ends(report.NothingToDo)

	s.Run("rollback").Ends(report.Restored)
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
}

func TestAFailedPreDeleteHookKeepsTheRelease(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"), Hook("backup", "pre-delete", fakecluster.Crashes))

	s.Run("uninstall").Ends(report.Failed, report.HookFailed)
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
	s.IsAtRest("deployed")

	s.Run("uninstall", "--no-hooks").Ends(report.Uninstalled)
	assert.Empty(t, s.Pods("web"))
}

func TestAnUninstallThatIsStuckCanBeRunAgain(t *testing.T) {
	s := Installed(t, WidgetDefinition().In("crds"), Deployment("operator", "v1"), Widget("one", 1).With(`metadata: {finalizers: [example.com/clean]}`))

	s.Run("uninstall", "--timeout", "1s").Ends(report.Failed, report.Timeout)
	assert.True(t, s.Has("Deployment", "operator"), "the operator stays while its resource does")
	s.Deploy(Chart{Deployment("operator", "v2")}).IsRefused(report.Locked)
	s.Run("status").Ends(report.Failed, report.NotReady)

	s.Patch("Widget", "one", `metadata: {finalizers: null}`)
	s.Run("uninstall").Ends(report.Uninstalled)
	assert.False(t, s.Has("Deployment", "operator"))
}

func TestUninstallEndsAPauseAndStoresNoHold(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"), ConfigMap("dropped", ""))
	s.Deploy(Chart{Deployment("web", "v2")}, "--steps", "1,pause").Ends(report.Paused)

	r := s.Run("uninstall", "--keep-history").Ends(report.Uninstalled)

	assert.NotNil(t, r.EndedPause)
	assert.False(t, s.Has("ConfigMap", "dropped"))
	assert.NotContains(t, s.Record(2).Manifest, "minReadySeconds")
	s.IsAtRest("superseded", "uninstalled")
}

func TestTheReleasesOwnNamespaceGoesLast(t *testing.T) {
	s := New(t)
	s.Deploy(Chart{Object("v1", "Namespace", fakecluster.Namespace), ConfigMap("settings", "")}, "--take-ownership").Succeeds()

	r := s.Run("uninstall").Ends(report.Uninstalled)

	r.WroteInOrder("delete ConfigMap/settings", "delete Secret/"+RecordName(1), "delete Namespace/test")
}
