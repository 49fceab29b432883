package preflight

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// checkSplits refuses the traffic steps that could not be taken, or would cost requests a policy.
func (c Checker) checkSplits(ctx context.Context, checked Checked) error {
	workloads := lists.Filter(checked.Plan.Workloads(), func(w *plan.Workload) bool { return w.Split != nil && w.Decided == nil })
	if workloads == nil {
		return nil
	}
	policies := c.policies(ctx, checked, workloads)
	return joinRefusals(ctx, lists.Map(workloads, func(w *plan.Workload) error {
		if why := traffic.Obstacle(w, policies); why != "" {
			return w.CannotSplit("%s", why)
		}
		return c.trySplit(ctx, checked, w)
	})...)
}

// policies lists the objects that may be attached to the workloads' Services or routes: the release's, and those in the same namespaces.
func (c Checker) policies(ctx context.Context, checked Checked, workloads []*plan.Workload) (policies []*unstructured.Unstructured) {
	for _, change := range checked.Plan.Changes() {
		if traffic.MayAttach(change.Key().GroupKind()) {
			policies = append(policies, change.Unstructured)
		}
	}
	if checked.input.Assumed {
		return policies
	}
	var unread []string
	places := lists.FlatMap(workloads, func(w *plan.Workload) []manifest.Key { return slices.Concat(w.Split.Services, w.Split.Routes) })
	for _, kind := range lists.Filter(c.Cluster.NamespacedKinds(), traffic.MayAttach) {
		for _, place := range lists.Unique(places, func(key manifest.Key) string { return key.Namespace }) {
			objects, err := c.Cluster.List(ctx, kind, place.Namespace, "")
			if policies = append(policies, objects...); err != nil && !slices.Contains(unread, kind.Kind) {
				unread = append(unread, kind.Kind)
			}
		}
	}
	if unread != nil {
		c.Report.Warn("objects of the kinds %s could not be listed; one that is attached to a Service does not apply during the traffic steps", report.Some(unread))
	}
	// The release's own come first, in their next form.
	return lists.Unique(policies, manifest.KeyOf)
}

// trySplit has the server try a workload's copies and its routes. It leaves a missing permission to checkAccess.
func (c Checker) trySplit(ctx context.Context, checked Checked, w *plan.Workload) error {
	routes := lists.Filter(checked.Plan.Changes(), func(c plan.Change) bool { return slices.Contains(w.Split.Routes, c.Key()) })
	if !slices.ContainsFunc(routes, func(route plan.Change) bool { return traffic.Leads(route.Unstructured, w) }) {
		return w.CannotSplit("%s sends it no requests, by its weights and ports", routes[0].Key())
	}
	if checked.input.Assumed {
		return nil
	}
	for _, service := range w.SplitServices() {
		err := traffic.TryCopy(ctx, c.Cluster, service, w, manifest.Tag(c.Namespace, c.Release))
		if (errtext.Denied(err) || errtext.OverQuota(err)) && !errtext.DeniedByRBAC(err) {
			return w.CannotSplit("the cluster denies a copy of %s: %v", plan.ServiceKey(service), err)
		}
	}
	for _, drop := range lists.Filter(checked.Plan.Dropped, func(d plan.Drop) bool { return slices.Contains(w.Split.Routes, d.Key()) }) {
		if live, _ := c.Cluster.Get(ctx, drop.Key()); live != nil {
			routes = append(routes, plan.Change{Resource: drop.Resource, Previous: drop.Unstructured, Live: live, After: live})
		}
	}
	return lists.Each(routes, func(route plan.Change) error {
		if why := c.tryRoute(ctx, checked, route); why != "" {
			return w.CannotSplit("%s", why)
		}
		return nil
	})
}

// tryRoute says why a route cannot have the splits of all of its workloads, or returns "".
func (c Checker) tryRoute(ctx context.Context, checked Checked, route plan.Change) string {
	if slices.ContainsFunc(checked.dryRuns, func(r dryRun) bool { return r.Key() == route.Key() && r.refused() }) {
		return "" // the chart's own route is at fault
	}
	divided := route.Unstructured
	for _, w := range lists.Filter(checked.Plan.Workloads(), func(w *plan.Workload) bool { return w.Split != nil }) {
		divided = traffic.Divided(divided, w)
	}
	if _, err := c.Helm.Try(ctx, route.Previous, divided, route.Live); release.Permanent(err) && !errtext.DeniedByRBAC(err) {
		return fmt.Sprintf("the cluster rejects %s with weights 100 times as large, and for traffic:0%% each rule once more: %v", route.Key(), err)
	}
	// A change to the route may be what mends it.
	if route.Live != nil && equality.Semantic.DeepEqual(route.Live.Object["spec"], route.After.Object["spec"]) {
		if why := traffic.Unaccepted(route.Live); why != "" {
			return fmt.Sprintf("%s is not in use: %s", route.Key(), why)
		}
	}
	return ""
}

// splitRights returns what a workload's traffic steps need, and what ending them needs.
func splitRights(s plan.Split) []cluster.Right {
	rights := slices.Concat(
		cluster.To(manifest.NewKey(manifest.Service, s.Workload.Namespace, ""), "create", "get", "list", "watch", "delete"),
		cluster.To(manifest.NewKey(manifest.EndpointSlice, s.Workload.Namespace, ""), "list", "watch"))
	for _, route := range s.Routes {
		rights = slices.Concat(rights, cluster.To(route, "patch"), cluster.ToWatch(route))
	}
	return rights
}
