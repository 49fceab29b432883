package deploy

import (
	"context"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// keepWatch calls check whenever the cluster has news, and gives its first error to alarm.
// The function that it returns ends that, and silences a check that is under way: it may
// yet see what the run itself writes next.
func (r *run) keepWatch(ctx context.Context, check func(context.Context) error, alarm context.CancelCauseFunc) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		err := func() (err error) {
			defer report.Recover(&err)
			return r.cluster.Until(ctx, func() (bool, error) { return false, check(ctx) })
		}()
		if ctx.Err() == nil {
			alarm(err)
		}
	}()
	return cancel
}

// guard stops the run as soon as its pending revision is the latest no more. Helm knows
// nothing of the lock, and its rollback and its uninstall go ahead at any time.
func (r *run) guard(ctx context.Context, revision *release.Revision) {
	var checked uint64
	end := r.keepWatch(ctx, func(ctx context.Context) error {
		position, err := r.release.Cursor(ctx)
		if err == nil && position != checked {
			err = r.release.CheckLatest(revision)
		}
		if err == nil {
			checked = position
		} else if cluster.Stopped(err) {
			return err
		}
		return nil // what cannot be read now is read again before the revision ends
	}, r.stop)
	r.cluster.AfterOutage(func() error { return r.checkLatest(revision) })
	r.unguard = func() {
		end()
		r.cluster.AfterOutage(nil)
	}
}

// mayEnd ends the guard, and has the last word on whether the run may store its revision.
func (r *run) mayEnd(revision *release.Revision) error {
	r.unguard()
	return r.checkLatest(revision)
}

func (r *run) checkLatest(revision *release.Revision) error {
	err := r.release.CheckLatest(revision)
	if cluster.Stopped(err) {
		r.stop(err)
	}
	return err
}

// stopped reports whether the run may write no more, or cannot.
func stopped(ctx context.Context) bool { return cluster.Stopped(context.Cause(ctx)) }

// standDown ends a run that was stopped. If the lock is still its own, it takes its
// temporary objects along: a preview pod is at work on real queues.
func (r *run) standDown(ctx context.Context, revision *release.Revision) report.Outcome {
	if causeOf(ctx, context.Cause(ctx)).Code != report.Conflict {
		r.next("if `%s` shows that the rollout is still unfinished, run `%s`", r.command("status"), r.abortCommand())
		return report.Failed
	}
	r.unguard()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	r.cleanUp(ctx, release.History{}, revision)
	r.next("see `helm history` and `%s`; the next deploy ends any hold that is left on a Deployment", r.command("status"))
	return report.Failed
}
