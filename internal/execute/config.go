package execute

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// config is a ConfigMap or Secret whose content changes. The layers share it.
type config struct {
	*plan.Config
	// entry is its position in the report.
	entry int

	mu sync.Mutex
	// begun is set once this run has sent a write of the live object, and written once that is known to have landed.
	begun, written bool
	// previewed is set once a preview pod has read the new content, be it in a copy or in the live object.
	previewed atomic.Bool
}

// unwritten reports whether the object is still being held back.
func (c *config) unwritten() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.HeldBack() && !c.written
}

// listConfigs puts the changed objects in the report, none of them tried yet, or as a pause has left them.
func (e *Execution) listConfigs() {
	for i, c := range e.prepared.Plan.Configs {
		e.configs = append(e.configs, &config{Config: c, entry: i})
		entry := c.Entry()
		if c.HeldBack() {
			entry.TriedFirst, entry.TriedBy, entry.Why = false, nil, "the run ended before a preview pod had tried the change"
		}
		if p := e.prepared.Pause; p != nil {
			if told, found := lists.Find(p.Account.Configs, entry.Same); found && (told.Written || told.TriedFirst) {
				entry = told
			}
		}
		entry.Written = c.Applied
		e.report.Update(func(r *report.Report) { r.Configs = append(r.Configs, entry) })
	}
	e.configByKey = lists.Index(e.configs, (*config).Key)
}

func (e *Execution) updateEntry(c *config, change func(*report.Config)) {
	e.report.Update(func(r *report.Report) { change(&r.Configs[c.entry]) })
}

// writeConfig writes the live object, unless another layer has. Why says why a held-back one has not been tried, if so.
func (e *Execution) writeConfig(ctx context.Context, c *config, listed *unstructured.Unstructured, why string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.written {
		return nil
	}
	e.updateEntry(c, func(entry *report.Config) {
		if entry.Written = true; c.HeldBack() && !entry.TriedFirst {
			entry.Why = why
		}
	})
	err := e.store.Helm.ApplyOver(ctx, c.Previous, c.Unstructured, listed)
	c.begun, c.written = true, err == nil
	return err
}

// HeldBack lists the ConfigMaps and Secrets that have been held back to the last, once Run has returned.
func (e *Execution) HeldBack() []manifest.Key {
	return lists.Map(lists.Filter(e.configs, func(c *config) bool { return c.HeldBack() && !c.begun }), (*config).Key)
}

// reportUnread names the pods that have not started since their configuration was written.
func (e *Execution) reportUnread(ctx context.Context) {
	writeTime := e.store.Helm.WriteTimes(ctx, e.prepared.Revision)
	for _, c := range e.configs {
		pods := lists.Filter(e.store.Cluster.PodsOf(ctx, c.Readers...), func(pod *corev1.Pod) bool { return readiness.Staying(pod) && readiness.Reads(pod, c.ConfigDiff) })
		if pods == nil {
			continue
		}
		live, _ := e.store.Cluster.Get(ctx, c.Key()) // without it, the revision's beginning will do
		written := e.prepared.Journal.ReadFrom(writeTime(live))
		unread := lists.Filter(pods, func(pod *corev1.Pod) bool { return !readiness.StartedWith(pod, c.ConfigDiff, written) })
		e.updateEntry(c, func(entry *report.Config) {
			entry.UnreadBy = lists.Map(unread, (*corev1.Pod).GetName)
			entry.Untried = len(unread) == len(pods) && !entry.TriedFirst && !c.previewed.Load()
		})
	}
}

// noteMisconfigured is for `rollback`. It follows the layer's writes, and finds the pods that have started
// with configuration of a later revision than the one that comes back.
func (l *layer) noteMisconfigured(ctx context.Context) {
	e := l.execution
	if e.prepared.Purpose != release.ToRollBack {
		return
	}
	diffs := lists.Map(e.prepared.Plan.Configs, func(c *plan.Config) manifest.ConfigDiff { return c.ConfigDiff })
	l.misconfigured = map[manifest.Key][]types.UID{}
	for _, w := range l.Reconfigured {
		var staying []*corev1.Pod
		for _, pod := range e.store.Cluster.PodsOf(ctx, w.Key()) {
			if slices.ContainsFunc(diffs, func(d manifest.ConfigDiff) bool { return readiness.StartedWith(pod, d, e.prepared.Superseded) }) {
				l.misconfigured[w.Key()] = append(l.misconfigured[w.Key()], pod.UID)
			} else {
				staying = append(staying, pod)
			}
		}
		l.store.Rollouts().RefreshFiles(ctx, staying, diffs)
	}
}
