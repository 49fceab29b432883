// Package preflight does all that comes before a revision's first write: it renders the chart,
// checks the revision against the cluster, plans it, and works out how to undo it. It can only
// read and make dry runs.
//
// A revision grows from a Draft to a Request, then to Checked, where `plan` stops, and to Prepared.
package preflight

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/gate"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/tunnel"
)

// Cluster is the part of a cluster.Client that changes nothing.
type Cluster interface {
	Get(context.Context, manifest.Key) (*unstructured.Unstructured, error)
	Prefetch(context.Context, []manifest.Resource) map[manifest.Key]*unstructured.Unstructured
	GetLike(context.Context, *unstructured.Unstructured) (*unstructured.Unstructured, error)
	List(ctx context.Context, kind schema.GroupKind, namespace, selector string) ([]*unstructured.Unstructured, error)
	Look(context.Context, manifest.Key) (readiness.Subject, error)
	Fleet(context.Context, manifest.Key) (readiness.Fleet, error)
	Versions(schema.GroupKind) []string
	NamespacedKinds() []schema.GroupKind
	KeyOfNeed(need manifest.Need, namespace string) (manifest.Key, error)
	HideSecrets(context.Context, []manifest.Key)
	TryCreate(context.Context, *unstructured.Unstructured) error
	TryLabel(ctx context.Context, key manifest.Key, label, value string) error
	TryEvict(context.Context, *corev1.Pod) error
	Lacks(context.Context, []cluster.Right) []cluster.Lack
	ExplainDenial(context.Context, error, []cluster.Right) error
	MayReach(ctx context.Context, key manifest.Key, verb string) bool
	Endpoint(ctx context.Context, service manifest.Key, port string) (tunnel.Endpoint, error)
}

// Helm is the part of a release.Release that changes nothing.
type Helm interface {
	CRDs(*release.Chart) ([]manifest.Resource, error)
	Render(context.Context, *release.Chart, release.History, []manifest.Resource, release.RenderOptions) (*release.Revision, error)
	WithManifest(stored *release.Revision, own string) (*release.Revision, error)
	BeforeLatest(release.History) (release.History, error)
	Try(ctx context.Context, previous, next, live *unstructured.Unstructured) (*unstructured.Unstructured, error)
	Guess(previous, next, live *unstructured.Unstructured) *unstructured.Unstructured
	CheckAdoption(live metav1.Object) error
	CheckSize(*release.Revision, []manifest.Resource) error
	Rights() []cluster.Right
}

// Checker does the preflight of one release. It has no state of its own.
type Checker struct {
	state.Address
	// Cluster may be nil for Render, ForChart and CheckOffline.
	Cluster Cluster
	Helm    Helm
	Report  *report.Recorder
	Options state.RunOptions
	Assume  Assumptions
	// Dependency is set if the release is a shared dependency.
	Dependency bool
	// OpenGate makes a gate ready to be asked.
	OpenGate func(plan.Gate) (*gate.Gate, error)
	// HeadersOf fails if the environment lacks one of a check's headers.
	HeadersOf func(plan.Request) (http.Header, error)
}

// Assumptions says how the real run will differ from a check that is made ahead of it. The real
// run's own check assumes nothing.
type Assumptions struct {
	// Dependencies is set if shared dependencies will have been deployed, and Resources lists theirs.
	Dependencies bool
	Resources    []manifest.Resource
	// OtherUser is set if the user who deploys may have more rights, and the gates' secrets.
	OtherUser bool
}

// excuses reports whether an error says nothing about the real run.
func (a Assumptions) excuses(err error) bool {
	return a.Dependencies && meta.IsNoMatchError(err) || a.OtherUser && errtext.DeniedByRBAC(err)
}

// Checked is a revision that the cluster will accept, with its plan.
type Checked struct {
	Request
	Plan *plan.Plan
	// Gates has the plan's gates by name, ready to be asked about the Subject.
	Gates   map[string]*gate.Gate
	Subject gate.Subject

	// leftAlone marks the workloads whose replicas the run does not set.
	leftAlone map[manifest.Key]bool
	dryRuns   []dryRun
}

