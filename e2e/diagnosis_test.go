//go:build e2e

package e2e

// What a failure says. No pod runs in these tests.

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
