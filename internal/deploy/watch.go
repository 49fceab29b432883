package deploy

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// watch looks whenever the cluster has news, and tells of each change.
func (in *inspection) watch(ctx context.Context, tell func(report.Report) error) error {
	var told report.Report
	return in.cluster.Until(ctx, func() (bool, error) {
		changed, err := in.follow(ctx)
		if !changed {
			return false, err
		}
		before := told
		told = in.report.Finish(in.outcome, in.cause)
		in.report.Changes(before, told)
		return tell(told) != nil, nil
	})
}

// follow is look for a release that may have a new revision. It gives no verdict on
// a cluster that does not answer.
func (in *inspection) follow(ctx context.Context) (changed bool, err error) {
	if err := in.cluster.OutOfTouch(); err != nil {
		changed = in.outcome != report.Refused
		in.refuse(causeOf(ctx, err))
		return changed, nil
	}
	position, err := in.release.Cursor(ctx)
	if err != nil {
		return false, err
	}
	if in.latest != nil && in.latest.Ours() && !in.blind {
		// A pause begins and ends in the journal alone.
		ofJournal, err := in.cluster.Cursor(ctx, manifest.Secret, in.release.Namespace, journalLabel+"="+in.release.Name)
		position, in.blind = position+ofJournal, apierrors.IsForbidden(err)
	}
	if begun := in.outcome != ""; position != in.position || !begun {
		if begun {
			in.cluster.Rediscover() // the revision may have brought kinds
		}
		if err := in.read(ctx); err != nil {
			return false, err
		}
		in.position = position
	}
	return in.look(ctx)
}
