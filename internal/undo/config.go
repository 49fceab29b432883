package undo

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

// failedConfig is a ConfigMap or Secret that has had the failed revision's content since some time.
type failedConfig struct {
	manifest.ConfigDiff
	since time.Time
}

// restoreConfigs writes back the ConfigMaps and Secrets that the base's pods read, and notes which pods have
// started with their failed content. That can be told only while the content is there, so the journal comes first.
func (u *rollback) restoreConfigs(ctx context.Context) error {
	workloads := lists.Filter(u.restored.Objects(), func(r manifest.Resource) bool { return r.Key().IsWorkload() })
	configs, err := u.failedConfigs(ctx, lists.FlatMap(workloads, manifest.Resource.Reads))
	if configs == nil {
		return err
	}
	diffs := lists.Map(configs, func(c failedConfig) manifest.ConfigDiff { return c.ConfigDiff })
	among := manifest.Set(lists.Map(diffs, func(d manifest.ConfigDiff) manifest.Key { return d.Object }))
	returning := slices.DeleteFunc(manifest.Keys(workloads), func(key manifest.Key) bool { return slices.Contains(u.result.Kept, key.String()) })
	u.noteMisconfigured(ctx, configs, u.Cluster.PodsOf(ctx, returning...))
	err = errors.Join(err, u.restoreObjects(ctx, among), u.removeCreated(ctx, func(key manifest.Key) bool { return among[key] }))
	pods := u.Cluster.PodsOf(ctx, returning...)
	u.noteMisconfigured(ctx, configs, pods) // any that have started meanwhile
	u.Rollouts().RefreshFiles(ctx, lists.Filter(pods, func(pod *corev1.Pod) bool { return !slices.Contains(u.Journal.Misconfigured, pod.UID) }), diffs)
	return err
}

// failedConfigs finds the objects of which the rollback will change an entry that is read.
func (u *rollback) failedConfigs(ctx context.Context, reads []manifest.ConfigRef) (configs []failedConfig, err error) {
	base, writeTime := manifest.Index(u.restored.Objects()), u.Helm.WriteTimes(ctx, u.Failed)
	for _, failed := range u.Failed.Resources {
		key, previous := failed.Key(), base[failed.Key()].Unstructured
		isRead := slices.ContainsFunc(reads, func(ref manifest.ConfigRef) bool { return ref.Object == key })
		if !isRead || u.spared[key] || previous != nil && reflect.DeepEqual(previous.Object, failed.Object) {
			continue
		}
		live, failure := u.Cluster.Get(ctx, key)
		if err = cmp.Or(err, failure); live == nil {
			continue
		}
		if diff := manifest.DiffConfig(key, live, u.onceRestored(ctx, failed.Unstructured, previous, live)); diff.Affects(reads) {
			configs = append(configs, failedConfig{diff, u.Journal.ReadFrom(writeTime(live))})
		}
	}
	return configs, err
}

// onceRestored returns a live object as the rollback will leave it, or nil if it is to be deleted.
func (u *rollback) onceRestored(ctx context.Context, failed, previous, live *unstructured.Unstructured) *unstructured.Unstructured {
	key := manifest.KeyOf(live)
	adopted, isAdopted := lists.Find(u.Journal.Adopted, func(o state.AdoptedObject) bool { return o.Key == key })
	switch {
	case previous != nil:
		return u.Helm.Guess(failed, previous, live)
	case slices.Contains(u.Journal.Created, key) && !manifest.HasKeepPolicy(live):
		return nil
	case isAdopted:
		reversed, _ := u.Cluster.DryRun().Patch(ctx, live, types.MergePatchType, adopted.Reversal) // the write has the last word
		return cmp.Or(reversed, live)
	}
	return live
}

func (u *rollback) noteMisconfigured(ctx context.Context, configs []failedConfig, pods []*corev1.Pod) {
	known := len(u.Journal.Misconfigured)
	for _, pod := range pods {
		started := slices.ContainsFunc(configs, func(c failedConfig) bool { return readiness.StartedWith(pod, c.ConfigDiff, c.since) })
		if started && !slices.Contains(u.Journal.Misconfigured, pod.UID) {
			u.Journal.Misconfigured = append(u.Journal.Misconfigured, pod.UID)
		}
	}
	if len(u.Journal.Misconfigured) == known {
		return
	}
	// The stored journal is read again, as this run's lacks the workloads that it spares.
	stored, err := u.LoadJournal(ctx, u.Failed)
	if stored != nil {
		stored.Misconfigured = u.Journal.Misconfigured
		err = u.ReplaceJournal(ctx, u.Failed, stored)
	}
	if err != nil {
		u.Report.Warn("if this rollback is cut short, the next will not know which pods have the configuration that is rolled back: %v", err)
	}
}

// toAwait returns the journal's workloads, and any other that has a misconfigured pod: a paused
// rollout may have written a workload's configuration, and not the workload.
func (u *rollback) toAwait(ctx context.Context) []rollout.Snapshot {
	all := slices.Clone(u.Journal.Workloads)
	misconfigured := func(pod *corev1.Pod) bool { return slices.Contains(u.Journal.Misconfigured, pod.UID) }
	for _, key := range lists.Filter(u.Journal.Untouched, manifest.Key.IsWorkload) {
		if f, err := u.Cluster.Fleet(ctx, key); err == nil && slices.ContainsFunc(f.Pods(), misconfigured) {
			snapshot := rollout.TakeSnapshot(f, nil)
			snapshot.Ready += readiness.Count(lists.Filter(f.Pods(), readiness.Ailing), misconfigured)
			all = append(all, snapshot)
		}
	}
	return all
}
