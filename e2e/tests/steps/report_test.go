//go:build e2e

package steps

import (
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestEveryViewSaysThatAMigrationIsNotUndone(t *testing.T) {
	const chart = "testdata/migration-unreported"
	e := harness.NewEnv(t, "--set=replicas=1")
	e.Deploy(0, chart, "--no-tests")

	r := e.Deploy(1, chart, "--set=answer=bad", "--markdown", filepath.Join(e.Dir, "md"), "--junit", filepath.Join(e.Dir, "xml"))

	jobs, err := harness.Client.BatchV1().Jobs(e.Namespace).List(e.Context(), metav1.ListOptions{})
	e.NoError(err)
	e.Empty(jobs.Items, "only the report has the log now")
	e.Len(r.Jobs, 1)
	for _, view := range []string{r.Text, e.ReadFile("md"), e.ReadFile("xml"), r.Summary + r.Jobs[0].Log} {
		e.Contains(view, "Job/migration completed, and its work is not undone")
		e.Contains(view, "schema is now bad")
	}
	e.Equal([]string{"the work of Job/migration, which completed: it is not undone"}, r.Rollback.Left)
}

func TestAnOutageIsNotReportedAsACatch(t *testing.T) {
	const chart = "testdata/recreate-undercounted"
	e := harness.NewEnv(t)
	e.Deploy(0, chart)
	web, cache := e.PodUIDs("app=web"), e.PodUIDs("app=cache")

	r := e.Deploy(1, chart, "--set=bad=true")

	e.Equal(web, e.PodUIDs("app=web"))
	e.NotEqual(cache, e.PodUIDs("app=cache"), "its only pod has been away")
	e.Regexp("^Deployment/cache failed and had no ready pod, rolled back", r.Summary)
	e.Contains(r.Cause.Remedy, "image")
	e.NotContains(r.Cause.Remedy, "Deployment/web")
}

func TestARollbackAfterAFailedDeployChangesNothingAndSaysSo(t *testing.T) {
	e := harness.NewEnv(t)
	chart := e.WriteChart("c", map[string]string{"templates/all.yaml": `
{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {version: {{ .Values.version }} }}
{{ if eq .Values.version "v3" }}
---
{apiVersion: v1, kind: Pod, metadata: {name: verify, annotations: {helm.sh/hook: post-upgrade}},
	spec: {restartPolicy: Never, containers: [{name: c, image: "busybox:1.35", command: ["false"]}]}}
{{ end }}`})
	version := func() string {
		live, err := harness.Client.CoreV1().ConfigMaps(e.Namespace).Get(e.Context(), "c", metav1.GetOptions{})
		e.NoError(err)
		return live.Data["version"]
	}
	e.Deploy(0, chart, "--set=version=v1")
	e.Deploy(0, chart, "--set=version=v2")
	e.Deploy(1, chart, "--set=version=v3")

	r := e.RunOnRelease(0, "rollback")

	e.Equal("v2", version())
	e.Regexp("^No object changed: .* ask for revision 1$", r.Summary)
	e.RunOnRelease(0, "rollback", "1")
	e.Equal("v1", version())
}

func TestJUnitNamesAreTheSameFromRunToRun(t *testing.T) {
	e := harness.NewEnv(t, "--set=scheduler=fake-kubelet,replicas=2", "--parallel")
	kubeconfig := e.WriteFile("kubeconfig", e.StartFakeKubelet(func(*http.Request) {}))
	names := func(version string) []string {
		r := e.Deploy(0, charts.Scripted, "--kubeconfig", kubeconfig, "--set=version="+version, "--junit", filepath.Join(e.Dir, "xml"))
		e.Equal(report.Steered, r.Tests[0].Reach)
		return regexp.MustCompile(`(classname="[^"]*" )?name="[^"]*"`).FindAllString(e.ReadFile("xml"), -1)
	}
	e.Deploy(0, charts.Scripted, "--no-tests")

	first := names("v2")

	e.Equal(first, names("v3"))
	e.Len(slices.Compact(slices.Sorted(slices.Values(first))), len(first), "each name is there once")
}

func TestALongLastLineLeavesTheLogReadable(t *testing.T) {
	e := harness.NewEnv(t)

	r := e.Deploy(1, charts.Fleet, e.ValuesFlag(`tests: {dump: {script: 'echo why; printf "start%0100000dend\n" 0; exit 1'}}`))

	e.Regexp("^why\nstart0+[^0]+0+end\n$", r.Cause.Log)
	e.LessOrEqual(len(r.Cause.Log), 64<<10)
}

func TestValuesAtTheirLimitsAreDeployed(t *testing.T) {
	e := harness.NewEnv(t)
	chart := e.WriteChart("c", map[string]string{
		"templates/a.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {size: "{{ len .Values.long }}"}}`,
	})
	start := "deep: " + strings.Repeat("{a: ", 199) + "1" + strings.Repeat("}", 199) + "\nlong: "
	values := start + strings.Repeat("x", 16<<20-len(start))

	e.Deploy(0, chart, "--values", e.WriteFile("values", values))

	live, err := harness.Client.CoreV1().ConfigMaps(e.Namespace).Get(e.Context(), "c", metav1.GetOptions{})
	e.NoError(err)
	e.Equal(strconv.Itoa(16<<20-len(start)), live.Data["size"])
}
