package state

import (
	"fmt"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
)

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
