//go:build e2e

package e2e

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

var roles = resource("rbac.authorization.k8s.io/v1", "roles")

func (w *world) enforcePodSecurity() {
	_, err := client.CoreV1().Namespaces().Patch(w.Context(), w.namespace, types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`), metav1.PatchOptions{})
	w.NoError(err)
	w.until("it is in force", func() bool {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}}
		_, err := client.CoreV1().Pods(w.namespace).Create(w.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	})
}

// incompressible returns a text that takes about so many KiB in Helm's record.
func incompressible(kib int) string {
	data := make([]byte, kib<<10*3/4)
	_, _ = rand.Read(data)
	return string(data)
}

func TestOneRefusalListsEveryProblem(t *testing.T) {
	w := newWorld(t)
	w.helm(helm3, "install", "other", w.chart("other", map[string]string{"templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}"}))
	w.enforcePodSecurity()
	const pod = "containers: [{name: c, image: i, volumeMounts: [{name: data, mountPath: /data}]}], serviceAccountName: new"
	chart := w.chart("bad", map[string]string{
		"large.bin": incompressible(1100),
		"templates/all.yaml": `
{apiVersion: v1, kind: ConfigMap, metadata: {name: fine}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}
---
{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: old}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {` + pod + `}},
	volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: post-install}},
	spec: {template: {spec: {restartPolicy: Never, volumes: [{name: data}], ` + pod + `}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: check, annotations: {helm.sh/hook: test}}, spec: {containers: [{name: c, image: i}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: rights, annotations: {helm.sh/hook: pre-install}}}`,
	})
	editor, before := w.asEditor(), w.objects(append(sideKinds, chartKinds...)...)

	r := w.deploy(2, chart, editor)

	w.Equal(report.Rejected, r.Cause.Code)
	for _, problem := range []string{
		`6 objects cannot be written`,
		`ConfigMap/taken .*belongs to release \S+/other`,
		`PodDisruptionBudget/old .*does not serve policy/v1beta1 for this kind, but v1`,
		`StatefulSet/db .*each of its pods violates PodSecurity`,
		`Job/migrate .*each of its pods violates PodSecurity`,
		`Pod/check .*violates PodSecurity`,
		`Role/rights .*cannot create resource "roles"`,
		`get, delete roles.rbac.authorization.k8s.io in ` + w.namespace,
		`record of the revision would take 11\d\d KiB`,
	} {
		w.Regexp(problem, r.text)
	}
	w.Equal(before, w.objects(append(sideKinds, chartKinds...)...))
	w.Contains(w.ours(2, "plan", chart).text, "at most 1 MiB")
}

func TestPodSecurityRefusesNoPodThatMayNeverBeRefused(t *testing.T) {
	w := newWorld(t)
	w.enforcePodSecurity()
	const pods = "selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {os: other}, containers: [{name: c, image: i}]}}"
	for name, text := range map[string]string{
		"idle":  "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: 0, " + pods + "}}",
		"picky": "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}, spec: {" + pods + "}}",
		"lifts": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {" + pods + "}}\n---\n" +
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {script: label ns pod-security.kubernetes.io/enforce=privileged}}",
	} {
		w.ours(0, "plan", w.chart(name, map[string]string{"templates/a.yaml": text}))
	}
}

func TestRecordJustWithinTheLimitIsStored(t *testing.T) {
	w := newWorld(t)
	w.deploy(0, w.chart("large", map[string]string{"large.bin": incompressible(1005), "templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"}))
	record, err := client.CoreV1().Secrets(w.namespace).Get(t.Context(), "sh.helm.release.v1.r.v1", metav1.GetOptions{})
	w.NoError(err)
	w.Greater(len(record.Data["release"]), 1005<<10)
}

func TestMissingPermissionsAreAllNamed(t *testing.T) {
	w := staged(t, "v1")
	as := func(user, rules string) string {
		w.create(roles, w.namespace, "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "+user+"}, rules: ["+rules+"]}")
		return w.asUser(user, "Role", user)
	}
	lines := func(r result) []string {
		w.Equal(report.NoAccess, r.Cause.Code)
		_, list, _ := strings.Cut(strings.ReplaceAll(r.Cause.Message, " in "+w.namespace, ""), "missing:\n")
		return strings.Split(list, "\n")
	}
	const own = `{apiGroups: ["", coordination.k8s.io], resources: [secrets, leases], verbs: ["*"]}, `

	w.Equal([]string{"get, list, create, delete, update secrets", "create, patch, delete, list, watch leases.coordination.k8s.io"},
		lines(w.deploy(2, chaos, good, as("nobody", `{apiGroups: [""], resources: [pods], verbs: [list]}`))))

	w.ElementsMatch([]string{"delete configmaps", "delete persistentvolumeclaims", "watch services", "watch deployments.apps", "watch statefulsets.apps", "watch replicasets.apps", "watch pods"},
		lines(w.deploy(2, chaos, good, as("writer", own+`{apiGroups: ["*"], resources: ["*"], verbs: [get, list, create, patch]}`))))
	w.isAt("v1")
}

func TestServiceAccountDeploysRollsBackAndRecovers(t *testing.T) {
	t.Parallel()
	smallest, err := os.ReadFile("../docs/recipes/role.yml")
	require.NoError(t, err)
	for kind, role := range map[string]string{"ClusterRole": "edit", "Role": "progressive-helm"} {
		t.Run(role, func(t *testing.T) {
			w := staged(t)
			w.create(roles, w.namespace, string(smallest))
			w.standing = append(w.standing, w.asUser("system:serviceaccount:"+w.namespace+":deployer", kind, role))

			w.Empty(w.deploy(0, chaos).surprises())
			w.Empty(w.deploy(1, chaos, good, "--steps=1", "--set=verdict=fail").surprises())
			doomed := w.startDeploy(chaos, good, holding)
			w.untilHeld()
			w.NoError(doomed.Process.Kill())
			doomed.wait()
			w.Empty(w.abort(0, w.standing...).surprises())
			w.isAt("v1")

			r := w.deploy(0, chaos, good)
			w.Empty(r.surprises())
			w.Len(r.Tests, 3)
			w.Empty(w.ours(0, "rollback", w.standing...).surprises())
			w.isAt("v1")
			w.Empty(w.status(0, w.standing...).surprises())
			w.ours(0, "uninstall", w.standing...)
		})
	}
}
