package deploy

import (
	"context"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/shared"
)

// Options is everything that `deploy` can be told.
type Options struct {
	Target
	Wishes

	// Steps is nil unless the flag gives them.
	Steps []plan.Step
	Tests plan.TestSettings
	// OrderBy is "" unless the flag gives it.
	OrderBy   string
	NoWeights bool
	Shared    shared.Options
	NoShared  bool

	Source release.Source
	Values release.Values
	Render release.RenderOptions

	CreateNamespace bool
	SkipCRDs        bool
	TakeOwnership   bool
	HideNotes       bool
	Description     string

	Deadline    time.Duration
	Parallel    bool
	TestRetries int
	// Keep leaves a failed release where it failed.
	Keep bool
	// OverwriteEdits takes no notice of what people change during the run.
	OverwriteEdits bool
	// Supersede aborts a paused rollout, which is otherwise a refusal.
	Supersede bool

	// rehearsed is set for a chart that is known to be sound. Its namespace is made at once,
	// so that of two runs that need it, the second finds the first one's release.
	rehearsed bool
	// uses holds where the shared dependencies are, by their charts' names.
	uses map[string]shared.Place
	// began is when the command did, which the deadline counts from.
	began time.Time
}

func (o Options) load(ctx context.Context, recorder *report.Recorder) (*release.Chart, error) {
	chart, err := o.Env.Load(ctx, o.Source, o.Values, recorder)
	if err != nil {
		return nil, err
	}
	var empty []string
	for _, secret := range chart.Secrets() {
		recorder.Secrets.Add(secret.Texts...)
		if len(secret.Texts) == 0 {
			empty = append(empty, secret.Path.String())
		}
	}
	if len(empty) > 0 {
		recorder.Warn("these secret values are empty, as when a secret is not set or lacks quotes: %s", report.Some(empty))
	}
	recorder.Update(func(r *report.Report) { r.Chart = chart.String() })
	if chart.Deprecated() {
		recorder.Warn("the chart is deprecated")
	}
	return chart, nil
}

func (o Options) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if o.Deadline == 0 {
		return ctx, func() {}
	}
	return context.WithDeadlineCause(ctx, o.began.Add(o.Deadline),
		report.Errorf(report.Deadline, "the run did not end within its deadline of %s", o.Deadline).Try("raise --deadline"))
}
