package undo_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func migration(image string) Part {
	return Job("migration", image).Annotated("recreate", "true").With(`spec: {backoffLimit: 0}`).InLayer("migration")
}

func migrated(job Part, image string, more ...Part) Chart {
	return append(Chart{job, Deployment("web", image).InLayer("app", "migration")}, more...)
}

func jobs(r Result) []string {
	return lists.Map(r.Jobs, func(j report.Job) string { return fmt.Sprintf("%s %d %s %q", j.Resource, j.Revision, j.State, j.Log) })
}

func TestARollbackTellsWhatAJobHasDone(t *testing.T) {
	pod := func(policy string) Part {
		return Object("v1", "Pod", "seed").With(`spec: {restartPolicy: %s, containers: [{name: job, image: m2}]}`, policy).InLayer("migration")
	}
	for name, tc := range map[string]struct {
		before Chart
		job    Part
		want   []string
	}{
		"an install":   {nil, migration("m2"), []string{`Job/migration 1 completed "started m2\n"`}},
		"added":        {Chart{Deployment("web", "v1")}, migration("m2"), []string{`Job/migration 2 completed "started m2\n"`}},
		"run again":    {migrated(migration("m1"), "v1"), migration("m2"), []string{`Job/migration 2 completed "started m2\n"`}},
		"failed":       {migrated(migration("m1"), "v1"), migration(fakecluster.Crashes), []string{`Job/migration 2 failed "started crashes\n"`}},
		"running":      {migrated(migration("m1"), "v1"), migration(fakecluster.Hangs).Annotated("timeout", "1s"), []string{`Job/migration 2 running "started hangs\n"`}},
		"a bare pod":   {Chart{Deployment("web", "v1")}, pod("Never"), []string{`Pod/seed 2 completed "started m2\n"`}},
		"a server pod": {Chart{Deployment("web", "v1")}, pod("Always"), nil},
		"unchanged":    {migrated(migration("m1"), "v1"), migration("m1"), nil},
		"not started":  {migrated(migration("m1"), "v1"), migration(fakecluster.Crowded).Annotated("timeout", "1s"), nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			if tc.before != nil {
				s.Install(tc.before...)
			}

			r := s.Deploy(migrated(tc.job, fakecluster.Crashes))

			require.Equal(t, report.RolledBack, r.Outcome)
			assert.Equal(t, tc.want, jobs(r))
			assert.ElementsMatch(t, lists.Map(r.Jobs, report.Job.Left), r.Rollback.Left)
		})
	}
}

func TestAJobOfALayerThatHasNotBegunHasDoneNothing(t *testing.T) {
	chart := func(image string) Chart {
		return Chart{Deployment("db", image).InLayer("db"), migration("m-"+image).InLayer("migration", "db").With(`spec: {ttlSecondsAfterFinished: 600}`)}
	}
	s := Installed(t, chart("v1")...)

	assert.Empty(t, s.Deploy(chart(fakecluster.Crashes)).Ends(report.RolledBack, report.PodFailed).Jobs)
	s.Deploy(chart("v2"), "--steps", "1,pause").Ends(report.Paused)
	s.Delete("Job", "migration")
	assert.Empty(t, s.Run("abort").Ends(report.Aborted).Jobs)
}

func TestWhoeverRollsBackTellsOfTheJobInEveryView(t *testing.T) {
	next := migrated(migration("m2"), "v2")
	for begin, leave := range map[string]func(*Scene){
		"a pause": func(s *Scene) { s.Deploy(next, "--steps", "1,pause").Ends(report.Paused) },
		"a kill":  func(s *Scene) { s.DeployAndDieAt("patch Deployment/web", next) },
	} {
		for end, finish := range map[string]func(*Scene) Result{
			"abort":    func(s *Scene) Result { return s.Run("abort").Ends(report.Aborted) },
			"rollback": func(s *Scene) Result { return s.Run("rollback").Ends(report.Restored) },
			"deploy":   func(s *Scene) Result { return s.Deploy(migrated(migration("m3"), "v3"), "--supersede").Succeeds() },
		} {
			t.Run(end+" after "+begin, func(t *testing.T) {
				s := Installed(t, migrated(migration("m1"), "v1")...)
				leave(s)

				r := finish(s)

				junit, err := report.JUnit(r.Report)
				require.NoError(t, err)
				for _, view := range []string{r.Output, report.Markdown(r.Report), junit} {
					assert.Regexp(t, "; Job/migration( of revision 2)? completed, and its work is not undone", view)
					assert.Contains(t, view, "started m2")
				}
			})
		}
	}
}

func TestAJobThatHasExpiredDuringAPauseMayHaveRun(t *testing.T) {
	for command, want := range map[string]report.Outcome{"abort": report.Aborted, "promote": report.RolledBack} {
		t.Run(command, func(t *testing.T) {
			s := Installed(t, Deployment("web", "v1"))
			chart := migrated(migration("m2").With(`spec: {ttlSecondsAfterFinished: 600}`), "v2", Hook("schema", "pre-upgrade", "job"), failing)
			s.Deploy(chart, "--steps", "1,pause").Ends(report.Paused)
			s.Delete("Job", "migration")

			r := s.Run(command)

			require.Equal(t, want, r.Outcome)
			assert.Contains(t, r.Summary, "Job/migration may have run, and its work is not undone")
			assert.Contains(t, r.Output, "whatever hook Job/schema did")
		})
	}
}

func TestTheRollbackOfAFinishedRevisionTellsOfItsJob(t *testing.T) {
	s := Installed(t, migrated(migration("m1"), "v1")...)
	s.Deploy(migrated(migration("m2"), "v2")).Succeeds()

	assert.Equal(t, []string{`Job/migration 2 completed "started m2\n"`}, jobs(s.Run("rollback").Ends(report.Restored)))
}
