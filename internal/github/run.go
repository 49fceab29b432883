// Package github tells GitHub of a run: a comment on the pull request, a commit status,
// a check run and a deployment. Its trouble is never more than a warning.
package github

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Run is the workflow run that this process is part of.
type Run struct {
	Owner, Repository string
	// API is the base of GitHub's API, and URL the run's page, or "".
	API, URL string
	Event    string
	// Commit is the one that people see the checks of. PullRequest is 0 if the event names none.
	Commit      string
	PullRequest int
	// Fork is set if the commit comes from another repository, or may.
	Fork bool
}

// payload is what matters here of any event.
type payload struct {
	PullRequest *pullRequest `json:"pull_request"`
	WorkflowRun *struct {
		HeadSHA        string        `json:"head_sha"`
		HeadRepository repository    `json:"head_repository"`
		PullRequests   []pullRequest `json:"pull_requests"`
	} `json:"workflow_run"`
	MergeGroup *struct {
		HeadSHA string `json:"head_sha"`
		HeadRef string `json:"head_ref"`
	} `json:"merge_group"`
	Issue *struct {
		Number      int       `json:"number"`
		PullRequest *struct{} `json:"pull_request"`
	} `json:"issue"`
	Repository repository `json:"repository"`
}

type pullRequest struct {
	Number     int `json:"number"`
	Head, Base struct {
		SHA  string     `json:"sha"`
		Repo repository `json:"repo"`
	}
}

type repository struct {
	ID       int64  `json:"id"`
	FullName string `json:"full_name"`
}

// queueBranch fits the name that a merge queue gives its branch for a pull request.
var queueBranch = regexp.MustCompile(`/pr-(\d+)-[0-9a-f]+$`)

// ReadRun reads the runner's variables, and the event that they name.
func ReadRun(getenv func(string) string) Run {
	name := getenv("GITHUB_REPOSITORY")
	r := Run{API: cmp.Or(getenv("GITHUB_API_URL"), "https://api.github.com"), Event: getenv("GITHUB_EVENT_NAME"), Commit: getenv("GITHUB_SHA")}
	r.Owner, r.Repository, _ = strings.Cut(name, "/")
	if server, id := getenv("GITHUB_SERVER_URL"), getenv("GITHUB_RUN_ID"); server != "" && id != "" {
		r.URL = fmt.Sprintf("%s/%s/actions/runs/%s/attempts/%s", server, name, id, cmp.Or(getenv("GITHUB_RUN_ATTEMPT"), "1"))
	}

	// An event that cannot be read leaves GITHUB_SHA, and no proof that it is not a fork's.
	var event payload
	if data, err := os.ReadFile(getenv("GITHUB_EVENT_PATH")); err == nil {
		_ = json.Unmarshal(data, &event)
	}
	switch pull, run, queue := event.PullRequest, event.WorkflowRun, event.MergeGroup; {
	case pull != nil:
		r.Commit, r.PullRequest, r.Fork = cmp.Or(pull.Head.SHA, r.Commit), pull.Number, !strings.EqualFold(pull.Head.Repo.FullName, name)
	case run != nil:
		r.Commit, r.Fork = cmp.Or(run.HeadSHA, r.Commit), !strings.EqualFold(run.HeadRepository.FullName, name)
		for _, pull := range run.PullRequests {
			// The list also has pull requests from this repository to its forks.
			if r.PullRequest == 0 && pull.Head.SHA == run.HeadSHA && pull.Base.Repo.ID == event.Repository.ID {
				r.PullRequest = pull.Number
			}
		}
	case queue != nil:
		r.Commit = cmp.Or(queue.HeadSHA, r.Commit)
		if match := queueBranch.FindStringSubmatch(queue.HeadRef); match != nil {
			r.PullRequest, _ = strconv.Atoi(match[1])
		}
	case event.Issue != nil && event.Issue.PullRequest != nil:
		r.PullRequest, r.Fork = event.Issue.Number, true // a comment's event does not say whose the code is
	case event.Issue == nil:
		r.Fork = r.Privileged()
	}
	return r
}

// Privileged reports whether the event gives the repository's secrets even to a fork's run.
func (r Run) Privileged() bool {
	return slices.Contains([]string{"pull_request_target", "workflow_run", "issue_comment"}, r.Event)
}

// Origin returns what a pause must store, for a later step to finish this one's reports. It
// is nil outside GitHub.
func (r Run) Origin(s Subject) *report.Origin {
	if r.Repository == "" || r.Commit == "" {
		return nil
	}
	return &report.Origin{Repository: r.Owner + "/" + r.Repository, Commit: r.Commit, PullRequest: r.PullRequest, Step: s.ID}
}

// Close has Finish also end the reports of the deploy whose pause, which may be nil, this step
// has ended. It returns the topics that this adds. The names are this step's own, as the
// cluster must not be able to say which status is set.
func (r *Reporter) Close(pause *report.Pause) (topics []Topic) {
	if pause == nil || pause.Origin == nil || r.api == nil || !strings.EqualFold(pause.Origin.Repository, r.run.Owner+"/"+r.run.Repository) {
		return nil
	}
	origin := pause.Origin
	deploy := &Reporter{run: r.run, options: r.options, subject: r.subject, api: r.api}
	deploy.run.Commit, deploy.run.PullRequest, deploy.subject.Command, deploy.subject.ID = origin.Commit, origin.PullRequest, "deploy", origin.Step
	deploy.addChannels()

	sameCommit := origin.Commit == r.run.Commit
	if sameCommit {
		r.run.PullRequest = cmp.Or(r.run.PullRequest, origin.PullRequest)
	}
	for _, c := range deploy.channels {
		finish := c.finish
		c.name, c.finish = c.name+" of the paused deploy", func(ctx context.Context, result Result) error { return finish(ctx, r.forOrigin(pause, result)) }
		samePlace := map[string]bool{
			pullRequests: sameCommit || origin.PullRequest != 0 && origin.PullRequest == r.run.PullRequest,
			statuses:     sameCommit && deploy.name() == r.name(),
		}
		if !samePlace[c.permission] { // where it is, this step's own word is the last
			r.channels, topics = append(r.channels, c), append(topics, c.topic)
		}
	}
	return topics
}

// forOrigin returns how the paused deploy has ended. Only `promote` and `abort` are about that.
func (r *Reporter) forOrigin(pause *report.Pause, result Result) Result {
	if r.subject.Command == "promote" || r.subject.Command == "abort" {
		return result
	}
	return Result{Report: report.Report{
		Outcome: report.RolledBack, Release: result.Release, Namespace: result.Namespace,
		Summary: fmt.Sprintf("Revision %d was never promoted: a later %s ended its pause", pause.Revision, r.subject.Command),
	}}
}
