package hooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Nothing in the API says when the nodes have begun to route to a Service's new
// endpoint. So a test starts no sooner than routingDelay after the endpoint is
// listed (kube-proxy syncs once a second), and a test that starts within
// routingDoubt and seems not to have connected is run again once routingDoubt is over.
const (
	routingDelay = time.Second
	routingDoubt = 5 * time.Second
)

// ErrTargetGone says that a test failed because the pod under test went away,
// which is no fault of the release. The round can be run again on another pod.
var ErrTargetGone = report.Errorf(report.PodFailed, "the pod under test was deleted again and again").
	Try("find out what deletes the pod, such as an autoscaler or a node drain")

// ErrCannotStart says that the cluster will not start a test before the final run: a new pod
// has taken the last of the room, or a policy forbids the steered copy. That is no fault of the release.
var ErrCannotStart = errors.New("cannot be started")

// Round is one run of a release's tests.
type Round struct {
	// Layer and Step name the step in the report.
	Layer, Step string
	Tests       []plan.Test
	// Aims has an entry for each set of pods to test. Each test runs at all of them
	// at once. With none, the tests run just as `helm test` runs them.
	Aims []Aim
	// Configs has the copies that steered tests read in place of ConfigMaps and Secrets.
	Configs manifest.Copies
	// Pulls has the pods that have pulled images for steered tests.
	Pulls Pulls
	// Since is when the release's own Services last got new endpoints.
	Since time.Time
}

// Test runs a round, one test at a time, until one fails. If the cluster denies a test, the others
// of its weight still run, as they cannot count on it.
func (r Runner) Test(ctx context.Context, round Round) error {
	hooks := lists.Map(round.Tests, func(t plan.Test) manifest.Hook { return t.Hook })
	var last int
	err := r.inOrder(ctx, hooks, func(i int) error {
		last = i
		switch t := round.Tests[i]; {
		case !t.Runs():
			_, err := r.runAsIs(ctx, round, t.Hook)
			return err
		case len(round.Aims) == 0:
			return r.test(ctx, round, t, nil)
		default:
			return r.testAll(ctx, round, t, distinct(round.Aims, t))
		}
	})
	if !errors.Is(err, ErrCannotStart) || !errtext.Denied(err) || !round.Tests[last].Runs() {
		return err
	}
	peers := lists.Filter(round.Tests[last+1:], func(t plan.Test) bool { return t.Weight == round.Tests[last].Weight })
	if !slices.ContainsFunc(peers, plan.Test.Runs) {
		return err
	}
	helpers := lists.Filter(round.Tests[:last], func(t plan.Test) bool { return !t.Runs() })
	round.Tests = slices.Concat(helpers, peers)
	return cmp.Or(r.Test(ctx, round), err)
}

// testAll runs one test at several aims at once. A real failure at any aim
// outranks a missing result at another.
func (r Runner) testAll(ctx context.Context, round Round, t plan.Test, aims []Aim) error {
	noResult := make([]error, len(aims))
	err := cluster.Each(ctx, aims, func(i int, aim Aim) error {
		err := r.test(ctx, round, t, aim)
		if errors.Is(err, ErrTargetGone) || errors.Is(err, ErrCannotStart) {
			noResult[i], err = err, nil
		}
		return err
	})
	for i, aim := range aims {
		// There may be room for one copy at a time.
		if err == nil && len(aims) > 1 && errors.Is(noResult[i], ErrCannotStart) {
			noResult[i] = nil
			err = r.test(ctx, round, t, aim)
		}
	}
	return cmp.Or(err, cmp.Or(noResult...))
}

// test runs one test at one aim, as often as it is allowed to fail.
func (r Runner) test(ctx context.Context, round Round, t plan.Test, aim Aim) error {
	routed := aim.since(round.Since)
	if err := cluster.Sleep(ctx, time.Until(routed.Add(routingDelay))); err != nil {
		return err
	}
	result := report.Test{Name: t.GetName(), GenerateName: t.GetGenerateName(), Source: t.Source, Layer: round.Layer, Step: round.Step, Reach: report.Shared, Result: report.Pass}
	result.OldConfig = lists.Map(t.OldConfig, manifest.Key.String)
	start := time.Now()
	retries := r.Retries
	for {
		result.Attempts++
		early := time.Since(routed) < routingDoubt
		e, err := r.attempt(ctx, round, t, aim)
		if err != nil {
			return err
		}
		if !e.passed() && aim.lost(ctx, r.Cluster) {
			r.Report.Info("%s has no result: the pod under test went away", t.GetName())
			return ErrTargetGone
		}
		if aim != nil {
			result.Targets, result.Reach = r.podsReached(ctx, t, aim, e)
		}
		result.Pod, result.Log, result.Span = e.verdict.Pod, e.log, report.Since(start)

		switch {
		case e.passed():
			r.Report.Good("%s passed against %s (%s)", t.GetName(), result.Against(), result.Took())
			if result.Result == report.Flaky {
				r.Report.Warn("test %s is flaky at step %s: %s", t.GetName(), round.Step, result.Note)
			}
			if slices.Contains(t.Print, manifest.OnSuccess) && e.log != "" {
				r.Report.Quote(e.log)
			}
			r.Report.AddTest(result)
			return nil
		case early && e.exited() && mayBeUnrouted(e.log):
			r.Report.Info("%s may have started before its Service was routable; running it again", t.GetName())
			result.Note = "it passed when run again, and may first have started before its Service was routable"
			if err := cluster.Sleep(ctx, time.Until(routed.Add(routingDoubt))); err != nil {
				return err
			}
		case retries > 0:
			retries--
			r.Report.Info("%s failed (%s); running it again", t.GetName(), e.why())
			result.Note = "it passed on a retry, after " + e.why()
		default:
			result.Result, result.Note = report.Fail, e.why()
			r.Report.Bad("%s failed against %s (%s)", t.GetName(), result.Against(), result.Took())
			r.Report.AddTest(result)
			return r.explain(ctx, report.TestFailed, fmt.Sprintf("test %s failed against %s", t.GetName(), result.Against()), t.Hook, e).
				Try("if the test is at fault, leave it out with --skip-test")
		}
		result.Result = report.Flaky
	}
}

