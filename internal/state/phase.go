package state

import (
	"fmt"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Phase is the state that a release is in. ARCHITECTURE.md has the diagram.
type Phase int

// The phases. Those from Uninstalling on are unfinished.
const (
	Absent        Phase = iota // there is no record
	Deployed                   // the latest revision is in service
	Failed                     // the latest revision has ended, and is not in service
	Uninstalled                // only the records are left
	Uninstalling               // an uninstall has begun, and has not ended
	HelmPending                // Helm has begun the latest revision, and may be at work
	HelmAbandoned              // Helm began the latest revision longer ago than the timeout
	Running                    // another run of ours is at work on the latest revision
	Abandoned                  // the run of the latest revision has died, or has kept its failure
	Paused                     // the latest revision waits for `promote`
)

// Unfinished reports whether some work on the release has begun, and has not ended.
func (p Phase) Unfinished() bool { return p >= Uninstalling }

// Facts is what a release's phase depends on.
type Facts struct {
	Address
	// Revision is the latest, or 0. Status is that revision's, as Helm spells it.
	Revision int
	Status   string
	// Ours is set if we began the revision, and have not ended it.
	Ours bool
	// Locked is set if another run has the lock. A run that has the lock itself need not ask.
	Locked bool
	// Pause is the one in the revision's journal, or nil.
	Pause *Pause
	// HelmDeadline is when a revision that Helm has left pending counts as dead. Helm has no lock to tell by.
	HelmDeadline time.Time
}

// Release is a release as a run has found it.
type Release struct {
	Facts
	release.History
	// Journal is nil unless the latest revision is ours. Its run may also have died before storing one.
	Journal *Journal
	// Reopened is set if the latest revision is pending only in memory. Helm has made it of one of
	// ours that was unfinished, and so has put the holds in service.
	Reopened bool
}

// Classify returns the release's phase.
func (f Facts) Classify(now time.Time) Phase {
	switch pending := strings.HasPrefix(f.Status, "pending-"); {
	case f.Revision == 0:
		return Absent
	case f.Status == "deployed":
		return Deployed
	case f.Status == "uninstalled":
		return Uninstalled
	case f.Status == "uninstalling":
		return Uninstalling
	case !pending:
		return Failed
	case !f.Ours && now.Before(f.HelmDeadline):
		return HelmPending
	case !f.Ours:
		return HelmAbandoned
	case f.Pause != nil:
		return Paused
	case f.Locked:
		return Running
	}
	return Abandoned
}

// NoRelease is the cause for a command that needs a release, and has found none.
func (a Address) NoRelease() *report.Cause {
	return report.Errorf(report.InvalidInput, "namespace %s has no release %s", a.Namespace, a.Release).
		Try("check the name, --namespace and HELM_DRIVER with `helm list`")
}

// Command is a command that takes a release's lock. `plan` asks what a Deploy with Supersede would do.
type Command int

// The commands.
const (
	Deploy Command = iota
	DeployDependency
	Rollback
	Promote
	Abort
	Uninstall
	Test
)

// MakesRevision reports whether the command stores a revision from a chart or from an earlier revision.
func (c Command) MakesRevision() bool { return c <= Rollback }

// Request is a command, with those of its flags that bear on what it does in a phase.
type Request struct {
	Command Command
	// Revision and Pause, unless they are 0, are the only ones that may be promoted or aborted.
	// For Rollback, Revision is the one to return to.
	Revision, Pause int
	// Supersede lets a deploy roll a paused rollout back. UnlessPaused keeps `abort` from doing so.
	Supersede, UnlessPaused     bool
	IgnoreNotFound, KeepHistory bool
	// NoInstall is set for Helm's `upgrade`, and NoUpgrade for its `install`. Replace lets that take
	// the name of a release that is not in service.
	NoInstall, NoUpgrade, Replace bool
	// WaitingSince is when the command began, if it then had to wait for the lock.
	WaitingSince time.Time
}

// Action is what a command does about the phase that it finds a release in.
type Action int

// The actions.
const (
	Refuse      Action = iota
	DoNothing          // all is as was asked for
	Proceed            // nothing is in the command's way
	WaitForHelm        // and then decide again
	TakeOver           // go on from Helm's dead revision as from a failed one
	Undo               // roll the unfinished revision back, before anything else
	Discard            // end the unfinished revision with no rollback
	CleanUp            // remove the leftovers of a run that died after it stored its result
	Resume             // go on from the pause
)

// Decide returns what a command is to do. The error is set just when that is to refuse.
func Decide(f Facts, r Request, now time.Time) (Action, error) {
	switch phase := f.Classify(now); {
	case phase == Uninstalling && r.Command != Uninstall:
		return Refuse, report.Errorf(report.Locked, "release %s is being uninstalled, or its uninstall did not end", f.Release).
			Try("wait for that, or finish it with `%s`", f.CommandLine("uninstall"))
	case phase == Absent && (r.Command == Rollback || r.Command == Promote || r.Command == Test):
		return Refuse, f.NoRelease()
	case r.NoInstall && (phase == Absent || phase == Uninstalled):
		return Refuse, f.NoRelease().Try("to install it, pass --install")
	case r.NoUpgrade && phase != Absent && (!r.Replace || phase != Uninstalled && phase != Failed):
		return Refuse, report.Errorf(report.InvalidInput, "namespace %s already has a release %s, whose revision %d is %s", f.Namespace, f.Release, f.Revision, f.Status).
			Try("choose another name, or use `upgrade --install`")
	case r.Command == Test:
		return decideTest(phase, f)
	case r.Command == Promote:
		return decidePromote(phase, f, r)
	case r.Command == Abort:
		return decideAbort(phase, f, r)
	case phase == HelmPending:
		return WaitForHelm, nil
	case r.Command == Uninstall:
		return decideUninstall(phase, f, r)
	case phase == HelmAbandoned:
		return TakeOver, nil
	case phase == Paused && r.Command != Rollback && !r.Supersede:
		cause := report.Errorf(report.PausedRollout, "revision %d has been paused since %s", f.Pause.Revision, f.Pause.Since.Format(time.RFC3339))
		cause.Try("%s", f.Pause.HowToEnd(f.Address))
		if r.Command == Deploy {
			cause.Try("or pass --supersede, which rolls it back first")
		}
		return Refuse, cause
	case phase.Unfinished():
		return Undo, nil
	}
	return Proceed, nil
}

func decidePromote(phase Phase, f Facts, r Request) (Action, error) {
	see := fmt.Sprintf("see `%s`", f.CommandLine("status"))
	notPaused := report.Errorf(report.InvalidInput, "revision %d is not paused, but %s", f.Revision, f.Status)
	switch p := f.Pause; {
	case r.Revision != 0 && r.Revision != f.Revision:
		return Refuse, report.Errorf(report.InvalidInput, "the latest revision is %d, not %d", f.Revision, r.Revision).
			Try("an approval is for one revision only; %s", see)
	case phase == Deployed:
		return DoNothing, nil
	case phase == Abandoned:
		return Refuse, notPaused.Try("its run has failed or died, so run `%s`, or deploy again", f.CommandLine("abort"))
	case phase != Paused:
		return Refuse, notPaused.Try("%s", see)
	// These two keep an approval that is given twice from passing two pauses.
	case r.Pause != 0 && r.Pause != p.Number:
		return Refuse, report.Errorf(report.InvalidInput, "revision %d stands at its pause %d, not %d", p.Revision, p.Number, r.Pause).
			Try("%s; %s", see, p.HowToEnd(f.Address))
	case r.Pause == 0 && !r.WaitingSince.IsZero() && !p.Since.Before(r.WaitingSince.Truncate(time.Second)):
		return Refuse, report.Errorf(report.Locked, "another run has brought revision %d to its pause %d while this one waited", p.Revision, p.Number).
			Try("%s; %s", see, p.HowToEnd(f.Address))
	}
	return Resume, nil
}

func decideTest(phase Phase, f Facts) (Action, error) {
	switch phase {
	case Paused:
		return Resume, nil
	case Deployed, Failed:
		return Proceed, nil
	}
	return Refuse, report.Errorf(report.InvalidInput, "revision %d is neither paused nor deployed, but %s", f.Revision, f.Status).Try("see `%s`", f.CommandLine("status"))
}

func decideAbort(phase Phase, f Facts, r Request) (Action, error) {
	switch {
	case phase == Absent:
		return DoNothing, nil
	case !phase.Unfinished():
		return CleanUp, nil
	case r.Revision != 0 && r.Revision != f.Revision:
		return Refuse, report.Errorf(report.InvalidInput, "the unfinished revision is %d, not %d", f.Revision, r.Revision).
			Try("check that it is the one to roll back, and name it with --revision")
	case phase == Paused && r.UnlessPaused:
		return DoNothing, nil
	}
	return Undo, nil
}

func decideUninstall(phase Phase, f Facts, r Request) (Action, error) {
	switch {
	case phase == Absent && !r.IgnoreNotFound:
		return Refuse, f.NoRelease().Try("or pass --ignore-not-found")
	case phase == Absent, phase == Uninstalled && r.KeepHistory:
		return DoNothing, nil
	case f.Ours:
		return Discard, nil
	}
	return Proceed, nil
}
