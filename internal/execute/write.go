package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// askAgainEvery is how often a wait asks for something that cannot be watched.
const askAgainEvery = time.Second

// write applies all but the stepped workloads, the Services that wait for new pods, and the configuration that
// is held back. It keeps to Helm's order: a kind at a time, and the objects of a kind at once.
func (l *layer) write(ctx context.Context) error {
	for rest := l.Changes; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(c plan.Change) bool { return c.GetKind() != rest[0].GetKind() })
		if n < 0 {
			n = len(rest)
		}
		listed := l.store.Cluster.Prefetch(ctx, plan.Resources(rest[:n]))
		err := cluster.Each(ctx, rest[:n], func(_ int, c plan.Change) error {
			return l.writeWithRetries(ctx, c, func(ctx context.Context) error { return l.apply(ctx, c, listed[c.Key()]) })
		})
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

// apply writes one resource. Listed is its live object, if that has just been read.
func (l *layer) apply(ctx context.Context, c plan.Change, listed *unstructured.Unstructured) error {
	config := l.execution.configByKey[c.Key()]
	if r := l.rollouts[c.Key()]; c.Applied || r != nil && r.Stepped() || l.execution.prepared.Plan.Switches(c.Key()) || config != nil && config.HeldBack() {
		return nil
	} else if r != nil {
		return r.Lift(ctx)
	}
	if config != nil {
		return l.execution.writeConfig(ctx, config, listed, "")
	}
	if l.execution.prepared.Plan.SplitsRoute(c.Key()) {
		return l.execution.router.Apply(ctx, c.Previous, c.Unstructured)
	}
	client := l.store.Cluster
	if c.Rerun {
		// The Job's old pods go first, so that two migrations never run at once.
		if err := client.DeleteWithPods(ctx, c.Key()); err != nil {
			return err
		}
		l.report.Info("deleted %s, to run it again", c.Key())
		listed = nil
		if err := client.AwaitGone(ctx, l.store.Timeout, c.Key()); err != nil {
			return err
		}
	}
	if c.Key().Is(manifest.Job) {
		// The watch must be there first: a TTL may remove the Job the moment that it ends.
		if _, err := client.Look(ctx, c.Key()); err != nil {
			return err
		}
	}
	if err := l.store.Helm.ApplyOver(ctx, c.Previous, c.Unstructured, listed); err != nil {
		return err
	}
	return client.AwaitKinds(ctx, []manifest.Resource{c.Resource})
}

// writeWithRetries makes a write again for as long as one of the release's own webhooks does not
// answer. The webhook may still be starting, or not be routable yet. In Helm's order, only custom
// resources come after a webhook's pods.
func (l *layer) writeWithRetries(ctx context.Context, c plan.Change, write func(context.Context) error) error {
	webhookDown := l.execution.prepared.Revision.WebhookDown
	err := write(ctx)
	if !c.Key().Custom() && !l.execution.layered() || !webhookDown(err) {
		return cluster.WriteError(ctx, c.Resource, err)
	}
	tried := time.Now()
	retry := rollout.Do(func(ctx context.Context) error {
		err = write(ctx)
		tried = time.Now()
		return nil // the next check judges the result
	})
	written := rollout.Goal{Key: c.Key(), Source: c.Source, Terms: readiness.Terms{Timeout: c.Policy.Timeout}}
	written.Check = func(_ context.Context, clock readiness.Clock) (readiness.Verdict, []rollout.Write, error) {
		v := readiness.Verdict{Reason: fmt.Sprintf("it cannot be written yet: %v", err), Remedy: "check the webhook's pods, and its certificate", Follows: true}
		switch {
		case !webhookDown(err):
			return readiness.Verdict{State: readiness.Ready}, nil, err
		case clock.Now.Sub(tried) < askAgainEvery:
			return v, nil, nil
		}
		return v, []rollout.Write{retry}, nil
	}
	// The pods that should answer are watched too: their progress counts, and their trouble is told.
	goals := []rollout.Goal{written}
	for _, w := range l.Workloads {
		if !w.Stepped() && c.Key().Custom() {
			server := l.store.Rollouts().Ready(w.Change)
			server.Background = true
			goals = append(goals, server)
		}
	}
	return cluster.WriteError(ctx, c.Resource, l.await(ctx, goals))
}

// blameWebhooks adds to a layer's failure that its pods may have been waiting for a webhook
// configuration, which in turn was waiting for the pods.
func (l *layer) blameWebhooks(err error) error {
	for _, next := range l.execution.layers {
		if next.Name == l.Name+order.WebhooksSuffix && len(next.Changes) > 0 && next.Changes[0].Live == nil {
			report.Advise(err, "%s is written only once this layer is ready; if the layer's pods need that resource, give both the same %s", next.Changes[0].Key(), manifest.GroupAnnotation)
		}
	}
	return err
}
