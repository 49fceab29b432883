package state

import (
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Phase is the state that a release is in. docs/architecture.md has the diagram.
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
