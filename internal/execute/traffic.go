package execute

import (
	"context"
	"maps"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/traffic"
)

// prepareRoutes comes before moves add pods. It begins the split of each workload at its first traffic step, and ends it at a pod count.
func (l *layer) prepareRoutes(ctx context.Context, moves []plan.Move) error {
	return l.eachShift(ctx, moves, func(shift *traffic.Shift, step plan.Step) error {
		if step.Splits() {
			return shift.Aim(ctx, step.Amount)
		}
		return shift.End(ctx)
	})
}

// giveShares follows a stage's tests and requests, so that a pod which fails those has had none of the routes' users.
func (l *layer) giveShares(ctx context.Context, moves []plan.Move) error {
	return l.eachShift(ctx, moves, func(shift *traffic.Shift, _ plan.Step) error { return shift.Give(ctx) })
}

// eachShift does something for each move that makes pods of a workload with traffic steps, all at once.
func (l *layer) eachShift(ctx context.Context, moves []plan.Move, do func(*traffic.Shift, plan.Step) error) error {
	moves = lists.Filter(moves, func(m plan.Move) bool { return m.Workload.Split != nil && m.Step.Counts() })
	return cluster.Each(ctx, moves, func(_ int, m plan.Move) error { return do(l.shifts[m.Workload.Key()], m.Step) })
}

// endSplits comes before the holds are lifted.
func (l *layer) endSplits(ctx context.Context) error {
	return cluster.Each(ctx, slices.Collect(maps.Values(l.shifts)), func(_ int, shift *traffic.Shift) error { return shift.End(ctx) })
}

// routeGoals go with each of the layer's waits, whatever that is for, so that split routes keep up with the pods.
func (l *layer) routeGoals() (goals []rollout.Goal) {
	for _, shift := range l.shifts {
		if shift.Standing() != nil && !l.execution.onlyTests {
			goals = append(goals, shift.Goal())
		}
	}
	return goals
}
