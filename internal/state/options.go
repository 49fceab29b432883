// Package state is what a run stores in the cluster, the journal and the memo, and what follows
// from that: a release's phase, and what each command does in each phase. It does no I/O.
package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/release"
)

// Address says where a release is.
type Address struct {
	Namespace, Release string
	// StorageDriver is HELM_DRIVER, or "" if Helm's records are in Secrets.
	StorageDriver string
}

// CommandLine returns the command line that does something to the release, for advice.
func (a Address) CommandLine(verb string) string {
	line := fmt.Sprintf("progressive-helm %s %s --namespace %s", verb, a.Release, a.Namespace)
	if a.StorageDriver != "" {
		return "HELM_DRIVER=" + a.StorageDriver + " " + line
	}
	return line
}

// JournalKey names the Secret with a revision's journal.
func (a Address) JournalKey(revision int) manifest.Key {
	return manifest.NewKey(manifest.Secret, a.Namespace, fmt.Sprintf("progressive-helm.%s.v%d", a.Release, revision))
}

// RunOptions has the flags that shape a run after the chart has been rendered. A pause stores them
// whole, and so `promote` keeps to them: add fields, but never change one.
type RunOptions struct {
	// Settings has nil steps, and no gates, until the flags have been weighed against the settings files.
	plan.Settings
	Parallel    bool               `json:"parallel,omitempty"`
	TestRetries int                `json:"testRetries,omitempty"`
	OnDelete    readiness.OnDelete `json:"onDelete"`
	Timeout     time.Duration      `json:"timeout"`
	// KeepOnFailure leaves a failed release where it failed.
	KeepOnFailure bool `json:"keep,omitempty"`
	NoHooks       bool `json:"noHooks,omitempty"`
	// OverwriteEdits takes no notice of what people change during the run.
	OverwriteEdits bool   `json:"overwriteEdits,omitempty"`
	TakeOwnership  bool   `json:"takeOwnership,omitempty"`
	HideNotes      bool   `json:"hideNotes,omitempty"`
	Description    string `json:"description,omitempty"`
	HistoryMax     int    `json:"historyMax,omitempty"`
	// TakesOver is no flag. It is set if the revision follows one that Helm had left pending.
	TakesOver bool `json:"takesOver,omitempty"`
}

// HooksFor returns the hooks that the run executes at an event.
func (o RunOptions) HooksFor(revision *release.Revision, event manifest.Event) []manifest.Hook {
	if o.NoHooks {
		return nil
	}
	return manifest.HooksFor(revision.Hooks, event)
}

// ForDependency returns the options for a shared dependency. It inherits all but what was said
// about the dependent's own resources, and so has no pause, no gate and no check, and steps by pods.
func (o RunOptions) ForDependency() RunOptions {
	steps := slices.DeleteFunc(slices.Clone(o.Steps), plan.Step.Pauses)
	for i, step := range steps {
		steps[i] = step.ByPods()
	}
	o.Settings = plan.Settings{
		Steps: steps, Tests: plan.TestSettings{None: o.Tests.None},
		NoCompare: o.NoCompare, RestartOnConfig: o.RestartOnConfig, Surge: o.Surge,
	}
	o.TakeOwnership, o.Description, o.TakesOver = false, "", false
	return o
}
