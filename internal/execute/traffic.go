package execute

import (
	"context"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// prepareRoutes comes before moves add pods. It begins the split of each workload at its first traffic step, and ends it at a pod count.
func (l *layer) prepareRoutes(ctx context.Context, moves []plan.Move) error {
	return cluster.Each(ctx, l.shifting(moves, plan.Step.Counts), func(_ int, m plan.Move) error { return l.shifts[m.Workload.Key()].Prepare(ctx, m.Step) })
}

// giveShares follows a stage's tests and requests, so that a pod which fails those has had none of the routes' users.
func (l *layer) giveShares(ctx context.Context, moves []plan.Move) error {
	return cluster.Each(ctx, l.shifting(moves, plan.Step.Splits), func(_ int, m plan.Move) error { return l.shifts[m.Workload.Key()].Give(ctx) })
}

// endSplits comes before the holds are lifted.
func (l *layer) endSplits(ctx context.Context) error {
	return l.prepareRoutes(ctx, lists.Map(l.Workloads, func(w *plan.Workload) plan.Move { return plan.Move{Workload: w, Step: plan.Everything} }))
}

// shifting returns the moves that pass a test, of the workloads that have traffic steps.
func (l *layer) shifting(moves []plan.Move, test func(plan.Step) bool) []plan.Move {
	return lists.Filter(moves, func(m plan.Move) bool { return m.Workload.Split != nil && test(m.Step) })
}
