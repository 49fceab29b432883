package undo_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestAKeptFailureStaysUntilItIsAborted(t *testing.T) {
	s := Installed(t, App("v1")...)

	s.Deploy(App(fakecluster.Lies), "--steps", "1", "--on-failure", "keep").Ends(report.Kept, report.TestFailed)
	assert.Equal(t, Images{"v1": 4, fakecluster.Lies: 1}, s.Images("web"))
	assert.Equal(t, "deployed, pending-upgrade", s.Statuses())
	assert.Contains(t, s.Record(2).Manifest, "minReadySeconds", "`helm rollback` undoes only the holds that the record shows")

	s.Run("abort", "--revision", "1").IsRefused(report.InvalidInput)
	s.Run("abort", "--revision", "2").Ends(report.Aborted)
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
	assert.NotContains(t, s.Record(2).Manifest, "minReadySeconds")
	s.IsAtRest("superseded", "failed", "deployed")

	assert.Empty(t, s.Run("abort").Ends(report.NothingToDo).Writes)
}

func TestTheNextDeployRollsAKeptFailureBackFirst(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	s.Deploy(Chart{Deployment("web", fakecluster.Crashes), ConfigMap("added", "")}, "--on-failure", "keep").Ends(report.Kept, report.PodFailed)

	s.Deploy(Chart{Deployment("web", "v3")}).Succeeds()

	assert.False(t, s.Has("ConfigMap", "added"))
	assert.Equal(t, Images{"v3": 4}, s.Images("web"))
	s.IsAtRest("superseded", "failed", "superseded", "deployed")
}

func TestTheFailingWorkloadsAnnotationOverrulesTheFlag(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		annotation, flag string
		want             report.Outcome
		badPods          int
	}{
		{"keep", "rollback", report.Kept, 1},
		{"rollback", "keep", report.RolledBack, 0},
	} {
		t.Run(tc.annotation, func(t *testing.T) {
			s := Installed(t, StatefulSet("db", "v1"))

			s.Deploy(Chart{StatefulSet("db", fakecluster.Crashes).Annotated("on-failure", tc.annotation)}, "--on-failure", tc.flag).Ends(tc.want, report.PodFailed)

			assert.Equal(t, tc.badPods, s.Images("db")[fakecluster.Crashes])
		})
	}
}

func TestOnlyAbortTakesBackAHalfWayWorkloadThatAsksToBeKept(t *testing.T) {
	s := Installed(t, StatefulSet("db", "v1"))
	s.Deploy(Chart{StatefulSet("db", fakecluster.Crashes).Annotated("on-failure", "keep")}).Ends(report.Kept, report.PodFailed)

	s.Deploy(Chart{StatefulSet("db", "v3")}).IsRefused(report.Locked)
	s.Run("abort", "--spare-kept").IsRefused(report.Locked)
	s.Run("abort").Ends(report.Aborted)

	assert.Equal(t, Images{"v1": 4}, s.Images("db"))
}

func TestAFinishedWorkloadThatAsksToBeKeptStaysNewWithWhatItReads(t *testing.T) {
	chart := func(db, web string) Chart {
		reader := StatefulSet("db", db).With(`spec: {template: {spec: {volumes: [{name: config, configMap: {name: of-db}}]}}}`)
		return Chart{reader.InLayer("db").Annotated("on-failure", "keep"), Deployment("web", web).InLayer("app", "db"), ConfigMap("of-db", db), ConfigMap("other", db)}
	}
	s := Installed(t, chart("v1", "v1")...)

	r := s.Deploy(chart("v2", fakecluster.Crashes)).Ends(report.Failed, report.PodFailed)

	assert.Equal(t, []string{"StatefulSet/db"}, r.Rollback.Kept)
	assert.Equal(t, Images{"v2": 4}, s.Images("db"))
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
	assert.Equal(t, "v2", s.Value("of-db"))
	assert.Equal(t, "v1", s.Value("other"))
	assert.Contains(t, s.Record(3).Manifest, "image: v2", "the record says what is live")
	s.IsAtRest("superseded", "failed", "deployed")
}

func TestAnErrorInReadingAWorkloadThatAsksToBeKeptDoesNotStopTheRollback(t *testing.T) {
	t.Parallel()
	chart := func(db, web string) Chart {
		return Chart{StatefulSet("db", db).InLayer("db").Annotated("on-failure", "keep"), Deployment("web", web).InLayer("app", "db")}
	}
	for name, verbs := range map[string][]string{"its watch fails": {"list", "watch"}, "every read fails": {"list", "watch", "get"}} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, chart("v1", "v1")...)
			run := s.StartDeploy(chart("v2", "v3"), "--steps", "100%", "--config", s.File(`resources: [{match: {name: web}, annotations: {progressive-helm.io/steps: "1,1h"}}]`))
			s.Await("the soak has begun", func() bool { return strings.Contains(run.Output(), "Step 1h") })
			var denied atomic.Bool
			s.Intercept(func(r fakecluster.Request) error {
				if r.Kind != "StatefulSet" || !slices.Contains(verbs, r.Verb) {
					return nil
				}
				denied.Store(true)
				return ErrForbidden
			})
			s.DropConnections()
			s.Await("the watch has failed", denied.Load)

			s.Treat("v3", fakecluster.Crashes)

			r := run.Wait()
			require.Equal(t, report.Failed, r.Outcome)
			assert.Equal(t, slices.Contains(verbs, "get"), r.Rollback.Cause != nil, "the rollback falls short only if it has to guess")
			assert.Equal(t, Images{"v1": 4}, s.Images("web"))
			assert.Equal(t, Images{"v2": 4}, s.Images("db"))
			assert.Empty(t, s.Leftovers())
		})
	}
}
