//go:build e2e

package commands

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

var roles = harness.Resource("rbac.authorization.k8s.io/v1", "roles")

// incompressible returns a text that takes about so many KiB in Helm's record.
func incompressible(kib int) string {
	data := make([]byte, kib<<10*3/4)
	_, _ = rand.Read(data)
	return string(data)
}

func TestOneRefusalListsEveryProblem(t *testing.T) {
	e := harness.NewEnv(t)
	e.Helm(harness.Helm3, "install", "other", e.WriteChart("other", map[string]string{"templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}"}))
	e.EnforcePodSecurity()
	const pod = "containers: [{name: c, image: i, volumeMounts: [{name: data, mountPath: /data}]}], serviceAccountName: new"
	chart := e.WriteChart("bad", map[string]string{
		"large.bin": incompressible(1100),
		"templates/all.yaml": `
{apiVersion: v1, kind: ConfigMap, metadata: {name: fine}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}
---
{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: old}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: typo}, data: {port: 80}}
---
{apiVersion: absent.example.com/v1, kind: Gadget, metadata: {name: one}}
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
	editor, before := e.AsEditor(), e.Objects(append(harness.SideKinds, harness.ChartKinds...)...)

	r := e.Deploy(2, chart, editor)

	e.Equal(report.Rejected, r.Cause.Code)
	for _, problem := range []string{
		`8 objects cannot be written`,
		`ConfigMap/taken .*belongs to release \S+/other`,
		`PodDisruptionBudget/old .*in policy/v1beta1, but only in policy/v1`,
		`ConfigMap/typo .*data.port is 80, but must be a string`,
		`Gadget/one .*does not serve the kind Gadget`,
		`first install the CRDs of absent.example.com`,
		`StatefulSet/db .*each of its pods violates PodSecurity`,
		`Job/migrate .*each of its pods violates PodSecurity`,
		`Pod/check .*violates PodSecurity`,
		`Role/rights .*cannot create resource "roles"`,
		`get, delete roles.rbac.authorization.k8s.io in ` + e.Namespace,
		`record of the revision would take 11\d\d KiB`,
	} {
		e.Regexp(problem, r.Text)
	}
	e.Equal(before, e.Objects(append(harness.SideKinds, harness.ChartKinds...)...))
	e.Contains(e.RunOnRelease(2, "plan", chart).Text, "at most 1 MiB")
}

func TestPodSecurityRefusesNoPodThatMayNeverBeRefused(t *testing.T) {
	e := harness.NewEnv(t)
	e.EnforcePodSecurity()
	const pods = "selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {os: other}, containers: [{name: c, image: i}]}}"
	for name, text := range map[string]string{
		"idle":  "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: 0, " + pods + "}}",
		"picky": "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}, spec: {" + pods + "}}",
		"lifts": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {" + pods + "}}\n---\n" +
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {script: label ns pod-security.kubernetes.io/enforce=privileged}}",
	} {
		e.RunOnRelease(0, "plan", e.WriteChart(name, map[string]string{"templates/a.yaml": text}))
	}
}

func TestRecordJustWithinTheLimitIsStored(t *testing.T) {
	e := harness.NewEnv(t)
	e.Deploy(0, e.WriteChart("large", map[string]string{"large.bin": incompressible(1005), "templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"}))
	record, err := harness.Client.CoreV1().Secrets(e.Namespace).Get(t.Context(), "sh.helm.release.v1.r.v1", metav1.GetOptions{})
	e.NoError(err)
	e.Greater(len(record.Data["release"]), 1005<<10)
}

func TestMissingPermissionsAreAllNamed(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	as := func(user, rules string) string {
		e.Create(roles, e.Namespace, "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "+user+"}, rules: ["+rules+"]}")
		return e.AsUser(user, "Role", user)
	}
	lines := func(r harness.Result) []string {
		e.Equal(report.NoAccess, r.Cause.Code)
		_, list, _ := strings.Cut(strings.ReplaceAll(r.Cause.Message, " in "+e.Namespace, ""), "missing:\n")
		return strings.Split(list, "\n")
	}
	const own = `{apiGroups: ["", coordination.k8s.io], resources: [secrets, leases], verbs: ["*"]}, `

	e.Equal([]string{"get, list, create, delete, update secrets", "create, patch, delete, list, watch leases.coordination.k8s.io"},
		lines(e.Deploy(2, charts.Chaos, charts.GoodV2, as("nobody", `{apiGroups: [""], resources: [pods], verbs: [list]}`))))

	e.ElementsMatch([]string{"delete configmaps", "delete persistentvolumeclaims", "watch services", "watch deployments.apps", "watch statefulsets.apps", "watch replicasets.apps", "watch pods"},
		lines(e.Deploy(2, charts.Chaos, charts.GoodV2, as("writer", own+`{apiGroups: ["*"], resources: ["*"], verbs: [get, list, create, patch]}`))))
	e.RequireChaosAt("v1")
}

func TestServiceAccountDeploysRollsBackAndRecovers(t *testing.T) {
	harness.Parallel(t)
	smallest, err := os.ReadFile("../docs/recipes/role.yml")
	require.NoError(t, err)
	for kind, role := range map[string]string{"ClusterRole": "edit", "Role": "progressive-helm"} {
		t.Run(role, func(t *testing.T) {
			e := harness.NewChaosEnv(t)
			e.Create(roles, e.Namespace, string(smallest))
			e.Flags = append(e.Flags, e.AsUser("system:serviceaccount:"+e.Namespace+":deployer", kind, role))

			e.Empty(e.Deploy(0, charts.Chaos).UnexpectedWarnings())
			e.Empty(e.Deploy(1, charts.Chaos, charts.GoodV2, "--steps=1", "--set=verdict=fail").UnexpectedWarnings())
			killed := e.StartDeploy(charts.Chaos, charts.GoodV2, charts.SoakAtOnePod)
			e.UntilChaosSoaks()
			e.NoError(killed.Process.Kill())
			killed.WaitForExit()
			e.Empty(e.Abort(0, e.Flags...).UnexpectedWarnings())
			e.RequireChaosAt("v1")

			r := e.Deploy(0, charts.Chaos, charts.GoodV2)
			e.Empty(r.UnexpectedWarnings())
			e.Len(r.Tests, 3)
			e.Empty(e.RunOnRelease(0, "rollback", e.Flags...).UnexpectedWarnings())
			e.RequireChaosAt("v1")
			e.Empty(e.Status(0, e.Flags...).UnexpectedWarnings())
			e.RunOnRelease(0, "uninstall", e.Flags...)
		})
	}
}
