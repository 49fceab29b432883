//go:build e2e

package readiness

// When a wait for pods ends, and that nothing which would mend fails a good release.

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// These are the changes of internal/readiness/testdata/counters.csv.
func TestWaitEndsNeitherEarlyNorLate(t *testing.T) {
	harness.Parallel(t)
	for _, kind := range []string{"Deployment", "StatefulSet"} {
		t.Run(kind, func(t *testing.T) {
			e := harness.NewEnv(t, "--steps=100%", "--set=workloads.app.before=sleep 2,workloads.app.grace=2,workloads.app.kind="+kind)
			e.Deploy(0, charts.Fleet)
			for _, change := range []struct {
				replicas int
				version  string
			}{{2, "v2"}, {3, "v2"}, {2, "v3"}} {
				pods := e.WatchPods(harness.AppPods)
				e.Deploy(0, charts.Fleet, fmt.Sprintf("--set=workloads.app.replicas=%d,version=%s", change.replicas, change.version))
				ended := time.Now()
				e.RequirePods(change.replicas, change.version)
				late := ended.Sub(pods().LastChange)
				e.Logf("it ended %s after the last change to a pod", late)
				e.Less(late, 5*time.Second)
			}
		})
	}
}

func TestAppMayCrashUntilItsDatabaseIsUp(t *testing.T) {
	e := harness.NewEnv(t)
	// The database stays unready until it is told, and the app exits while it is.
	values := e.ValuesFlag(`workloads:
	db: {kind: StatefulSet, replicas: 1, before: rm ready}
	app: {replicas: 1, before: "timeout 2 wget -qO- db || exit 1"}`)
	run := e.StartDeploy(charts.Fleet, values)
	run.UntilSays("has crashed 3 times")

	e.Exec("db-0", "touch /tmp/www/ready")

	run.ExpectReport(0)
	e.RequirePods(2, "v1")
}

func TestSecretMayComeLate(t *testing.T) {
	e := harness.NewEnv(t)
	run := e.StartDeploy(charts.Fleet, e.ValuesFlag(`workloads:
	mounts: {podSpec: {volumes: [{name: v, secret: {secretName: late}}], initContainers: [{name: i, image: "busybox:1.35", command: ["true"], volumeMounts: [{name: v, mountPath: /v}]}]}}
	reads: {podSpec: {initContainers: [{name: i, image: "busybox:1.35", command: ["true"], envFrom: [{secretRef: {name: late}}]}]}}`))
	e.Until("the pods have lacked it for 10 s", func() bool {
		pods := e.Pods(harness.AppPods)
		return len(pods) == 4 && time.Since(pods[0].CreationTimestamp.Time) > 11*time.Second
	})

	_, err := harness.Client.CoreV1().Secrets(e.Namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "late"}}, metav1.CreateOptions{})
	e.NoError(err)

	run.ExpectReport(0)
	e.RequirePods(4, "v1")
}

func TestSlowRolloutMayOutlastTheTimeout(t *testing.T) {
	e := harness.NewEnv(t, "--steps=100%", "--set=workloads.app.replicas=7,workloads.app.spec.strategy.rollingUpdate.maxSurge=1,workloads.app.spec.strategy.rollingUpdate.maxUnavailable=0")
	e.Deploy(0, charts.Fleet)

	r := e.Deploy(0, charts.Fleet, charts.GoodV2, "--timeout=15", "--set=workloads.app.before=sleep 2")

	e.Greater(r.Seconds, 16.0)
	e.RequirePods(7, "v2")
}

func TestOldPodMayBeEvictedMeanwhile(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`workloads: {web: {}, store: {kind: StatefulSet}, agent: {kind: DaemonSet}}`)
	e.Deploy(0, charts.Fleet, values)
	total := e.CountPods()["v1"]
	run := e.StartDeploy(charts.Fleet, values, charts.GoodV2, "--steps=1,8s")
	run.UntilSays("Step 8s")

	for _, app := range []string{"web", "store", "agent"} {
		e.Evict(e.Pods("version=v1,app=" + app)[0].Name)
	}

	run.ExpectReport(0)
	e.RequirePods(total, "v2")
}

func TestOwnTimeoutOverridesTheFlag(t *testing.T) {
	e := harness.NewEnv(t)
	e.Deploy(0, charts.Fleet, "--timeout=2", e.ValuesFlag(`
workloads: {app: {replicas: 1, before: sleep 6, annotations: {krane.shopify.io/timeout-override: PT2M}}}
tests: {slow: {script: sleep 4, annotations: {progressive-helm.io/timeout: 2m}}}`))
}

