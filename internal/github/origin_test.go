package github

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	fake "github.com/progressive-helm/progressive-helm/test/githubtest"
)

// pause reports a deploy that has paused, and returns what the cluster then has of it.
func (s *scene) pause() *report.Pause {
	pause := &report.Pause{Revision: 8, Workloads: []report.Workload{{NewPods: 2, OldPods: new(19), Replicas: 20}}}
	now := s.mustReport(Result{Report: report.Report{Outcome: report.Paused, Summary: "Paused shop", Pause: pause, Next: "run `promote`"}})
	pause.Origin = s.run.Origin(s.subject)
	assert.Equal(s.t, "Paused with 2 new pods and 19 old; run promote or abort with revision 8", now.Statuses[fake.Head][1].GetDescription())
	assert.Contains(s.t, now.Comments[0].GetBody(), "## ⏸️ Paused shop")
	return pause
}

// ofDeploy returns the last state of the first step's status, check run and deployment.
func ofDeploy(now fake.State) []string {
	var state string
	for _, status := range now.Statuses[fake.Head] {
		if status.GetContext() == now.Statuses[fake.Head][0].GetContext() {
			state = status.GetState()
		}
	}
	deployment := now.Deployments[0].Statuses
	return []string{state, now.Checks[0].GetConclusion(), deployment[len(deployment)-1].GetState()}
}

func TestWhoeverEndsAPauseEndsItsDeploysReports(t *testing.T) {
	pending, success, failure := []string{"pending", "action_required", "pending"}, []string{"success", "success", "success"}, []string{"failure", "failure", "failure"}
	for name, tc := range map[string]struct {
		command string
		outcome report.Outcome
		prepare func(*scene)
		want    []string
		comment string
	}{
		"promoted":                   {"promote", report.Deployed, nil, success, "It is over"},
		"paused again":               {"promote", report.Paused, nil, pending, "It is over"},
		"rolled back":                {"promote", report.RolledBack, nil, failure, "It is over"},
		"aborted":                    {"abort", report.Aborted, nil, failure, "It is over"},
		"undone by rollback":         {"rollback", report.Restored, nil, failure, "It is over"},
		"from another commit":        {"promote", report.Deployed, func(s *scene) { s.run.Commit, s.run.PullRequest = fake.Main, 0 }, success, "It is over"},
		"superseded from elsewhere":  {"deploy", report.Deployed, func(s *scene) { s.run.Commit, s.run.PullRequest = fake.Main, 0 }, failure, "Revision 8 was never promoted"},
		"superseded by a push":       {"deploy", report.Deployed, func(s *scene) { s.run.Commit = fake.Main }, failure, "It is over"},
		"superseded by a second try": {"deploy", report.Deployed, nil, []string{"success", "failure", "failure"}, "It is over"},
	} {
		for _, statusName := range []string{"", "production"} {
			t.Run(name+" "+statusName, func(t *testing.T) {
				s := newScene(t)
				s.options.Name = statusName
				pause := s.pause()
				require.Equal(t, pending, ofDeploy(s.State()))

				s.subject.Command, s.subject.ID = tc.command, "later"
				if tc.prepare != nil {
					tc.prepare(s)
				}
				r := s.reporter()
				r.Begin(t.Context())
				r.Close(pause)
				warnings, _ := r.Finish(t.Context(), Result{Report: report.Report{Outcome: tc.outcome, Summary: "It is over", Pause: pause, EndedPause: pause}})
				require.Empty(t, warnings)
				assert.Equal(t, tc.want, ofDeploy(s.State()))
				require.Len(t, s.State().Comments, 1)
				assert.Contains(t, s.State().Comments[0].GetBody(), tc.comment)
			})
		}
	}
}

func TestAPauseFromAnotherRepositoryIsNotReportedOn(t *testing.T) {
	s := newScene(t)
	assert.Empty(t, s.reporter().Close(&report.Pause{Origin: &report.Origin{Repository: "example/other", Commit: fake.Main}}))
}

func TestAnAnswerThatDoesNothingLeavesTheDeploysStatus(t *testing.T) {
	s := newScene(t)
	s.options.Name = "production"
	s.pause()
	s.subject.Command, s.subject.AboutPause = "abort", true
	for _, outcome := range []report.Outcome{report.NothingToDo, report.Refused} {
		now := s.mustReport(Result{Report: report.Report{Outcome: outcome, Summary: "It did nothing"}})
		assert.Equal(t, []string{"pending", "action_required", "pending"}, ofDeploy(now))
		assert.Len(t, now.Checks, 1)
	}
}
