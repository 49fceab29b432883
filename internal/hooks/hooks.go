// Package hooks runs a release's hooks by Helm's rules, and its tests too,
// steered at the pods that are to be tested.
package hooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// logLines is how much of a hook's or test's log is kept.
const logLines = 200

// Runner runs the hooks of one revision, and records their results in the revision.
type Runner struct {
	Cluster  *cluster.Client
	Revision *release.Revision
	Report   *report.Recorder
	// Timeout is the whole time for one hook or test, unless it has its own.
	Timeout time.Duration
	// Retries is how often a failed test is run again.
	Retries int
	// Tag marks the copies of tests that the runner makes.
	Tag string
}

// Run runs the hooks of an event, one at a time, until one fails. It returns
// the hooks that it began.
func (r Runner) Run(ctx context.Context, event manifest.Event) (begun []manifest.Hook, err error) {
	hooks := manifest.HooksFor(r.Revision.Hooks, event)
	if len(hooks) > 0 {
		r.Report.Heading("Hooks: %s", event)
	}
	err = r.inOrder(ctx, hooks, func(i int) error {
		begun = append(begun, hooks[i])
		return r.runHook(ctx, hooks[i], event)
	})
	return begun, err
}

// inOrder runs the hooks by their position, and applies the delete policies that
// depend on the result. A hook that passed is deleted only at the end, as later
// hooks may use it.
func (r Runner) inOrder(ctx context.Context, hooks []manifest.Hook, run func(i int) error) (err error) {
	var toDelete []manifest.Hook
	for i, hook := range hooks {
		started := time.Now()
		err = run(i)
		r.Revision.RecordRun(hook, started, err == nil)
		if hook.DeletedAfter(err == nil) && !isNameConflict(err) {
			toDelete = append(toDelete, hook)
		}
		if err != nil {
			break
		}
	}
	for _, hook := range slices.Backward(toDelete) {
		r.discard(ctx, hook.Key())
	}
	return err
}

// discard deletes a hook, and only warns if that fails: a hook that lingers is no reason to undo a release that works.
func (r Runner) discard(ctx context.Context, key manifest.Key) {
	if err := r.remove(ctx, key); err != nil && ctx.Err() == nil {
		r.Report.Warn("hook %s was not deleted: %v", key, err)
	}
}

func (r Runner) remove(ctx context.Context, key manifest.Key) error {
	if err := r.Cluster.Delete(ctx, key); err != nil {
		return err
	}
	return r.Cluster.AwaitGone(ctx, r.Timeout, key)
}

func (r Runner) runHook(ctx context.Context, hook manifest.Hook, event manifest.Event) error {
	if hook.DeletedOn(manifest.BeforeCreation) {
		if err := r.remove(ctx, hook.Key()); err != nil {
			return fmt.Errorf("replacing hook %s: %w", hook.Key(), err)
		}
	}
	e, err := r.execute(ctx, hook.Resource)
	if err != nil && !isKnownCRD(hook, err) {
		return notStarted(ctx, report.HookFailed, fmt.Sprintf("%s hook", event), hook, err)
	}
	if !e.passed() {
		r.Report.Bad("%s failed after %s", hook.Key(), e.span.Took())
		return r.explain(ctx, report.HookFailed, fmt.Sprintf("%s hook %s failed", event, hook.Key()), hook, e)
	}
	r.Report.Good("%s (%s)", hook.Key(), e.span.Took())
	if slices.Contains(hook.Print, manifest.OnSuccess) && e.log != "" {
		r.Report.Quote(e.log)
	}
	return nil
}

// isKnownCRD reports whether a hook failed only because it is a CRD: a CRD is
// never deleted, so it already exists in every run but the first.
func isKnownCRD(hook manifest.Hook, err error) bool {
	return hook.Key().Is(manifest.CRD) && apierrors.IsAlreadyExists(err)
}

// execution is how one hook or test ended.
type execution struct {
	key     manifest.Key
	isTest  bool
	verdict readiness.Verdict
	// declared is the pod's spec in the chart, without any injected container.
	declared corev1.PodSpec
	// sidecarGrace is how long such a container is waited for, once the others have passed.
	sidecarGrace time.Duration
	// timeout is how long the hook was given, by its own annotation if ownTimeout is set.
	timeout              time.Duration
	ownTimeout, timedOut bool
	log                  string
	span                 report.Span
}

func (e execution) passed() bool { return e.verdict.State == readiness.Ready }

// exited reports whether the hook failed by a container's exit code, and not by a timeout.
func (e execution) exited() bool { return !e.timedOut && e.verdict.Container != "" }

func (e execution) pod() manifest.Key {
	return manifest.NewKey(manifest.Pod, e.key.Namespace, e.verdict.Pod)
}

func (r Runner) executionOf(hook manifest.Resource) execution {
	// A bad annotation has been refused, unless Helm stored the revision. Then the annotation is ignored.
	policy, _ := plan.PolicyOf(hook, readiness.Skip)
	e := execution{
		key: hook.Key(), verdict: readiness.Verdict{State: readiness.Ready},
		timeout: cmp.Or(policy.Timeout, r.Timeout), ownTimeout: policy.Timeout > 0,
	}
	if template := hook.Template(); template != nil {
		e.declared = template.Spec
	}
	if e.isTest = strings.Contains(hook.GetAnnotations()[manifest.HookAnnotation], string(manifest.Test)); !e.isTest {
		e.sidecarGrace = readiness.SidecarGrace // a pod of the release may be waiting for the hook to complete
	}
	return e
}

