package scenario

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/test/fakecluster"
)

// Record is Helm's record of a revision, as far as the tests read or write one.
type Record struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Version   int    `json:"version"`
	Manifest  string `json:"manifest"`
	Info      struct {
		Status       string    `json:"status"`
		Description  string    `json:"description"`
		LastDeployed time.Time `json:"last_deployed"`
	} `json:"info"`
	Chart  json.RawMessage `json:"chart"`
	Config map[string]any  `json:"config"`
}

// RecordName is the name of the Secret that has a revision's record.
func RecordName(revision int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", Release, revision)
}

// Statuses lists the statuses of the release's revisions, oldest first, such as "superseded, deployed".
func (s *Scene) Statuses() string { return s.StatusesOf(Release) }

// StatusesOf is Statuses for any release, in any namespace.
func (s *Scene) StatusesOf(release string) string {
	var statuses []string
	for _, secret := range fakecluster.List[*corev1.Secret](s.Cluster) {
		if secret.Labels["owner"] == "helm" && secret.Labels["name"] == release {
			statuses = append(statuses, secret.Labels["status"])
		}
	}
	return strings.Join(statuses, ", ")
}

// Record reads a revision's record.
func (s *Scene) Record(revision int) Record {
	s.t.Helper()
	secret := fakecluster.Get[*corev1.Secret](s.Cluster, RecordName(revision))
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
	require.NoError(s.t, err)
	var record Record
	require.NoError(s.t, json.NewDecoder(unpacked).Decode(&record))
	return record
}

// HelmStores stores a record as Helm itself would have, some time ago. It writes none of the chart's objects.
func (s *Scene) HelmStores(revision int, status string, ago time.Duration, chart ...Part) {
	s.t.Helper()
	record := Record{
		Name: Release, Namespace: fakecluster.Namespace, Version: revision,
		Chart: json.RawMessage(`{"metadata": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}}`),
	}
	record.Info.Status = status
	record.Info.Description = "Stored by Helm"
	record.Info.LastDeployed = time.Now().Add(-ago)
	for _, part := range chart {
		record.Manifest += fmt.Sprintf("---\n# Source: shop/%s\n%s", part.Path, part.Text)
	}
	s.storeRecord(record)
}

// HelmCopies stores the records that `helm rollback` to a revision would. It writes none of the chart's objects.
func (s *Scene) HelmCopies(from, revision int, status string) {
	s.t.Helper()
	for earlier := 1; earlier < revision && status == "deployed"; earlier++ {
		if record := s.Record(earlier); record.Info.Status == "deployed" {
			record.Info.Status = "superseded"
			s.Delete("Secret", RecordName(earlier))
			s.storeRecord(record)
		}
	}
	record := s.Record(from)
	record.Version = revision
	record.Info.Status, record.Info.Description, record.Info.LastDeployed = status, fmt.Sprint("Rollback to ", from), time.Now()
	s.storeRecord(record)
}

func (s *Scene) storeRecord(record Record) {
	s.t.Helper()
	data, err := json.Marshal(record)
	require.NoError(s.t, err)
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(data)
	require.NoError(s.t, errors.Join(err, writer.Close()))
	s.Create(Object("v1", "Secret", RecordName(record.Version)).With(`{type: helm.sh/release.v1, stringData: {release: %q},
  metadata: {labels: {owner: helm, name: %s, status: %s, version: "%d"}}}`, base64.StdEncoding.EncodeToString(packed.Bytes()), Release, record.Info.Status, record.Version).Text)
}

// OwnedBy marks an object as Helm marks those of a release.
func (p Part) OwnedBy(release string) Part {
	return p.With(`metadata: {labels: {app.kubernetes.io/managed-by: Helm}}`).
		Annotated("meta.helm.sh/release-name", release).Annotated("meta.helm.sh/release-namespace", fakecluster.Namespace)
}
