package release

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Secret returns the Secret in which Helm keeps the revision, or nil if
// HELM_DRIVER keeps it elsewhere.
func (r *Release) Secret(ctx context.Context, v *Revision) (*unstructured.Unstructured, error) {
	name := fmt.Sprintf("%s.%s.v%d", storage.HelmStorageType, r.Name, v.Number)
	return r.cluster.Get(ctx, manifest.NewKey(manifest.Secret, r.Namespace, name))
}

// Began returns when the revision was stored: by the cluster's clock, where that is known.
func (r *Release) Began(ctx context.Context, v *Revision) time.Time {
	if secret, _ := r.Secret(ctx, v); secret != nil {
		return secret.GetCreationTimestamp().Time
	}
	return v.record.Info.LastDeployed.Truncate(time.Second).Time
}

// Superseded returns when the revision after the given one began, or the present time if there is none.
func (r *Release) Superseded(ctx context.Context, h History, v *Revision) time.Time {
	if next, found := lists.Find(h.records, func(record *release.Release) bool { return record.Version > v.Number }); found {
		return r.Began(ctx, &Revision{Number: next.Version, record: next})
	}
	return time.Now()
}

// WriteTimes returns a function that tells when a revision wrote a live object, at the earliest. The
// object may be nil. The revision's record is read once at most.
func (r *Release) WriteTimes(ctx context.Context, v *Revision) func(live *unstructured.Unstructured) time.Time {
	began := sync.OnceValue(func() time.Time { return r.Began(ctx, v) })
	return func(live *unstructured.Unstructured) time.Time {
		if live != nil && cluster.LastWritten(live).After(began()) {
			return cluster.LastWritten(live)
		}
		return began()
	}
}

// RecordKind returns the kind of object in which HELM_DRIVER keeps records, if it is one.
func (r *Release) RecordKind() (kind schema.GroupKind, inCluster bool) {
	kind = schema.GroupKind{Kind: r.config.Releases.Name()}
	return kind, kind == manifest.Secret || kind == manifest.ConfigMap
}

// Cursor returns a number that changes whenever the release's records do, or every few
// seconds if HELM_DRIVER keeps them where they cannot be watched.
func (r *Release) Cursor(ctx context.Context) (uint64, error) {
	kind, inCluster := r.RecordKind()
	if !inCluster {
		return uint64(time.Now().Unix() / 3), nil
	}
	return r.cluster.Cursor(ctx, kind, r.Namespace, "owner=helm,name="+r.Name)
}

// Neighbours returns the deployed revision of each release in the release's namespace, or in
// all if that is "". They have only their records, and no resources.
func (r *Release) Neighbours() ([]*Revision, error) {
	records, err := r.config.Releases.Query(map[string]string{"owner": "helm", "status": "deployed"})
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, nil
	}
	return lists.Map(records, func(record *release.Release) *Revision { return &Revision{Number: record.Version, record: record} }), err
}

// Of returns the namespace and the name of the revision's release.
func (v *Revision) Of() (namespace, name string) { return v.record.Namespace, v.record.Name }

// Rights returns what a run needs whatever its chart: for the journal, Helm's records and the lock.
func (r *Release) Rights() []cluster.Right {
	rights := cluster.To(manifest.NewKey(manifest.Secret, r.Namespace, ""), "get", "list", "create", "delete")
	if kind, inCluster := r.RecordKind(); inCluster {
		rights = append(rights, cluster.To(manifest.NewKey(kind, r.Namespace, ""), "get", "list", "create", "update", "delete")...)
	}
	return append(rights, cluster.ToLock(r.Namespace, r.Name)...)
}

// is reports whether a stored record is the revision's own, and not another with the same number.
func (v *Revision) is(stored *release.Release) bool {
	return stored.Info.LastDeployed.Equal(v.record.Info.LastDeployed)
}

// CheckLatest returns a cluster.Stop unless a revision is still the latest, and pending.
func (r *Release) CheckLatest(v *Revision) error {
	var records [2]*release.Release
	for i := range records {
		var err error
		if records[i], err = r.config.Releases.Get(r.Name, v.Number+i); err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
			return fmt.Errorf("reading revision %d: %w", v.Number+i, err)
		}
	}
	if records[0] == nil {
		// The SQL driver reports any error as "not found".
		all, err := r.config.Releases.History(r.Name)
		if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
			return fmt.Errorf("reading revision %d: %w", v.Number, err)
		}
		if i := slices.IndexFunc(all, v.is); i >= 0 {
			records[0] = all[i]
		}
	}
	var what string
	switch own, next := records[0], records[1]; {
	case next != nil:
		what = fmt.Sprintf("stored revision %d (%s)", next.Version, next.Info.Description)
	case own == nil:
		what = fmt.Sprintf("deleted the record of revision %d", v.Number)
	case !v.is(own) || !own.Info.Status.IsPending():
		what = fmt.Sprintf("stored revision %d as %s", v.Number, own.Info.Status)
	default:
		return nil
	}
	return cluster.Stop{Cause: report.Errorf(report.Conflict, "someone else has %s, so this run stopped writing", what).
		Try("ask who used Helm on the release")}
}

// recordHeadroom is how many bytes a record may gain after it is first stored: its description, and the results of its hooks.
const recordHeadroom = 2 << 10

// maxFailure is how many characters of a failure's description are stored.
const maxFailure = 1000

// CheckSize refuses a revision whose record the cluster would not store, with its own
// manifest or with the given resources in its place.
func (r *Release) CheckSize(v *Revision, pending []manifest.Resource) (err error) {
	if _, inCluster := r.RecordKind(); !inCluster {
		return nil
	}
	record := *v.record
	if pending != nil {
		if record.Manifest, err = manifest.Format(pending); err != nil {
			return err
		}
	}
	plain, err := json.Marshal(&record)
	if err != nil || len(plain) < corev1.MaxSecretSize/2 {
		return err
	}
	packed, err := pack(plain)
	if err != nil {
		return err
	}
	if size := len(packed) + recordHeadroom; size > corev1.MaxSecretSize {
		return TooLarge("Helm's record of the revision", size)
	}
	return nil
}

// pack encodes a record's JSON as Helm's drivers do.
func pack(plain []byte) (string, error) {
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	_, err := writer.Write(plain)
	err = errors.Join(err, writer.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

// unpack is the reverse of pack.
func unpack(packed string) ([]byte, error) {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

// TooLarge is the cause for something that does not fit in a Secret.
func TooLarge(what string, size int) *report.Cause {
	return report.Errorf(report.Rejected, "%s would take %d KiB, and the cluster stores at most 1 MiB in one object", what, size>>10+1).
		Try("keep large files out of the chart with .helmignore, or split it")
}