// execute creates a hook, and waits for the end of a Pod or Job and reads its log. It deletes
// one that an injected container would keep running. An error means that there is no result.
func (r Runner) execute(ctx context.Context, hook manifest.Resource) (execution, error) {
	start := time.Now()
	e := r.executionOf(hook)
	runs := e.key.Is(manifest.Pod, manifest.Job)
	if runs {
		if _, err := r.Cluster.Look(ctx, e.key); err != nil {
			return e, err
		}
	}
	created, err := r.Cluster.CreateNew(ctx, hook.Unstructured)
	if err != nil {
		return e, err
	}
	e.key = manifest.KeyOf(created)
	if e.key.Is(manifest.CRD) {
		err = r.Cluster.AwaitKinds(ctx, []manifest.Resource{{Unstructured: created}})
	}
	if runs {
		if err = r.await(ctx, &e, start); err != nil && ctx.Err() != nil {
			err = r.Cluster.Overdue(ctx, cluster.Finding{Verdict: e.verdict, Key: e.key, Source: hook.Source, Headline: e.key.String() + " had not ended"})
		}
	}
	if err == nil && e.verdict.Pod != "" {
		e.log = r.logOf(ctx, e)
	}
	e.span = report.Since(start)
	if err == nil && e.verdict.Outlived {
		r.stop(ctx, e.key)
	}
	return e, err
}

// stop deletes a hook that only an injected container keeps running, and does not wait for that container.
func (r Runner) stop(ctx context.Context, key manifest.Key) {
	r.Report.Info("deleting %s: its own containers have ended, but an injected one runs on", key)
	if err := r.Cluster.Delete(ctx, key); err != nil && ctx.Err() == nil {
		r.Report.Warn("%s was not deleted, and its injected container runs on: %v", key, err)
	}
}

// logOf leaves out the log of a container that has had no say in the verdict.
func (r Runner) logOf(ctx context.Context, e execution) string {
	if !e.verdict.Outlived {
		return r.Cluster.Log(ctx, e.pod(), "", logLines)
	}
	return strings.Join(lists.Map(manifest.Containers(e.declared), func(c corev1.Container) string { return r.Cluster.Log(ctx, e.pod(), c.Name, logLines) }), "")
}

func (r Runner) await(ctx context.Context, e *execution, start time.Time) error {
	wait := readiness.NewWait(e.timeout, start, readiness.Terms{})
	var passed time.Time
	toldLate := false
	underQuota := sync.OnceValue(func() bool { return r.Cluster.UnderQuota(ctx, e.key.Namespace) })
	return r.Cluster.Until(ctx, func() (bool, error) {
		subject, err := r.Cluster.Look(ctx, e.key)
		if err != nil {
			return false, err
		}
		subject.Declared = e.declared.Containers
		// A test's phase follows its end by about a second, for which a quota goes on counting the pod.
		if pod, ok := subject.Object.(*corev1.Pod); ok && e.isTest && readiness.Completing(pod) && !underQuota() {
			pod = pod.DeepCopy()
			pod.Status.Phase, subject.Object = corev1.PodSucceeded, pod
		}
		e.verdict = readiness.JudgeRun(subject)
		e.verdict.Progress = 0 // the timeout is for the whole run
		if e.verdict.Late && !toldLate {
			toldLate = true
			r.Report.Info("waiting for %s: %s", e.key, e.verdict.Reason)
		}
		standing := wait.Observe([]readiness.Verdict{e.verdict}, time.Now())
		e.timedOut = standing.Stalled > 0
		over := standing.State != readiness.Progressing
		if e.passed() && e.verdict.Outlived {
			passed = cmp.Or(passed, time.Now())
			over = time.Since(passed) >= e.sidecarGrace || time.Since(start) >= e.timeout
		}
		if !over {
			r.Report.Waiting(fmt.Sprintf("%s: %s", e.key, e.verdict.Brief()))
		}
		return over, nil
	})
}

func (e execution) why() string {
	if e.timedOut {
		return fmt.Sprintf("it did not end within %s: %s", e.timeout, e.verdict.Reason)
	}
	return e.verdict.Reason
}

// explain turns a failed execution into the cause of the release's failure.
func (r Runner) explain(ctx context.Context, code report.Code, what string, hook manifest.Hook, e execution) *report.Cause {
	finding := cluster.Finding{Verdict: e.verdict, Key: e.key, Source: hook.Source, Headline: what, Log: e.log}
	finding.Reason = e.why()
	if e.isTest && finding.Remedy == readiness.FixContainer {
		finding.Remedy = "fix what the test has found"
	}
	cause := r.Cluster.Explain(ctx, finding)
	cause.Code, cause.Resource, cause.Gist = code, hook.Key().String(), what
	if e.timedOut {
		cause.Try("if %s needs longer, raise %s", hook.Key(), report.TimeoutSetting(e.ownTimeout))
	}
	return cause
}

// nameConflict is the failure of a hook whose name is taken. The existing object is not
// ours to delete.
type nameConflict struct{ *report.Cause }

func (c nameConflict) Unwrap() error { return c.Cause }

func isNameConflict(err error) bool {
	_, ok := errors.AsType[nameConflict](err)
	return ok
}

func notStarted(ctx context.Context, code report.Code, what string, hook manifest.Hook, err error) error {
	if ctx.Err() != nil {
		return err
	}
	if cluster.Unreached(err) {
		return fmt.Errorf("%s %s has no result: %w", what, hook.Key(), err)
	}
	cause := &report.Cause{
		Code: code, Message: fmt.Sprintf("%s %s could not be run: %v", what, hook.Key(), err),
		Resource: hook.Key().String(), Source: hook.Source,
	}
	if apierrors.IsAlreadyExists(err) {
		return nameConflict{cause.Try("delete the existing object, or add %s to the hook's helm.sh/hook-delete-policy", manifest.BeforeCreation)}
	}
	return cause
}
