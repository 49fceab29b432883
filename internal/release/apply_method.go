package release

// Helm 4 notes in each record whether it has applied the revision on the server side, and goes on in
// that way. Helm 3's types lack the field, so it is carried over beneath Helm's drivers.

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"sync"

	"helm.sh/helm/v3/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// recordEntry is the entry of a Secret or ConfigMap that has the record.
const recordEntry = "release"

// applyMethods knows the apply method of each of a release's records that has been listed.
type applyMethods struct {
	release string

	mu         sync.Mutex
	byRevision map[int]func() string
}

func (r *Release) keepApplyMethods() error {
	core, err := corev1client.NewForConfig(r.cluster.Config())
	if err != nil {
		return err
	}
	r.methods.release, r.methods.byRevision = r.Name, map[int]func() string{}
	switch stock := r.config.Releases.Driver.(type) {
	case *driver.Secrets:
		keeping := driver.NewSecrets(recordSecrets{core.Secrets(r.Namespace), &r.methods})
		keeping.Log, r.config.Releases.Driver = stock.Log, keeping
	case *driver.ConfigMaps:
		keeping := driver.NewConfigMaps(recordConfigMaps{core.ConfigMaps(r.Namespace), &r.methods})
		keeping.Log, r.config.Releases.Driver = stock.Log, keeping
	}
	return nil
}

func (m *applyMethods) note(labels map[string]string, record string) {
	revision, err := strconv.Atoi(labels["version"])
	if err != nil || labels["name"] != m.release {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.byRevision[revision] = sync.OnceValue(func() string {
		var stored struct {
			ApplyMethod string `json:"apply_method"`
		}
		plain, _ := unpack(record)
		_ = json.Unmarshal(plain, &stored) // a record that cannot be read has no method
		return stored.ApplyMethod
	})
}

// of returns a revision's method, or "". A new revision has that of the one before it.
func (m *applyMethods) of(revision int) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	nearest := 0
	for known := range m.byRevision {
		if known <= revision {
			nearest = max(nearest, known)
		}
	}
	if nearest == 0 {
		return ""
	}
	return m.byRevision[nearest]()
}

// serverSide reports whether Helm 4 would apply the next revision on the server side.
func (m *applyMethods) serverSide() bool { return m.of(math.MaxInt) == "ssa" }

// stamp adds its method to a record that Helm 3 has encoded.
func (m *applyMethods) stamp(labels map[string]string, record string) (string, error) {
	revision, _ := strconv.Atoi(labels["version"])
	method := m.of(revision)
	if method == "" {
		return record, nil
	}
	plain, err := unpack(record)
	if err != nil {
		return "", err
	}
	return pack(fmt.Appendf(nil, `{"apply_method":%q,%s`, method, plain[1:]))
}

// recordSecrets is the client of the driver that keeps records in Secrets.
type recordSecrets struct {
	corev1client.SecretInterface
	methods *applyMethods
}

func (c recordSecrets) List(ctx context.Context, o metav1.ListOptions) (*corev1.SecretList, error) {
	list, err := c.SecretInterface.List(ctx, o)
	if err != nil {
		return nil, err
	}
	for _, secret := range list.Items {
		c.methods.note(secret.Labels, string(secret.Data[recordEntry]))
	}
	return list, nil
}

func (c recordSecrets) Create(ctx context.Context, secret *corev1.Secret, o metav1.CreateOptions) (*corev1.Secret, error) {
	if err := c.stamp(secret); err != nil {
		return nil, err
	}
	return c.SecretInterface.Create(ctx, secret, o)
}

func (c recordSecrets) Update(ctx context.Context, secret *corev1.Secret, o metav1.UpdateOptions) (*corev1.Secret, error) {
	if err := c.stamp(secret); err != nil {
		return nil, err
	}
	return c.SecretInterface.Update(ctx, secret, o)
}

func (c recordSecrets) stamp(secret *corev1.Secret) error {
	record, err := c.methods.stamp(secret.Labels, string(secret.Data[recordEntry]))
	secret.Data[recordEntry] = []byte(record)
	return err
}

// recordConfigMaps is the client of the driver that keeps records in ConfigMaps.
type recordConfigMaps struct {
	corev1client.ConfigMapInterface
	methods *applyMethods
}

func (c recordConfigMaps) List(ctx context.Context, o metav1.ListOptions) (*corev1.ConfigMapList, error) {
	list, err := c.ConfigMapInterface.List(ctx, o)
	if err != nil {
		return nil, err
	}
	for _, configMap := range list.Items {
		c.methods.note(configMap.Labels, configMap.Data[recordEntry])
	}
	return list, nil
}

func (c recordConfigMaps) Create(ctx context.Context, configMap *corev1.ConfigMap, o metav1.CreateOptions) (*corev1.ConfigMap, error) {
	if err := c.stamp(configMap); err != nil {
		return nil, err
	}
	return c.ConfigMapInterface.Create(ctx, configMap, o)
}

func (c recordConfigMaps) Update(ctx context.Context, configMap *corev1.ConfigMap, o metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	if err := c.stamp(configMap); err != nil {
		return nil, err
	}
	return c.ConfigMapInterface.Update(ctx, configMap, o)
}

func (c recordConfigMaps) stamp(configMap *corev1.ConfigMap) (err error) {
	configMap.Data[recordEntry], err = c.methods.stamp(configMap.Labels, configMap.Data[recordEntry])
	return err
}
