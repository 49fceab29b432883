package outcome

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/state"
)

func TestHowARunEnds(t *testing.T) {
	var (
		failure   = report.Errorf(report.APIError, "no")
		cancelled = report.Errorf(report.Cancelled, "interrupted")
		lockLost  = report.Errorf(report.Locked, "lost")
		helmUsed  = report.Errorf(report.Conflict, "someone else")
		spared    = []string{"StatefulSet/db"}
	)
	for name, tc := range map[string]struct {
		facts   Facts
		outcome report.Outcome
		cleanup Cleanup
		// advice is a part of what the user is told to do next, or "" for nothing.
		advice string
	}{
		"a check has failed":                   {Facts{Progress: NotBegun, Cause: failure}, report.Refused, Nothing, ""},
		"the lock went before the first write": {Facts{Progress: NotBegun, Cause: lockLost, Stop: lockLost}, report.Refused, Nothing, ""},
		"the first write had no answer":        {Facts{Progress: RevisionInDoubt, Cause: failure}, report.Failed, Nothing, "may be pending: run `progressive-helm abort shop"},
		"the first write was cancelled":        {Facts{Progress: RevisionInDoubt, Cause: cancelled}, report.Interrupted, Nothing, "may be pending"},
		"the end of a pause had no answer":     {Facts{Progress: PauseInDoubt, Cause: failure}, report.Failed, Nothing, "may have ended: see `progressive-helm status shop"},

		"a pause":                          {Facts{Progress: AtPause}, report.Paused, Nothing, ""},
		"a promotion has kept its pause":   {Facts{Progress: BackAtPause, Cause: cancelled}, report.Refused, Nothing, ""},
		"an upgrade has passed":            {Facts{Progress: Passed, Purpose: release.ToUpgrade}, report.Deployed, AndOldRevisions, ""},
		"a `rollback` has passed":          {Facts{Progress: Passed, Purpose: release.ToRollBack}, report.Restored, AndOldRevisions, ""},
		"the lock went after the record":   {Facts{Progress: Passed, Stop: lockLost}, report.Deployed, AndOldRevisions, ""},
		"a pass could not be recorded":     {Facts{Progress: Passed, Cause: failure}, report.Failed, Nothing, "run it again"},
		"Helm was used just before a pass": {Facts{Progress: Passed, Cause: helmUsed, Stop: helmUsed}, report.Failed, QuickLeftovers, "see `helm history`"},

		"a failure is kept":              {Facts{Progress: FailureKept, Cause: failure}, report.Kept, Nothing, "prod`, or deploy a fix"},
		"a failure is kept, on hold":     {Facts{Progress: FailureKept, Cause: failure, Held: true}, report.Kept, Nothing, "do not use `kubectl rollout undo`"},
		"a failure is kept, and stuck":   {Facts{Progress: FailureKept, Cause: failure, Stuck: true}, report.Kept, Nothing, "which rolls back every workload"},
		"the lock went during a rollout": {Facts{Progress: FailureKept, Cause: failure, Stop: lockLost}, report.Failed, Nothing, "still unfinished"},
		"Helm was used during a rollout": {Facts{Progress: FailureKept, Cause: helmUsed, Stop: helmUsed}, report.Failed, QuickLeftovers, "see `helm history`"},

		"a whole rollback":                   {Facts{Progress: Undone}, report.RolledBack, AndOldRevisions, ""},
		"a rollback that spares a workload":  {Facts{Progress: Undone, To: 4, Kept: spared}, report.Failed, AndOldRevisions, "rollback shop --namespace prod 4`"},
		"the old pods did not come back":     {Facts{Progress: Undone, To: 4, Cause: failure, Kept: spared}, report.Failed, Leftovers, "what keeps revision 4 from working"},
		"the same, and then the lock went":   {Facts{Progress: Undone, Cause: failure, Stop: lockLost}, report.Failed, Leftovers, "from working"},
		"a rollback could not be recorded":   {Facts{Progress: MarkedFailed, Cause: cancelled}, report.Failed, Leftovers, "only the record of that is missing"},
		"a rollback's write has failed":      {Facts{Progress: Undoing, Cause: failure}, report.Failed, Nothing, "to finish the rollback"},
		"a rollback was cancelled":           {Facts{Progress: Undoing, Cause: cancelled}, report.Interrupted, Nothing, "to finish the rollback"},
		"the same, with a workload to spare": {Facts{Progress: Undoing, Cause: cancelled, Kept: spared}, report.Interrupted, Nothing, "would also take StatefulSet/db back"},
		"the lock went during a rollback":    {Facts{Progress: MarkedFailed, Cause: lockLost, Stop: lockLost}, report.Failed, Nothing, "still unfinished"},
	} {
		tc.facts.Address = state.Address{Namespace: "prod", Release: "shop"}
		got := Conclude(tc.facts)
		assert.Equal(t, tc.outcome, got.Outcome, name)
		assert.Equal(t, tc.cleanup, got.Cleanup, name)
		assert.Contains(t, got.Next, tc.advice, name)
		assert.Equal(t, tc.advice == "", got.Next == "", name)
	}
}
