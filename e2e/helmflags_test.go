//go:build e2e

package e2e

// Helm's flags. No pod runs in these tests.

import (
	"regexp"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestValueFlagsAndPostRendererMatchHelms(t *testing.T) {
	w, stock := newWorld(t), anotherWorld(t)
	renderer := w.file("renderer", "#!/bin/sh\nsed \"s/by-helm/$1/\"\n")
	for _, flags := range [][]string{
		{
			"-f", w.file("windows.yaml", "\ufeffa: file\r\n\r\nb: {c: file}\r\n"), "-f", w.file("second.yaml", "b: {d: second}"),
			"--set=a=1,list={x,y}", "--set-string=text=007", "--set-json", `json={"k":[1,null]}`,
			"--set-literal=literal=a,b=c", "--set-file=file=" + w.file("content", "two\nlines"),
			"--post-renderer", renderer, "--post-renderer-args=by-filter", "--labels=team=shop", "--description=first",
		},
		{},
		{"--reuse-values", "--set=b.e=reused"},
		{"--reset-then-reuse-values", "--set=a=null"},
		{"--reset-values", "--atomic", "--wait", "--install", "--cleanup-on-fail"},
	} {
		r := w.deploy(0, echo, flags...)
		stock.helmUpgrade(helm3, echo, flags...)
		w.matches(stock)
		if r.Revision == 1 {
			w.Equal("by-filter", w.echoed()["rendered"])
			w.Contains(w.helm(helm3, "history", "r"), "first")
		}
	}
	w.Contains(w.helm(helm3, "list", "--selector=team=shop"), "deployed")
	w.False(w.deploy(0, echo).Changed)
}

func TestObjectOfAnotherOwnerIsAdoptedOnlyOnRequest(t *testing.T) {
	w := newWorld(t)
	w.helm(helm3, "install", "other", echo, "--set=owner=other")

	r := w.deploy(2, echo)
	w.Equal(report.Rejected, r.Cause.Code)
	w.Contains(r.Cause.Message, w.namespace+"/other")
	w.Contains(w.echoed()["values"], "other")

	w.deploy(0, echo, "--take-ownership")
	w.NotContains(w.echoed()["values"], "other")
}

func TestNamespaceIsCreatedOnlyOnRequestAndForASoundChart(t *testing.T) {
	w := newWorld(t)
	namespaces, name := client.CoreV1().Namespaces(), w.namespace+"-new"
	w.Contains(w.deploy(2, echo, "-n", name).Cause.Remedy, "--create-namespace")
	w.deploy(2, fleet, "-n", name, "--create-namespace", "--set=workloads=3")
	_, err := namespaces.Get(t.Context(), name, metav1.GetOptions{})
	w.True(apierrors.IsNotFound(err))

	w.deploy(0, echo, "-n", name, "--create-namespace")
	w.Contains(w.helm(helm3, "list", "-n", name), "deployed")
	w.NoError(namespaces.Delete(t.Context(), name, metav1.DeleteOptions{}))
}

func TestEveryFlagOfHelmUpgradeIsKnown(t *testing.T) {
	w := newWorld(t)
	for _, helm := range []string{helm3, helm4} {
		flags := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`).FindAllStringSubmatch(w.helm(helm, "upgrade", "--help"), -1)
		w.Greater(len(flags), 50)
		for _, flag := range flags {
			// With no release named, it stops once it has read its flags.
			run := w.start(program, "deploy", flag[1]+"=1", "--help=false")
			w.Equal(2, run.wait())
			w.NotContains(run.stderr.String(), "unknown flag")
		}
	}
}
