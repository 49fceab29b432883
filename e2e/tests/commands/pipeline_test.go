//go:build e2e

package commands

import (
	"os"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

func TestATokenThatExpiresDuringTheStepsIsWarnedOfAtOnce(t *testing.T) {
	e := harness.NewEnv(t, charts.QuickStart, "--set=replicas=2", "--no-tests")
	e.AsUser("system:serviceaccount:"+e.Namespace+":default", "ClusterRole", "edit")
	token, err := harness.Client.CoreV1().ServiceAccounts(e.Namespace).CreateToken(e.Context(), "default",
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(1200))}}, metav1.CreateOptions{})
	e.NoError(err)
	e.Flags = append(e.Flags, "--kubeconfig="+os.DevNull, "--kube-apiserver="+harness.RESTConfig.Host, "--kube-insecure-skip-tls-verify", "--kube-token="+token.Status.Token)

	e.NotContains(e.Deploy(0, charts.Web).Text, "expires")
	deploy := e.StartDeploy(charts.Web, charts.GoodV2, "--steps=1,18m")
	deploy.UntilSays("Step to 1 new pod")
	e.NoError(deploy.Process.Signal(os.Interrupt))
	e.Regexp("(?s)the token for the cluster expires at "+token.Status.ExpirationTimestamp.UTC().Format(time.RFC3339)+".*Step to 1 new pod", deploy.ExpectReport(3).Text)
}
