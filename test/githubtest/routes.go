package githubtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	gh "github.com/google/go-github/v60/github"
)

// Check is a check run, with all the annotations that it has been sent.
type Check struct {
	gh.CheckRun

	Annotations []*gh.CheckRunAnnotation `json:"-"`
}

// Deployment is one with its statuses, oldest first.
type Deployment struct {
	gh.Deployment

	Statuses []*gh.DeploymentStatusRequest `json:"-"`
}

var (
	notFound = refusal{http.StatusNotFound, "Not Found"}
	comments = fmt.Sprintf("/REPO/issues/%d/comments", PullRequest)
)

var routes = map[string]route{
	"GET /user": {handle: func(s *State, _ request) any {
		if s.User == Bot {
			return forbidden
		}
		return s.User
	}},
	"GET /REPO/commits/{commit}/pulls":      {"pull-requests", func(s *State, r request) any { return page(r, s.Pulls) }},
	"GET " + comments:                       {"pull-requests", func(s *State, r request) any { return page(r, s.Comments) }},
	"POST " + comments:                      {"pull-requests", with(createComment)},
	"PATCH /REPO/issues/comments/{id}":      {"pull-requests", with(editComment)},
	"POST /REPO/statuses/{commit}":          {"statuses", with(createStatus)},
	"GET /REPO/commits/{commit}/check-runs": {"checks", listChecks},
	"POST /REPO/check-runs":                 {"checks", with(createCheck)},
	"PATCH /REPO/check-runs/{id}":           {"checks", with(updateCheck)},
	"GET /REPO/deployments":                 {"deployments", listDeployments},
	"POST /REPO/deployments":                {"deployments", with(createDeployment)},
	"GET /REPO/deployments/{id}/statuses":   {"deployments", listDeploymentStatuses},
	"POST /REPO/deployments/{id}/statuses":  {"deployments", with(createDeploymentStatus)},
}

// Say adds a comment to the pull request.
func (s *State) Say(author *gh.User, body string) *gh.IssueComment {
	s.Comments = append(s.Comments, &gh.IssueComment{ID: new(int64(len(s.Comments) + 1)), User: author, Body: &body})
	return s.Comments[len(s.Comments)-1]
}

func longComment(c *gh.IssueComment) bool { return utf8.RuneCountInString(c.GetBody()) > 65_536 }

func createComment(s *State, _ request, c *gh.IssueComment) any {
	if longComment(c) {
		return invalid("Body is too long (maximum is 65536 characters)")
	}
	return s.Say(s.User, c.GetBody())
}

// editComment allows any author's, as GitHub does for whoever may write.
func editComment(s *State, r request, edit *gh.IssueComment) any {
	c := numbered(r, s.Comments)
	switch {
	case c == nil:
		return notFound
	case longComment(edit):
		return invalid("Body is too long (maximum is 65536 characters)")
	}
	c.Body = edit.Body
	return c
}

func badDescription(text string) bool {
	return utf8.RuneCountInString(text) > 140 || strings.ContainsFunc(text, func(r rune) bool { return utf8.RuneLen(r) > 3 })
}

func createStatus(s *State, r request, status *gh.RepoStatus) any {
	commit := r.PathValue("commit")
	switch {
	case !slices.Contains([]string{"pending", "success", "failure", "error"}, status.GetState()):
		return invalid("state is not included in the list")
	case badDescription(status.GetDescription()):
		return invalid("description is too long, or has 4-byte Unicode")
	case len(s.Statuses[commit]) >= 1000:
		return invalid("This SHA and context has reached the maximum number of statuses")
	}
	s.Statuses[commit] = append(s.Statuses[commit], status)
	return status
}

func listChecks(s *State, r request) any {
	found := slices.DeleteFunc(slices.Clone(s.Checks), func(c *Check) bool {
		return c.GetHeadSHA() != r.PathValue("commit") || c.GetName() != r.FormValue("check_name")
	})
	return map[string]any{"total_count": len(found), "check_runs": page(r, found)}
}

