// Package deploy is one run of a command, from the lock to the verdict.
package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/shared"
)

// Target says which release a command works on, and how patiently.
type Target struct {
	Env     *release.Env
	Release string
	// namespace, if set, is used in place of the environment's.
	namespace string
	// Holder describes this run to one that waits for its lock.
	Holder      string
	Timeout     time.Duration
	LockTimeout time.Duration
	NoHooks     bool
	HistoryMax  int
	// Claim, if set, is told of each revision before the run writes it or rolls it back, so
	// that someone else can finish the work if the run dies.
	Claim func(Claim)
	// Origin, if set, is stored with a pause, so that whoever ends that can tell GitHub.
	Origin *report.Origin
}

// Claim names a revision that a run has made its own.
type Claim struct {
	Namespace string `json:"namespace"`
	Release   string `json:"release"`
	Revision  int    `json:"revision"`
	// Keep is set if the revision is to stay as it is when it fails.
	Keep bool `json:"keep,omitempty"`
	// Ends is the pause that the run has ended, or is about to.
	Ends *report.Pause `json:"ends,omitempty"`
}

// run is what every command needs in order to work on a release.
type run struct {
	Target

	report  *report.Recorder
	cluster *cluster.Client
	release *release.Release
	tag     string
	// edits is nil until the run has begun a revision.
	edits *edits
	// ended is the pause that the run ends, if any.
	ended *report.Pause

	lock *cluster.Lock
	// waited is set if another run had the lock first.
	waited bool
	// stop ends the run's context if it may write no more.
	stop context.CancelCauseFunc
	// unguard ends the guard over its revision.
	unguard func()
}

// connect returns a run, and the context to use with it. The caller must close it.
func connect(ctx context.Context, target Target, recorder *report.Recorder) (context.Context, *run, error) {
	config, err := target.Env.RESTConfig()
	if err != nil {
		return ctx, nil, err
	}
	recorder.Secrets.Add(release.Credentials(config)...)
	r := &run{Target: target, report: recorder, unguard: func() {}}
	r.cluster, err = cluster.Connect(ctx, config, recorder)
	if err != nil {
		return ctx, nil, err
	}
	if r.release, err = target.Env.Open(r.cluster, cmp.Or(target.namespace, target.Env.Namespace()), target.Release, recorder); err != nil {
		r.cluster.Close()
		return ctx, nil, err
	}
	r.tag = manifest.Tag(r.release.Namespace, r.release.Name)
	ctx, r.stop = context.WithCancelCause(ctx)
	return ctx, r, nil
}

func (r *run) close(ctx context.Context) {
	if r.lock != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if err := r.lock.Release(ctx); err != nil {
			r.report.Warn("the lock was not released, so the next run waits until it expires: %v", err)
		}
	}
	r.stop(nil)
	r.cluster.Close()
}

// lockedHistory takes the lock, and reads the history. That is empty if the namespace is missing.
func (r *run) lockedHistory(ctx context.Context) (history release.History, err error) {
	if err = r.takeLock(ctx); err == nil {
		history, err = r.readHistory()
	}
	if apierrors.IsNotFound(err) {
		return history, nil
	}
	return history, err
}

// takeLock returns an error that apierrors.IsNotFound knows if the namespace
// does not exist.
func (r *run) takeLock(ctx context.Context) (err error) {
	r.lock, err = r.cluster.Lock(ctx, cluster.LockRequest{
		Namespace: r.release.Namespace, Release: r.release.Name,
		Holder: r.Holder, Timeout: r.LockTimeout, Lost: r.stop,
		Waiting: func(holder string) {
			r.waited = true
			r.report.Waiting("the release is locked by " + holder)
		},
	})
	return r.allLacks(ctx, err, r.ownRights())
}

func (r *run) claim(revision *release.Revision, keep bool) {
	if r.Claim != nil {
		r.Claim(Claim{Namespace: r.release.Namespace, Release: r.release.Name, Revision: revision.Number, Keep: keep, Ends: r.ended})
	}
}

func (r *run) hooksOf(revision *release.Revision) hooks.Runner {
	return hooks.Runner{Cluster: r.cluster, Revision: revision, Report: r.report, Timeout: r.Timeout, Tag: r.tag}
}

// runHooks runs the hooks of an event unless --no-hooks is set, and returns
// those that it began.
func (r *run) runHooks(ctx context.Context, revision *release.Revision, event manifest.Event) (begun []manifest.Hook, err error) {
	if r.NoHooks {
		return nil, nil
	}
	r.edits.excusing(ctx, manifest.HooksFor(revision.Hooks, event), func() { begun, err = r.hooksOf(revision).Run(ctx, event) })
	return begun, err
}

func (r *run) driver() rollout.Driver {
	return rollout.Driver{Cluster: r.cluster, Release: r.release, Report: r.report, Timeout: r.Timeout, Tag: r.tag}
}

// everything returns the revision's resources and hooks.
func everything(revision *release.Revision) []manifest.Resource {
	if revision == nil {
		return nil
	}
	all := append([]manifest.Resource{}, revision.Resources...)
	for _, hook := range revision.Hooks {
		all = append(all, hook.Resource)
	}
	return all
}

// abortCommand is the command line that undoes this release's unfinished rollout.
func (r *run) abortCommand() string { return r.command("abort") }

func (r *run) command(verb string) string { return CommandAt(r.place(), verb) }

// CommandAt is the command line that does something to a release, for advice.
func CommandAt(place shared.Place, verb string) string {
	line := fmt.Sprintf("progressive-helm %s %s --namespace %s", verb, place.Name, place.Namespace)
	if driver := os.Getenv("HELM_DRIVER"); driver == "configmap" || driver == "configmaps" || driver == "sql" {
		return "HELM_DRIVER=" + driver + " " + line
	}
	return line
}

func (r *run) place() shared.Place {
	return shared.Place{Namespace: r.release.Namespace, Name: r.release.Name}
}

// causeOf classifies the error with which some work under ctx ended.
func causeOf(ctx context.Context, err error) *report.Cause {
	if stopped(ctx) {
		err = context.Cause(ctx) // whatever else has failed since has failed for that
	}
	if cause, known := errors.AsType[*report.Cause](err); known {
		return cause
	}
	switch {
	case ctx.Err() != nil:
		return report.CauseOf(context.Cause(ctx), report.Cancelled)
	case apierrors.IsUnauthorized(err):
		return cluster.Expired(err)
	case overQuota(err):
		return report.CauseOf(err, report.NoAccess).Try("raise the namespace's quota, or ask for less")
	case apierrors.IsForbidden(err):
		return report.CauseOf(err, report.NoAccess).Try("grant the permission, or lift the policy, that the message names")
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return report.CauseOf(err, report.Rejected)
	}
	return report.CauseOf(err, report.APIError)
}

// advise adds a remedy to a failure that the release itself has caused.
func advise(err error, format string, args ...any) {
	if cause, ok := errors.AsType[*report.Cause](err); ok && cause.Resource != "" {
		cause.Try(format, args...)
	}
}

// next says in the report what the user should do now.
func (r *run) next(format string, args ...any) {
	r.report.Update(func(rep *report.Report) { rep.Next = fmt.Sprintf(format, args...) })
}

// unended returns the outcome of work that has got only part of the way.
func unended(cause *report.Cause) report.Outcome {
	if cause.Code == report.Cancelled {
		return report.Interrupted
	}
	return report.Failed
}
