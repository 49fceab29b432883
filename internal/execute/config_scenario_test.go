package execute_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// configured is App, whose pods have ConfigMap settings as a volume.
func configured(image, value string, more ...Part) Chart {
	return append(Chart{Deployment("web", image).Mounting("settings"), ConfigMap("settings", value), Service("web"), Test("smoke", "web")}, more...)
}

// everHeld reports whether the live ConfigMap settings has ever had the value.
func everHeld(s *Scene, value string) bool {
	return slices.ContainsFunc(s.History(), func(c fakecluster.Change) bool {
		o, is := c.Object.(*corev1.ConfigMap)
		return is && o.Name == "settings" && o.Data["value"] == value
	})
}

func TestBadConfigurationNeverGoesLive(t *testing.T) {
	setsBudget := Deployment("web", "v2").Mounting("settings").With(`spec: {strategy: {rollingUpdate: {maxUnavailable: 1}}}`)
	for name, tc := range map[string]struct {
		next  Chart
		cause report.Code
		says  string
	}{
		"with a new template":             {configured("v2", fakecluster.Lies), report.TestFailed, "Caught on a preview pod with 0 of 4 pods replaced"},
		"alone":                           {configured("v1", fakecluster.Lies), report.TestFailed, "Caught on a preview pod, rolled back"},
		"alone, with no test":             {configured("v1", fakecluster.Crashes)[:2], report.PodFailed, "Caught on a preview pod, rolled back"},
		"where an old pod could give way": {configured("v2", fakecluster.Crashes, setsBudget), report.PodFailed, "Caught on a preview pod with 0 of 4"},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, configured("v1", "good")...)
			before := s.UIDs("web")
			s.Before("create Pod/web-preview", func() { s.Delete("Pod", s.Pods("web")[0].Name) }) // a drain

			r := s.Deploy(tc.next).Ends(report.RolledBack, tc.cause)

			assert.Contains(t, r.Summary, tc.says)
			assert.False(t, everHeld(s, fakecluster.Lies) || everHeld(s, fakecluster.Crashes))
			assert.Equal(t, map[string]int{"good": 4}, s.Configs("web"))
			assert.Subset(t, s.UIDs("web"), before[1:])
			assert.Equal(t, Images{"v1": 5}, s.EverMade("web"), "the drained pod's successor stays")
			assert.Contains(t, r.Output, "ConfigMap/settings: tried first, as a copy, by the preview of Deployment/web; the live object was not touched")
			s.IsAtRest("superseded", "failed", "deployed")
		})
	}
}

func TestGoodConfigurationIsWrittenBetweenThePreviewAndTheFirstPod(t *testing.T) {
	chart := func(image, value string) Chart {
		return Chart{Deployment("web", image).Reading("Secret", "login"), Secret("login", value), Service("web"), Test("smoke", "web").Reading("Secret", "login")}
	}
	s := Installed(t, chart("v1", "old-password")...)

	r := s.Deploy(chart("v2", "new-password")).Succeeds()

	r.WroteInOrder("create Secret/login-copy-", "create Pod/web-preview-", "create Pod/smoke-", "patch Secret/login", "delete Secret/login-copy-", "patch Deployment/web")
	for _, change := range s.History() {
		if pod, is := change.Object.(*corev1.Pod); is && pod.Status.PodIP != "" && pod.Spec.Containers[0].Image != "v1" && !strings.HasPrefix(pod.Name, "pull-") {
			assert.Equal(t, "new-password", s.ConfigOf(pod), pod.Name)
		}
	}
	assert.Equal(t, []report.Config{{
		Member: report.Member{Resource: "Secret/login", Namespace: "test", Source: "shop/templates/secret-login.yaml"}, TriedFirst: true, TriedBy: []string{"Deployment/web"}, Written: true,
	}}, r.Configs)
	s.IsAtRest("superseded", "deployed")
}

