package state

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
	"github.com/progressive-helm/progressive-helm/internal/shared"
)

// The memo is stored in clusters, so every later version must read this format, as
// testdata/memo-v1*.json check.
const (
	memoFormat = 1
	memoFile   = ".progressive-helm/memo.json"
)

// Memo is what a rollback or an uninstall needs to know of a revision, and cannot read from
// Helm's record, which has no subcharts, no depends-on and no --config. The memo is stored as
// a file of the revision's chart.
type Memo struct {
	Format int `json:"format"`
	// Layers is empty if there is only one.
	Layers  order.Order `json:"layers,omitempty"`
	OrderBy string      `json:"orderBy,omitempty"`
	// Resources and Hooks have the annotations that were honoured but not written. A hook
	// goes by its index in the record.
	Resources []annotated               `json:"resources,omitempty"`
	Hooks     map[int]map[string]string `json:"hooks,omitempty"`
	// Uses says where the shared dependencies were found, by their charts' names.
	Uses map[string]shared.Place `json:"uses,omitzero"`
	// Secrets lists the paths of the values that were given as secret, so that later runs hide them too.
	Secrets []release.ValuePath `json:"secrets,omitempty"`
	// Adopted lists the objects that were there before the release had them, which no rollback deletes.
	Adopted []manifest.Key `json:"adopted,omitempty"`
}

type annotated struct {
	Key         manifest.Key      `json:"key"`
	Annotations map[string]string `json:"annotations"`
}

// AttachTo completes the memo with a revision's layers and added annotations, and puts it in the revision's chart.
func (m Memo) AttachTo(revision *release.Revision, layers order.Order) error {
	m.Format, m.Hooks = memoFormat, map[int]map[string]string{}
	if len(layers) > 1 {
		m.Layers = layers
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

// MemoOf is empty if the revision is nil, or has no memo that can be read. Recall warns of the latter.
func MemoOf(revision *release.Revision) Memo {
	if revision == nil {
		return Memo{}
	}
	m, _ := decodeMemo(revision.ChartFile(memoFile))
	return m
}

func decodeMemo(data []byte) (Memo, error) {
	var m Memo
	err := json.Unmarshal(data, &m)
	if m.Format > memoFormat {
		err = fmt.Errorf("it is in format %d, and this version reads format %d", m.Format, memoFormat)
	}
	if err != nil {
		return Memo{}, err
	}
	return m, nil
}

// HideSecrets keeps out of all output the data of a revision's Secrets, and the values that the
// revision was given as secret. The revision may be nil.
func HideSecrets(revision *release.Revision, recorder *report.Recorder) {
	for _, resource := range revision.WithHooks() {
		recorder.Secrets.Add(manifest.SecretData(resource.Unstructured)...)
		recorder.Secrets.Spare(resource.GetName())
	}
	for _, path := range MemoOf(revision).Secrets {
		recorder.Secrets.Add(revision.ValueAt(path)...)
	}
}

// Annotate applies the chart's settings and the user's to a revision, in memory, and returns
// them. If the chart's settings are bad, it still applies the user's.
func Annotate(revision *release.Revision, user settings.Settings, recorder *report.Recorder) (settings.Settings, error) {
	own, err := settings.ParseChart(revision.ChartFile(settings.ChartFile))
	if misnamed := strings.TrimSuffix(settings.ChartFile, ".yaml") + ".yml"; revision.ChartFile(misnamed) != nil {
		recorder.Warn("the chart's %s is not read; name it %s", misnamed, settings.ChartFile)
	}
	all := user.Over(own)
	recorder.WarnAll(all.Annotate(revision.Resources, revision.Hooks))
	return all, err
}

// Recall gives a stored revision the annotations that it was deployed with, and returns
// what is known of its other settings.
func Recall(revision *release.Revision, recorder *report.Recorder) settings.Settings {
	data := revision.ChartFile(memoFile)
	m, err := decodeMemo(data)
	if err != nil {
		if data != nil {
			recorder.Warn("the order and the settings stored with revision %d are not used: %v", revision.Number, err)
		}
		own, _ := Annotate(revision, settings.Settings{}, recorder) // a stored revision cannot be refused any more
		return own
	}
	where := fmt.Sprintf("the settings of revision %d", revision.Number)
	added := lists.Index(m.Resources, func(a annotated) manifest.Key { return a.Key })
	for i, resource := range revision.Resources {
		for key, value := range added[resource.Key()].Annotations {
			revision.Resources[i].Add(key, value, where)
		}
	}
	for i, hook := range revision.Hooks {
		for key, value := range m.Hooks[hook.ID] {
			revision.Hooks[i].Add(key, value, where)
		}
	}
	_ = order.Weigh(revision.Hooks, m.OrderBy) // the revision's deploy has checked the weights
	return settings.Settings{OrderBy: m.OrderBy}
}

// RecallLayers is Recall, but returns the revision's layers.
func RecallLayers(revision *release.Revision, recorder *report.Recorder) order.Order {
	return StoredLayers(revision, Recall(revision, recorder), recorder).Fit(revision.Resources)
}

// StoredLayers returns nil for one layer. A revision of Helm's has no memo, so its layers are
// worked out again from its record and the given settings.
func StoredLayers(revision *release.Revision, all settings.Settings, recorder *report.Recorder) order.Order {
	if m, err := decodeMemo(revision.ChartFile(memoFile)); err == nil {
		return m.Layers
	}
	layers, _, err := Layers(revision, revision.Resources, all)
	if err != nil {
		recorder.Warn("revision %d is taken as one layer: %v", revision.Number, err)
	}
	return layers
}

// Layers sorts a revision's resources by what its charts and the settings ask for.
func Layers(revision *release.Revision, resources []manifest.Resource, all settings.Settings) (_ order.Order, warnings []string, _ error) {
	tree, err := revision.Tree()
	if err != nil {
		return nil, nil, report.CauseOf(err, report.InvalidInput)
	}
	in := order.Input{Resources: resources, Hooks: revision.Hooks, Chart: tree}
	aboutSettings, err := all.Order(&in)
	if err != nil {
		return nil, nil, err
	}
	layers, warnings, err := order.Of(in)
	return layers, append(aboutSettings, warnings...), err
}
