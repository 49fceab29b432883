//go:build e2e

package e2e

// What the action's post step does after a death, and what it leaves alone. The understudy plays the pods.

import (
	"os"
	"testing"

	"github.com/progressive-helm/progressive-helm/internal/github/githubtest"
)

func TestThePostStepFinishesForAMainStepThatDied(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		blow func(container string) []string
		exit int
	}{
		"killed": {func(container string) []string { return []string{"kill", container} }, 137},
		// At SIGABRT, Go dies as it does of a panic. The first process is spared.
		"crashed": {func(container string) []string { return []string{"exec", container, "sh", "-c", "kill -ABRT -1"} }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			j := played(t)
			j.standing["check"], j.standing["lock-timeout"] = "true", "1s"
			j.run(0, nil)
			s := j.startHanging(nil)
			blow := j.engine(tc.blow(s.container)...)
			j.NoError(blow.Start())
			blow.wait() // the container may end before it does
			s.ends(tc.exit)

			j.shows(s.post(0), expectation{commit: githubtest.Head}, "rolled-back", "error", "The run died, rolled back to revision 1")
			j.serves("v1", "superseded", "failed", "deployed")
			j.Len(j.github.State().Checks, 2)
			j.Equal("failure", j.github.State().Checks[1].GetConclusion())
		})
	}
}

func TestThePostStepLeavesAHoldThatWasAskedForOrIsAnothers(t *testing.T) {
	j := played(t)
	j.run(0, nil)
	cancelled := j.startHanging(nil)
	j.NoError(cancelled.Process.Signal(os.Interrupt))
	cancelled.ends(3)

	inputs := release("v2", "fail")
	inputs["on-failure"] = "keep"
	held := j.run(3, inputs)
	held.post(0)
	j.shows(held, expectation{commit: githubtest.Head}, "held", "failure", "Caught on 1 of 4 pods in layer web, and held there")
	j.Contains(cancelled.post(3).log(), "the unfinished revision is 4, not 2")
	j.Equal([]string{"superseded", "failed", "deployed", "pending-upgrade"}, j.history())
	j.Len(j.pods("app=web,version=v2"), 1)

	killed := j.startHanging(with{"on-failure": "keep"})
	j.engine("kill", killed.container).output()
	j.shows(killed.ends(137).post(0), expectation{commit: githubtest.Head}, "held", "error", "The run died, and kept as it is")
	j.Len(j.pods("app=web,version=v4"), 1)
}

func TestThePostStepSparesAWorkloadThatMayNotBeDowngraded(t *testing.T) {
	j := played(t)
	j.run(0, nil)
	s := j.startHanging(with{"set-json": `annotations={"progressive-helm.io/on-failure": "keep"}`})
	j.engine("kill", s.container).output()
	j.Contains(s.ends(137).post(3).log(), "asks not to be rolled back")
	j.Len(j.pods("app=web,version=v4"), 1)
}
