//go:build e2e

package e2e

// When a wait for pods ends, and that nothing which would mend fails a good release.

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// These are the changes of internal/readiness/testdata/counters.csv.
func TestWaitEndsNeitherEarlyNorLate(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Deployment", "StatefulSet"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, "--steps=100%", "--set=workloads.app.before=sleep 2,workloads.app.grace=2,workloads.app.kind="+kind)
			w.deploy(0, fleet)
			for _, change := range []struct {
				replicas int
				version  string
			}{{2, "v2"}, {3, "v2"}, {2, "v3"}} {
				pods := w.watchPods(appPods)
				w.deploy(0, fleet, fmt.Sprintf("--set=workloads.app.replicas=%d,version=%s", change.replicas, change.version))
				ended := time.Now()
				w.has(change.replicas, change.version)
				late := ended.Sub(pods().lastChange)
				w.Logf("it ended %s after the last change to a pod", late)
				w.Less(late, 5*time.Second)
			}
		})
	}
}

func TestAppMayCrashUntilItsDatabaseIsUp(t *testing.T) {
	w := newWorld(t)
	// The database stays unready until it is told, and the app exits while it is.
	values := w.values(`workloads:
	db: {kind: StatefulSet, replicas: 1, before: rm ready}
	app: {replicas: 1, before: "timeout 2 wget -qO- db || exit 1"}`)
	run := w.startDeploy(fleet, values)
	run.says("has crashed 3 times")

	w.exec("db-0", "touch /tmp/www/ready")

	run.expect(0)
	w.has(2, "v1")
}

func TestSecretMayComeLate(t *testing.T) {
	w := newWorld(t)
	run := w.startDeploy(fleet, w.values(`workloads:
	mounts: {podSpec: {volumes: [{name: v, secret: {secretName: late}}], initContainers: [{name: i, image: "busybox:1.35", command: ["true"], volumeMounts: [{name: v, mountPath: /v}]}]}}
	reads: {podSpec: {initContainers: [{name: i, image: "busybox:1.35", command: ["true"], envFrom: [{secretRef: {name: late}}]}]}}`))
	w.until("the pods have lacked it for 10 s", func() bool {
		pods := w.pods(appPods)
		return len(pods) == 4 && time.Since(pods[0].CreationTimestamp.Time) > 11*time.Second
	})

	_, err := client.CoreV1().Secrets(w.namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "late"}}, metav1.CreateOptions{})
	w.NoError(err)

	run.expect(0)
	w.has(4, "v1")
}

func TestSlowRolloutMayOutlastTheTimeout(t *testing.T) {
	w := newWorld(t, "--steps=100%", "--set=workloads.app.replicas=7,workloads.app.spec.strategy.rollingUpdate.maxSurge=1,workloads.app.spec.strategy.rollingUpdate.maxUnavailable=0")
	w.deploy(0, fleet)

	r := w.deploy(0, fleet, good, "--timeout=15", "--set=workloads.app.before=sleep 2")

	w.Greater(r.Seconds, 16.0)
	w.has(7, "v2")
}

func (w *world) evict(pod string) {
	w.NoError(client.CoreV1().Pods(w.namespace).EvictV1(w.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod}}))
}

func TestOldPodMayBeEvictedMeanwhile(t *testing.T) {
	w := newWorld(t)
	values := w.values(`workloads: {web: {}, store: {kind: StatefulSet}, agent: {kind: DaemonSet}}`)
	w.deploy(0, fleet, values)
	total := w.census()["v1"]
	run := w.startDeploy(fleet, values, good, "--steps=1,8s")
	run.says("Step 8s")

	for _, app := range []string{"web", "store", "agent"} {
		w.evict(w.pods("version=v1,app=" + app)[0].Name)
	}

	run.expect(0)
	w.has(total, "v2")
}

func TestOwnTimeoutOverridesTheFlag(t *testing.T) {
	w := newWorld(t)
	w.deploy(0, fleet, "--timeout=2", w.values(`
workloads: {app: {replicas: 1, before: sleep 6, annotations: {krane.shopify.io/timeout-override: PT2M}}}
tests: {slow: {script: sleep 4, annotations: {progressive-helm.io/timeout: 2m}}}`))
}

