package deploy

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// StatusOptions is everything that `status` can be told.
type StatusOptions struct {
	Wishes

	Env     *release.Env
	Release string
	// Changed, if set, makes it watch, and gets the first report and each that
	// differs. If it fails, the watch ends.
	Changed func(report.Report) error
}

// inspection is one run of `status`. It takes no lock, and writes nothing.
type inspection struct {
	*run

	wishes Wishes
	// latest is nil if there is no such release. Each of its resources has a policy.
	latest   *release.Revision
	policies []readiness.Policy
	// denied marks the resources that may not be read, so that nobody asks again.
	denied    []bool
	abandoned bool
	// pause is nil unless the latest revision is paused.
	pause *pause
	// blind is set if journals may not be watched, as with Helm's records in ConfigMaps.
	blind bool
	// position is where a watch was in the release's records when it last read them.
	position uint64

	// These are from the last look that differed from the one before.
	number  int
	last    report.Status
	outcome report.Outcome
	cause   *report.Cause
}

// Status judges a release as it is. A watch goes on until ctx ends, and returns
// its last verdict.
func Status(ctx context.Context, options StatusOptions, recorder *report.Recorder) (report.Outcome, *report.Cause) {
	ctx, r, err := connect(ctx, Target{Env: options.Env, Release: options.Release}, recorder)
	if err != nil {
		return report.Refused, causeOf(ctx, err)
	}
	defer r.close(ctx)
	in := &inspection{run: r, wishes: options.Wishes}
	if options.Changed != nil {
		err = in.watch(ctx, options.Changed)
	} else if err = in.read(ctx); err == nil {
		_, err = in.look(ctx)
	}
	if err != nil && (ctx.Err() == nil || in.outcome == "") {
		in.refuse(causeOf(ctx, err))
	}
	return in.outcome, in.cause
}

// refuse takes back any verdict, as the release cannot be looked at.
func (in *inspection) refuse(cause *report.Cause) {
	in.last, in.outcome, in.cause = report.Status{}, report.Refused, cause
	in.report.Update(func(r *report.Report) { r.Status = report.Status{} })
}

// read finds the latest revision, and what it asks of each resource.
func (in *inspection) read(ctx context.Context) error {
	history, err := in.release.History()
	if err != nil {
		return err
	}
	if in.latest, in.pause = history.Latest, nil; in.latest == nil || in.latest.Uninstalled() {
		if in.latest = nil; in.outcome != "" {
			return nil // it went while it was watched, and may come back
		}
		return in.errNoRelease()
	}
	in.hideSecrets(in.latest)
	in.hideSecrets(history.Base)
	in.report.Update(func(r *report.Report) {
		r.Revision, r.Chart, r.Warnings = in.latest.Number, in.latest.Chart(), []string{}
	})

	if history.HelmsPending() {
		in.report.Warn("Helm has left revision %d %s; if it is not running any more, run `%s`", in.latest.Number, in.latest.Status(), in.abortCommand())
	}
	if in.pause, err = in.pauseOf(ctx, in.latest); err != nil {
		in.report.Warn("whether revision %d is paused is not known: %v", in.latest.Number, err)
	}
	// What Helm has stored cannot be refused any more.
	if _, err := in.wishes.annotate(in.latest, in.report); err != nil {
		in.report.Warn("ignored: %v", err)
	}
	in.policies, in.denied = nil, make([]bool, len(in.latest.Resources))
	for _, resource := range in.latest.Resources {
		policy, err := plan.PolicyOf(resource, in.wishes.OnDelete)
		if err != nil {
			in.report.Warn("ignored: %v", err)
		}
		in.policies = append(in.policies, policy)
	}
	return nil
}

