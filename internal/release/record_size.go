package release

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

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
	// As Helm's drivers do.
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	_, err = writer.Write(plain)
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	if size := base64.StdEncoding.EncodedLen(packed.Len()) + recordHeadroom; size > corev1.MaxSecretSize {
		return TooLarge("Helm's record of the revision", size)
	}
	return nil
}

// TooLarge is the cause for something that does not fit in a Secret.
func TooLarge(what string, size int) *report.Cause {
	return report.Errorf(report.Rejected, "%s would take %d KiB, and the cluster stores at most 1 MiB in one object", what, size>>10+1).
		Try("keep large files out of the chart with .helmignore, or split it")
}
