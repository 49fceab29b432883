package deploy

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/settings"
	"github.com/progressive-helm/progressive-helm/internal/shared"
)

// The memo is stored in clusters, so every later version must read this format.
// testdata/memo-v1.json holds it to that.
const (
	memoFormat = 1
	memoFile   = ".progressive-helm/memo.json"
)

// memo is what a rollback or an uninstall needs to know of a revision, and cannot read
// from Helm's record: that has no subcharts, no depends-on and no --config. It is stored
// as a file of the revision's chart.
type memo struct {
	Format int `json:"format"`
	// Layers is empty if there is only one.
	Layers  order.Order `json:"layers,omitempty"`
	OrderBy string      `json:"orderBy,omitempty"`
	// Resources and Hooks hold the annotations that were honoured but not written. A hook
	// goes by its position in the record.
	Resources []annotated               `json:"resources,omitempty"`
	Hooks     map[int]map[string]string `json:"hooks,omitempty"`
	// Uses holds where the shared dependencies were found, by their charts' names.
	Uses map[string]shared.Place `json:"uses,omitzero"`
	// Secrets holds the paths of the values that were given as secret, so that later runs hide them too.
	Secrets []release.ValuePath `json:"secrets,omitempty"`
	// Adopted holds the objects that were there before the release had them, which no rollback deletes.
	Adopted []manifest.Key `json:"adopted,omitempty"`
}

type annotated struct {
	Key         manifest.Key      `json:"key"`
	Annotations map[string]string `json:"annotations"`
}

func (d *deployment) leaveMemo() error {
	if d.resumed != nil {
		return nil // it has one
	}
	revision, o := d.revision, d.plan.Order()
	m := memo{Format: memoFormat, OrderBy: d.orderBy, Hooks: map[int]map[string]string{}, Uses: d.options.uses, Secrets: d.secretsKept()}
	if earlier := d.memoOf(revision); earlier != nil && d.restoring != nil {
		m.Uses, m.Secrets = earlier.Uses, earlier.Secrets
	}
	earlier := peekMemo(d.history.Base).Adopted
	var own map[manifest.Key]manifest.Resource // a failed revision of Helm's may have made more than the base has
	if d.history.Latest != nil {
		own = manifest.Index(d.history.Latest.Resources)
	}
	for _, c := range d.plan.Changes() {
		if c.Live != nil && (c.Previous == nil && own[c.Key()].Unstructured == nil || slices.Contains(earlier, c.Key())) {
			m.Adopted = append(m.Adopted, c.Key())
		}
	}
	if len(o) > 1 {
		m.Layers = o
	}
	for _, resource := range revision.Resources {
		if resource.Added != nil {
			m.Resources = append(m.Resources, annotated{Key: resource.Key(), Annotations: resource.Added})
		}
	}
	for _, hook := range revision.Hooks {
		if hook.Added != nil {
			m.Hooks[hook.ID] = hook.Added
		}
	}
	data, err := json.Marshal(m)
	revision.SetChartFile(memoFile, data)
	return err
}

// peekMemo is empty if the revision is nil, or has no memo that can be read. Of that memoOf warns.
func peekMemo(revision *release.Revision) memo {
	if revision == nil {
		return memo{}
	}
	if m, err := decodeMemo(revision.ChartFile(memoFile)); err == nil {
		return *m
	}
	return memo{}
}

func decodeMemo(data []byte) (*memo, error) {
	var m memo
	if err := json.Unmarshal(data, &m); err != nil && m.Format <= memoFormat {
		return nil, err
	}
	if m.Format > memoFormat {
		return nil, fmt.Errorf("it is in format %d, and this version reads format %d", m.Format, memoFormat)
	}
	return &m, nil
}

// memoOf returns nil for a revision that has none, such as one of Helm's.
func (r *run) memoOf(revision *release.Revision) *memo {
	data := revision.ChartFile(memoFile)
	if data == nil {
		return nil
	}
	m, err := decodeMemo(data)
	if err != nil {
		r.report.Warn("the order and the settings stored with revision %d are not used: %v", revision.Number, err)
	}
	return m
}

// recall gives a stored revision the annotations that it was deployed with, and returns
// what is known of its other settings.
func (r *run) recall(revision *release.Revision) settings.Settings {
	m := r.memoOf(revision)
	if m == nil {
		own, _ := Wishes{}.annotate(revision, r.report) // what is stored cannot be refused any more
		return own
	}
	where := fmt.Sprintf("the settings of revision %d", revision.Number)
	added := map[manifest.Key]map[string]string{}
	for _, a := range m.Resources {
		added[a.Key] = a.Annotations
	}
	for i, resource := range revision.Resources {
		for key, value := range added[resource.Key()] {
			revision.Resources[i].Add(key, value, where)
		}
	}
	for i, hook := range revision.Hooks {
		for key, value := range m.Hooks[hook.ID] {
			revision.Hooks[i].Add(key, value, where)
		}
	}
	_ = order.Weigh(revision.Hooks, m.OrderBy) // its deploy has checked them
	return settings.Settings{OrderBy: m.OrderBy}
}

// orderOf recalls a stored revision, and returns its layers.
func (r *run) orderOf(revision *release.Revision) order.Order {
	return r.storedOrder(revision, r.recall(revision)).Fit(revision.Resources)
}

// storedOrder returns nil for one layer. For a revision of Helm's, the layers are what can
// still be read from its record, with the given settings.
func (r *run) storedOrder(revision *release.Revision, all settings.Settings) order.Order {
	if m := r.memoOf(revision); m != nil {
		return m.Layers
	}
	o, _, err := orderBy(all, revision, revision.Resources)
	if err != nil {
		r.report.Warn("revision %d is taken as one layer: %v", revision.Number, err)
	}
	return o
}