// look judges the release, and reports whether that gives anything new.
func (in *inspection) look(ctx context.Context) (changed bool, err error) {
	seen, err := in.sighting(ctx)
	if err != nil {
		return false, err
	}
	a := assess(seen, in.last.Conditions, time.Now())
	if seen.number == in.number && slices.Equal(a.Resources, in.last.Resources) && slices.Equal(a.Conditions, in.last.Conditions) {
		return false, nil
	}

	in.number, in.last, in.outcome, in.cause = seen.number, a.Status, a.outcome, a.cause
	if len(a.findings) > 0 {
		in.cause = in.cluster.Explain(ctx, a.findings...)
	}
	if in.next(""); seen.abandoned {
		in.next("run `%s`, or deploy a fix", in.abortCommand())
	}
	in.report.Update(func(r *report.Report) { r.Pause = nil })
	if in.pause != nil {
		in.tellOf(in.recounted(ctx))
		if in.outcome == report.Failed {
			in.next("run `%s`, or mend that before you promote it", in.abortOf(in.pause))
		}
	}
	// The report's own copy is redacted in place.
	in.report.Update(func(r *report.Report) {
		r.Status = report.Status{Conditions: slices.Clone(a.Conditions), Resources: slices.Clone(a.Resources)}
	})
	return true, nil
}

// recounted returns the pause with the shares of new pods as they are now.
func (in *inspection) recounted(ctx context.Context) *pause {
	p := *in.pause
	p.Workloads = slices.Clone(p.Workloads)
	for key, s := range p.standing() {
		i := slices.IndexFunc(p.Workloads, func(w report.Workload) bool { return w.Resource == key.String() })
		if i < 0 || s.Hold == nil {
			continue
		}
		if f, err := in.cluster.Fleet(ctx, key); err == nil {
			p.Workloads[i].NewPods, p.Workloads[i].Replicas = len(s.Hold.NewPods(f)), f.Desired()
		}
	}
	return &p
}

func (in *inspection) sighting(ctx context.Context) (sighting, error) {
	working := func() bool { return in.latest != nil && in.latest.Ours() && in.pause == nil }
	abandoned := working() && in.cluster.Abandoned(ctx, in.release.Namespace, in.release.Name)
	if abandoned && !in.abandoned {
		// Its run may have ended or paused it, and then unlocked, since it was read.
		number := in.latest.Number
		if err := in.read(ctx); err != nil {
			return sighting{}, err
		}
		abandoned = working() && in.latest.Number == number
	}
	if in.abandoned = abandoned; in.latest == nil {
		return sighting{}, nil
	}
	seen := sighting{
		exists: true, number: in.latest.Number, status: in.latest.Status(), description: in.latest.Description(),
		deployed: in.latest.Deployed(), unfinished: in.latest.Unfinished(), uninstalling: in.latest.Uninstalling(), abandoned: abandoned,
		paused: in.pause != nil, resources: make([]sight, len(in.latest.Resources)),
	}
	var standing map[manifest.Key]rollout.Paused
	if seen.paused {
		standing = in.pause.standing()
	}
	return seen, cluster.Each(ctx, in.latest.Resources, func(i int, resource manifest.Resource) (err error) {
		seen.resources[i], err = in.sight(ctx, i, resource, standing[resource.Key()].Hold)
		return err
	})
}

func (in *inspection) sight(ctx context.Context, i int, resource manifest.Resource, hold *rollout.PausedHold) (sight, error) {
	s := sight{Finding: cluster.Finding{Key: resource.Key(), Source: resource.Source}, policy: in.policies[i]}
	if !in.denied[i] {
		subject, err := in.cluster.Survey(ctx, s.Key)
		if apierrors.IsForbidden(err) {
			in.denied[i] = true
			in.report.Warn("%s objects were not checked, as they may not be read", s.Key.Kind)
		} else if err != nil {
			return s, fmt.Errorf("reading %s: %w", s.Key, err)
		}
		s.Verdict, s.missing = readiness.Glance(subject, s.policy, time.Now()), subject.Object == nil || subject.Deleted
		switch {
		case hold != nil && !s.missing:
			s.Verdict = hold.Glance(readiness.NewFleet(subject), time.Now())
			s.waiting = s.State == readiness.Ready
		case hold != nil:
			s.missing = false // no point of the rollout excuses that
		case in.pause == nil:
		case (s.missing || s.Key.IsWorkload() && s.State == readiness.Ready) && slices.Contains(in.pause.Unwritten, s.Key):
			s.Verdict, s.waiting = readiness.Verdict{Reason: "the rollout has not come to it"}, true
		case s.missing && s.State == readiness.Failed:
			s.Verdict = readiness.Verdict{Reason: "it was deleted during the pause"}
		}
	}
	s.denied = in.denied[i]
	return s, nil
}
