package traffic

import (
	"context"

	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// Withdraw takes the users off a failed workload's new pods, by sending all of the routes' requests to the old pods. If those
// are too few to bear that, it does as GiveBack. Writes outlasts ctx.
func (r *Router) Withdraw(ctx, writes context.Context, planned plan.Split) error {
	s := r.split(planned)
	d, err := s.division(writes)
	if err != nil {
		return err
	}
	divided, err := s.routesWhere(writes, d.divides)
	if divided == nil || err != nil {
		return err
	}
	f, err := s.Cluster.Fleet(writes, s.Workload)
	if old, _ := s.endpoints(writes, oldPods); err != nil || old == 0 || 2*old < f.Desired() {
		return r.GiveBack(ctx, writes, planned)
	}
	if err := s.point(writes, weighting{}); err != nil {
		return err
	}
	s.Report.Info("requests through %s go only to the old pods of %s", s.routeNames(), s.Workload)
	_ = s.settleOrWarn(ctx) // a rollback that is cancelled still makes its writes
	return nil
}

// GiveBack has the routes lead to all pods again, and waits for nothing, as the failed pods have users until they are replaced.
func (r *Router) GiveBack(_, writes context.Context, planned plan.Split) error {
	return r.split(planned).giveBack(writes)
}

// End ends a split, whichever run has begun it and however far that run has got. If ctx is
// cancelled, End still gives the routes back, and leaves the copies. Writes outlasts ctx.
func (r *Router) End(ctx, writes context.Context, planned plan.Split) error {
	s := r.split(planned)
	if err := s.giveBack(writes); err != nil {
		return err
	}
	if err := s.removeCopies(ctx, s.settleOrWarn); ctx.Err() == nil {
		return err
	}
	return nil
}
