package undo

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// job is a Job, or a Pod that runs to an end, of a revision that is being rolled back.
type job struct {
	manifest.Resource

	// earlier is the UID of the Job that this one was to take the place of, or "".
	earlier types.UID
	// unwatched is set if the Job may have run and gone before this process looked.
	unwatched bool
	// found has no State unless the Job may have done some work.
	found report.Job
}

func newJob(resource manifest.Resource, revision *release.Revision) *job {
	return &job{Resource: resource, found: report.Job{Resource: resource.Key().String(), Source: resource.Source, Revision: revision.Number}}
}

func runsToAnEnd(r manifest.Resource) bool {
	policy := manifest.SpecField(r.Unstructured, "restartPolicy")
	return r.Key().Is(manifest.Job) || r.Key().Is(manifest.Pod) && (policy == "Never" || policy == "OnFailure")
}

// jobsOfFailed lists the Jobs that the failed revision was to start.
func (u *rollback) jobsOfFailed() (jobs []*job) {
	fromAnotherRun := u.Inherited
	u.Report.Update(func(r *report.Report) { fromAnotherRun = fromAnotherRun || r.EndedPause != nil })
	before := manifest.Index(u.restored.Objects())
	for _, resource := range lists.Filter(u.Failed.Resources, runsToAnEnd) {
		key, j := resource.Key(), newJob(resource, u.Failed)
		for _, rerun := range u.Journal.Rerun {
			if rerun.Key == key {
				j.earlier = rerun.UID
			}
		}
		j.unwatched = fromAnotherRun && manifest.SpecField(j.Unstructured, "ttlSecondsAfterFinished") != nil
		resumed := suspended(before[key]) && !suspended(resource)
		if !u.spared[key] && (j.earlier != "" || resumed || slices.Contains(u.Journal.Created, key)) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// leaveWork puts in the report what the failed revision's Jobs have done. Of another process's
// hooks, it warns of those that come before any write.
func (u *rollback) leaveWork() {
	jobs := workOf(u.jobs)
	u.leave(lists.Map(jobs, report.Job.Left)...)
	u.Report.Update(func(r *report.Report) { r.Jobs = append(r.Jobs, jobs...) })
	if !u.Inherited {
		return
	}
	event := manifest.Event(strings.Replace(u.Failed.Status(), "pending-", "pre-", 1))
	for _, hook := range lists.Filter(manifest.HooksFor(u.Failed.Hooks, event), manifest.Hook.Runs) {
		u.Report.Warn("a rollback does not undo whatever hook %s did for revision %d", hook.Key(), u.Failed.Number)
	}
}

func suspended(job manifest.Resource) bool {
	return job.Unstructured != nil && manifest.SpecField(job.Unstructured, "suspend") == true
}

// JobsSince tells what the Jobs that a finished revision has added or changed since an earlier
// one have done. It writes nothing.
func JobsSince(ctx context.Context, c *cluster.Client, earlier, latest *release.Revision) []report.Job {
	var jobs []*job
	before := manifest.Index(earlier.Resources)
	for _, resource := range lists.Filter(latest.Resources, runsToAnEnd) {
		if was, known := before[resource.Key()]; !known || !reflect.DeepEqual(was.Object["spec"], resource.Object["spec"]) {
			j := newJob(resource, latest)
			j.unwatched = true
			jobs = append(jobs, j)
		}
	}
	lookAtJobs(ctx, c, jobs)
	return workOf(jobs)
}

// lookAtJobs brings what is known of the Jobs up to date.
func lookAtJobs(ctx context.Context, c *cluster.Client, jobs []*job) {
	// A cancelled run needs its time for writing the objects back.
	ctx, cancel := cluster.Outlast(ctx, func(error) time.Duration { return time.Second })
	defer cancel()
	_ = cluster.Each(ctx, jobs, func(_ int, j *job) error {
		j.look(ctx, c)
		return nil
	})
}

// workOf returns the Jobs that may have done some work.
func workOf(jobs []*job) []report.Job {
	found := lists.Map(jobs, func(j *job) report.Job { return j.found })
	return lists.Filter(found, func(j report.Job) bool { return j.State != "" })
}

func (j *job) look(ctx context.Context, c *cluster.Client) {
	if j.found.State == report.JobCompleted || j.found.State == report.JobFailed {
		return
	}
	s, err := c.Look(ctx, j.Key())
	if err != nil || s.Object == nil {
		if j.found.State == "" && (err != nil || j.unwatched) {
			j.found.State = report.JobUnknown
		}
		return
	}
	if s.Object.GetUID() == j.earlier {
		return
	}
	// How a pod ends once it has been deleted says nothing about its work, and the watch may not show the deletion yet.
	if j.found.State != "" {
		if live, _ := c.Get(ctx, j.Key()); live == nil || live.GetDeletionTimestamp() != nil {
			return
		}
	}
	v := readiness.JudgeRun(s)
	j.found.State = stateOf(s, v)
	if j.found.State != "" && v.Pod != "" && !s.Deleted {
		j.found.Log = cmp.Or(c.Log(ctx, manifest.NewKey(manifest.Pod, j.GetNamespace(), v.Pod), "", jobLogLines), j.found.Log)
	}
}

// jobLogLines is how much of a Job's log is kept: as much as of a hook's.
const jobLogLines = 200

// stateOf returns "" for a Job that has not started any container.
func stateOf(s readiness.Subject, v readiness.Verdict) report.JobState {
	started := slices.ContainsFunc(s.Pods, hasStarted)
	switch o := s.Object.(type) {
	case *corev1.Pod:
		started = hasStarted(o)
	case *batchv1.Job: // its pods may have gone
		started = started || o.Status.Succeeded+o.Status.Failed > 0
	}
	switch {
	case v.State == readiness.Ready:
		return report.JobCompleted
	case !started:
		return ""
	case v.State == readiness.Failed && !v.Mendable:
		return report.JobFailed
	}
	return report.JobRunning
}

func hasStarted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
	})
}
