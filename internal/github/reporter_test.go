package github

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	gh "github.com/google/go-github/v60/github"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	fake "github.com/progressive-helm/progressive-helm/test/githubtest"
)

var (
	deployed = Result{Report: report.Report{Outcome: report.Deployed, Summary: "Deployed shop", URL: "https://shop.example.com"}}
	caught   = Result{
		Report:      report.Report{Outcome: report.RolledBack, Summary: "Caught on 1 of 20 pods", Cause: &report.Cause{Code: report.TestFailed, Message: "it failed"}},
		Annotations: []Annotation{{File: "chart/templates/test.yaml", Title: "Caught", Message: "it failed"}, {Message: "it has no file"}},
	}
)

// scene is a step that asks for every kind of report.
type scene struct {
	*fake.Server

	t       *testing.T
	run     Run
	options Options
	subject Subject
	steps   int
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	server := fake.NewServer(t)
	return &scene{
		Server: server, t: t,
		run:     Run{Owner: "example", Repository: "shop", API: server.URL, URL: "https://github.example.com/run", Commit: fake.Head, PullRequest: fake.PullRequest},
		options: Options{Token: fake.Token, Comment: true, Status: true, Check: true, Environment: "staging", Timeout: time.Minute},
		subject: Subject{Command: "deploy", Release: "shop", Namespace: "prod", Cluster: "https://cluster.example.com"},
	}
}

func (s *scene) reporter() *Reporter {
	r, err := NewReporter(s.run, s.options, s.subject)
	require.NoError(s.t, err)
	if r.api != nil {
		r.api.backoff = time.Millisecond
	}
	return r
}

// report is a new step from its start to its end.
func (s *scene) report(result Result) (warnings []string, owed []Topic) {
	s.steps++
	s.subject.ID = strconv.Itoa(s.steps)
	r := s.reporter()
	r.Begin(s.t.Context())
	return r.Finish(s.t.Context(), result)
}

func (s *scene) mustReport(result Result) fake.State {
	s.t.Helper()
	warnings, owed := s.report(result)
	require.Empty(s.t, warnings)
	require.Empty(s.t, owed)
	return s.State()
}

func (s *scene) trouble(trouble fake.Trouble) {
	s.Change(func(state *fake.State) { state.Trouble = trouble })
}

func states(d *fake.Deployment) (all []string) {
	for _, status := range d.Statuses {
		all = append(all, status.GetState())
	}
	return all
}

func TestEveryReportGoesFromPendingToItsResult(t *testing.T) {
	s := newScene(t)
	s.mustReport(deployed)
	state := s.mustReport(caught)

	assert.Equal(t, []string{"pending", "success", "pending", "failure"}, s.States(fake.Head))
	status := state.Statuses[fake.Head][3]
	assert.Equal(t, []string{"progressive-helm: deploy shop in prod", "Caught on 1 of 20 pods", s.run.URL},
		[]string{status.GetContext(), status.GetDescription(), status.GetTargetURL()})

	require.Len(t, state.Comments, 1)
	assert.Regexp(t, `^<!-- progressive-helm 2bdec37eb496f7cb -->\n## ❌ Caught on 1 of 20 pods\n(?s).*commit 1111111 · \[the run\]`, state.Comments[0].GetBody(),
		"a later version must find the comments of this one")
	assert.NotContains(t, state.Comments[0].GetBody(), "cluster.example.com")

	require.Len(t, state.Checks, 2)
	assert.Equal(t, []string{"success", "failure"}, []string{state.Checks[0].GetConclusion(), state.Checks[1].GetConclusion()})
	assert.Len(t, state.Checks[1].Annotations, 1)

	require.Len(t, state.Deployments, 2)
	assert.Equal(t, []string{"in_progress", "success"}, states(state.Deployments[0]))
	assert.Equal(t, deployed.URL, state.Deployments[0].Statuses[1].GetEnvironmentURL())

	s.subject.Command = "uninstall"
	state = s.mustReport(Result{Report: report.Report{Outcome: report.Uninstalled, Summary: "Uninstalled"}})
	assert.Equal(t, []string{"in_progress", "success", "inactive"}, states(state.Deployments[0]))
	assert.Equal(t, []string{"in_progress", "failure"}, states(state.Deployments[1]))
}

