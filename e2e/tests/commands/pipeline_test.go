//go:build e2e

package commands

import (
	"strings"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestAPipelinePlansDeploysQuietlyAndTestsDuringAPause(t *testing.T) {
	e := harness.NewEnv(t, charts.QuickStart, "--set=replicas=2")
	plan := func(exit int, flags ...string) {
		e.RunOnRelease(exit, "plan", append(append([]string{charts.Web, "--detailed-exitcode"}, e.Flags...), flags...)...)
	}
	plan(4)
	quiet := e.Deploy(0, charts.Web, "--quiet", "--no-tests", "--post-renderer=cat")
	e.Regexp(`^\s*! the post-renderer does not see the hooks .*Pod/r-web-answers\n(! .*\n)*\n✓ Deployed r as revision 1 .*$`, strings.TrimRight(quiet.Text, "\n"))
	plan(0)
	plan(4, charts.GoodV2)

	e.Deploy(0, charts.Web, charts.GoodV2, charts.PauseAtOnePod, "--check=/")
	pods, pod := e.PodUIDs("app=r-web"), e.Pods("app=r-web,version=v2")[0].Name
	// The chart's test fails if any of its requests reaches an old pod.
	tested := e.RunOnRelease(0, "test", e.AsEditor())
	e.Regexp("which stays paused; 1 test run passed.*; 1 check passed", tested.Summary)
	e.Equal([]string{pod}, tested.Tests[0].Targets)

	e.Exec(pod, "echo broken >/tmp/www/index.html")
	e.Equal(report.TestFailed, e.RunOnRelease(1, "test").Cause.Code)
	e.ElementsMatch(pods, e.PodUIDs("app=r-web"))
	e.Equal(report.Paused, e.Status(1).Outcome)

	e.Abort(0)
	e.RequirePods(2, "v1")
	e.RequireClean()
}
