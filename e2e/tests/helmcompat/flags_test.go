//go:build e2e

package helmcompat

// Helm's flags. No pod runs in these tests.

import (
	"regexp"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestValueFlagsAndPostRendererMatchHelms(t *testing.T) {
	e, stock := harness.NewEnv(t), harness.NewExtraEnv(t)
	renderer := e.WriteFile("renderer", "#!/bin/sh\nsed \"s/by-helm/$1/\"\n")
	for _, flags := range [][]string{
		{
			"-f", e.WriteFile("windows.yaml", "\ufeffa: file\r\n\r\nb: {c: file}\r\n"), "-f", e.WriteFile("second.yaml", "b: {d: second}"),
			"--set=a=1,list={x,y}", "--set-string=text=007", "--set-json", `json={"k":[1,null]}`,
			"--set-literal=literal=a,b=c", "--set-file=file=" + e.WriteFile("content", "two\nlines"),
			"--post-renderer", renderer, "--post-renderer-args=by-filter", "--labels=team=shop", "--description=first",
		},
		{},
		{"--reuse-values", "--set=b.e=reused"},
		{"--reset-then-reuse-values", "--set=a=null"},
		{"--reset-values", "--atomic", "--wait", "--install", "--cleanup-on-fail"},
	} {
		r := e.Deploy(0, charts.Echo, flags...)
		stock.HelmUpgrade(harness.Helm3, charts.Echo, flags...)
		e.RequireSameRelease(stock)
		if r.Revision == 1 {
			e.Equal("by-filter", e.Echoed()["rendered"])
			e.Contains(e.Helm(harness.Helm3, "history", "r"), "first")
		}
	}
	e.Contains(e.Helm(harness.Helm3, "list", "--selector=team=shop"), "deployed")
	e.False(e.Deploy(0, charts.Echo).Changed)
}

func TestObjectOfAnotherOwnerIsAdoptedOnlyOnRequest(t *testing.T) {
	e := harness.NewEnv(t)
	e.Helm(harness.Helm3, "install", "other", charts.Echo, "--set=owner=other")

	r := e.Deploy(2, charts.Echo)
	e.Equal(report.Rejected, r.Cause.Code)
	e.Contains(r.Cause.Message, e.Namespace+"/other")
	e.Contains(e.Echoed()["values"], "other")

	e.Deploy(0, charts.Echo, "--take-ownership")
	e.NotContains(e.Echoed()["values"], "other")
}

func TestNamespaceIsCreatedOnlyOnRequestAndForASoundChart(t *testing.T) {
	e := harness.NewEnv(t)
	namespaces, name := harness.Client.CoreV1().Namespaces(), e.Namespace+"-new"
	e.Contains(e.Deploy(2, charts.Echo, "-n", name).Cause.Remedy, "--create-namespace")
	e.Deploy(2, charts.Fleet, "-n", name, "--create-namespace", "--set=workloads=3")
	_, err := namespaces.Get(t.Context(), name, metav1.GetOptions{})
	e.True(apierrors.IsNotFound(err))

	e.Deploy(0, charts.Echo, "-n", name, "--create-namespace")
	e.Contains(e.Helm(harness.Helm3, "list", "-n", name), "deployed")
	e.NoError(namespaces.Delete(t.Context(), name, metav1.DeleteOptions{}))
}

func TestEveryFlagOfHelmUpgradeIsKnown(t *testing.T) {
	e := harness.NewEnv(t)
	for _, helm := range []string{harness.Helm3, harness.Helm4} {
		flags := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`).FindAllStringSubmatch(e.Helm(helm, "upgrade", "--help"), -1)
		e.Greater(len(flags), 50)
		for _, flag := range flags {
			// With no release named, it stops once it has read its flags.
			run := e.StartCommand(harness.Program, "deploy", flag[1]+"=1", "--help=false")
			e.Equal(2, run.WaitForExit())
			e.NotContains(run.StderrText.String(), "unknown flag")
		}
	}
}
