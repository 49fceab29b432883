package execute_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// tiers is a database, and an app that waits for the database.
func tiers(db, web string, more ...Part) Chart {
	return append(Chart{StatefulSet("db", db).InLayer("db"), Deployment("web", web).InLayer("app", "db")}, more...)
}

func results(r Result) map[string]report.Result {
	byLayer := map[string]report.Result{}
	for _, layer := range r.Layers {
		byLayer[layer.Name] = layer.Result
	}
	return byLayer
}

func TestALayerBeginsOnceTheLayerBeforeIsReady(t *testing.T) {
	s := Installed(t, tiers("v1", "v1")...)
	s.Before("patch Deployment/web", func() { assert.Equal(t, Images{"v2": 4}, s.Images("db")) })

	r := s.Deploy(tiers("v2", "v2"), "--steps", "1").Succeeds()

	assert.Equal(t, map[string]report.Result{"db": report.Pass, "app": report.Pass}, results(r))
	assert.Equal(t, Images{"v2": 4}, s.Images("web"))
}

func TestAFailedLayerKeepsItsDependentsUntouched(t *testing.T) {
	s := Installed(t, tiers("v1", "v1")...)

	r := s.Deploy(tiers(fakecluster.Crashes, "v2")).Ends(report.RolledBack, report.PodFailed)

	assert.Equal(t, map[string]report.Result{"db": report.Fail, "app": report.Skip}, results(r))
	assert.Equal(t, Images{"v1": 4}, s.EverMade("web"))
}

func TestAFailedLayerStopsTheLayerBesideIt(t *testing.T) {
	chart := func(left, right string) Chart {
		return Chart{
			Deployment("root", "v1").InLayer("root"), Service("right"), Test("smoke", "right"),
			Deployment("left", left).InLayer("left", "root"), Deployment("right", right).InLayer("right", "root"),
		}
	}
	s := Installed(t, chart("v1", "v1")...)
	s.Before("create Pod/smoke", func() { s.AwaitPod(fakecluster.Hangs) })

	r := s.Deploy(chart(fakecluster.Hangs, fakecluster.Lies), "--steps", "1").Ends(report.RolledBack, report.TestFailed)

	assert.Equal(t, report.Stopped, results(r)["left"])
	assert.Equal(t, report.Fail, results(r)["right"])
	assert.Equal(t, Images{"v1": 4}, s.Images("left"))
}

func TestALayerWithoutStepsIsTestedBeforeItsDependents(t *testing.T) {
	s := Installed(t, tiers("v1", "v1", Service("db"))...)

	r := s.Deploy(tiers(fakecluster.Lies, "v2", Service("db"), Test("ping", "db").InLayer("db")), "--steps", "100%").Ends(report.RolledBack, report.TestFailed)

	assert.Equal(t, []string{"ping at 100% failed"}, r.TestRuns())
	assert.Equal(t, Images{"v1": 4}, s.EverMade("web"))
}

func TestWavesAndSubchartsGiveTheOrder(t *testing.T) {
	t.Parallel()
	t.Run("waves", func(t *testing.T) {
		chart := Chart{Deployment("a", "v1").Annotated("example.com/wave", "2"), Deployment("b", "v1").Annotated("example.com/wave", "3"), Job("c", "v1")}

		New(t).Deploy(chart, "--order-by", "example.com/wave").Succeeds().WroteInOrder("create Job/c", "create Deployment/a", "create Deployment/b")
	})
	t.Run("subcharts", func(t *testing.T) {
		chart := Chart{
			File("Chart.yaml", `{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: api, version: 1.0.0, depends-on: [db]}, {name: db, version: 1.0.0}]}`),
			File("charts/api/Chart.yaml", `{apiVersion: v2, name: api, version: 1.0.0}`), Deployment("api", "v1").In("charts/api/templates"),
			File("charts/db/Chart.yaml", `{apiVersion: v2, name: db, version: 1.0.0}`), StatefulSet("db", "v1").In("charts/db/templates"),
		}

		New(t).Deploy(chart).Succeeds().WroteInOrder("create StatefulSet/db", "create Deployment/api")
	})
}

func TestALayerWaitsForWhatItNeedsOutsideTheRelease(t *testing.T) {
	s := New(t)
	s.Before("create Deployment/web", func() { assert.True(t, s.Has("Secret", "login")) })
	run := s.StartDeploy(Chart{Deployment("web", "v1").Annotated("needs", "secret/login")})
	s.Await("the run waits for the Secret", func() bool { return strings.Contains(run.Output(), "Secret/login") })

	s.Create(Object("v1", "Secret", "login").Text)

	run.Wait().Succeeds()
}

func TestAWriteWaitsForTheReleasesOwnWebhook(t *testing.T) {
	s := New(t)
	webhook := Object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "check").
		With(`webhooks: [{name: check.example.com, clientConfig: {service: {name: operator, namespace: test}}}]`)
	down := apierrors.NewInternalError(errors.New(`failed calling webhook "check.example.com": Post "https://operator.test.svc:443/": connection refused`))
	var tries atomic.Int32
	s.Intercept(func(r fakecluster.Request) error {
		// The transport itself makes two tries.
		if r.Writes() && r.Kind == "Widget" && tries.Add(1) <= 2 {
			return down
		}
		return nil
	})

	s.Deploy(Chart{WidgetDefinition(), Deployment("operator", "v1"), Service("operator"), webhook, Widget("one", 1)}).Succeeds()

	assert.True(t, s.Has("Widget", "one"))
}

func TestTheDeadlineEndsARolloutButNotItsRollback(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))

	r := s.Deploy(Chart{Deployment("web", fakecluster.Hangs)}, "--deadline", "4s")

	// On a slow machine the deadline may come before the first write.
	require.NotNil(t, r.Cause)
	assert.Equal(t, report.Deadline, r.Cause.Code)
	if s.EverMade("web")[fakecluster.Hangs] > 0 {
		r.Ends(report.RolledBack, report.Deadline)
	}
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
}
