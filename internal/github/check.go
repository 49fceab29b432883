package github

import (
	"context"
	"net/http"

	gh "github.com/google/go-github/v60/github"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func (r *Reporter) beginCheck(ctx context.Context) error {
	_, err := r.openCheck(ctx)
	if r.needsStatus(err) {
		return r.beginStatus(ctx)
	}
	return err
}

func (r *Reporter) finishCheck(ctx context.Context, result Result) error {
	check, err := r.openCheck(ctx)
	if r.needsStatus(err) && (r.standIn == "" || r.finishStatus(ctx, result) == nil) {
		return nil // the status is set, or is a later step's
	}
	if err != nil {
		return err
	}
	conclusion := "failure"
	switch state := r.stateOf(result); {
	case state == "success":
		conclusion = "success"
	case state == "pending":
		conclusion = "action_required" // one left in progress would go stale after two weeks
	case result.Because(report.Cancelled):
		conclusion = "cancelled"
	}
	output := &gh.CheckRunOutput{Title: new(result.description()), Summary: new(r.body(result))}
	if check.GetOutput().GetAnnotationsCount() == 0 { // an update adds to those that it has
		output.Annotations = checkAnnotations(result.Annotations)
	}
	_, _, err = r.api.Checks.UpdateCheckRun(ctx, r.run.Owner, r.run.Repository, check.GetID(),
		gh.UpdateCheckRunOptions{Name: r.name(), Status: new("completed"), Conclusion: &conclusion, Output: output})
	return err
}

// needsStatus reports whether a commit status must stand in for the check run, which only
// an App's token can make.
func (r *Reporter) needsStatus(err error) bool {
	return !r.options.Status && statusOf(err) == http.StatusForbidden && !retryable(err)
}

// openCheck returns the step's check run, which it makes if there is none yet.
func (r *Reporter) openCheck(ctx context.Context) (*gh.CheckRun, error) {
	check, err := find(func(page gh.ListOptions) ([]*gh.CheckRun, *gh.Response, error) {
		list, response, err := r.api.Checks.ListCheckRunsForRef(ctx, r.run.Owner, r.run.Repository, r.run.Commit,
			&gh.ListCheckRunsOptions{CheckName: new(r.name()), Filter: new("all"), ListOptions: page})
		if err != nil {
			return nil, nil, err
		}
		return list.CheckRuns, response, nil
	}, func(c *gh.CheckRun) bool { return c.GetExternalID() == r.subject.ID })
	if check == nil && err == nil {
		check, _, err = r.api.Checks.CreateCheckRun(ctx, r.run.Owner, r.run.Repository,
			gh.CreateCheckRunOptions{Name: r.name(), HeadSHA: r.run.Commit, ExternalID: &r.subject.ID, Status: new("in_progress")})
	}
	return check, err
}

func checkAnnotations(annotations []Annotation) []*gh.CheckRunAnnotation {
	inFiles := lists.Filter(annotations, func(a Annotation) bool { return a.File != "" })
	return lists.Map(inFiles, func(a Annotation) *gh.CheckRunAnnotation {
		line := max(a.Line, 1)
		return &gh.CheckRunAnnotation{Path: &a.File, StartLine: &line, EndLine: &line, AnnotationLevel: new("failure"), Title: &a.Title, Message: &a.Message}
	})
}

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