func TestKranesRequiredRollout(t *testing.T) {
	e := harness.NewEnv(t)
	values := func(required string) string {
		return e.ValuesFlag(`workloads: {app: {annotations: {krane.shopify.io/required-rollout: "` + required + `"}}}`)
	}
	// Two of the four pods can never be made.
	quota := e.ValuesFlag(`
extra: [{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: "2"}}}]
workloads: {app: {replicas: 4, spec: {strategy: {rollingUpdate: {maxUnavailable: 2}}}}}`)

	e.Deploy(0, charts.Fleet, quota, "--set=workloads=null")
	e.Until("the quota is in force", func() bool {
		q, err := harness.Client.CoreV1().ResourceQuotas(e.Namespace).Get(t.Context(), "pods", metav1.GetOptions{})
		return err == nil && len(q.Status.Hard) > 0
	})

	e.Deploy(0, charts.Fleet, values("50%"), quota)
	e.RequirePods(2, "v1")
	e.Deploy(0, charts.Fleet, values("maxUnavailable"), quota, "--timeout=3")
	e.Status(0)
	e.Equal(report.Timeout, e.Deploy(1, charts.Fleet, values("75%"), quota, "--timeout=3").Cause.Code)
	e.Equal(report.Timeout, e.Deploy(1, charts.Fleet, values("full"), quota, "--timeout=3").Cause.Code)

	e.Deploy(0, charts.Fleet, values("none"), quota, charts.GoodV2, "--set=workloads.app.before=rm ready")
	e.Len(e.Objects(harness.Resource("apps/v1", "replicasets")), 2)
	e.Zero(e.CountPods()["v2"])
}

func TestPartialRolloutIsSteppedAndLeavesNoHold(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`workloads: {app: {replicas: 4, annotations: {krane.shopify.io/required-rollout: 50%}}}`)
	e.Deploy(0, charts.Fleet, values)
	e.UntilPods(map[string]int{"v1": 4})

	e.Deploy(0, charts.Fleet, values, charts.GoodV2, "--steps=1,75%")

	e.GreaterOrEqual(e.CountPods()["v2"], 2)
	e.RequireClean()
	e.UntilPods(map[string]int{"v2": 4})
}

func TestRollbackWaitsAfterItsHooksForWhatNeedsThem(t *testing.T) {
	e := harness.NewEnv(t, "--timeout=60")
	// Each new pod waits for the hook to call it.
	values := e.ValuesFlag(`
workloads: {app: {replicas: 1, before: "echo done | nc -l -p 9000", spec: {strategy: {type: Recreate}}, annotations: {progressive-helm.io/wait: after-hooks},
	service: {publishNotReadyAddresses: true, ports: [{port: 80, targetPort: 9000}]}}}
hooks: {unseal: {script: "for i in $(seq 50); do timeout 3 nc app 80 | grep done && exit; sleep 1; done; exit 1",
	annotations: {helm.sh/hook: "post-install,post-upgrade,post-rollback"}}}`)
	e.Deploy(0, charts.Fleet, values)

	r := e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--set=tests.check.script=echo no; exit 1")

	e.Equal(report.TestFailed, r.Cause.Code)
	e.RequirePods(1, "v1")
}

// This test taints a node, so it runs alone.
func TestDaemonSetIsReadyWithoutALostNode(t *testing.T) {
	e := harness.NewExtraEnv(t, "--set=workloads.agent.kind=DaemonSet")
	e.Deploy(0, charts.Fleet)
	pods := e.Pods(harness.AppPods)
	lost := pods[0]
	// This is what its controller sees of a node that does not answer.
	node, err := harness.Client.CoreV1().Nodes().Get(t.Context(), lost.Spec.NodeName, metav1.GetOptions{})
	e.NoError(err)
	e.Empty(node.Spec.Taints)
	taint := func(taints string) {
		_, err := harness.Client.CoreV1().Nodes().Patch(context.Background(), node.Name, types.MergePatchType, []byte(`{"spec": {"taints": `+taints+`}}`), metav1.PatchOptions{})
		e.NoError(err)
	}
	defer taint("null")
	taint(`[{"key": "example.com/lost", "effect": "NoSchedule"}]`)
	e.Exec(lost.Name, "rm /tmp/www/ready")
	e.UntilPods(map[string]int{"v1": len(pods) - 1, "v1 unready": 1})

	e.Deploy(0, charts.Fleet, "--timeout=20")
	e.Status(0)
	e.Deploy(0, charts.Fleet, charts.GoodV2, "--timeout=20")
	e.Equal(len(pods)-1, e.CountPods()["v2"])
}
