package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// rehearsal is what a deployment needs in order to be planned, and go no further. Its
// methods take nil, for one that is real.
type rehearsal struct {
	// early is set if shared dependencies are still to be deployed, and crds holds theirs.
	early bool
	crds  []manifest.Resource
	// missing holds what the cluster lacks of the chart's own crds/.
	missing []manifest.Resource
	// readOnly is set if whoever asks need not be the one who will deploy.
	readOnly bool

	mu sync.Mutex
	// unsure holds the objects that the server did not check, by why.
	unsure map[string][]string
}

// excuses reports whether an error says nothing about the real run.
func (r *rehearsal) excuses(err error) bool {
	return r != nil && (r.early && meta.IsNoMatchError(err) || r.readOnly && denied(err))
}

// denied tells a lack of rights from a policy's refusal.
func denied(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `" cannot `)
}

func (r *rehearsal) unchecked(key manifest.Key, err error) {
	if r == nil {
		return
	}
	why := "what it needs is still to come"
	if denied(err) {
		why = "you may not write it"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unsure == nil {
		r.unsure = map[string][]string{}
	}
	r.unsure[why] = append(r.unsure[why], key.String())
}

func (r *rehearsal) risks() []string {
	var risks []string
	for why, names := range r.unsure {
		risks = append(risks, fmt.Sprintf("the API server has not checked %s, as %s", report.Some(slices.Sorted(slices.Values(names))), why))
	}
	slices.Sort(risks)
	return risks
}

// try renders, checks and plans a chart as a deploy would, with no lock and no write.
func (d *deployment) try(ctx context.Context, chart *release.Chart) (err error) {
	if d.history, err = d.historyAfterHelm(ctx, 0); err != nil {
		return err
	}
	d.takeOver()
	if !d.rehearsal.readOnly {
		_, err = d.checkPause(ctx)
	}
	if err == nil && d.history.Latest != nil && d.history.Latest.Ours() {
		_, err = d.unfinished(ctx, d.history, sparing)
	}
	if err == nil {
		err = d.render(ctx, chart)
	}
	if err == nil {
		_, _, err = d.makePlan(ctx)
	}
	return err
}

// rehearse is a silent try at any release, after which the chart can be rendered again. It
// returns what the release would bring. A chart that looks at the cluster may rightly fail to
// render until its own CRDs or earlier releases are there.
func (r *run) rehearse(ctx context.Context, o Options, chart *release.Chart, given *rehearsal) ([]manifest.Resource, error) {
	ctx, own, err := connect(ctx, o.Target, r.report.Aside())
	if err != nil {
		return nil, err
	}
	defer own.close(ctx)
	d := &deployment{run: own, options: o, rehearsal: given}
	err = d.try(ctx, chart)
	if release.TemplateFailed(err) && (given.early || len(d.crds) > 0) && chart.SeesCluster() {
		r.report.Info("%s is not checked beforehand, as it may need what is still to come: %v", o.Release, err)
		err = context.Cause(ctx)
	}
	return slices.Concat(d.crds, everything(d.revision)), cmp.Or(err, chart.Reload())
}
