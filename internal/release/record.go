package release

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"helm.sh/helm/v3/pkg/storage"
	"helm.sh/helm/v3/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Secret returns the Secret in which Helm keeps the revision, or nil if
// HELM_DRIVER keeps it elsewhere.
func (r *Release) Secret(ctx context.Context, v *Revision) (*unstructured.Unstructured, error) {
	name := fmt.Sprintf("%s.%s.v%d", storage.HelmStorageType, r.Name, v.Number)
	return r.cluster.Get(ctx, manifest.NewKey(manifest.Secret, r.Namespace, name))
}

// Position returns a number that changes whenever the release's records do, or 0
// if HELM_DRIVER keeps them where they cannot be watched.
func (r *Release) Position(ctx context.Context) (uint64, error) {
	kind := schema.GroupKind{Kind: r.config.Releases.Name()}
	if kind != manifest.Secret && kind != manifest.ConfigMap {
		return 0, nil
	}
	return r.cluster.Position(ctx, kind, r.Namespace, "owner=helm,name="+r.Name)
}

// ServerSideApplied reports whether Helm 4 wrote the revision by server-side
// apply. Helm 3's types lack the field, so this reads the record itself.
func (r *Release) ServerSideApplied(ctx context.Context, v *Revision) bool {
	secret, err := r.Secret(ctx, v)
	if secret == nil || err != nil {
		return false
	}
	packed, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(manifest.Data(secret)["release"])))
	var record struct {
		ApplyMethod string `json:"apply_method"`
	}
	return err == nil && json.NewDecoder(packed).Decode(&record) == nil && record.ApplyMethod == "ssa"
}

// Installed is a release that is in service.
type Installed struct {
	Name, Namespace string
	Chart           *manifest.Chart
}

// Neighbours returns the deployed releases of the release's namespace, or of all if that is "".
func (r *Release) Neighbours() ([]Installed, error) {
	records, err := r.config.Releases.Query(map[string]string{"owner": "helm", "status": "deployed"})
	if errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, nil
	}
	var all []Installed
	for _, record := range records {
		all = append(all, Installed{Name: record.Name, Namespace: record.Namespace, Chart: about(record.Chart)})
	}
	return all, err
}
