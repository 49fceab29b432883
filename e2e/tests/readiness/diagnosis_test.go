//go:build e2e

package readiness

// What a failure says.

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestTimeoutTellsOfEverythingThatIsStuck(t *testing.T) {
	e := harness.NewEnv(t)

	r := e.Deploy(1, charts.Fleet, "--timeout=15", e.ValuesFlag(`
workloads:
	app: {replicas: 3, podSpec: {`+charts.Unschedulable+`}}
	db: {kind: StatefulSet, replicas: 1, spec: {volumeClaimTemplates: [{metadata: {name: data},
		spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]}}
	queue: {kind: StatefulSet, replicas: 1, podSpec: {serviceAccountName: absent}}`))

	e.Equal(report.Timeout, r.Cause.Code)
	for _, text := range []string{"no node takes pod app-", "2 more pods have the same trouble", "StatefulSet/db", "StatefulSet/queue is not ready", `serviceaccount "absent" not found`} {
		e.Contains(r.Text, text)
	}
}

func TestPodThatPodSecurityRefusesLaterFailsAtOnce(t *testing.T) {
	harness.Parallel(t)
	for _, kind := range []string{"Deployment", "StatefulSet"} {
		t.Run(kind, func(t *testing.T) {
			e := harness.NewEnv(t)
			_, proxyFlag := e.ObservingProxy(func(r *http.Request) {
				if harness.IsCreateOf(r, "sh.helm.release") {
					e.EnforcePodSecurity()
				}
			})

			r := e.Deploy(1, charts.Fleet, proxyFlag, e.AsEditor(), "--set=workloads.app.kind="+kind)

			e.Equal(report.ResourceFailed, r.Cause.Code)
			e.Contains(r.Cause.Message, "violates PodSecurity")
			e.Less(r.Seconds, 60.0)
		})
	}
}

func TestDeadlineNamesWhatItCutShort(t *testing.T) {
	harness.Parallel(t)
	for resource, values := range map[string]string{
		"Deployment/app": `workloads: {app: {podSpec: {` + charts.Unschedulable + `}}}`,
		"Pod/migrate": `extra: [{apiVersion: v1, kind: Pod, metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}},
	spec: {` + charts.Unschedulable + `, containers: [{name: c, image: "busybox:1.35"}]}}]`,
	} {
		t.Run(resource, func(t *testing.T) {
			e := harness.NewEnv(t)

			r := e.Deploy(1, charts.Fleet, "--deadline=15", e.ValuesFlag(values))

			e.Equal(report.Deadline, r.Cause.Code)
			e.Equal(resource, r.Cause.Resource)
			e.Contains(r.Cause.Message, "no node takes pod")
		})
	}
}

func TestEventsThatNeverComeDelayNothing(t *testing.T) {
	e := harness.NewEnv(t)
	var asked atomic.Int64
	_, kubeconfig := e.ObservingProxy(func(r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/events") {
			asked.Add(1)
			<-r.Context().Done()
		}
	})

	e.Deploy(0, charts.Fleet, kubeconfig, "--deadline=60", e.ValuesFlag(`workloads: {app: {replicas: "0"}}`))

	e.EqualValues(1, asked.Load())
}

func TestManyPodsWithACrashingInitContainerAreToldOnce(t *testing.T) {
	e := harness.NewEnv(t)

	r := e.Deploy(1, charts.Fleet, e.ValuesFlag(`workloads: {app: {replicas: 3, podSpec: {initContainers: [
	{name: migrate, image: "busybox:1.35", command: [sh, -c, "seq 100; echo no such table; exit 3"]}]}}}`))

	e.Equal(report.PodFailed, r.Cause.Code)
	e.Regexp(`^Deployment/app failed: 0 of 3 new pods ready: init container migrate of pod app-\S+ has crashed 3 times \(exit code 3\); 2 more pods have the same trouble$`, r.Cause.Message)
	e.Len(strings.Split(strings.TrimSpace(r.Cause.Log), "\n"), 25)
	e.Equal(1, strings.Count(r.Text, "no such table"))
	e.Contains(strings.Join(r.Cause.Events, "\n"), "BackOff")
	e.Empty(r.Cause.Also)
	e.Less(r.Seconds, 60.0)
}

// A pod's status does not show these.
func TestTimeoutTellsOfAMissingVolumeAndPullSecret(t *testing.T) {
	e := harness.NewEnv(t)
	const mounts = `{replicas: 1, podSpec: {volumes: [{name: v, secret: {secretName: absent}}],
	initContainers: [{name: i, image: "busybox:1.35", command: ["true"], volumeMounts: [{name: v, mountPath: /v}]}]}}`
	// A Service with no pods stands in for the registry, so no pull leaves the cluster.
	registry, err := harness.Client.CoreV1().Services(e.Namespace).Create(t.Context(),
		&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "registry"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}, metav1.CreateOptions{})
	e.NoError(err)
	pulls := `{replicas: 1, podSpec: {imagePullSecrets: [{name: key}], initContainers: [{name: i, image: "` + registry.Spec.ClusterIP + `:80/private:1"}]}}`

	r := e.Deploy(1, charts.Fleet, "--timeout=20", e.AsEditor(), e.ValuesFlag("workloads: {first: "+mounts+", second: "+mounts+", third: "+pulls+"}"))

	e.Equal(report.Timeout, r.Cause.Code)
	e.Contains(r.Cause.Message, `secret "absent" not found`)
	e.Contains(r.Cause.Message, "The same goes for Deployment/second")
	e.Contains(r.Text, "lacks a pull secret (key), and cannot pull image")
}

func TestTimeoutTellsOfTheDatabaseThatACrashingAppLacks(t *testing.T) {
	e := harness.NewEnv(t)

	r := e.Deploy(1, charts.Fleet, "--timeout=15", e.ValuesFlag(`
workloads:
	app: {replicas: 1, before: "echo no database; exit 1"}
	db: {kind: StatefulSet, replicas: 1, spec: {volumeClaimTemplates: [{metadata: {name: data},
		spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]}}`))

	e.Equal(report.Timeout, r.Cause.Code)
	for _, text := range []string{"no database", `storageclass.storage.k8s.io "absent" not found`, "check the pod's claims"} {
		e.Contains(r.Text, text)
	}
}

func TestDeadlineShowsTheLogOfTheHookThatItCutShort(t *testing.T) {
	e := harness.NewEnv(t)

	r := e.Deploy(1, charts.Fleet, "--deadline=20", e.ValuesFlag(`hooks: {migrate: {script: "echo waiting for a lock; sleep 200", annotations: {helm.sh/hook: pre-install}}}`))

	e.Equal(report.Deadline, r.Cause.Code)
	e.Equal("Pod/migrate", r.Cause.Resource)
	e.Contains(r.Cause.Log, "waiting for a lock")
}

func TestWorkloadThatWasBrokenAllAlongExcusesNoCrash(t *testing.T) {
	e := harness.NewEnv(t)
	values := e.ValuesFlag(`
workloads: {app: {}}
extra: [{apiVersion: v1, kind: Pod, metadata: {name: stuck}, spec: {` + charts.Unschedulable + `, containers: [{name: c, image: "busybox:1.35"}]}}]`)
	e.HelmUpgrade(harness.Helm3, charts.Fleet, values)
	e.UntilPods(map[string]int{"v1": 2})

	r := e.Deploy(1, charts.Fleet, values, charts.GoodV2, "--set=workloads.app.before=exit 1")

	e.Equal(report.PodFailed, r.Cause.Code)
	e.Less(r.Seconds, 60.0)
}