func TestConfigurationAloneReplacesNoPodAndSaysSo(t *testing.T) {
	s := Installed(t, configured("v1", "old")...)
	before := s.UIDs("web")

	plan := s.Plan(configured("v1", "new"))
	r := s.Deploy(configured("v1", "new"), "--steps=preview,1s,1,pause", "--parallel").Succeeds()

	assert.Contains(t, plan.Output, "ConfigMap/settings: tried first, as a copy, by the preview of Deployment/web\n")
	assert.Contains(t, plan.Output, "the Kubernetes API gives the live object")
	assert.Equal(t, []string{"preview passed", "1s passed"}, r.Steps())
	assert.Equal(t, []string{"smoke at preview passed", "smoke at final passed"}, r.TestRuns())
	assert.Nil(t, r.Tests[0].OldConfig)
	assert.Equal(t, "the whole release, with the old configuration in Deployment/web", r.Tests[1].Against())
	assert.Regexp(t, "2 test runs passed, 1 with the old configuration.*; 4 pods started before the configuration changed$", r.Summary)
	assert.Len(t, r.Configs[0].UnreadBy, 4)
	assert.Equal(t, "new", s.Value("settings"))
	assert.Equal(t, before, s.UIDs("web"))
	assert.Empty(t, r.WritesOf("Deployment/web"))
	s.IsAtRest("superseded", "deployed")
}

func TestAPreviewThatCannotStartBesideTheOldPodsDoesNotFailConfiguration(t *testing.T) {
	s := Installed(t, configured("v1", "old")...)
	s.Treat("web-preview-", fakecluster.Crashes)

	r := s.Deploy(configured("v1", "new")).Succeeds()

	labels := func(write string) bool { return strings.HasPrefix(write, "patch") }
	assert.Len(t, slices.DeleteFunc(r.WritesOf("Pod/web-preview"), labels), 4, "the preview pod and the control pod are made and deleted")
	assert.Contains(t, r.Output, "ConfigMap/settings: not tried first, as its preview pod was given up")
	assert.Contains(t, r.Summary, "4 pods started before the configuration changed, and no pod has tried ConfigMap/settings")
	s.IsAtRest("superseded", "deployed")
}

func TestAnUnchangedImageThatCannotBePulledDoesNotFailConfiguration(t *testing.T) {
	s := Installed(t, configured("v1", "old")...)
	s.Treat("v1", fakecluster.Unpullable)

	r := s.Deploy(configured("v1", "new")).Succeeds()

	assert.Contains(t, r.Output, "Deployment/web had no preview: its image, which does not change, cannot be pulled")
	assert.Contains(t, r.Summary, "no pod has tried ConfigMap/settings")
	assert.Equal(t, "new", s.Value("settings"))
	s.IsAtRest("superseded", "deployed")
}

func TestRestartOnConfigRollsThePodsInSteps(t *testing.T) {
	chart := func(value string) Chart {
		return configured("v1", value, StatefulSet("db", "v1").Mounting("settings").Annotated("restart-on-config", "false"), Deployment("idle", "v1"))
	}
	s := Installed(t, chart("old")...)
	idle := s.UIDs("idle")

	s.Deploy(chart("new"), "--restart-on-config", "--steps=preview,pause,1,pause").Ends(report.Paused)
	assert.Equal(t, "old", s.Value("settings"), "nothing is live at a pause that follows the preview")
	s.Run("promote").Ends(report.Paused)
	assert.Equal(t, 1, s.Configs("web")["new"])
	r := s.Run("promote").Succeeds()

	assert.Equal(t, map[string]int{"new": 4}, s.Configs("web"))
	assert.Equal(t, map[string]int{"old": 4}, s.Configs("db"))
	assert.Equal(t, idle, s.UIDs("idle"))
	assert.Equal(t, []string{"db-0", "db-1", "db-2", "db-3"}, r.Configs[0].UnreadBy)
	assert.True(t, r.Configs[0].TriedFirst)
	s.IsAtRest("superseded", "deployed")

	r = s.Deploy(chart("new")).Succeeds()
	assert.Empty(t, r.WritesOf("Deployment/web"), "the next deploy restarts nothing")
}

func TestAnAbortAfterThePreviewLeavesTheLiveObjectAlone(t *testing.T) {
	s := Installed(t, configured("v1", "old")...)
	s.Deploy(configured("v2", "new"), "--steps=preview,pause").Ends(report.Paused)
	assert.Equal(t, []string{"Secret/" + Journal(2)}, s.Leftovers())
	s.Edit("ConfigMap", "settings", `data: {value: mended}`)

	s.Run("abort").Ends(report.Aborted)

	assert.Equal(t, "mended", s.Value("settings"))
}

