package state

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// A new field must be added here, and so somebody decides whether a dependency inherits it.
var everyOption = RunOptions{
	Settings: plan.Settings{
		Steps: []plan.Step{{Kind: plan.Traffic}, {Kind: plan.Pods, Amount: 1}, {Kind: plan.Pause}},
		Tests: plan.TestSettings{None: true, Require: true, Skip: []string{"slow"}},
		Gates: []plan.Gate{{Name: "errors"}}, Checks: []plan.Check{{Path: "/cart"}}, NoCompare: true, RestartOnConfig: true, Surge: "50%",
	},
	Parallel: true, TestRetries: 2, OnDelete: readiness.Drive, Timeout: time.Minute, KeepOnFailure: true, NoHooks: true,
	OverwriteEdits: true, TakeOwnership: true, HideNotes: true, Description: "why", HistoryMax: 3, TakesOver: true,
}

func TestAPauseStoresEveryOption(t *testing.T) {
	for field, value := range reflect.ValueOf(everyOption).Fields() {
		assert.False(t, value.IsZero(), "everyOption lacks %s", field.Name)
	}
	packed, err := (&Journal{Pause: &Pause{Options: everyOption}}).Encode()
	require.NoError(t, err)
	stored, err := DecodeJournal(string(packed))
	require.NoError(t, err)
	assert.Equal(t, everyOption, stored.Pause.Options)
}

func TestADependencyInheritsAllButWhatIsAboutTheDependent(t *testing.T) {
	assert.Equal(t, RunOptions{
		Settings: plan.Settings{
			Steps: []plan.Step{{Kind: plan.Share, Amount: 1}, {Kind: plan.Pods, Amount: 1}}, Tests: plan.TestSettings{None: true}, NoCompare: true, RestartOnConfig: true, Surge: "50%",
		},
		Parallel: true, TestRetries: 2, OnDelete: readiness.Drive, Timeout: time.Minute, KeepOnFailure: true, NoHooks: true,
		OverwriteEdits: true, HideNotes: true, HistoryMax: 3,
	}, everyOption.ForDependency())
	assert.Nil(t, RunOptions{}.ForDependency().Steps, "the dependency's own settings may have steps")
}

func TestAdviceNamesADriverThatIsNotTheDefault(t *testing.T) {
	assert.Equal(t, "HELM_DRIVER=sql progressive-helm abort shop --namespace prod", Address{"prod", "shop", "sql"}.CommandLine("abort"))
}

func TestAPodFromBeforeTheRunHasNotReadWhatTheRunWrote(t *testing.T) {
	start := time.Date(2026, 1, 1, 10, 0, 0, 0, time.UTC)
	j := Journal{LastStart: start}
	assert.Equal(t, start.Add(time.Second), j.ReadFrom(start))
	assert.Equal(t, start.Add(time.Minute), j.ReadFrom(start.Add(time.Minute)))
}
