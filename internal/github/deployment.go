package github

import (
	"context"
	"encoding/json"

	gh "github.com/google/go-github/v60/github"
)

// deploymentPayload tells whose a deployment is.
type deploymentPayload struct {
	Step string `json:"step"`
}

func (r *Reporter) beginDeployment(ctx context.Context) error {
	return r.setDeployment(ctx, gh.DeploymentStatusRequest{State: new("in_progress"), Description: new(underWay)})
}

func (r *Reporter) finishDeployment(ctx context.Context, result Result) error {
	return r.setDeployment(ctx, gh.DeploymentStatusRequest{
		State: new(result.state(r.subject.Command == "deploy")), Description: new(result.description()), EnvironmentURL: optional(result.URL),
	})
}

// setDeployment gives the step's deployment a status, and first makes it if there is none yet.
func (r *Reporter) setDeployment(ctx context.Context, status gh.DeploymentStatusRequest) error {
	ours, err := find(r.deployments(ctx, r.run.Commit), func(d *gh.Deployment) bool {
		var payload deploymentPayload
		return json.Unmarshal(d.Payload, &payload) == nil && payload.Step == r.subject.ID
	})
	if ours == nil && err == nil {
		ours, _, err = r.api.Repositories.CreateDeployment(ctx, r.run.Owner, r.run.Repository, &gh.DeploymentRequest{
			Ref: &r.run.Commit, Task: new(r.task()), Environment: &r.options.Environment, Payload: deploymentPayload{Step: r.subject.ID},
			// By default GitHub would merge into the branch, and wait for our own pending status.
			AutoMerge: new(false), RequiredContexts: &[]string{},
		})
	}
	if err != nil {
		return err
	}
	return r.addDeploymentStatus(ctx, ours, status)
}

// retireDeployment marks the deployment that was in service as gone, after an uninstall.
func (r *Reporter) retireDeployment(ctx context.Context, result Result) error {
	const mostFailures = 20
	if result.ExitCode() != 0 {
		return nil
	}
	newest, _, err := r.deployments(ctx, "")(gh.ListOptions{PerPage: mostFailures})
	for _, d := range newest {
		states, _, err := r.api.Repositories.ListDeploymentStatuses(ctx, r.run.Owner, r.run.Repository, d.GetID(), &gh.ListOptions{PerPage: 1})
		switch {
		case err != nil, len(states) > 0 && states[0].GetState() == "inactive":
			return err
		case len(states) > 0 && states[0].GetState() == "success":
			return r.addDeploymentStatus(ctx, d, gh.DeploymentStatusRequest{State: new("inactive"), Description: new(result.description())})
		}
	}
	return err
}

// deployments lists those of the release, newest first: all, or those of one commit.
func (r *Reporter) deployments(ctx context.Context, commit string) func(gh.ListOptions) ([]*gh.Deployment, *gh.Response, error) {
	return func(page gh.ListOptions) ([]*gh.Deployment, *gh.Response, error) {
		return r.api.Repositories.ListDeployments(ctx, r.run.Owner, r.run.Repository,
			&gh.DeploymentsListOptions{SHA: commit, Task: r.task(), Environment: r.options.Environment, ListOptions: page})
	}
}

func (r *Reporter) task() string { return "deploy:" + r.subject.Namespace + "/" + r.subject.Release }

func (r *Reporter) addDeploymentStatus(ctx context.Context, d *gh.Deployment, status gh.DeploymentStatusRequest) error {
	status.LogURL = r.link()
	_, _, err := r.api.Repositories.CreateDeploymentStatus(ctx, r.run.Owner, r.run.Repository, d.GetID(), &status)
	return err
}