func TestASuccessRetiresOnlyTheEarlierDeploymentOfItsOwnRelease(t *testing.T) {
	s := newScene(t)
	s.subject.ClusterName = "eu"
	first := s.subject
	s.mustReport(deployed)
	s.mustReport(caught)
	for _, part := range []*string{&s.subject.Release, &s.subject.Namespace, &s.subject.ClusterName} {
		*part += "-2"
		s.mustReport(deployed)
		s.subject.Release, s.subject.Namespace, s.subject.ClusterName = first.Release, first.Namespace, first.ClusterName
	}

	var last []string
	for _, d := range s.mustReport(deployed).Deployments {
		last = append(last, d.Statuses[len(d.Statuses)-1].GetState())
	}
	assert.Equal(t, []string{"inactive", "failure", "success", "success", "success", "success"}, last)
}

func TestOneCommentForEachReleaseNamespaceAndCluster(t *testing.T) {
	s := newScene(t)
	s.mustReport(deployed)
	s.subject.Command = "plan"
	assert.Len(t, s.mustReport(deployed).Comments, 1)
	for i, part := range []*string{&s.subject.Release, &s.subject.Namespace, &s.subject.Cluster} {
		*part += "-2"
		assert.Len(t, s.mustReport(deployed).Comments, i+2)
	}
	state := s.mustReport(Result{Report: report.Report{Outcome: report.NothingToDo, Summary: "Nothing to do"}})
	assert.Contains(t, state.Comments[3].GetBody(), "Deployed shop")
}

func TestOurCommentIsFoundOnTheThirdPageAndACopyIsNotOurs(t *testing.T) {
	for _, self := range []*gh.User{fake.Bot, fake.Owner} {
		t.Run(self.GetLogin(), func(t *testing.T) {
			s := newScene(t)
			s.options.Check = false
			marker := s.subject.marker()
			s.Change(func(state *fake.State) {
				state.User = self
				state.Say(fake.OtherOwner, marker+"\ncopied")
				state.Say(self, "> "+marker+"\nquoted")
				for range 240 {
					state.Say(fake.OtherOwner, "chat")
				}
				state.Say(self, marker+"\nold")
			})
			comments := s.mustReport(caught).Comments
			require.Len(t, comments, 243)
			assert.Contains(t, comments[0].GetBody(), "copied")
			assert.Contains(t, comments[1].GetBody(), "quoted")
			assert.Contains(t, comments[242].GetBody(), "Caught")
		})
	}
}

func TestAPushFindsItsPullRequestOrDoesWithout(t *testing.T) {
	s := newScene(t)
	s.run.Commit, s.run.PullRequest = fake.Main, 0
	pull := func(number int, state, head string) *gh.PullRequest {
		return &gh.PullRequest{Number: &number, State: &state, Head: &gh.PullRequestBranch{SHA: &head}}
	}
	s.Change(func(state *fake.State) {
		state.Pulls = []*gh.PullRequest{pull(1, "open", fake.Head), pull(2, "closed", fake.Main)}
	})
	assert.Empty(t, s.mustReport(deployed).Comments, "one only contains the commit, and the other was given up")

	merged := pull(fake.PullRequest, "closed", fake.Head)
	merged.MergedAt, merged.MergeCommitSHA = &gh.Timestamp{Time: time.Now()}, new(fake.Main)
	s.Change(func(state *fake.State) { state.Pulls = append(state.Pulls, merged) })
	assert.Len(t, s.mustReport(deployed).Comments, 1)
}

func TestAnyTextFitsGitHubsLimits(t *testing.T) {
	s := newScene(t)
	s.subject.ClusterName = "🚀 @name"
	huge := strings.Repeat("🚀 é`@", 300_000)
	result := Result{Report: report.Report{Outcome: report.Refused, Summary: huge, Notes: huge, Cause: &report.Cause{Message: huge, Log: huge + "the end"}}}
	body := s.mustReport(result).Comments[0].GetBody()
	assert.Contains(t, body, "the end")
	assert.NotContains(t, body, "@name")
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	s := newScene(t)
	permissions := []string{"statuses", "pull-requests", "checks", "deployments"}
	s.Change(func(state *fake.State) { state.ReadOnly = permissions })
	warnings, owed := s.report(deployed)
	assert.Empty(t, owed)
	require.Len(t, warnings, 4)
	for i, permission := range permissions {
		assert.Contains(t, warnings[i], "403 Resource not accessible by integration; give the job the permission `"+permission+": write`")
	}

	s.Change(func(state *fake.State) { state.Private = true })
	again, _ := s.report(deployed)
	assert.Equal(t, warnings, again, "in a private repository, it may not even list")

	s.run.Fork = true
	warnings, _ = s.report(deployed)
	assert.Contains(t, warnings[0], "a fork's pull request")
	s.options.Token = "expired"
	warnings, _ = s.report(deployed)
	assert.Contains(t, warnings[0], "401 Bad credentials; check the token input")
}

