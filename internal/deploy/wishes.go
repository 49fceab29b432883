package deploy

import (
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
)

// Wishes is what the user adds to the chart's own word on its resources.
type Wishes struct {
	Config   settings.Settings
	OnDelete readiness.OnDelete
}

// annotate applies the chart's settings and the user's to a revision, in memory,
// and returns them. If the chart's are bad, it still applies the user's.
func (w Wishes) annotate(revision *release.Revision, recorder *report.Recorder) (settings.Settings, error) {
	own, err := settings.ParseChart(revision.ChartFile(settings.ChartFile))
	if misnamed := strings.TrimSuffix(settings.ChartFile, ".yaml") + ".yml"; revision.ChartFile(misnamed) != nil {
		recorder.Warn("the chart's %s is not read; name it %s", misnamed, settings.ChartFile)
	}
	all := w.Config.Over(own)
	for _, warning := range all.Annotate(revision.Resources, revision.Hooks) {
		recorder.Warn("%s", warning)
	}
	return all, err
}
