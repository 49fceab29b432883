package github

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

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