func TestConfigurationWaitsForThePreviewsOfEveryBranch(t *testing.T) {
	chart := func(worker, value string) Chart {
		return Chart{
			ConfigMap("settings", value), Job("setup", "v1").InLayer("setup"),
			Deployment("web", value).Mounting("settings").InLayer("web", "setup"), Deployment("worker", worker).Mounting("settings").InLayer("worker", "setup"),
		}
	}
	s := Installed(t, chart("v1", "old")...)

	run := s.StartDeploy(chart(fakecluster.Hangs, "new"), "--steps=preview,1", "--timeout=3s")
	r := run.Wait().Ends(report.RolledBack, report.Timeout)

	assert.Contains(t, r.Output, "Deployment/web: preview pod")
	assert.False(t, everHeld(s, "new"))
	s.IsAtRest("superseded", "failed", "deployed")
}

func TestACopyHasOnlyWhatAPolicyAsksFor(t *testing.T) {
	chart := func(value string) Chart {
		return configured("v1", value, ConfigMap("settings", value).With(`metadata: {labels: {team: shop, grafana_dashboard: "1"}}`))
	}
	s := Installed(t, chart("old")...)
	deny(s, http.StatusUnprocessableEntity, func(r fakecluster.Request) bool {
		return begins("create ConfigMap/settings-copy")(r) && r.Object.GetLabels()["team"] == ""
	})

	s.Deploy(chart("new")).Succeeds()

	i := slices.IndexFunc(s.History(), func(c fakecluster.Change) bool { return strings.HasPrefix(c.Object.GetName(), "settings-copy-") })
	require.NotEqual(t, -1, i)
	copied := s.History()[i].Object
	assert.Len(t, copied.GetLabels(), 2)
	assert.Equal(t, "shop", copied.GetLabels()["team"])
	assert.Empty(t, copied.GetAnnotations())
	assert.Equal(t, "web", copied.GetOwnerReferences()[0].Name)
}

func TestWithoutACopyThePreviewReadsTheLiveObject(t *testing.T) {
	for name, forbid := range map[string]func(*Scene){
		"a policy denies the copy": func(s *Scene) { deny(s, http.StatusForbidden, begins("create ConfigMap/")) },
		"a policy denies its name": func(s *Scene) {
			deny(s, http.StatusForbidden, func(r fakecluster.Request) bool {
				pod, isPod := r.Object.(*corev1.Pod)
				return isPod && strings.Contains(pod.Spec.String(), "settings-copy-")
			})
		},
		"a quota is full": func(s *Scene) {
			s.Intercept(func(r fakecluster.Request) error {
				if begins("create ConfigMap/")(r) {
					return apierrors.NewForbidden(corev1.Resource("configmaps"), r.Name, errors.New("exceeded quota: full"))
				}
				return nil
			})
			assert.False(t, s.Plan(configured("v1", "new")).Configs[0].TriedFirst)
		},
		"it could not be deleted":     func(s *Scene) { s.Deny("configmaps", "delete") },
		"only the write itself tells": func(s *Scene) { s.Fail("create ConfigMap/", ErrForbidden) },
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, configured("v1", "good")...)
			forbid(s)

			r := s.Deploy(configured("v1", fakecluster.Lies)).Ends(report.RolledBack, report.TestFailed)

			r.WroteInOrder("patch ConfigMap/settings", "create Pod/web-preview-")
			assert.Contains(t, r.Output, "ConfigMap/settings: not tried first, as the cluster denies a copy of it")
			assert.Equal(t, "good", s.Value("settings"))
			s.IsAtRest("superseded", "failed", "deployed")
		})
	}
}

