//go:build e2e

package action

// What the action's post step does after a death, and what it leaves alone. The pods are the fake kubelet's.

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/test/githubtest"
)

func TestThePostStepFinishesForAMainStepThatDied(t *testing.T) {
	harness.Parallel(t)
	for name, tc := range map[string]struct {
		kill func(container string) []string
		exit int
	}{
		"killed": {func(container string) []string { return []string{"kill", container} }, 137},
		// At SIGABRT, Go dies as it does of a panic. The first process is spared.
		"crashed": {func(container string) []string { return []string{"exec", container, "sh", "-c", "kill -ABRT -1"} }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			j := newFakeJob(t)
			j.commonInputs["check"], j.commonInputs["lock-timeout"] = "true", "1s"
			j.run(0, nil)
			s := j.startHanging(nil)
			kill := j.Docker(tc.kill(s.container)...)
			j.NoError(kill.Start())
			kill.WaitForExit() // the container may end before it does
			s.ends(tc.exit)

			j.shows(s.post(0), expectation{commit: githubtest.Head}, "rolled-back", "error", "The run died, rolled back to revision 1")
			j.serves("v1", "superseded", "failed", "deployed")
			j.Len(j.github.State().Checks, 2)
			j.Equal("failure", j.github.State().Checks[1].GetConclusion())
		})
	}
}

// In a job with `container:`, the runner's signals end only `docker exec`.
func TestTheHostsPostStepStopsAMainStepThatGotNoSignal(t *testing.T) {
	j := newFakeJob(t)
	j.host = releasedCheckout(j.Env) + "/host"
	j.run(0, nil)
	main := j.startHanging(nil)

	j.shows(main.post(0), expectation{commit: githubtest.Head}, "rolled-back", "error", "Cancelled, rolled back to revision 1")
	main.ends(3)
	j.serves("v1", "superseded", "failed", "deployed")
}

func TestThePostStepLeavesAReleaseThatIsKeptOrIsAnothers(t *testing.T) {
	j := newFakeJob(t)
	j.run(0, nil)
	cancelled := j.startHanging(nil)
	j.NoError(cancelled.Process.Signal(os.Interrupt))
	cancelled.ends(3)

	inputs := release("v2", "fail")
	inputs["on-failure"] = "keep"
	kept := j.run(3, inputs)
	kept.post(0)
	j.shows(kept, expectation{commit: githubtest.Head}, "held", "failure", `Caught on 1 new pod beside \d old in layer web, and kept there`)
	j.Contains(cancelled.post(3).log(), "the unfinished revision is 4, not 2")
	j.Equal([]string{"superseded", "failed", "deployed", "pending-upgrade"}, j.History())
	j.Len(j.Pods("app=web,version=v2"), 1)

	killed := j.startHanging(with{"on-failure": "keep"})
	j.Docker("kill", killed.container).MustRun()
	j.shows(killed.ends(137).post(0), expectation{commit: githubtest.Head}, "held", "error", "The run died, and kept as it is")
	j.Len(j.Pods("app=web,version=v4"), 1)
}

func TestThePostStepSparesAWorkloadThatMayNotBeDowngraded(t *testing.T) {
	j := newFakeJob(t)
	j.run(0, nil)
	s := j.startHanging(with{"set-json": `annotations={"progressive-helm.io/on-failure": "keep"}`})
	j.Docker("kill", s.container).MustRun()
	j.Contains(s.ends(137).post(3).log(), "asks not to be rolled back")
	j.Len(j.Pods("app=web,version=v4"), 1)
}

func TestAnApprovalOnGitHub(t *testing.T) {
	j := newFakeJob(t)
	j.run(0, nil)
	deployState := func() (state string) {
		for _, status := range j.github.State().Statuses[githubtest.Head] {
			if strings.HasPrefix(status.GetContext(), "progressive-helm: deploy ") {
				state = status.GetState()
			}
		}
		return state
	}
	pause := func(version string) *step {
		inputs := release(version, "pass")
		inputs["steps"] = "10%, pause"
		paused := j.run(0, inputs)
		j.Equal("paused", paused.Outputs()["outcome"])
		j.Equal("pending", deployState())
		j.Contains(j.github.State().Comments[0].GetBody(), "`progressive-helm promote r --namespace "+j.Namespace+" --revision "+paused.Outputs()["revision"]+" --pause 1`")
		return paused
	}
	end := func(exit int, command string, paused *step) {
		j.run(exit, with{"command": command, "chart": "", "revision": paused.Outputs()["revision"]})
	}

	rejected := pause("v2")
	rejected.post(0)
	j.Len(j.Pods("app=web,version=v2"), 1)
	end(0, "abort", rejected)
	j.Equal("failure", deployState())
	j.serves("v1", "superseded", "failed", "deployed")

	// A step that is killed before it can say that it has paused.
	approved := pause("v3")
	memory := filepath.Join(j.github.Temp, "progressive-helm-"+approved.Post().Env["STATE_step"]+".json")
	j.NoError(os.WriteFile(memory, fmt.Appendf(nil, `{"claim": {"namespace": %q, "release": "r", "revision": 4}}`, j.Namespace), 0o600))
	j.Equal("paused", approved.post(0).Outputs()["outcome"])

	end(2, "promote", rejected)
	j.Equal("pending", deployState())
	end(0, "promote", approved)
	j.Equal("success", deployState())
	j.Contains(j.github.State().Comments[0].GetBody(), "Deployed r as revision 4")
	j.serves("v3", "superseded", "failed", "superseded", "deployed")
}
