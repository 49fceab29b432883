//go:build e2e

package e2e

// What a failure says.

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestTimeoutTellsOfEverythingThatIsStuck(t *testing.T) {
	w := newWorld(t)

	r := w.deploy(1, fleet, "--timeout=15", w.values(`
workloads:
	app: {replicas: 3, podSpec: {`+nowhere+`}}
	db: {kind: StatefulSet, replicas: 1, spec: {volumeClaimTemplates: [{metadata: {name: data},
		spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]}}
	queue: {kind: StatefulSet, replicas: 1, podSpec: {serviceAccountName: absent}}`))

	w.Equal(report.Timeout, r.Cause.Code)
	for _, text := range []string{"no node takes pod app-", "2 more pods have the same trouble", "StatefulSet/db", "StatefulSet/queue is not ready", `serviceaccount "absent" not found`} {
		w.Contains(r.text, text)
	}
}

func TestPodThatPodSecurityRefusesLaterFailsAtOnce(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Deployment", "StatefulSet"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			_, way := w.proxy(func(r *http.Request) {
				if creates(r, "sh.helm.release") {
					w.enforcePodSecurity()
				}
			})

			r := w.deploy(1, fleet, way, w.asEditor(), "--set=workloads.app.kind="+kind)

			w.Equal(report.ResourceFailed, r.Cause.Code)
			w.Contains(r.Cause.Message, "violates PodSecurity")
			w.Less(r.Seconds, 60.0)
		})
	}
}

func TestDeadlineNamesWhatItCutShort(t *testing.T) {
	t.Parallel()
	for resource, values := range map[string]string{
		"Deployment/app": `workloads: {app: {podSpec: {` + nowhere + `}}}`,
		"Pod/migrate": `extra: [{apiVersion: v1, kind: Pod, metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}},
	spec: {` + nowhere + `, containers: [{name: c, image: "busybox:1.35"}]}}]`,
	} {
		t.Run(resource, func(t *testing.T) {
			w := newWorld(t)

			r := w.deploy(1, fleet, "--deadline=15", w.values(values))

			w.Equal(report.Deadline, r.Cause.Code)
			w.Equal(resource, r.Cause.Resource)
			w.Contains(r.Cause.Message, "no node takes pod")
		})
	}
}

func TestEventsThatNeverComeHoldNothingUp(t *testing.T) {
	w := newWorld(t)
	var asked atomic.Int64
	_, kubeconfig := w.proxy(func(r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/events") {
			asked.Add(1)
			<-r.Context().Done()
		}
	})

	w.deploy(0, fleet, kubeconfig, "--deadline=60", w.values(`workloads: {app: {replicas: "0"}}`))

	w.EqualValues(1, asked.Load())
}

func TestManyPodsWithACrashingInitContainerAreToldOnce(t *testing.T) {
	w := newWorld(t)

	r := w.deploy(1, fleet, w.values(`workloads: {app: {replicas: 3, podSpec: {initContainers: [
	{name: migrate, image: "busybox:1.35", command: [sh, -c, "seq 100; echo no such table; exit 3"]}]}}}`))

	w.Equal(report.PodFailed, r.Cause.Code)
	w.Regexp(`^Deployment/app failed: 0 of 3 new pods ready: init container migrate of pod app-\S+ has crashed 3 times \(exit code 3\); 2 more pods have the same trouble$`, r.Cause.Message)
	w.Len(strings.Split(strings.TrimSpace(r.Cause.Log), "\n"), 25)
	w.Equal(1, strings.Count(r.text, "no such table"))
	w.Contains(strings.Join(r.Cause.Events, "\n"), "BackOff")
	w.Empty(r.Cause.Also)
	w.Less(r.Seconds, 60.0)
}

// A pod's status does not show this.
func TestVolumeOfAMissingSecretFailsEarly(t *testing.T) {
	w := newWorld(t)
	const mounts = `{replicas: 1, podSpec: {volumes: [{name: v, secret: {secretName: absent}}],
	initContainers: [{name: i, image: "busybox:1.35", command: ["true"], volumeMounts: [{name: v, mountPath: /v}]}]}}`

	r := w.deploy(1, fleet, w.asEditor(), w.values("workloads: {first: "+mounts+", second: "+mounts+"}"))

	w.Equal(report.PodFailed, r.Cause.Code)
	w.Contains(r.Cause.Message, `secret "absent" not found`)
	w.Contains(r.Cause.Message, "The same goes for Deployment/second")
	w.Less(r.Seconds, 60.0)
}

func TestTimeoutTellsOfTheDatabaseThatACrashingAppLacks(t *testing.T) {
	w := newWorld(t)

	r := w.deploy(1, fleet, "--timeout=15", w.values(`
workloads:
	app: {replicas: 1, before: "echo no database; exit 1"}
	db: {kind: StatefulSet, replicas: 1, spec: {volumeClaimTemplates: [{metadata: {name: data},
		spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]}}`))

	w.Equal(report.Timeout, r.Cause.Code)
	for _, text := range []string{"no database", `storageclass.storage.k8s.io "absent" not found`, "check its claims"} {
		w.Contains(r.text, text)
	}
}

func TestDeadlineShowsTheLogOfTheHookThatItCutShort(t *testing.T) {
	w := newWorld(t)

	r := w.deploy(1, fleet, "--deadline=20", w.values(`hooks: {migrate: {script: "echo waiting for a lock; sleep 200", annotations: {helm.sh/hook: pre-install}}}`))

	w.Equal(report.Deadline, r.Cause.Code)
	w.Equal("Pod/migrate", r.Cause.Resource)
	w.Contains(r.Cause.Log, "waiting for a lock")
}

func TestWorkloadThatWasBrokenAllAlongExcusesNoCrash(t *testing.T) {
	w := newWorld(t)
	values := w.values(`
workloads: {app: {}}
extra: [{apiVersion: v1, kind: Pod, metadata: {name: stuck}, spec: {` + nowhere + `, containers: [{name: c, image: "busybox:1.35"}]}}]`)
	w.helmUpgrade(helm3, fleet, values)
	w.untilHas(map[string]int{"v1": 2})

	r := w.deploy(1, fleet, values, good, "--set=workloads.app.before=exit 1")

	w.Equal(report.PodFailed, r.Cause.Code)
	w.Less(r.Seconds, 60.0)
}
