//go:build e2e && unproven

package e2e

import "testing"

// runningScene is playedScene with pods that run.
func runningScene(t *testing.T, flags ...string) *scene {
	s := &scene{world: newWorld(t), way: "--kubeconfig=" + cluster.Kubeconfig(), real: true}
	return s.install(append(flags, "--set=understudy=false")...)
}

func TestPausedWorkloadsThatRunStayHeld(t *testing.T) { pausedWorkloadsStayHeld(t, runningScene) }

func TestAHoldCatchesARealCrashAfter15Seconds(t *testing.T) { holdCatchesACrash(runningScene(t)) }

func TestPrometheusCatchesRealFailures(t *testing.T) {
	s := runningScene(t)
	s.sendTraffic("web/cgi-bin/work")
	prometheusCatchesOneFailureInFive(s)
}
