package deploy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestAnInstallMakesOneOrdinaryRevision(t *testing.T) {
	s := New(t)
	balanced := Service("web").With(`spec: {type: LoadBalancer}`)

	r := s.Deploy(App("v1", balanced, Hook("seed", "pre-install", "job"), File("templates/NOTES.txt", "Welcome to {{ .Release.Name }}"))).Succeeds()

	r.WroteInOrder("create Secret/"+RecordName(1), "create Job/seed", "create Service/web", "create Deployment/web", "create Pod/smoke")
	assert.Equal(t, []string{"smoke at final passed"}, r.TestRuns())
	assert.Empty(t, r.Steps())
	assert.Equal(t, "Welcome to shop", r.Notes)
	assert.Equal(t, "http://web.example:80", r.URL)
	assert.Equal(t, "Helm", s.Find("Deployment", "web").GetLabels()["app.kubernetes.io/managed-by"])
	assert.Equal(t, "Install complete", s.Record(1).Info.Description)
	s.IsAtRest("deployed")
}

func TestAnUnchangedChartWritesOnlyItsRecords(t *testing.T) {
	chart := Chart{WidgetDefinition(), Widget("one", 1), Deployment("web", "v1"), Service("web"), Job("migrate", "v1")}
	s := Installed(t, chart...)

	r := s.Deploy(chart).Succeeds()

	assert.False(t, r.Changed)
	assert.Equal(t, r.WritesOf("Secret/"), r.Writes)
	s.IsAtRest("superseded", "deployed")
}

func TestTheNamespaceIsMadeOnlyForAChartThatIsSound(t *testing.T) {
	s := New(t)
	flags := []string{"--namespace", "fresh", "--create-namespace"}

	s.Deploy(Chart{File("templates/bad.yaml", `{{ fail "no way" }}`)}, flags...).IsRefused(report.InvalidInput)
	s.Deploy(Chart{Deployment("web", "v1")}, flags...).Succeeds().WroteInOrder("create Namespace/fresh", "create Secret/", "create Deployment/web")

	assert.Equal(t, "fresh", s.Pods("web")[0].Namespace)
}

func TestOnlyAFirstInstallMakesTheCRDs(t *testing.T) {
	s := New(t)
	definition := WidgetDefinition().In("crds")

	s.Deploy(Chart{definition, Widget("one", 1)}, "--skip-crds").IsRefused(report.Rejected)
	s.Deploy(Chart{definition, Widget("one", 1)}).Succeeds().WroteInOrder("create CustomResourceDefinition/", "create Secret/", "create Widget/one")
	upgrade := s.Deploy(Chart{definition.Annotated("example.com/new", "yes"), Widget("one", 2)}).Succeeds()

	assert.Empty(t, upgrade.WritesOf("CustomResourceDefinition/"))
	assert.Equal(t, []string{"patch Widget/one"}, upgrade.WritesOf("Widget/"))
}

func TestValuesAreReusedOnlyOnRequest(t *testing.T) {
	s := New(t)
	chart := Chart{File("values.yaml", "{a: default, b: default}"), ConfigMap("settings", "{{ .Values.a }} {{ .Values.b }}")}

	s.Deploy(chart, "--set", "a=first").Succeeds()
	s.Deploy(chart, "--set", "b=second", "--reuse-values").Succeeds()
	assert.Equal(t, "first second", s.Value("settings"))

	s.Deploy(chart, "--set", "b=third").Succeeds()
	assert.Equal(t, "default third", s.Value("settings"))
}

func TestRollbackReturnsToTheLastRevisionThatWorked(t *testing.T) {
	s := Installed(t, App("v1", Hook("undo", "pre-rollback", "job"))...)
	s.Run("rollback").IsRefused(report.InvalidInput)
	s.HelmStores(2, "failed", 0, Deployment("web", "v1"))
	s.Deploy(App("v3", ConfigMap("added", "")), "--no-tests").Succeeds()

	s.Run("rollback", "9").IsRefused(report.InvalidInput)
	r := s.Run("rollback").Ends(report.Restored)

	assert.Equal(t, 1, r.RestoredRevision)
	assert.Empty(t, r.Steps())
	assert.Empty(t, r.WritesOf("Pod/"), "a rollback runs no test")
	r.WroteInOrder("create Job/undo", "patch Deployment/web", "delete ConfigMap/added")
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
	assert.Equal(t, "Rollback to 1", s.Record(4).Info.Description)
	s.IsAtRest("superseded", "failed", "superseded", "deployed")
}

func TestRollbackSparesDataAndWhatWasAdopted(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Create(ConfigMap("adopted", "").Text)
	s.Deploy(Chart{Deployment("web", "v1"), Claim("uploads", "1Gi"), ConfigMap("adopted", "")}, "--take-ownership").Succeeds()

	r := s.Run("rollback", "1").Ends(report.Restored)

	assert.True(t, s.Has("PersistentVolumeClaim", "uploads"))
	assert.True(t, s.Has("ConfigMap", "adopted"))
	assert.Len(t, r.Left, 2)
}

func TestARollbackThatFailsIsUndone(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Deploy(Chart{Deployment("web", "v2")}).Succeeds()
	s.Treat("v1", fakecluster.Crashes)

	s.Run("rollback").Ends(report.RolledBack, report.PodFailed)

	assert.Equal(t, Images{"v2": 4}, s.Images("web"))
	s.IsAtRest("superseded", "superseded", "failed", "deployed")
}

func TestRollbackOfAPauseIsAnAbort(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Deploy(Chart{Deployment("web", "v2")}, "--steps", "1,pause").Ends(report.Paused)

	s.Run("rollback").Ends(report.Restored)

	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
	s.IsAtRest("superseded", "failed", "deployed")
	assert.NotEmpty(t, s.Run("promote").Ends(report.NothingToDo).Warnings, "nothing was promoted")
}

func TestRollbackAndPromoteNeedARelease(t *testing.T) {
	s := New(t)

	s.Run("rollback").IsRefused(report.InvalidInput)
	s.Run("promote").IsRefused(report.InvalidInput)
}

// printing is a hook that prints a text, and fails.
func printing(text string) Part {
	return Hook("leak", "post-install,post-upgrade", "").With(`spec: {template: {spec: {containers: [{name: job, image: %s, env: [{name: %s, value: %q}],
  envFrom: [{secretRef: {name: outside}}]}]}}}`, fakecluster.Crashes, fakecluster.PrintsVariable, text)
}

func TestNoSecretIsShown(t *testing.T) {
	s := New(t)
	s.Create(Object("v1", "Secret", "outside").With(`stringData: {key: from-the-cluster}`).Text)
	chart := Chart{Object("v1", "Secret", "own").With(`stringData: {key: from-the-chart}`), printing("visible from-the-cluster from-the-chart {{ .Values.token }}")}

	r := s.Deploy(chart, "--secret-values", s.File("token: from-the-values"), "--output", "json").Ends(report.RolledBack, report.HookFailed)

	assert.Contains(t, r.Cause.Log, "visible")
	assert.NotContains(t, r.Output, "from-the-")
}

func TestAnEarlierRevisionsSecretValueStaysHidden(t *testing.T) {
	s := New(t)
	chart := Chart{ConfigMap("settings", "visible {{ .Values.token }}")}
	s.Deploy(chart, "--secret-values", s.File("token: old-password")).Succeeds()

	r := s.Plan(chart, "--set", "token=plain").Ends(report.PlanMade)

	assert.Contains(t, r.Output, "visible plain")
	assert.NotContains(t, r.Output, "old-password")
}