func TestAStatusStandsInForACheckRunThatTheTokenCannotMake(t *testing.T) {
	s := newScene(t)
	s.options.Status = false
	s.Change(func(state *fake.State) { state.User = fake.Owner })
	assert.Empty(t, s.mustReport(caught).Checks)
	assert.Equal(t, []string{"pending", "failure"}, s.States(fake.Head))
}

func TestALostAnswerDoublesNothing(t *testing.T) {
	s := newScene(t)
	s.trouble(fake.LosingAnswers())
	state := s.mustReport(caught)
	assert.Len(t, state.Comments, 1)
	require.Len(t, state.Checks, 1)
	assert.Len(t, state.Checks[0].Annotations, 1)
	require.Len(t, state.Deployments, 1)
	assert.Equal(t, "failure", state.Statuses[fake.Head][len(state.Statuses[fake.Head])-1].GetState())
}

func TestARateLimitIsWaitedFor(t *testing.T) {
	s := newScene(t)
	s.trouble(fake.Limiting(t, 1))
	assert.Len(t, s.mustReport(deployed).Comments, 1)
	assert.Equal(t, []string{"success"}, s.States(fake.Head))
}

func TestARateLimitThatLastsTooLongIsNot(t *testing.T) {
	reset := strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)
	for name, tc := range map[string]struct {
		status int
		header http.Header
	}{
		"429 with Retry-After": {429, http.Header{"Retry-After": {"3600"}}},
		"403 with Retry-After": {403, http.Header{"Retry-After": {"3600"}}},
		"429 with a reset":     {429, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {reset}}},
		"403 with a reset":     {403, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {reset}}},
		"429 alone":            {429, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.options = Options{Token: fake.Token, Status: true, Timeout: 50 * time.Second}
			s.trouble(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				maps.Copy(w.Header(), tc.header)
				fake.Answer(w, tc.status, "slow down")
			})
			warnings, owed := s.report(deployed)
			assert.NotEmpty(t, owed)
			assert.Contains(t, fmt.Sprint(warnings), "its rate limit lasts another")
			assert.Len(t, s.State().Requests, 1)
		})
	}
}

func TestAnotherProcessClosesWhatAnOutageLeftPending(t *testing.T) {
	for name, trouble := range map[string]fake.Trouble{"500": fake.Failing, "did not answer in time": fake.Hanging} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			r := s.reporter()
			r.Begin(t.Context())
			for _, c := range r.channels {
				if c.begun != nil {
					<-c.begun
				}
			}
			s.trouble(trouble)
			r.options.Timeout = 2 * time.Second
			warnings, owed := r.Finish(t.Context(), caught)
			assert.NotEmpty(t, owed)
			require.Len(t, warnings, 4)
			assert.Contains(t, warnings[0], name)

			s.trouble(nil)
			warnings, _ = s.reporter().Finish(t.Context(), caught)
			assert.Empty(t, warnings)
			assert.Equal(t, []string{"pending", "failure"}, s.States(fake.Head))
			require.Len(t, s.State().Checks, 1)
			assert.Equal(t, "completed", s.State().Checks[0].GetStatus())
			assert.Equal(t, []string{"in_progress", "failure"}, states(s.State().Deployments[0]))
		})
	}
}

func TestTheTokenFollowsNoRedirectToAnotherServer(t *testing.T) {
	s := newScene(t)
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer other.Close()
	s.trouble(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
	})
	warnings, _ := s.report(deployed)
	assert.Len(t, warnings, 4)
}

func TestWithoutATokenNothingIsSent(t *testing.T) {
	s := newScene(t)
	s.options.Token = ""
	assert.Empty(t, s.mustReport(deployed).Requests)
}
