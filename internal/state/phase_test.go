package state

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

var (
	now  = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	shop = Address{Namespace: "prod", Release: "shop"}
)

// factsOf has a release in each phase. Its latest revision is 7, which is at its second pause if paused.
var factsOf = map[Phase]Facts{
	Absent:        {},
	Deployed:      {Revision: 7, Status: "deployed"},
	Failed:        {Revision: 7, Status: "failed"},
	Uninstalled:   {Revision: 7, Status: "uninstalled"},
	Uninstalling:  {Revision: 7, Status: "uninstalling"},
	HelmPending:   {Revision: 7, Status: "pending-upgrade", HelmDeadline: now.Add(time.Second)},
	HelmAbandoned: {Revision: 7, Status: "pending-install", HelmDeadline: now},
	Running:       {Revision: 7, Status: "pending-upgrade", Ours: true, Locked: true},
	Abandoned:     {Revision: 7, Status: "pending-rollback", Ours: true, HelmDeadline: now.Add(time.Hour)},
	Paused:        {Revision: 7, Status: "pending-upgrade", Ours: true, Pause: &Pause{Pause: report.Pause{Revision: 7, Number: 2, Since: now}}},
}

func TestTheReleasesPhase(t *testing.T) {
	for want, facts := range factsOf {
		assert.Equal(t, want, facts.Classify(now), "%+v", facts)
		assert.Equal(t, strings.Contains(facts.Status, "ing"), want.Unfinished(), facts.Status)
	}
	assert.Equal(t, Failed, Facts{Revision: 7, Status: "superseded"}.Classify(now), "the revision that replaced it has been deleted")
	locked := factsOf[Paused]
	locked.Locked = true
	assert.Equal(t, Paused, locked.Classify(now), "a `promote` that has the lock, and has not ended the pause")
}

func decide(phase Phase, r Request) (Action, error) {
	facts := factsOf[phase]
	facts.Address = shop
	return Decide(facts, r, now)
}

func TestWhatEachCommandDoesInEachPhase(t *testing.T) {
	commands := []Command{Deploy, DeployDependency, Rollback, Promote, Abort, Uninstall}
	table := map[Phase][]Action{
		Absent:        {Proceed, Proceed, Refuse, Refuse, DoNothing, Refuse},
		Deployed:      {Proceed, Proceed, Proceed, DoNothing, CleanUp, Proceed},
		Failed:        {Proceed, Proceed, Proceed, Refuse, CleanUp, Proceed},
		Uninstalled:   {Proceed, Proceed, Proceed, Refuse, CleanUp, Proceed},
		Uninstalling:  {Refuse, Refuse, Refuse, Refuse, Refuse, Proceed},
		HelmPending:   {WaitForHelm, WaitForHelm, WaitForHelm, Refuse, Undo, WaitForHelm},
		HelmAbandoned: {TakeOver, TakeOver, TakeOver, Refuse, Undo, Proceed},
		Running:       {Undo, Undo, Undo, Refuse, Undo, Discard},
		Abandoned:     {Undo, Undo, Undo, Refuse, Undo, Discard},
		Paused:        {Refuse, Refuse, Undo, Resume, Undo, Discard},
	}
	require.Len(t, table, int(Paused)+1)
	for phase, row := range table {
		for i, command := range commands {
			action, err := decide(phase, Request{Command: command})
			assert.Equal(t, row[i], action, "command %d on %+v", command, factsOf[phase])
			if assert.Equal(t, action == Refuse, err != nil) && err != nil {
				assert.NotEmpty(t, report.CauseOf(err, report.Internal).Remedy, "%v", err)
			}
		}
	}
}

func TestFlagsThatChangeWhatACommandDoes(t *testing.T) {
	for name, tc := range map[string]struct {
		phase   Phase
		request Request
		want    Action
	}{
		"--supersede rolls a pause back":                  {Paused, Request{Command: Deploy, Supersede: true}, Undo},
		"--supersede does not hurry Helm":                 {HelmPending, Request{Command: Deploy, Supersede: true}, WaitForHelm},
		"--unless-paused leaves a pause":                  {Paused, Request{Command: Abort, UnlessPaused: true}, DoNothing},
		"--unless-paused undoes a dead run":               {Abandoned, Request{Command: Abort, UnlessPaused: true}, Undo},
		"abort of the revision that is named":             {Abandoned, Request{Command: Abort, Revision: 7}, Undo},
		"abort of another revision":                       {Abandoned, Request{Command: Abort, Revision: 6}, Refuse},
		"abort of a revision that has been rolled back":   {Deployed, Request{Command: Abort, Revision: 6}, CleanUp},
		"promote of the revision and pause that it names": {Paused, Request{Command: Promote, Revision: 7, Pause: 2}, Resume},
		"promote of another revision":                     {Paused, Request{Command: Promote, Revision: 6}, Refuse},
		"promote of a revision that has been replaced":    {Deployed, Request{Command: Promote, Revision: 6}, Refuse},
		"promote of a pause that has been passed":         {Paused, Request{Command: Promote, Pause: 1}, Refuse},
		"promote of a pause that came while it waited":    {Paused, Request{Command: Promote, WaitingSince: now.Add(time.Second / 2)}, Refuse},
		"the same, with the pause named":                  {Paused, Request{Command: Promote, Pause: 2, WaitingSince: now}, Resume},
		"promote of a pause from before it waited":        {Paused, Request{Command: Promote, WaitingSince: now.Add(time.Second)}, Resume},
		"--ignore-not-found":                              {Absent, Request{Command: Uninstall, IgnoreNotFound: true}, DoNothing},
		"--keep-history, once only the history is left":   {Uninstalled, Request{Command: Uninstall, KeepHistory: true}, DoNothing},
		"--keep-history, half-way":                        {Uninstalling, Request{Command: Uninstall, KeepHistory: true}, Proceed},
	} {
		action, _ := decide(tc.phase, tc.request)
		assert.Equal(t, tc.want, action, name)
	}
}

func TestARefusalSaysWhatToDo(t *testing.T) {
	const endPause = "to go on, run `progressive-helm promote shop --namespace prod --revision 7 --pause 2`; to roll back, run `progressive-helm abort shop --namespace prod --revision 7`"
	for _, tc := range []struct {
		phase   Phase
		command Command
		code    report.Code
		remedy  string
	}{
		{Paused, Deploy, report.PausedRollout, endPause + "; or pass --supersede, which rolls it back first"},
		{Paused, DeployDependency, report.PausedRollout, endPause},
		{Uninstalling, Abort, report.Locked, "wait for that, or finish it with `progressive-helm uninstall shop --namespace prod`"},
		{Abandoned, Promote, report.InvalidInput, "its run has failed or died, so run `progressive-helm abort shop --namespace prod`, or deploy again"},
		{HelmPending, Promote, report.InvalidInput, "see `progressive-helm status shop --namespace prod`"},
	} {
		_, err := decide(tc.phase, Request{Command: tc.command})
		cause := report.CauseOf(err, report.Internal)
		assert.Equal(t, tc.code, cause.Code, cause.Message)
		assert.Equal(t, tc.remedy, cause.Remedy)
	}
}
