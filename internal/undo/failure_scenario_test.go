package undo_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// failing is a hook that fails the release once everything else has been rolled out.
var failing = Hook("verify", "post-install,post-upgrade", fakecluster.Crashes)

func left(r Result) string { return strings.Join(r.Rollback.Left, "\n") }

func TestARollbackUndoesEveryChange(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"), Deployment("worker", "v1"), ConfigMap("changed", "old"), ConfigMap("dropped", "old"), ConfigMap("same", "old"))
	s.Patch("Deployment", "web", `spec: {revisionHistoryLimit: 3}`)
	found := fakecluster.Get[*appsv1.Deployment](s.Cluster, "web").Spec

	r := s.Deploy(Chart{Deployment("web", "v2"), ConfigMap("changed", "new"), ConfigMap("added", "new"), ConfigMap("same", "old"), failing}).
		Ends(report.RolledBack, report.HookFailed)

	assert.Equal(t, found, fakecluster.Get[*appsv1.Deployment](s.Cluster, "web").Spec, "the spec is back as it was found")
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
	assert.Equal(t, Images{"v1": 4}, s.Images("worker"))
	assert.Equal(t, "old", s.Value("changed"))
	assert.Equal(t, "old", s.Value("dropped"))
	assert.False(t, s.Has("ConfigMap", "added"))
	assert.Empty(t, r.WritesOf("ConfigMap/same"))
	assert.Equal(t, []int{2, 1, 3}, []int{r.Rollback.From, r.Rollback.To, r.Revision})
	assert.Equal(t, s.Record(1).Manifest, s.Record(3).Manifest)
	s.IsAtRest("superseded", "failed", "deployed")
}

func TestARollbackNeverDeletesDataOrWhatItDidNotMake(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Create(ConfigMap("adopted", "theirs").Text)
	db := StatefulSet("db", "v1").Replicas(1).With(`spec: {volumeClaimTemplates: [{metadata: {name: data}}], persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}`)
	chart := Chart{
		Deployment("web", "v1"), db, Claim("uploads", "1Gi"), WidgetDefinition(), Object("v1", "Namespace", "extra"),
		ConfigMap("precious", "").Annotated("helm.sh/resource-policy", "keep"), ConfigMap("adopted", "ours"), failing,
	}

	r := s.Deploy(chart, "--take-ownership").Ends(report.RolledBack, report.HookFailed)

	assert.False(t, s.Has("StatefulSet", "db"))
	for _, object := range []string{
		"PersistentVolumeClaim/uploads", "PersistentVolumeClaim/data-db-0", "CustomResourceDefinition/widgets.example.com",
		"Namespace/extra", "ConfigMap/precious", "ConfigMap/adopted",
	} {
		kind, name, _ := strings.Cut(object, "/")
		assert.True(t, s.Has(kind, name), object)
		assert.Contains(t, left(r), object)
	}
}

func TestAClaimThatHasGrownStaysSo(t *testing.T) {
	s := Installed(t, Claim("uploads", "1Gi"))

	r := s.Deploy(Chart{Claim("uploads", "2Gi"), failing}).Ends(report.RolledBack, report.HookFailed)

	assert.Contains(t, left(r), "PersistentVolumeClaim/uploads")
	s.IsAtRest("superseded", "failed", "deployed")
}

func TestAFailedInstallIsRemoved(t *testing.T) {
	s := New(t)

	r := s.Deploy(App(fakecluster.Crashes, Claim("uploads", "1Gi"), Hook("wipe", "pre-delete", "job"))).Ends(report.RolledBack, report.PodFailed)

	assert.Zero(t, r.Revision)
	assert.False(t, s.Has("Deployment", "web"))
	assert.False(t, s.Has("Service", "web"))
	assert.True(t, s.Has("PersistentVolumeClaim", "uploads"))
	assert.Empty(t, r.WritesOf("Job/wipe"), "a delete hook may destroy data")
	s.IsAtRest()
}

