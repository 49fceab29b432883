package plan

import (
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// TestSettings is what the test flags ask for. A pause stores it.
type TestSettings struct {
	None    bool `json:"none,omitempty"`
	Require bool `json:"require,omitempty"`
	// Skip and Final are globs, for a test's name or its template's path.
	Skip  []string `json:"skip,omitempty"`
	Final []string `json:"final,omitempty"`
}

// When says at which steps a test runs.
type When string

// The values of the test annotation.
const (
	Early When = "early"
	Final When = "final"
	Never When = "never"
)

// Test is a test hook. One that is neither a Pod nor a Job is a helper, such as
// a ConfigMap with a script: it goes wherever any test goes.
type Test struct {
	manifest.Hook

	// Layer names the layer that it may run early in, if any.
	Layer string
	When  When
	// Why explains a When other than Early.
	Why string
	// pinned is set if it is Final only because it cannot be steered, or because it calls ahead.
	pinned bool
	// callsAhead is set if it may call a workload that is not yet new when its own layer is ready.
	callsAhead bool
	// Addresses lists the steered workloads behind the Services that it names.
	Addresses []manifest.Key
	// Needs lists the changed workloads that it may send requests to. Each must
	// have a new pod before the test can tell anything about the new release.
	Needs []manifest.Key
	// Calls lists the changed workloads whose Services or pods it names, steered or not.
	Calls []manifest.Key
	// OldConfig lists the reconfigured workloads that it may send requests to, and Previewed those of
	// them at whose preview pods it can be steered.
	OldConfig, Previewed []manifest.Key
	// Hosts has the names by which it calls each Service.
	Hosts map[manifest.Key][]string
	// Names lists those Services that it names outside their workloads' own files.
	Names []manifest.Key
	// Sidesteps is set if it may find pods without the hosts file, which steers it: by asking
	// DNS or the API server.
	Sidesteps bool
}

func planTests(in Input, around relatedObjects, workloads []*Workload) ([]Test, error) {
	tests, err := scheduleTests(in.Hooks, in.Tests)
	if err != nil {
		return nil, err
	}
	for i := range tests {
		if !tests[i].Runs() {
			continue
		}
		if err := tests[i].aim(around, workloads); err != nil {
			return nil, err
		}
	}
	if in.Tests.Require && !anyRuns(tests) && len(in.Checks) == 0 {
		return nil, report.Errorf(report.NoTests, "--require-tests is set, and the chart has no test to run").
			Try(`add a Pod or Job annotated "helm.sh/hook: test", give a --check, skip fewer tests, or drop the flag`)
	}
	return tests, nil
}

// WholeReleaseTests returns the hooks to run against a release whose pods are all of one revision.
func WholeReleaseTests(hooks []manifest.Hook, settings TestSettings) ([]Test, error) {
	tests, err := scheduleTests(hooks, settings)
	return AtTheEnd(tests), err
}

func scheduleTests(hooks []manifest.Hook, settings TestSettings) (tests []Test, _ error) {
	for _, hook := range manifest.HooksFor(hooks, manifest.Test) {
		t := Test{Hook: hook, When: Early}
		if hook.Runs() {
			if err := t.schedule(settings); err != nil {
				return nil, err
			}
		}
		tests = append(tests, t)
	}
	return tests, nil
}

// schedule sets When. The flags beat the chart's annotation.
func (t *Test) schedule(settings TestSettings) error {
	if value, set := t.Annotation(manifest.TestAnnotation); set {
		t.When, t.Why = When(strings.ToLower(value)), "its annotation says so"
		if !slices.Contains([]When{Early, Final, Never}, t.When) {
			return fmt.Errorf("%s in %s: annotation %s is %q; use early, final or never", t.Key(), t.Source, manifest.TestAnnotation, value)
		}
	}
	switch {
	case settings.None:
		t.When, t.Why = Never, "--no-tests is set"
	case slices.ContainsFunc(settings.Skip, t.matches):
		t.When, t.Why = Never, "--skip-test matches it"
	case slices.ContainsFunc(settings.Final, t.matches):
		t.When, t.Why = Final, "--final-test matches it"
	}
	return nil
}

// matches reports whether the glob fits the test's name, or its template's path
// from any folder on. A star crosses slashes.
func (t *Test) matches(glob string) bool {
	pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(path.Clean(strings.TrimSpace(glob))))
	matcher, err := regexp.Compile("(?i)(^|/)" + pattern + "$")
	return err == nil && (matcher.MatchString(t.GetName()) || matcher.MatchString(t.Source))
}

// Due returns the hooks to run at a step, where ready lists the workloads that
// have a new pod to steer at, and says why each other early test must wait. It
// returns no helpers unless there is a test to help.
func Due(tests []Test, ready map[manifest.Key]bool, previewOnly bool) (due []Test, waiting []string) {
	// A test may count on those of lower weight, as on one that seeds data.
	heaviest := math.MaxInt
	for _, t := range tests {
		missing := slices.IndexFunc(t.Needs, func(key manifest.Key) bool { return !ready[key] })
		var why string
		switch {
		case !t.Runs():
		case t.pinned:
			why = t.Why
		case t.When != Early:
			continue
		case missing >= 0:
			why = fmt.Sprintf("%s has no new pod to test yet", t.Needs[missing])
		case previewOnly && len(t.Needs) == 0 && !slices.ContainsFunc(t.Previewed, func(key manifest.Key) bool { return ready[key] }):
			why = "it would not reach a preview pod"
		case t.Weight > heaviest:
			why = "a test of lower weight has not run"
		}
		if why == "" {
			due = append(due, t.At(ready))
		} else {
			waiting = append(waiting, fmt.Sprintf("test %s waits, because %s", t.GetName(), why))
			heaviest = min(heaviest, t.Weight)
		}
	}
	if !anyRuns(due) {
		due = nil
	}
	return due, waiting
}

// AtTheEnd returns the hooks of the final run.
func AtTheEnd(tests []Test) []Test {
	if !anyRuns(tests) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(tests), func(t Test) bool { return t.When == Never })
}

// AnyEarly reports whether any of the tests may run before the end.
func AnyEarly(tests []Test) bool {
	return slices.ContainsFunc(tests, func(t Test) bool { return t.Runs() && t.When == Early })
}

func anyRuns(tests []Test) bool {
	return slices.ContainsFunc(tests, func(t Test) bool { return t.Runs() && t.When != Never })
}

func addressed(w *Workload, tests []Test) bool {
	return slices.ContainsFunc(tests, func(t Test) bool { return t.When == Early && slices.Contains(t.Addresses, w.Key()) })
}

func testWarnings(in Input, tests []Test) (warnings []string) {
	unmatched := func(flag string, globs []string) {
		for _, glob := range globs {
			if !slices.ContainsFunc(tests, func(t Test) bool { return t.Runs() && t.matches(glob) }) {
				warnings = append(warnings, fmt.Sprintf("%s %q matches no test", flag, glob))
			}
		}
	}
	unmatched("--skip-test", in.Tests.Skip)
	unmatched("--final-test", in.Tests.Final)
	return warnings
}