func createCheck(s *State, _ request, o *gh.CreateCheckRunOptions) any {
	switch {
	case s.User != Bot:
		return refusal{http.StatusForbidden, "You must authenticate via a GitHub App."}
	case o.Name == "" || !isCommit(o.HeadSHA):
		return invalid("name and head_sha are required")
	}
	c := &Check{CheckRun: gh.CheckRun{ID: new(int64(len(s.Checks) + 1)), Name: &o.Name, HeadSHA: &o.HeadSHA, ExternalID: o.ExternalID, Status: o.Status}}
	s.Checks = append(s.Checks, c)
	return c
}

func updateCheck(s *State, r request, o *gh.UpdateCheckRunOptions) any {
	c := numbered(r, s.Checks)
	switch {
	case c == nil:
		return notFound
	case o.Name == "" || o.Output.GetTitle() == "" || o.Output.GetSummary() == "":
		return invalid("name, title and summary are required")
	case !slices.Contains([]string{"success", "failure", "cancelled", "neutral", "action_required"}, o.GetConclusion()):
		return invalid("conclusion is not included in the list")
	case len(o.Output.GetSummary()) > 65_535 || len(o.Output.GetText()) > 65_535 || len(o.Output.Annotations) > 50:
		return invalid("Only 65535 bytes and 50 annotations are allowed")
	case slices.ContainsFunc(o.Output.Annotations, func(a *gh.CheckRunAnnotation) bool { return a.GetPath() == "" || a.GetStartLine() < 1 }):
		return invalid("An annotation needs a path and a line")
	}
	c.Annotations = append(c.Annotations, o.Output.Annotations...)
	c.Name, c.Status, c.Conclusion = &o.Name, o.Status, o.Conclusion
	c.Output = &gh.CheckRunOutput{Title: o.Output.Title, Summary: o.Output.Summary, AnnotationsCount: new(len(c.Annotations))}
	return c
}

func listDeployments(s *State, r request) any {
	found := slices.DeleteFunc(slices.Clone(s.Deployments), func(d *Deployment) bool {
		differs := func(filter, value string) bool { return r.FormValue(filter) != "" && r.FormValue(filter) != value }
		return differs("sha", d.GetSHA()) || differs("task", d.GetTask()) || differs("environment", d.GetEnvironment())
	})
	slices.Reverse(found)
	return page(r, found)
}

func createDeployment(s *State, _ request, o *gh.DeploymentRequest) any {
	switch {
	case !isCommit(o.GetRef()):
		return invalid("No ref found for: " + o.GetRef())
	case o.AutoMerge == nil || *o.AutoMerge:
		return refusal{http.StatusAccepted, "Auto-merged main into the branch on deployment."}
	case o.RequiredContexts == nil:
		return refusal{http.StatusConflict, "Commit status checks failed"}
	}
	payload, _ := json.Marshal(o.Payload)
	d := &Deployment{Deployment: gh.Deployment{ID: new(int64(len(s.Deployments) + 1)), SHA: o.Ref, Task: o.Task, Environment: o.Environment, Payload: payload}}
	s.Deployments = append(s.Deployments, d)
	return d
}

func listDeploymentStatuses(s *State, r request) any {
	d := numbered(r, s.Deployments)
	if d == nil {
		return notFound
	}
	newest := slices.Clone(d.Statuses)
	slices.Reverse(newest)
	return page(r, newest)
}

func createDeploymentStatus(s *State, r request, status *gh.DeploymentStatusRequest) any {
	d := numbered(r, s.Deployments)
	switch {
	case d == nil:
		return notFound
	case !slices.Contains([]string{"pending", "in_progress", "success", "failure", "error", "inactive"}, status.GetState()) || badDescription(status.GetDescription()):
		return invalid("Validation Failed")
	}
	if status.GetState() == "success" && (status.AutoInactive == nil || *status.AutoInactive) {
		for _, earlier := range s.Deployments[:d.GetID()-1] {
			if n := len(earlier.Statuses); earlier.GetEnvironment() == d.GetEnvironment() && n > 0 && earlier.Statuses[n-1].GetState() == "success" {
				earlier.Statuses = append(earlier.Statuses, &gh.DeploymentStatusRequest{State: new("inactive")})
			}
		}
	}
	d.Statuses = append(d.Statuses, status)
	return status
}