// Check checks a request against the cluster, and plans it. Every check is made, so that one
// refusal lists all that is wrong.
func (c Checker) Check(ctx context.Context, r Request) (Checked, error) {
	if err := c.snapshot(ctx, &r.input); err != nil && c.Assume.OtherUser {
		return Checked{}, err
	} else if err != nil {
		return Checked{}, c.Cluster.ExplainDenial(ctx, err, c.rights(Checked{Request: r}))
	}
	if err := c.applyPause(r); err != nil {
		return Checked{}, err
	}
	c.hideLiveSecrets(ctx, r)
	c.correctPrevious(r)
	c.dropStrays(ctx, &r)
	checked := Checked{Request: r, leftAlone: plan.LeaveReplicas(r.input), Subject: gate.Subject{
		Release: c.Release, Namespace: c.Namespace, Revision: r.Revision.Number, Chart: r.Revision.Chart(), NewPods: []gate.Pod{}, OldPods: []gate.Pod{},
	}}
	var err, unplanned, evictions, untested, checks, splits, gates error
	if checked.dryRuns, err = c.tryResources(ctx, r); err != nil {
		return Checked{}, err
	}
	plan.RestartOnConfig(r.input, r.Revision.Number)
	if checked.Plan, unplanned = c.plan(r.input); unplanned == nil {
		unplanned = c.attachMemo(checked)
		evictions = c.tryEvictions(ctx, checked.Plan)
		untested = c.tryTemporary(ctx, checked)
		checks = c.checkChecks(ctx, checked.Plan)
		splits = c.checkSplits(ctx, checked)
	} else if slices.ContainsFunc(checked.dryRuns, dryRun.refused) {
		unplanned = nil // the plan has most likely tripped over an object that the server has refused
	}
	ofHooks, err := c.tryHooks(ctx, checked)
	if err != nil {
		return Checked{}, err
	}
	needs := c.checkNeeds(ctx, r)
	access := c.checkAccess(ctx, checked)
	checked.Gates, gates = c.openGates(ctx, checked)
	rejected := refusal(slices.Concat(checked.dryRuns, ofHooks), c.Cluster.Versions)
	return checked, joinRefusals(ctx, rejected, unplanned, needs, evictions, access, untested, checks, splits, gates, c.Helm.CheckSize(r.Revision, nil))
}

// CheckOffline plans a request for an assumed cluster, as an upgrade of every workload.
func (c Checker) CheckOffline(ctx context.Context, r Request) (Checked, error) {
	if err := refusalOffline(plan.Resources(r.input.Changes)); err != nil {
		return Checked{}, err
	}
	if err := plan.Assume(&r.input); err != nil {
		return Checked{}, report.CauseOf(err, report.InvalidInput).Try("correct the template")
	}
	if slices.ContainsFunc(r.input.Changes, func(c plan.Change) bool { return c.Key().Is(manifest.DaemonSet) }) {
		c.Report.Warn("a DaemonSet is taken to have %d pods", plan.AssumedNodes)
	}
	p, err := c.plan(r.input)
	if err != nil {
		return Checked{}, err
	}
	checked := Checked{Request: r, Plan: p}
	return checked, c.checkSplits(ctx, checked)
}

func (c Checker) plan(in plan.Input) (*plan.Plan, error) {
	p, err := plan.Build(in)
	if err != nil {
		return nil, report.CauseOf(err, report.InvalidInput)
	}
	c.Report.WarnAll(p.Warnings)
	return p, nil
}

// joinRefusals returns the first of some refusals, with the others beside it.
func joinRefusals(ctx context.Context, errs ...error) error {
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) < 2 {
		return cmp.Or(errs...)
	}
	first := *cluster.CauseOf(ctx, errs[0])
	first.Also = append(first.Also, lists.Map(errs[1:], func(err error) *report.Cause { return cluster.CauseOf(ctx, err) })...)
	return &first
}
