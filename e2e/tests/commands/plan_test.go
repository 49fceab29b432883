//go:build e2e

package commands

// The command plan. No pod runs in these tests.

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// readOnlyFlag returns the flag that leads through a proxy, which fails the test at any write.
func readOnlyFlag(e *harness.Env) string {
	_, flag := e.ObservingProxy(func(r *http.Request) {
		if r.Method != http.MethodGet && r.URL.Query().Get("dryRun") != "All" {
			e.T.Errorf("it sent %s %s", r.Method, r.URL)
		}
	})
	return flag
}

func TestPlanWorksBeforeTheNamespaceExists(t *testing.T) {
	e := harness.NewEnv(t)
	absent := e.Namespace + "-absent"

	r := e.RunOnRelease(0, "plan", charts.Web, "-n", absent, readOnlyFlag(e))

	e.Equal(report.PlanMade, r.Outcome)
	e.Len(r.Plan.Changes, 2)
	e.Contains(r.PlannedChanges()["create Service/r-web"].Diff, "+kind: Service")
	e.Contains(r.Warnings, "namespace "+absent+" does not exist, so a deploy needs --create-namespace")
	e.Contains(r.Text, "Deployment/r-web has no steps, because it is new")
}

func TestPlanShowsTheDiffAgainstTheLiveObjectsAndNoSecret(t *testing.T) {
	e := harness.NewEnv(t)
	chart := e.WriteChart("c", map[string]string{"templates/all.yaml": `
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: {{ .Values.password }}, pin: "{{ .Values.pin }}", user: administrator}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {url: "db://{{ .Values.password }}@db", colour: red,
	API_TOKEN: in-no-secret, flags: --token=in-no-secret}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: same}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: pin-{{ len .Values.pin }} } }`})
	e.Deploy(0, chart, "--set=password=first-password,pin=qz1")
	_, err := harness.Client.CoreV1().ConfigMaps(e.Namespace).Patch(t.Context(), "config", types.MergePatchType, []byte(`{"data": {"colour": "blue"}}`), metav1.PatchOptions{})
	e.NoError(err)
	flags := []string{chart, "--set=password=second-password,pin=qzx2", "--markdown", e.Dir + "/plan.md"}

	run := e.StartCommand(harness.Program, append([]string{"plan", "r", "-o", "json", readOnlyFlag(e)}, flags...)...)
	r := run.ExpectReport(0)

	changes := r.PlannedChanges()
	e.Len(changes, 4)
	e.Contains(changes["update ConfigMap/config"].Diff, "-  colour: blue\n")
	e.Contains(changes["update Secret/login"].Diff, "+  password: '[hidden, changed]'\n")
	e.Contains(changes["update Secret/login"].Diff, "   user: '[hidden]'\n")
	e.Contains(changes, "create ConfigMap/pin-4")
	e.Contains(changes, "delete ConfigMap/pin-3")
	for _, secret := range []string{"first-password", "second-password", "qz1", "qzx2", "administrator", "in-no-secret"} {
		for _, form := range []string{secret, base64.StdEncoding.EncodeToString([]byte(secret))} {
			e.NotContains(run.StdoutText.String()+r.Text+e.ReadFile("plan.md"), form)
		}
	}
	e.Equal([]string{"deployed"}, e.History())

	// Someone who may only read gets the same plan, and is told what was not checked.
	e.Create(harness.Resource("rbac.authorization.k8s.io/v1", "roles"), e.Namespace,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]}`)
	reader := e.RunOnRelease(0, "plan", append(flags, e.AsUser("reader", "Role", "reader"))...)
	e.Equal(changes, reader.PlannedChanges())
	e.Contains(strings.Join(reader.Warnings, "\n"), "as you may not write it")
}

func TestPlanRefusesWhatDeployWould(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`extra: [{apiVersion: v1, kind: Service, metadata: {name: Bad_Name}, spec: {ports: [{port: 80}]}}]`)

	e.Equal(e.Deploy(2, charts.Fleet, values).Cause, e.RunOnRelease(2, "plan", charts.Fleet, values).Cause)
}
