package github

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	fake "github.com/progressive-helm/progressive-helm/test/githubtest"
)

func TestTheEventNamesTheCommitThatPeopleSee(t *testing.T) {
	workflowRun := func(from, pulls string) fake.Event {
		return fake.Event{Name: "workflow_run", SHA: fake.Main, Payload: fmt.Sprintf(
			`{"repository": {"id": 1}, "workflow_run": {"head_sha": %q, "head_repository": {"full_name": %q}, "pull_requests": [%s]}}`, fake.Head, from, pulls)}
	}
	into := func(number, repository int) string {
		return fmt.Sprintf(`{"number": %d, "head": {"sha": %q}, "base": {"repo": {"id": %d}}}`, number, fake.Head, repository)
	}
	for _, tc := range []struct {
		event  fake.Event
		commit string
		pull   int
		fork   bool
	}{
		{fake.OnPullRequest, fake.Head, 7, false},
		{fake.OnFork, fake.Head, 7, true},
		{fake.OnForkTarget, fake.Head, 7, true},
		{fake.OnPush, fake.Main, 0, false},
		{fake.OnMergeGroup, fake.Queued, 7, false},
		{workflowRun("Example/Shop", into(3, 2)+","+into(7, 1)), fake.Head, 7, false},
		{workflowRun("stranger/shop", ""), fake.Head, 0, true},
		{fake.Event{Name: "pull_request", SHA: fake.Merge, Payload: `{"pull_request": {"number": 7, "head": {"repo": null}}}`}, fake.Merge, 7, true},
		{fake.Event{Name: "pull_request_target", SHA: fake.Main, Payload: "cut off"}, fake.Main, 0, true},
		{fake.Event{Name: "issue_comment", SHA: fake.Main, Payload: `{"issue": {"number": 7, "pull_request": {"url": "u"}}}`}, fake.Main, 7, true},
		{fake.Event{Name: "issue_comment", SHA: fake.Main, Payload: `{"issue": {"number": 8}}`}, fake.Main, 0, false},
		{fake.Event{Name: "schedule", SHA: fake.Main}, fake.Main, 0, false},
	} {
		path := filepath.Join(t.TempDir(), "event.json")
		require.NoError(t, os.WriteFile(path, []byte(tc.event.Payload), 0o600))
		env := map[string]string{"GITHUB_REPOSITORY": fake.Repository, "GITHUB_EVENT_NAME": tc.event.Name, "GITHUB_SHA": tc.event.SHA, "GITHUB_EVENT_PATH": path}
		run := ReadRun(func(name string) string { return env[name] })
		assert.Equal(t, []any{tc.commit, tc.pull, tc.fork}, []any{run.Commit, run.PullRequest, run.Fork}, "%v", tc.event)
	}
}

func TestAnnotationsPointAtTheTemplate(t *testing.T) {
	repository := fstest.MapFS{"deploy/templates/a.yaml": {}, "deploy/charts/db/templates/b.yaml": {}}
	for _, tc := range []struct{ source, message, want string }{
		{"web/templates/a.yaml", "failed", "deploy/templates/a.yaml:0"},
		{"web/charts/db/templates/b.yaml", "failed", "deploy/charts/db/templates/b.yaml:0"},
		{"", `cannot render web 1.0.0: template: web/templates/a.yaml:12:5: executing "web/templates/a.yaml"`, "deploy/templates/a.yaml:12"},
		{"", "cannot render web 1.0.0: parse error at (web/charts/db/templates/b.yaml:3): unexpected", "deploy/charts/db/templates/b.yaml:3"},
		{"", "YAML parse error on web/templates/a.yaml: line 4", "deploy/templates/a.yaml:0"},
		{"web/charts/packed/templates/c.yaml", "failed", ":0"},
		{"issuer/templates/a.yaml", "shared dependency issuer: failed", ":0"},
		{"web/../../etc/passwd", "failed", ":0"},
	} {
		r := report.Report{Chart: "web 1.0.0", Cause: &report.Cause{Source: tc.source, Message: tc.message}}
		a := Annotations(r, repository, "deploy")[0]
		assert.Equal(t, tc.want, fmt.Sprintf("%s:%d", a.File, a.Line), tc)
	}
}

func TestAnnotationsKeepToTheRunnersLimits(t *testing.T) {
	root := &report.Cause{Message: fmt.Sprintf("the root: %9000d", 1), Remedy: fmt.Sprintf("%9000d", 1)}
	for i := range 20 {
		root.Also = append(root.Also, &report.Cause{Message: fmt.Sprint("trouble ", i)})
	}
	all := Annotations(report.Report{Cause: root}, fstest.MapFS{}, ".")
	assert.Len(t, all, 10)
	assert.Contains(t, all[0].Message, "the root")
	assert.Less(t, len(all[0].Message), 4096)
}