func TestLayersGoBackFromTheLastToTheFirst(t *testing.T) {
	chart := func(version string, more ...Part) Chart {
		return append(Chart{ConfigMap("settings", version), StatefulSet("db", version).InLayer("db"), Deployment("web", version).InLayer("app", "db")}, more...)
	}
	s := Installed(t, chart("v1")...)
	s.Before("create Job/verify", func() {
		s.Before("patch Deployment/web", func() { assert.Equal(t, "v1", s.Value("settings"), "configuration is back before the pods") })
		s.Before("patch StatefulSet/db", func() {
			assert.Equal(t, Images{"v1": 4}, s.Images("web"))
			assert.False(t, s.Has("Deployment", "worker"))
		})
	})

	s.Deploy(chart("v2", Deployment("worker", "v2").InLayer("app"), failing)).Ends(report.RolledBack, report.HookFailed)

	assert.Equal(t, Images{"v1": 4}, s.Images("db"))
}

func TestARollbackRunsThePreviousRevisionsHooksAndOutlivesThem(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"), Hook("before", "pre-rollback", fakecluster.Crashes), Hook("after", "post-rollback", "job"))

	r := s.Deploy(Chart{Deployment("web", fakecluster.Crashes), Hook("unproven", "pre-rollback", "job")}).Ends(report.RolledBack, report.PodFailed)

	assert.Equal(t, []string{"create Job/before", "create Job/after"}, r.WritesOf("Job/"))
	assert.Contains(t, r.Warned(), "Job/before")
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
}

func TestARollbackThatFallsShortSaysSoAndLetsAFixIn(t *testing.T) {
	const recreate = `spec: {strategy: {type: Recreate}}`
	s := Installed(t, Deployment("web", "v1").With(recreate))
	s.Before("create Job/verify", func() { s.Treat("v1", fakecluster.Crashes) })

	r := s.Deploy(Chart{Deployment("web", "v2").With(recreate), failing}).Ends(report.Failed, report.HookFailed)
	assert.NotNil(t, r.Rollback.Cause)
	s.IsAtRest("deployed", "failed", "failed")

	s.Deploy(Chart{Deployment("web", "v3").With(recreate)}).Succeeds()
	assert.Equal(t, Images{"v3": 4}, s.Images("web"))
}

func TestARollbackThatCannotWriteIsFinishedByAbort(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"), ConfigMap("settings", "old"))
	s.Before("create Job/verify", func() { s.Deny("configmaps", "patch") })

	r := s.Deploy(Chart{Deployment("web", "v2"), ConfigMap("settings", "new"), failing}).Ends(report.Failed, report.HookFailed)
	assert.Equal(t, report.NoAccess, r.Rollback.Cause.Code)
	assert.Contains(t, r.Next, "abort")
	assert.Equal(t, Images{"v1": 4}, s.Images("web"), "all else is restored")
	assert.Equal(t, "deployed, pending-upgrade", s.Statuses())

	s.Run("abort").Ends(report.Failed, report.NoAccess)
	s.Deploy(Chart{Deployment("web", "v3")}).Ends(report.Failed, report.NoAccess)

	s.AllowAll()
	s.Run("abort").Ends(report.Aborted)
	assert.Equal(t, "old", s.Value("settings"))
	s.IsAtRest("superseded", "failed", "deployed")
}

func TestAWorkloadThatWasDeletedToChangeAFixedFieldIsMadeAgain(t *testing.T) {
	s := Installed(t, StatefulSet("db", "v1").With(`spec: {serviceName: old}`))
	s.Delete("StatefulSet", "db")

	r := s.Deploy(Chart{StatefulSet("db", "v2").With(`spec: {serviceName: new}`), failing}).Ends(report.RolledBack, report.HookFailed)

	assert.Equal(t, []string{"create StatefulSet/db", "delete StatefulSet/db", "create StatefulSet/db"}, r.WritesOf("StatefulSet/"))
	assert.Equal(t, "old", fakecluster.Get[*appsv1.StatefulSet](s.Cluster, "db").Spec.ServiceName)
	assert.Equal(t, Images{"v1": 4}, s.Images("db"))
}

func TestARollbackLeavesTheSizeToTheAutoscaler(t *testing.T) {
	autoscaler := Object("autoscaling/v2", "HorizontalPodAutoscaler", "web").With(`spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}`)
	web := func(image string) Part { return Deployment("web", image).With(`spec: {replicas: null}`) }
	s := Installed(t, web("v1"), autoscaler)
	s.Before("create Job/verify", func() { s.Patch("Deployment", "web", `spec: {replicas: 3}`) })

	s.Deploy(Chart{web("v2"), autoscaler, failing}).Ends(report.RolledBack, report.HookFailed)

	assert.Equal(t, Images{"v1": 3}, s.Images("web"))
}