func TestKranesRequiredRollout(t *testing.T) {
	w := newWorld(t)
	values := func(required string) string {
		return w.values(`workloads: {app: {annotations: {krane.shopify.io/required-rollout: "` + required + `"}}}`)
	}
	// Two of the four pods can never be made.
	quota := w.values(`
extra: [{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: "2"}}}]
workloads: {app: {replicas: 4, spec: {strategy: {rollingUpdate: {maxUnavailable: 2}}}}}`)

	w.deploy(0, fleet, quota, "--set=workloads=null")
	w.until("the quota is in force", func() bool {
		q, err := client.CoreV1().ResourceQuotas(w.namespace).Get(t.Context(), "pods", metav1.GetOptions{})
		return err == nil && len(q.Status.Hard) > 0
	})

	w.deploy(0, fleet, values("50%"), quota)
	w.has(2, "v1")
	w.deploy(0, fleet, values("maxUnavailable"), quota, "--timeout=3")
	w.status(0)
	w.Equal(report.Timeout, w.deploy(1, fleet, values("75%"), quota, "--timeout=3").Cause.Code)
	w.Equal(report.Timeout, w.deploy(1, fleet, values("full"), quota, "--timeout=3").Cause.Code)

	w.deploy(0, fleet, values("none"), quota, good, "--set=workloads.app.before=rm ready")
	w.Len(w.objects(resource("apps/v1", "replicasets")), 2)
	w.Zero(w.census()["v2"])
}

func TestPartialRolloutIsSteppedAndLeavesNoHold(t *testing.T) {
	w := newWorld(t)
	values := w.values(`workloads: {app: {replicas: 4, annotations: {krane.shopify.io/required-rollout: 50%}}}`)
	w.deploy(0, fleet, values)
	w.untilHas(map[string]int{"v1": 4})

	w.deploy(0, fleet, values, good, "--steps=1,75%")

	w.GreaterOrEqual(w.census()["v2"], 2)
	w.isClean()
	w.untilHas(map[string]int{"v2": 4})
}

func TestRollbackWaitsAfterItsHooksForWhatNeedsThem(t *testing.T) {
	w := newWorld(t, "--timeout=60")
	// Each new pod waits for the hook to call it.
	values := w.values(`
workloads: {app: {replicas: 1, before: "echo done | nc -l -p 9000", spec: {strategy: {type: Recreate}}, annotations: {progressive-helm.io/wait: after-hooks},
	service: {publishNotReadyAddresses: true, ports: [{port: 80, targetPort: 9000}]}}}
hooks: {unseal: {script: "for i in $(seq 50); do timeout 3 nc app 80 | grep done && exit; sleep 1; done; exit 1",
	annotations: {helm.sh/hook: "post-install,post-upgrade,post-rollback"}}}`)
	w.deploy(0, fleet, values)

	r := w.deploy(1, fleet, values, good, "--set=tests.check.script=echo no; exit 1")

	w.Equal(report.TestFailed, r.Cause.Code)
	w.has(1, "v1")
}

// It taints a node, so it runs alone.
func TestDaemonSetIsReadyWithoutALostNode(t *testing.T) {
	w := anotherWorld(t, "--set=workloads.agent.kind=DaemonSet")
	w.deploy(0, fleet)
	pods := w.pods(appPods)
	lost := pods[0]
	// This is what its controller sees of a node that does not answer.
	node, err := client.CoreV1().Nodes().Get(t.Context(), lost.Spec.NodeName, metav1.GetOptions{})
	w.NoError(err)
	w.Empty(node.Spec.Taints)
	taint := func(taints string) {
		_, err := client.CoreV1().Nodes().Patch(context.Background(), node.Name, types.MergePatchType, []byte(`{"spec": {"taints": `+taints+`}}`), metav1.PatchOptions{})
		w.NoError(err)
	}
	defer taint("null")
	taint(`[{"key": "example.com/lost", "effect": "NoSchedule"}]`)
	w.exec(lost.Name, "rm /tmp/www/ready")
	w.untilHas(map[string]int{"v1": len(pods) - 1, "v1 unready": 1})

	w.deploy(0, fleet, "--timeout=20")
	w.status(0)
	w.deploy(0, fleet, good, "--timeout=20")
	w.Equal(len(pods)-1, w.census()["v2"])
}
