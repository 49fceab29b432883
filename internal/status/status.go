// Package status judges a release as it is, once or whenever it changes. It takes no lock, and
// writes nothing.
package status

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// Options is everything that `status` can be told.
type Options struct {
	store.Target
	// Config has the files of --config.
	Config settings.Settings
	// Changed, if set, makes it watch, and gets the first report and each that differs. If Changed
	// fails, the watch ends.
	Changed func(report.Report) error
}

// inspection is one run of `status`.
type inspection struct {
	*store.Store
	config settings.Settings
	// found is empty if there is no such release. Each resource of its latest revision has a policy.
	found    state.Release
	policies []readiness.Policy
	// denied marks the resources that may not be read, so that nobody asks again.
	denied []bool
	// abandoned is set if the last look found no run at work on our unfinished revision.
	abandoned bool
	// cursor is where a watch was in the release's records when it last read them.
	cursor uint64
	// journalsDenied is set if journals may not be watched, as with Helm's records in ConfigMaps.
	journalsDenied bool
	// last is from the last look that differed from the one before.
	last assessment
}

// Run judges a release. A watch goes on until ctx ends, and returns its last verdict.
func Run(ctx context.Context, o Options, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	ctx, s, err := store.Open(ctx, o.Target, recorder)
	if err != nil {
		return report.Refused, cluster.CauseOf(ctx, err)
	}
	defer s.Close(ctx)
	in := &inspection{Store: s, config: o.Config}
	if o.Changed != nil {
		err = in.watch(ctx, o.Changed)
	} else if err = in.read(ctx); err == nil {
		_, err = in.look(ctx)
	}
	if err != nil && (ctx.Err() == nil || in.last.outcome == "") {
		in.refuse(cluster.CauseOf(ctx, err))
	}
	return in.last.outcome, in.last.cause
}

// refuse takes back any verdict, as the release cannot be looked at.
func (in *inspection) refuse(cause *report.Cause) {
	in.last = assessment{outcome: report.Refused, cause: cause}
	in.Report.Update(func(r *report.Report) { r.Status = report.Status{} })
}

// read finds the latest revision, and what it asks of each resource.
func (in *inspection) read(ctx context.Context) error {
	history, err := in.Helm.History()
	if err != nil {
		return err
	}
	latest := history.Latest
	if latest == nil || latest.Uninstalled() {
		in.found = state.Release{}
		if in.last.outcome != "" {
			return nil // the release went while it was watched, and may come back
		}
		return in.NoRelease()
	}
	state.HideSecrets(latest, in.Report)
	state.HideSecrets(history.Base, in.Report)
	in.Report.Update(func(r *report.Report) { r.Revision, r.Chart, r.Warnings = latest.Number, latest.Chart(), []string{} })
	if in.found, err = in.Inspect(ctx, history); err != nil {
		in.Report.Warn("whether revision %d is paused is not known: %v", latest.Number, err)
	}
	if phase := in.found.Classify(time.Now()); phase == state.HelmPending || phase == state.HelmAbandoned {
		in.Report.Warn("Helm has left revision %d %s; if Helm is not running any more, run `%s`", latest.Number, latest.Status(), in.CommandLine("abort"))
	}
	// A stored revision cannot be refused any more.
	if _, err := state.Annotate(latest, in.config, in.Report); err != nil {
		in.Report.Warn("ignored: %v", err)
	}
	in.policies, in.denied = nil, make([]bool, len(latest.Resources))
	for _, resource := range latest.Resources {
		policy, err := plan.PolicyOf(resource, in.OnDelete)
		if err != nil {
			in.Report.Warn("ignored: %v", err)
		}
		in.policies = append(in.policies, policy)
	}
	return nil
}

// look judges the release, and reports whether the verdict has anything new.
func (in *inspection) look(ctx context.Context) (changed bool, err error) {
	seen, err := in.observe(ctx)
	if err != nil {
		return false, err
	}
	a := assess(seen, in.last.Conditions, time.Now())
	if a.revision == in.last.revision && slices.Equal(a.Resources, in.last.Resources) && slices.Equal(a.Conditions, in.last.Conditions) {
		return false, nil
	}
	if len(a.findings) > 0 {
		a.cause = in.Cluster.Explain(ctx, a.findings...)
	}
	in.last = a
	in.Report.Update(func(r *report.Report) {
		r.Pause, r.Next = nil, ""
		// The report's own copy is redacted in place.
		r.Status = report.Status{Conditions: slices.Clone(a.Conditions), Resources: slices.Clone(a.Resources)}
	})
	switch seen.phase {
	case state.Running:
		in.Report.Next("revision %d is unfinished, and its run has the release's lock: wait for that run to end, or if it was killed, run `%s`", seen.revision, in.CommandLine("abort"))
	case state.Abandoned:
		in.Report.Next("run `%s` to roll back, or deploy again", in.CommandLine("abort"))
	case state.Paused:
		in.recountedPause(ctx).Announce(in.Address, in.Report)
		if a.outcome == report.Failed {
			in.Report.Next("run `%s --revision %d`, or mend the failure before you promote the revision", in.CommandLine("abort"), seen.revision)
		}
	}
	return true, nil
}

// recountedPause returns the pause with the counts of pods as they are now.
func (in *inspection) recountedPause(ctx context.Context) *state.Pause {
	p := *in.found.Pause
	p.Workloads = slices.Clone(p.Workloads)
	for key, paused := range p.BegunWorkloads() {
		i := slices.IndexFunc(p.Workloads, func(w report.Workload) bool { return w.Resource == key.String() })
		if i < 0 || paused.Hold == nil && !slices.Contains(p.Unwritten, key) {
			continue
		}
		if f, err := in.Cluster.Fleet(ctx, key); err == nil {
			p.Workloads[i] = paused.Hold.Recount(p.Workloads[i], f)
		}
	}
	return &p
}

// watch looks whenever the cluster has news, and tells of each change.
func (in *inspection) watch(ctx context.Context, tell func(report.Report) error) error {
	var told report.Report
	return in.Cluster.Until(ctx, func() (bool, error) {
		changed, err := in.follow(ctx)
		if !changed {
			return false, err
		}
		before := told
		told = in.Report.Finish(in.last.outcome, in.last.cause)
		in.Report.Changes(before, told)
		return tell(told) != nil, nil
	})
}

// follow is look for a release that may have a new revision. It gives no verdict on a cluster
// that does not answer.
func (in *inspection) follow(ctx context.Context) (changed bool, err error) {
	if err := in.Cluster.OutOfTouch(); err != nil {
		changed = in.last.outcome != report.Refused
		in.refuse(cluster.CauseOf(ctx, err))
		return changed, nil
	}
	cursor, err := in.Helm.Cursor(ctx)
	if err != nil {
		return false, err
	}
	if in.found.Ours && !in.journalsDenied {
		// A pause begins and ends in the journal alone.
		ofJournal, err := in.JournalCursor(ctx)
		cursor += ofJournal
		in.journalsDenied = apierrors.IsForbidden(err)
	}
	if begun := in.last.outcome != ""; cursor != in.cursor || !begun {
		if begun {
			in.Cluster.Rediscover() // the revision may have brought kinds
		}
		if err := in.read(ctx); err != nil {
			return false, err
		}
		in.cursor = cursor
	}
	return in.look(ctx)
}
