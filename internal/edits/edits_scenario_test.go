package edits_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

const hotfix = `spec: {template: {spec: {containers: [{name: app, image: hotfix}]}}}`

// duringTheFirstTest runs a stepped deploy, and does something while the first new pod is about to be tested.
func duringTheFirstTest(s *Scene, do func(), chart Chart, flags ...string) Result {
	s.Before("create Pod/smoke", do)
	return s.Deploy(chart, append(flags, "--steps", "1")...)
}

func TestAnEditOfARollingWorkloadEndsTheRunAndIsNotWrittenOver(t *testing.T) {
	s := Installed(t, App("v1")...)
	s.Treat("smoke", fakecluster.Hangs)

	r := duringTheFirstTest(s, func() { s.Edit("Deployment", "web", hotfix) }, App("v2")).Ends(report.Kept, report.Conflict)

	assert.Equal(t, "Deployment/web", r.Cause.Resource)
	assert.Equal(t, "hotfix", fakecluster.Get[*appsv1.Deployment](s.Cluster, "web").Spec.Template.Spec.Containers[0].Image)
	assert.Equal(t, "deployed, pending-upgrade", s.Statuses())

	s.Run("abort").Ends(report.Aborted)
	assert.Equal(t, Images{"v1": 4}, s.Images("web"))
}

func TestScalingByHandIsNoHarmAndOutlivesARollback(t *testing.T) {
	s := Installed(t, App("v1")...)

	duringTheFirstTest(s, func() { s.Edit("Deployment", "web", `spec: {replicas: 6}`) }, App(fakecluster.Lies)).Ends(report.RolledBack, report.TestFailed)

	assert.Equal(t, Images{"v1": 6}, s.Images("web"))
}

func TestAnEditOfAWrittenObjectStays(t *testing.T) {
	t.Parallel()
	for image, outcome := range map[string]report.Outcome{"v2": report.Deployed, fakecluster.Lies: report.RolledBack} {
		t.Run(string(outcome), func(t *testing.T) {
			s := Installed(t, App("v1", ConfigMap("settings", "old"))...)

			r := duringTheFirstTest(s, func() { s.Edit("ConfigMap", "settings", `data: {value: edited}`) }, App(image, ConfigMap("settings", "new")))

			assert.Equal(t, outcome, r.Outcome)
			assert.Equal(t, "edited", s.Value("settings"))
			assert.Contains(t, r.Output, "ConfigMap/settings (.data.value")
		})
	}
}

func TestAnEditOfWhatIsStillToBeWritten(t *testing.T) {
	t.Parallel()
	chart := func(version string, more ...Part) Chart {
		return append(Chart{Deployment("db", version).InLayer("db"), ConfigMap("late", version).InLayer("app", "db")}, more...)
	}
	const change = `data: {value: edited}`
	byPerson := func(s *Scene) { s.Edit("ConfigMap", "late", change) }
	for name, tc := range map[string]struct {
		before string
		edit   func(*Scene)
		more   []Part
		flags  []string
		// stays is set if the run must give way to the edit.
		stays bool
	}{
		"by a person ends the run":     {before: "patch Deployment/db", edit: byPerson, stays: true},
		"with --overwrite-edits":       {before: "patch Deployment/db", edit: byPerson, flags: []string{"--overwrite-edits"}},
		"by a controller":              {before: "patch Deployment/db", edit: func(s *Scene) { s.Patch("ConfigMap", "late", change) }},
		"by the chart's hook":          {before: "create Job/hook", edit: byPerson, more: []Part{Hook("hook", "pre-upgrade", "job")}},
		"in a chart that runs kubectl": {before: "patch Deployment/db", edit: byPerson, more: []Part{ConfigMap("script", "kubectl patch")}},
		"from before the run":          {edit: byPerson},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, chart("v1")...)
			if tc.before == "" {
				tc.edit(s)
			} else {
				s.Before(tc.before, func() { tc.edit(s) })
			}

			r := s.Deploy(chart("v2", tc.more...), tc.flags...)

			if tc.stays {
				r.Ends(report.RolledBack, report.Conflict)
				assert.Equal(t, "edited", s.Value("late"))
			} else {
				r.Succeeds()
				assert.Equal(t, "v2", s.Value("late"))
			}
		})
	}
}