// mayBeUnrouted reports whether a failed test's log leaves room to think that
// it never reached a pod.
func mayBeUnrouted(log string) bool {
	return strings.TrimSpace(log) == "" || errtext.ConnectionFailed(log)
}

// meshProxies are sidecars that route a pod's requests by rules of their own.
var meshProxies = []string{"istio-proxy", "linkerd-proxy", "consul-dataplane", "envoy", "envoy-sidecar", "kuma-sidecar"}

// podsReached says which pods a steered test was aimed at, and whether the test is known to
// have reached only those pods.
func (r Runner) podsReached(ctx context.Context, t plan.Test, aim Aim, e execution) ([]string, report.Reach) {
	named := aim.namedBy(t)
	if len(named) == 0 {
		return aim.pods(), report.Unknown
	}
	if t.Sidesteps {
		return named.pods(), report.Unknown
	}
	subject, _ := r.Cluster.Look(ctx, e.pod())
	isProxy := func(c corev1.Container) bool { return slices.Contains(meshProxies, c.Name) }
	if pod, ok := subject.Object.(*corev1.Pod); ok && slices.ContainsFunc(manifest.Containers(pod.Spec), isProxy) {
		return named.pods(), report.Unknown
	}
	return named.pods(), report.Steered
}

// attempt runs the test itself, or a steered copy that it deletes afterwards.
func (r Runner) attempt(ctx context.Context, round Round, t plan.Test, aim Aim) (execution, error) {
	if aim == nil {
		return r.runAsIs(ctx, round, t.Hook)
	}
	var e execution
	steered := r.nearImages(ctx, steer(t, aim, round.Configs, r.Tag), t, round.Pulls)
	err := tryPodOfJob(ctx, r.Cluster, steered, t)
	if err == nil {
		e, err = r.execute(ctx, manifest.Resource{Unstructured: steered, Source: t.Source, Added: t.Added})
	}
	if err == nil {
		// If this fails, the sweep at the end of the run deletes the copy.
		_ = r.Cluster.Delete(ctx, e.key)
	}
	if why := keptOut(e, err); why != nil {
		return e, fmt.Errorf("a test's copy for the new pods %w: %w", ErrCannotStart, why)
	}
	if err != nil {
		return e, notStarted(ctx, report.TestFailed, "test", t.Hook, err)
	}
	return e, nil
}

// keptOut returns why the cluster has not let a test's pod start, or nil.
func keptOut(e execution, err error) error {
	switch reason := e.verdict.Reason; {
	case errtext.Denied(err):
		return err
	case err != nil || e.passed():
		return nil
	case e.timedOut && errtext.NoRoom(reason), e.verdict.Pod == "" && errtext.QuotesDenial(reason):
		return errors.New(reason)
	}
	return nil
}

// runAsIs runs a test hook under its own name, in place of any object that an
// earlier run left under that name.
func (r Runner) runAsIs(ctx context.Context, round Round, hook manifest.Hook) (execution, error) {
	var e execution
	err := r.clearLeftover(ctx, hook)
	if err == nil {
		e, err = r.execute(ctx, hook.Resource)
	}
	if why := keptOut(e, err); why != nil && round.Step != report.FinalStep {
		if err == nil {
			r.discard(ctx, e.key) // it would start later, unwatched
		}
		return e, fmt.Errorf("test %s %w: %w", hook.GetName(), ErrCannotStart, why)
	}
	if err != nil && !isKnownCRD(hook, err) {
		return e, notStarted(ctx, report.TestFailed, "test", hook, err)
	}
	return e, nil
}

func (r Runner) clearLeftover(ctx context.Context, hook manifest.Hook) error {
	if hook.Key().Is(manifest.CRD) {
		return nil
	}
	live, err := r.Cluster.Get(ctx, hook.Key())
	if live == nil || err != nil {
		return err
	}
	if hook.DeletedOn(manifest.BeforeCreation) || live.GetAnnotations()[manifest.HookAnnotation] != "" {
		return r.remove(ctx, hook.Key())
	}
	return nil
}
