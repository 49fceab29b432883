package state

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// The journal is stored in clusters, so every later version must read these formats, as
// testdata/journal-v*.json check. A journal is in the earliest format that has all of its parts. So a version that
// would take a pause for a dead run, or leave a route split, refuses that journal, and can still undo any other.
const (
	journalFormat = 1
	pausedFormat  = 2
	splitFormat   = 3
)

// Journal is what any process needs, beside Helm's records, to undo a revision.
// It is written before the first change and deleted after the last.
type Journal struct {
	// Format is set by Encode.
	Format int `json:"format"`
	// Manifest is the chart's own. The pending record's manifest shows the holds instead.
	Manifest string `json:"manifest"`
	// Created lists the objects that did not exist before.
	Created []manifest.Key `json:"created"`
	// Workloads lists the workloads that a rollback must bring back.
	Workloads []rollout.Snapshot `json:"workloads"`
	// Adopted lists the objects that were there, and that the base has no resource to restore from.
	Adopted []AdoptedObject `json:"adopted,omitempty"`
	// Rerun lists the Jobs that the run deletes and makes again.
	Rerun []RerunJob `json:"rerun,omitempty"`
	// Kept lists the workloads that an automatic rollback leaves on their new template.
	Kept []KeptWorkload `json:"kept,omitempty"`
	// Deferred lists the objects that are deleted only once the revision is deployed, as no rollback
	// could bring their data back. If SparesData is set, the data stays even then.
	Deferred   []manifest.Key `json:"last,omitempty"`
	SparesData bool           `json:"sparesData,omitempty"`
	// Untouched lists the objects that the rollout is known never to have written. Other people may have
	// changed these objects, as during a pause, so no rollback writes them.
	Untouched []manifest.Key `json:"untouched,omitempty"`
	// LastStart is when the last of the workloads' pods or containers had started before the run.
	LastStart time.Time `json:"lastStart,omitzero"`
	// Misconfigured lists the pods that a rollback has found to have started with the failed configuration.
	Misconfigured []types.UID `json:"misconfigured,omitempty"`
	// Splits lists the routes that traffic steps may have divided, by their workloads.
	Splits []plan.Split `json:"splits,omitempty"`
	// Pause is set for just as long as the rollout waits for `promote`.
	Pause *Pause `json:"pause,omitempty"`
}

// AdoptedObject is an object that the run takes over: a stranger's, or one that a hook or a failed revision has left.
type AdoptedObject struct {
	Key manifest.Key `json:"key"`
	// Reversal is the JSON merge patch that gives the object back what it had, but for a workload's spec.
	Reversal json.RawMessage `json:"reversal"`
}

// RerunJob is a Job as the run found it.
type RerunJob struct {
	Key manifest.Key `json:"key"`
	UID types.UID    `json:"uid"`
}

// KeptWorkload is a workload that is annotated "on-failure: keep".
type KeptWorkload struct {
	Key manifest.Key `json:"key"`
	// Reads lists the service account and the configuration that its new pods cannot start without.
	Reads []manifest.Key `json:"reads,omitempty"`
}

// Keep notes that a workload, which is given in its new form, asks not to be rolled back.
func (j *Journal) Keep(workload manifest.Resource) {
	kept := KeptWorkload{Key: workload.Key()}
	if template := workload.Template(); template != nil {
		if name := template.Spec.ServiceAccountName; name != "" {
			kept.Reads = append(kept.Reads, manifest.NewKey(schema.GroupKind{Kind: "ServiceAccount"}, workload.GetNamespace(), name))
		}
		for _, ref := range manifest.ConfigRefs(template.Spec, workload.GetNamespace()) {
			kept.Reads = append(kept.Reads, ref.Object)
		}
	}
	j.Kept = append(j.Kept, kept)
}

// LeaveUntouched takes objects out of any rollback.
func (j *Journal) LeaveUntouched(keys []manifest.Key) {
	j.Untouched = keys
	j.Workloads = slices.DeleteFunc(j.Workloads, func(s rollout.Snapshot) bool { return slices.Contains(keys, s.Key) })
}

// ReadFrom returns from when a container that starts may have read what the run wrote at some time. The
// cluster's times are whole seconds, and one that had started before the run must not count by a tie.
func (j *Journal) ReadFrom(written time.Time) time.Time {
	if written.After(j.LastStart) {
		return written
	}
	return j.LastStart.Add(time.Second)
}

// SnapshotOf returns a workload's entry, and whether it has one.
func (j *Journal) SnapshotOf(workload manifest.Key) (rollout.Snapshot, bool) {
	return lists.Find(j.Workloads, func(s rollout.Snapshot) bool { return s.Key == workload })
}

// ContinuedBy merges a paused journal with that of its promotion, which has the last word on
// whatever is still to be written or dropped.
func (j *Journal) ContinuedBy(newer *Journal) *Journal {
	outdated := manifest.Set(j.Pause.Unwritten)
	for _, snapshot := range newer.Workloads {
		outdated[snapshot.Key] = true
	}
	both := *j
	both.Untouched = nil // the rollout is about to write them
	both.Splits = newer.Splits
	both.Created = merged(j.Created, newer.Created, outdated, func(key manifest.Key) manifest.Key { return key })
	both.Workloads = merged(j.Workloads, newer.Workloads, outdated, func(s rollout.Snapshot) manifest.Key { return s.Key })
	both.Adopted = merged(j.Adopted, newer.Adopted, outdated, func(o AdoptedObject) manifest.Key { return o.Key })
	both.Rerun = merged(j.Rerun, newer.Rerun, outdated, func(job RerunJob) manifest.Key { return job.Key })
	both.Kept = merged(j.Kept, newer.Kept, outdated, func(w KeptWorkload) manifest.Key { return w.Key })
	return &both
}

func merged[T any](older, newer []T, outdated map[manifest.Key]bool, keyOf func(T) manifest.Key) []T {
	return append(slices.DeleteFunc(slices.Clone(older), func(entry T) bool { return outdated[keyOf(entry)] }), newer...)
}

// Encode packs the journal, and refuses one that would not fit in a Secret.
func (j *Journal) Encode() ([]byte, error) {
	switch {
	case j.Splits != nil:
		j.Format = splitFormat
	case j.Pause != nil:
		j.Format = pausedFormat
	default:
		j.Format = journalFormat
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(writer).Encode(j), writer.Close())
	if packed.Len() > corev1.MaxSecretSize {
		return nil, release.TooLarge("the run's journal", packed.Len())
	}
	return packed.Bytes(), err
}

// DecodeJournal is the reverse of Encode.
func DecodeJournal(data string) (*Journal, error) {
	var j Journal
	reader, err := gzip.NewReader(strings.NewReader(data))
	if err == nil {
		err = json.NewDecoder(reader).Decode(&j)
	}
	switch {
	case j.Format > splitFormat:
		return nil, report.Errorf(report.InvalidInput, "the unfinished rollout is stored in format %d, and this version reads up to format %d", j.Format, splitFormat).
			Try("use the version of progressive-helm that began it, or a newer one")
	case err != nil:
		return nil, report.Errorf(report.InvalidInput, "the journal of the unfinished rollout is damaged: %v", err).
			Try("use `helm rollback` to return to the deployed revision")
	}
	return &j, nil
}