func TestWhatIsNeededFirstIsNotHeldBack(t *testing.T) {
	reader := func(p Part) Part { return p.Reading("ConfigMap", "settings") }
	widget := Widget("db", 1).With(`spec: {configMapRef: {name: settings}}`)
	webhook := func(caBundle string) Part {
		return Object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "check").
			With(`webhooks: [{name: check.example.com, clientConfig: {caBundle: %s, service: {name: web, namespace: test}}}]`, caBundle)
	}
	for why, tc := range map[string]struct{ before, after Chart }{
		"":                          {Chart{reader(Job("done", "v1")), reader(StatefulSet("db", "v1"))}, Chart{reader(Job("done", "v1")), reader(StatefulSet("db", "v1"))}},
		"Job/migrate reads it":      {nil, Chart{reader(Job("migrate", "v1"))}},
		"hook Job/migrate reads it": {nil, Chart{reader(Hook("migrate", "post-upgrade", "v1"))}},
		"Deployment/new reads it, and has no steps": {nil, Chart{reader(Deployment("new", "v1"))}},
		"StatefulSet/db reads it, has no preview, and may have to reload it before it is called": {
			Chart{reader(StatefulSet("db", "v1")), Service("db")}, Chart{reader(StatefulSet("db", "v1")), Service("db")},
		},
		"Deployment/idle reads it, and gains pods":                      {Chart{reader(Deployment("idle", "v1")).Replicas(0)}, Chart{reader(Deployment("idle", "v1"))}},
		"StatefulSet/db reads it, and gains pods":                       {Chart{reader(StatefulSet("db", "v1"))}, Chart{reader(StatefulSet("db", "v1")).Replicas(5)}},
		`it is annotated "progressive-helm.io/try-first: false"`:        {nil, Chart{ConfigMap("settings", "new").Annotated("try-first", "False")}},
		"Widget/db refers to it, and an operator reads the live object": {Chart{WidgetDefinition(), widget}, Chart{WidgetDefinition(), widget}},
		"StatefulSet/db reads it, and gets new pods before any preview of it": {
			Chart{reader(StatefulSet("db", "v1")).InLayer("db")}, Chart{reader(StatefulSet("db", "v2")).InLayer("db")},
		},
		"Deployment/web reads it, and serves ValidatingWebhookConfiguration/check, which changes too": {Chart{webhook("b2xk")}, Chart{webhook("bmV3")}},
		"Deployment/web has no preview: its steps have none":                                          {nil, Chart{Deployment("web", "v2").Mounting("settings").Annotated("steps", "1")}},
	} {
		t.Run(why, func(t *testing.T) {
			s := Installed(t, configured("v1", "old", tc.before...)...)

			planned := s.Plan(configured("v2", "new", tc.after...)).Configs
			r := s.Deploy(configured("v2", "new", tc.after...)).Succeeds()

			for _, configs := range [][]report.Config{planned, r.Configs} {
				require.Len(t, configs, 1)
				assert.Equal(t, why, configs[0].Why)
				assert.Equal(t, why == "", configs[0].TriedFirst)
			}
			assert.Equal(t, why == "", len(r.WritesOf("ConfigMap/settings-copy")) > 0)
			assert.Equal(t, map[string]int{"new": 4}, s.Configs("web"))
		})
	}
}

func TestConfigurationThatAnEarlierLayerNeedsToGetReadyIsNotHeldBack(t *testing.T) {
	chart := func(value string) Chart {
		return Chart{ConfigMap("settings", value), StatefulSet("db", "v1").Mounting("settings").InLayer("db"), Deployment("web", "v1").Mounting("settings").InLayer("web", "db")}
	}
	s := Installed(t, chart("good")...)
	s.Deploy(chart(fakecluster.Crashes), "--steps=100%").Succeeds()
	s.RestartContainer("db-3")

	assert.Equal(t, "StatefulSet/db reads it, and may need it to get ready", s.Plan(chart("mended")).Configs[0].Why)
}

func TestAnotherWorkloadsStepDoesNotCutAPreviewsSoakShort(t *testing.T) {
	chart := func(image, value string) Chart {
		return Chart{ConfigMap("settings", value), Deployment("web", "v1").Mounting("settings").Annotated("steps", "preview,1s"), Deployment("other", image)}
	}
	s := Installed(t, chart("v1", "old")...)

	r := s.Deploy(chart("v2", "new"), "--steps=preview,1").Succeeds()

	assert.Regexp(t, "(?s)Deployment/web: 1 new pod still ready after 1s.*wrote ConfigMap/settings", r.Output)
}

func TestAFailedPreviewLeavesAnEarlierEditOfTheLiveObject(t *testing.T) {
	s := Installed(t, configured("v1", "good")...)
	s.Edit("ConfigMap", "settings", `data: {value: mended}`)

	s.Deploy(configured("v2", fakecluster.Lies)).Ends(report.RolledBack, report.TestFailed)

	assert.Equal(t, "mended", s.Value("settings"))
}
