//go:build e2e

package e2e

// The command plan. No pod runs in these tests.

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// readOnly returns the flag that leads through a proxy, which fails the test at any write.
func (w *world) readOnly() string {
	_, flag := w.proxy(func(r *http.Request) {
		if r.Method != http.MethodGet && r.URL.Query().Get("dryRun") != "All" {
			w.T.Errorf("it sent %s %s", r.Method, r.URL)
		}
	})
	return flag
}

func (r result) changes() map[string]report.Change {
	changes := map[string]report.Change{}
	for _, c := range r.Plan.Changes {
		changes[string(c.Action)+" "+c.Resource] = c
	}
	return changes
}

func TestPlanWorksBeforeTheNamespaceExists(t *testing.T) {
	w := newWorld(t)
	absent := w.namespace + "-absent"

	r := w.ours(0, "plan", web, "-n", absent, w.readOnly())

	w.Equal(report.PlanMade, r.Outcome)
	w.Len(r.Plan.Changes, 2)
	w.Contains(r.changes()["create Service/r-web"].Diff, "+kind: Service")
	w.Contains(r.Warnings, "namespace "+absent+" does not exist, so a deploy needs --create-namespace")
	w.Contains(r.text, "Deployment/r-web has no steps, because it is new")
}

func TestPlanShowsTheDiffAgainstTheLiveObjectsAndNoSecret(t *testing.T) {
	w := newWorld(t)
	chart := w.chart("c", map[string]string{"templates/all.yaml": `
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: {{ .Values.password }}, pin: "{{ .Values.pin }}", user: administrator}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {url: "db://{{ .Values.password }}@db", colour: red,
	API_TOKEN: in-no-secret, flags: --token=in-no-secret}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: same}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: pin-{{ len .Values.pin }} } }`})
	w.deploy(0, chart, "--set=password=first-password,pin=qz1")
	_, err := client.CoreV1().ConfigMaps(w.namespace).Patch(t.Context(), "config", types.MergePatchType, []byte(`{"data": {"colour": "blue"}}`), metav1.PatchOptions{})
	w.NoError(err)
	flags := []string{chart, "--set=password=second-password,pin=qzx2", "--markdown", w.dir + "/plan.md"}

	run := w.start(program, append([]string{"plan", "r", "-o", "json", w.readOnly()}, flags...)...)
	r := run.expect(0)

	changes := r.changes()
	w.Len(changes, 4)
	w.Contains(changes["update ConfigMap/config"].Diff, "-  colour: blue\n")
	w.Contains(changes["update Secret/login"].Diff, "+  password: '[hidden, changed]'\n")
	w.Contains(changes["update Secret/login"].Diff, "   user: '[hidden]'\n")
	w.Contains(changes, "create ConfigMap/pin-4")
	w.Contains(changes, "delete ConfigMap/pin-3")
	for _, secret := range []string{"first-password", "second-password", "qz1", "qzx2", "administrator", "in-no-secret"} {
		for _, form := range []string{secret, base64.StdEncoding.EncodeToString([]byte(secret))} {
			w.NotContains(run.stdout.String()+r.text+w.read("plan.md"), form)
		}
	}
	w.Equal([]string{"deployed"}, w.history())

	// Someone who may only read gets the same plan, and is told what was not checked.
	w.create(resource("rbac.authorization.k8s.io/v1", "roles"), w.namespace,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]}`)
	reader := w.ours(0, "plan", append(flags, w.asUser("reader", "Role", "reader"))...)
	w.Equal(changes, reader.changes())
	w.Contains(strings.Join(reader.Warnings, "\n"), "as you may not write it")
}

func TestPlanRefusesWhatDeployWould(t *testing.T) {
	w := newWorld(t)
	values := w.values(`extra: [{apiVersion: v1, kind: Service, metadata: {name: Bad_Name}, spec: {ports: [{port: 80}]}}]`)

	w.Equal(w.deploy(2, fleet, values).Cause, w.ours(2, "plan", fleet, values).Cause)
}
