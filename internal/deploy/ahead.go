package deploy

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/preflight"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/shared"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
	"github.com/progressive-helm/progressive-helm/internal/undo"
)

// checkAhead reads the release, and checks a chart as a deploy would, with no lock and no write.
func (c *command) checkAhead(ctx context.Context, chart *release.Chart, assume preflight.Assumptions, uses map[string]shared.Place) (preflight.Checked, error) {
	c.LockTimeout = 0                                             // a Helm at work is not waited for
	c.options.Supersede = c.options.Supersede || assume.OtherUser // the pause may have ended by the time of the deploy
	if err := c.readAndDecide(ctx); err != nil {
		return preflight.Checked{}, err
	}
	checker := c.checker()
	checker.Assume = assume
	if c.action == state.Undo {
		unfinished, err := undo.Unfinished(ctx, c.Store, c.found, undo.SparingKept)
		if err != nil {
			return preflight.Checked{}, err
		}
		undone := asIfUndone(checker.Helm, c.found.History, unfinished.Journal.Created)
		checker.Helm = undone
		if slices.ContainsFunc(slices.Collect(maps.Keys(undone.changed)), manifest.Key.SetsRules) {
			checker.Cluster = underPassingRules{checker.Cluster}
		}
	}
	request, err := c.options.request(ctx, checker, chart, c.found.History, uses)
	if err != nil {
		return preflight.Checked{Request: request}, err
	}
	return checker.Check(ctx, request)
}

// checkSilently is checkAhead for any release, on a connection of its own and with no report. It
// leaves the chart ready to be rendered again, and returns the resources that the release would bring.
func (c *command) checkSilently(ctx context.Context, o Options, chart *release.Chart, assume preflight.Assumptions) ([]manifest.Resource, error) {
	ctx, s, err := store.Open(ctx, o.Target, c.Report.Aside())
	if err != nil {
		return nil, err
	}
	defer s.Close(ctx)
	ahead := &command{Store: s, options: o, afterDependencies: c.afterDependencies}
	checked, err := ahead.checkAhead(ctx, chart, assume, nil)
	// A chart that looks at the cluster may rightly fail to render until the cluster is as the deploy will find it.
	if errtext.TemplateFailed(err) && chart.SeesCluster() &&
		(assume.Dependencies || ahead.lacksAny(ctx, checked.CRDs) || ahead.action == state.Undo && !ahead.failsOffline(ctx, chart, err)) {
		c.Report.Info("%s is not checked beforehand, as it may need what is still to come: %v", o.Release, err)
		err = context.Cause(ctx)
	}
	if err == nil {
		err = chart.Reload()
	}
	return slices.Concat(checked.CRDs, checked.Revision.WithHooks()), err
}

func (c *command) lacksAny(ctx context.Context, resources []manifest.Resource) bool {
	return slices.ContainsFunc(resources, func(r manifest.Resource) bool {
		live, _ := c.Cluster.Get(ctx, r.Key())
		return live == nil
	})
}

// failsOffline reports whether a chart's templates fail in the same way with no cluster to look at.
func (c *command) failsOffline(ctx context.Context, chart *release.Chart, failure error) bool {
	offline, err := c.Env.Offline(c.Release, release.DefaultKubeVersion, nil)
	if err != nil || chart.Reload() != nil {
		return false
	}
	checker := c.checker()
	checker.Helm = offline
	_, err = checker.Render(ctx, chart, release.History{}, c.options.ChartOptions)
	return err != nil && err.Error() == failure.Error()
}

// checkBeforeUndoing checks the chart before an unfinished revision is rolled back, so that a refusal
// leaves a pause whole, and a kept failure there to be looked at.
func (c *command) checkBeforeUndoing(ctx context.Context, chart *release.Chart) error {
	if c.action != state.Undo {
		return nil
	}
	_, err := c.checkSilently(ctx, c.options, chart, preflight.Assumptions{})
	if err == nil {
		return nil
	}
	cause := cluster.CauseOf(ctx, err)
	if c.found.Pause == nil {
		c.Report.Warn("revision %d is unfinished, and stays as it is", c.found.Revision)
	}
	if cause.Code == report.Rejected {
		cause.Try("if it is revision %d that is in the way, run `%s` first", c.found.Revision, c.CommandLine("abort"))
	}
	return cause
}

// undoneHelm makes dry runs for a deploy that will first roll an unfinished revision back. It
// passes on only those rejections that would outlast the rollback.
type undoneHelm struct {
	preflight.Helm
	// changed has the unfinished revision's form, with any hold, of each resource that the rollback
	// changes, and created marks those that the rollback deletes.
	changed map[manifest.Key]manifest.Resource
	created map[manifest.Key]bool
}

var errUnfinishedInTheWay = errors.New("the unfinished revision may be in the way")

func asIfUndone(helm preflight.Helm, history release.History, created []manifest.Key) undoneHelm {
	base := manifest.Index(history.Base.Objects())
	changed := lists.Filter(history.Latest.Resources, func(r manifest.Resource) bool { return !reflect.DeepEqual(r.Unstructured, base[r.Key()].Unstructured) })
	return undoneHelm{helm, manifest.Index(changed), manifest.Set(lists.Filter(created, func(key manifest.Key) bool { return !key.StoresData() }))}
}

func (h undoneHelm) Try(ctx context.Context, previous, next, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	key := manifest.KeyOf(next)
	after, err := h.Helm.Try(ctx, previous, next, live)
	switch unfinished, changed := h.changed[key]; {
	case !release.Permanent(err) || live == nil:
	case h.created[key]:
		after, err = h.Helm.Try(ctx, nil, next, nil)
	case changed:
		after, err = h.Helm.Try(ctx, unfinished.Unstructured, next, live)
	}
	if release.Permanent(err) {
		for other := range h.changed {
			if h.bearsOn(other, key, err) {
				return after, errUnfinishedInTheWay
			}
		}
	}
	return after, err
}

// underPassingRules makes the dry runs of hooks and pods while an unfinished revision's rules are in force.
type underPassingRules struct{ preflight.Cluster }

func (c underPassingRules) TryCreate(ctx context.Context, o *unstructured.Unstructured) error {
	err := c.Cluster.TryCreate(ctx, o)
	if errtext.Denied(err) && !errtext.DeniedByRBAC(err) {
		return errUnfinishedInTheWay
	}
	return err
}

// bearsOn reports whether a resource of the unfinished revision may be why an object is rejected:
// it has rules for other objects, or has taken a port or a host name that only one may have.
func (h undoneHelm) bearsOn(other, rejected manifest.Key, err error) bool {
	switch {
	case other.Is(manifest.CRD):
		return rejected.Custom()
	case other.SetsRules():
		return true
	case other.GroupKind() != rejected.GroupKind():
		return false
	}
	return errtext.AlreadyAllocated(err) || errtext.BlamesWebhook(err.Error()) && h.created[other] && other != rejected
}
