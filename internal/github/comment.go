package github

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"sync"

	gh "github.com/google/go-github/v60/github"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// marker begins the comment on one release. Later versions must find it, so it cannot change.
func (s Subject) marker() string {
	return "<!-- progressive-helm " + digest(s.Cluster+"\n"+s.Namespace+"\n"+s.Release) + " -->"
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// comment puts the result in the pull request's one comment on the release.
func (r *Reporter) comment(ctx context.Context, result Result) error {
	if result.Outcome == report.NothingToDo {
		return nil // the comment is still true
	}
	number, err := r.pullRequest(ctx)
	if number == 0 {
		return err
	}
	ours, err := r.findComment(ctx, number)
	if err != nil {
		return err
	}
	comment := &gh.IssueComment{Body: new(r.subject.marker() + "\n" + r.body(result))}
	if ours != nil {
		if _, _, err = r.api.Issues.EditComment(ctx, r.run.Owner, r.run.Repository, ours.GetID(), comment); statusOf(err) != http.StatusNotFound {
			return err
		}
	}
	_, _, err = r.api.Issues.CreateComment(ctx, r.run.Owner, r.run.Repository, number, comment)
	return err
}

// findComment asks for the author too, as anyone can copy a marker.
func (r *Reporter) findComment(ctx context.Context, number int) (*gh.IssueComment, error) {
	var unknown error
	self := sync.OnceValue(func() *gh.User {
		user, _, err := r.api.Users.Get(ctx, "")
		if retryable(err) {
			unknown = err
		}
		return user
	})
	found, err := find(func(page gh.ListOptions) ([]*gh.IssueComment, *gh.Response, error) {
		return r.api.Issues.ListComments(ctx, r.run.Owner, r.run.Repository, number, &gh.IssueListCommentsOptions{ListOptions: page})
	}, func(c *gh.IssueComment) bool {
		switch {
		case !strings.HasPrefix(c.GetBody(), r.subject.marker()):
			return false
		case self() == nil: // an App's token, as GITHUB_TOKEN is, may not ask whose it is
			return c.GetUser().GetType() == "Bot"
		}
		return c.GetUser().GetID() == self().GetID()
	})
	if unknown != nil {
		return nil, unknown
	}
	return found, err
}

// pullRequest returns the one that the event names, or else one whose head or merge the
// commit is. It is 0 if there is none.
func (r *Reporter) pullRequest(ctx context.Context) (int, error) {
	if r.run.PullRequest != 0 {
		return r.run.PullRequest, nil
	}
	pull, err := find(func(page gh.ListOptions) ([]*gh.PullRequest, *gh.Response, error) {
		return r.api.PullRequests.ListPullRequestsWithCommit(ctx, r.run.Owner, r.run.Repository, r.run.Commit, &page)
	}, func(p *gh.PullRequest) bool {
		if p.MergedAt != nil {
			return p.GetMergeCommitSHA() == r.run.Commit
		}
		return p.GetState() == "open" && p.GetHead().GetSHA() == r.run.Commit
	})
	return pull.GetNumber(), err
}
