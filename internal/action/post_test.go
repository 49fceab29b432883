package action

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/store"
	fake "github.com/progressive-helm/progressive-helm/test/githubtest"
)

func TestThePostStepClosesAStatusThatAnOutageLeftOpen(t *testing.T) {
	j := newJob(t)
	j.Change(func(s *fake.State) { s.Trouble = fake.Failing })
	step := j.plan(with{"report-timeout": "1s"})
	assert.Zero(t, step.code)
	assert.Contains(t, step.log, "::warning::GitHub was not given the commit status: it answered 500")

	j.Change(func(s *fake.State) { s.Trouble = nil })
	assert.Zero(t, j.post(step).code)
	assert.Equal(t, []string{"success"}, j.States(fake.Head))
	assert.Contains(t, j.comment(), "Planned shop")
}

func TestAPostStepNeverOverwritesTheResultOfALaterStep(t *testing.T) {
	j := newJob(t)
	j.Change(func(s *fake.State) { s.Trouble = fake.Failing })
	first := j.plan(with{"report-timeout": "1s", "check": "true"})
	j.Change(func(s *fake.State) { s.Trouble = nil })
	second := j.plan(with{"values": "show: true"})

	j.post(second)
	j.post(first)
	assert.Equal(t, []string{"pending", "failure"}, j.States(fake.Head))
	assert.Contains(t, j.comment(), "Could not plan")
	assert.Equal(t, "success", j.State().Checks[0].GetConclusion(), "that is its own")
}

func TestAStatusThatStandsInForACheckRunIsThatOfTheLastStep(t *testing.T) {
	standIn := with{"report-timeout": "1s", "check": "true", "status": "false"}
	for name, tc := range map[string]struct {
		later with
		want  []string
	}{
		"no later step":    {nil, []string{"success"}},
		"a later status":   {with{"values": "show: true"}, []string{"pending", "failure"}},
		"a later stand-in": {with{"values": "show: true", "check": "true", "status": "false"}, []string{"pending", "failure"}},
		"a different name": {with{"values": "show: true", "status-name": "other"}, []string{"pending", "failure", "success"}},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t)
			j.Change(func(s *fake.State) { s.User, s.Trouble = fake.Owner, fake.Failing })
			first := j.plan(standIn)
			j.Change(func(s *fake.State) { s.Trouble = nil })
			if tc.later != nil {
				j.post(j.plan(tc.later))
			}
			assert.NotContains(t, j.post(first).log, "::warning")
			assert.Equal(t, tc.want, j.States(fake.Head))
		})
	}
}

func TestThePostStepOfACrashHonoursKeepAndOtherwiseAborts(t *testing.T) {
	for onFailure, want := range map[string][]any{"Keep": {0, "held"}, "rollback": {3, "interrupted"}} {
		t.Run(onFailure, func(t *testing.T) {
			j := newJob(t)
			main := j.plan(with{"command": "deploy", "offline": "", "kubeconfig": kubeconfig(closed(), "")})
			t.Setenv("RUNNER_TEMP", j.Temp)
			m := memoryOf(main.Post().Env["STATE_step"])
			m.Pending = &store.Pending{Namespace: "theirs", Release: "shop", Revision: 2, Keep: onFailure == "Keep"}
			m.Report = &report.Report{Command: "deploy", Release: "shop", Namespace: "theirs", Outcome: report.Failed, Cause: report.Errorf(report.Internal, "crashed")}
			require.NoError(t, m.save())

			post := j.post(main)
			assert.Equal(t, want, []any{post.code, post.Outputs()["outcome"]})
			assert.Equal(t, post.code != 0, strings.Contains(post.log, "cannot use the cluster"))
		})
	}
}
