package execute

import (
	"context"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// A trial is the time in which a layer's preview pods read copies of the ConfigMaps and Secrets that are held back.

// beginTrial makes a copy of each object that the layer's previews are to try. Where the cluster will not
// have a copy, it writes the object itself.
func (l *layer) beginTrial(ctx context.Context) error {
	if l.at.Stages > 0 {
		return nil // the previews came before a pause
	}
	for _, c := range l.unwritten() {
		why, err := l.copyConfig(ctx, c.Config)
		if why != "" {
			l.report.Announce("%s is not tried first: %s", c.Key(), why)
			err = l.writeLive(ctx, c, why)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *layer) unwritten() []*config {
	return lists.Filter(lists.Map(l.Tries, func(c *plan.Config) *config { return l.execution.configByKey[c.Key()] }), (*config).unwritten)
}

func (l *layer) copyConfig(ctx context.Context, c *plan.Config) (denial string, err error) {
	client := l.store.Cluster
	if why := rollout.CopyUnremovable(ctx, client.Lacks, c); why != "" {
		return why, nil
	}
	wanted, _ := rollout.CopyOf(ctx, client, c, l.PreviewsOf(c), l.store.Tag()) // the write has the last word
	made, err := client.Create(ctx, wanted)
	switch {
	case errtext.Denied(err) || l.execution.prepared.Revision.WebhookDown(err):
		return rollout.CopyDenied(err), nil
	case err != nil:
		return "", fmt.Errorf("copying %s for a preview: %w", c.Key(), err)
	}
	l.copies[c.Key()] = made.GetName()
	l.report.Info("%s is not written yet: the preview pod first tries the change in a copy, %s", c.Key(), made.GetName())
	return "", nil
}

// noteTried follows a preview's verdict, whichever that is.
func (l *layer) noteTried(previews []*rollout.Rollout) {
	for _, c := range l.execution.configs {
		for _, r := range lists.Filter(previews, func(r *rollout.Rollout) bool { return r.Previewing() && slices.Contains(c.Readers, r.Key()) }) {
			if c.previewed.Store(true); l.copies[c.Key()] == "" {
				continue
			}
			l.execution.updateEntry(c, func(entry *report.Config) {
				entry.TriedFirst, entry.TriedBy, entry.Why = true, append(entry.TriedBy, r.Key().String()), ""
			})
		}
	}
}

// endTrial follows previews that have passed, and comes before the moves that make new pods. It writes the
// objects that were held back, once the previews of other layers have passed too. While some move soaks a
// preview pod, it writes only what the other moves need. It can be called again.
func (l *layer) endTrial(ctx context.Context, moves ...plan.Move) error {
	l.previewsPassed()
	soaking := slices.ContainsFunc(moves, func(m plan.Move) bool { return m.Step.Kind == plan.Soak && l.mover(m).Previewing() })
	for _, c := range l.unwritten() {
		if soaking && !slices.ContainsFunc(moves, func(m plan.Move) bool { return m.Step.Counts() && slices.Contains(c.Readers, m.Workload.Key()) }) {
			continue
		}
		for _, other := range l.execution.layers {
			if other.begun.Load() && slices.Contains(other.Tries, c.Config) {
				select {
				case <-other.passed:
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			}
		}
		if err := l.writeLive(ctx, c, "its preview pod was given up"); err != nil {
			return err
		}
		l.report.Info("wrote %s", c.Key())
	}
	if soaking {
		return nil
	}
	for _, r := range l.reconfigured {
		if err := r.MakeWay(ctx); err != nil {
			return err
		}
	}
	for _, key := range lists.Map(l.Tries, (*plan.Config).Key) {
		if name, copied := l.copies[key]; copied {
			delete(l.copies, key)
			_ = l.store.Cluster.Delete(ctx, manifest.NewKey(key.GroupKind(), key.Namespace, name)) // or it goes with the other temporary objects
		}
	}
	return nil
}

func (l *layer) writeLive(ctx context.Context, c *config, why string) error {
	return l.writeWithRetries(ctx, c.Change, func(ctx context.Context) error { return l.execution.writeConfig(ctx, c, nil, why) })
}
