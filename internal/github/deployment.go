package github

import (
	"context"
	"encoding/json"
	"math"

	gh "github.com/google/go-github/v60/github"
)

// deploymentPayload tells whose a deployment is.
type deploymentPayload struct {
	Step string `json:"step"`
	// Cluster is the cluster-name input. A deployment without one may be any cluster's.
	Cluster string `json:"cluster,omitempty"`
}

func payloadOf(d *gh.Deployment) (payload deploymentPayload) {
	_ = json.Unmarshal(d.Payload, &payload) // another program's may be anything
	return payload
}

func (r *Reporter) beginDeployment(ctx context.Context) error {
	_, err := r.setDeployment(ctx, gh.DeploymentStatusRequest{State: new("in_progress"), Description: new(underWay)})
	return err
}

func (r *Reporter) finishDeployment(ctx context.Context, result Result) error {
	state := result.state(r.subject.Command == "deploy")
	ours, err := r.setDeployment(ctx, gh.DeploymentStatusRequest{State: &state, Description: new(result.description()), EnvironmentURL: optional(result.URL)})
	if err != nil || state != "success" {
		return err
	}
	return r.retireBefore(ctx, ours.GetID(), "A later deployment has taken its place")
}

// setDeployment gives the step's deployment a status, and first makes it if there is none yet.
func (r *Reporter) setDeployment(ctx context.Context, status gh.DeploymentStatusRequest) (*gh.Deployment, error) {
	ours, err := find(r.deployments(ctx, r.run.Commit), func(d *gh.Deployment) bool { return payloadOf(d).Step == r.subject.ID })
	if ours == nil && err == nil {
		ours, _, err = r.api.Repositories.CreateDeployment(ctx, r.run.Owner, r.run.Repository, &gh.DeploymentRequest{
			Ref: &r.run.Commit, Task: new(r.task()), Environment: &r.options.Environment,
			Payload: deploymentPayload{Step: r.subject.ID, Cluster: r.subject.ClusterName},
			// By default GitHub would merge into the branch, and wait for our own pending status.
			AutoMerge: new(false), RequiredContexts: &[]string{},
		})
	}
	if err != nil {
		return nil, err
	}
	return ours, r.addDeploymentStatus(ctx, ours, status)
}

// retireDeployment marks the deployment that was in service as gone, after an uninstall.
func (r *Reporter) retireDeployment(ctx context.Context, result Result) error {
	if !result.Succeeded() {
		return nil
	}
	return r.retireBefore(ctx, math.MaxInt64, result.description())
}

// retireBefore marks as inactive the release's successful deployments before the one with the ID,
// back to the last that is inactive already.
func (r *Reporter) retireBefore(ctx context.Context, id int64, why string) error {
	const mostFailures = 20
	newest, _, err := r.deployments(ctx, "")(gh.ListOptions{PerPage: mostFailures})
	for _, d := range newest {
		theirs, ours := payloadOf(d).Cluster, r.subject.ClusterName
		if d.GetID() >= id || theirs != "" && ours != "" && theirs != ours {
			continue
		}
		states, _, err := r.api.Repositories.ListDeploymentStatuses(ctx, r.run.Owner, r.run.Repository, d.GetID(), &gh.ListOptions{PerPage: 1})
		if err != nil || len(states) > 0 && states[0].GetState() == "inactive" {
			return err
		}
		if len(states) > 0 && states[0].GetState() == "success" {
			if err := r.addDeploymentStatus(ctx, d, gh.DeploymentStatusRequest{State: new("inactive"), Description: &why}); err != nil {
				return err
			}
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
	// By default a success would retire the deployments of every other release in the environment.
	status.AutoInactive = new(false)
	_, _, err := r.api.Repositories.CreateDeploymentStatus(ctx, r.run.Owner, r.run.Repository, d.GetID(), &status)
	return err
}
