package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// patiently tries a write again for as long as it fails because one of the release's
// own webhooks does not answer. That may still be starting, or not be routable yet. In
// Helm's order only custom resources come after a webhook's pods.
func (l *layerRun) patiently(ctx context.Context, c plan.Change, write func(context.Context) error) error {
	err := write(ctx)
	if !c.Key().Custom() && !l.d.layered() || !unanswered(err, l.d.revision.Resources) {
		return err
	}
	tried := time.Now()
	goal := rollout.Goal{Key: c.Key(), Source: c.Source, Terms: readiness.Terms{Timeout: c.Policy.Timeout}}
	goal.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, error) {
		if err != nil && clock.Now.Sub(tried) >= askAgainEvery {
			err, tried = write(ctx), time.Now()
		}
		if !unanswered(err, l.d.revision.Resources) {
			return readiness.Verdict{State: readiness.Ready}, err
		}
		return readiness.Verdict{Reason: fmt.Sprintf("it cannot be written yet: %v", err), Remedy: "check the webhook's pods, and its certificate", Follows: true}, nil
	}
	// The pods that should answer are watched too: their progress counts, and their trouble is told.
	goals := []rollout.Goal{goal}
	for _, w := range l.Workloads {
		if !w.Stepped() && c.Key().Custom() {
			server := l.d.driver().Ready(w.Change)
			server.Aside = true
			goals = append(goals, server)
		}
	}
	return l.await(ctx, goals)
}

// unanswered reports whether the API server could not reach a Service that one of the
// resources makes it call.
func unanswered(err error, resources []manifest.Resource) bool {
	if err == nil || !strings.Contains(err.Error(), "failed calling webhook") && !strings.Contains(err.Error(), "conversion webhook") {
		return false
	}
	return slices.ContainsFunc(resources, func(r manifest.Resource) bool {
		services, _ := r.Backends()
		return slices.ContainsFunc(services, func(s manifest.Key) bool { return strings.Contains(err.Error(), "//"+s.Name+"."+s.Namespace+".svc") })
	})
}

// blameWebhooks adds to a layer's failure that its pods may have been waiting for a
// webhook configuration, which in turn was waiting for them.
func (l *layerRun) blameWebhooks(err error) error {
	for _, next := range l.d.plan.Layers {
		if next.Name == l.Name+order.WebhooksSuffix && len(next.Changes) > 0 && next.Changes[0].Live == nil {
			advise(err, "%s is written only once this layer is ready; if its pods need it to be there, give both the same %s", next.Changes[0].Key(), manifest.GroupAnnotation)
		}
	}
	return err
}
