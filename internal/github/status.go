package github

import (
	"context"

	gh "github.com/google/go-github/v60/github"
)

const underWay = "Under way"

func (r *Reporter) beginStatus(ctx context.Context) error {
	return r.setStatus(ctx, "pending", underWay)
}

func (r *Reporter) finishStatus(ctx context.Context, result Result) error {
	return r.setStatus(ctx, r.stateOf(result), result.description())
}

func (r *Reporter) setStatus(ctx context.Context, state, description string) error {
	_, _, err := r.api.Repositories.CreateStatus(ctx, r.run.Owner, r.run.Repository, r.run.Commit,
		&gh.RepoStatus{Context: new(r.name()), State: &state, Description: &description, TargetURL: r.link()})
	return err
}
