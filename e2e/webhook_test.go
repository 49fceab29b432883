//go:build e2e

package e2e

// Writes of a rollout that an admission webhook refuses or undoes.

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// liftsHold reports whether a request gives a StatefulSet its own update strategy back.
func liftsHold(r *http.Request) bool {
	if !writes(r) || !strings.Contains(r.URL.Path, "/statefulsets/") {
		return false
	}
	body := bodyOf(r)
	return strings.Contains(body, `"/spec/updateStrategy"`) && strings.Contains(body, `"partition":0`)
}

func deletesPreview(r *http.Request) bool {
	return r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/pods/app-preview-")
}

func TestAWriteThatTheReleasesWebhookMissesIsMadeAgain(t *testing.T) {
	w := newWorld(t, "--steps=preview,1")
	w.deleteAtEnd(resource("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations"), w.namespace)
	// The webhook has no rules: the proxy fails in its name.
	values := w.values(fmt.Sprintf(`workloads:
	db: {kind: StatefulSet, replicas: 3, annotations: {helm.sh/resource-group: db}}
	app: {annotations: {helm.sh/resource-group: app, progressive-helm.io/depends-on: db}}
tests:
	app: {script: expect app}
extra:
	- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [
		{name: guard.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: %[1]s, name: guard}}}]}`, w.namespace))
	w.deploy(0, fleet, values)

	const failures = 2 // after one, the HTTP client would mend it by asking again
	var lifts, deletions atomic.Int32
	w.deploy(0, fleet, values, good, w.meddling(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if liftsHold(r) && lifts.Add(1) <= failures || deletesPreview(r) && deletions.Add(1) <= failures {
			failure := apierrors.NewInternalError(fmt.Errorf(`failed calling webhook "guard.example.com": Post "https://guard.%s.svc:443/": no endpoints`, w.namespace))
			failure.ErrStatus.Kind, failure.ErrStatus.APIVersion = "Status", "v1"
			rw.Header().Set("Content-Type", "application/json")
			rw.WriteHeader(http.StatusInternalServerError)
			_ = json.NewEncoder(rw).Encode(failure.ErrStatus)
			return
		}
		cluster.ServeHTTP(rw, r)
	}))

	w.EqualValues(failures+1, lifts.Load(), "writes that lift the hold")
	w.EqualValues(failures+1, deletions.Load(), "deletions of the preview pod")
	w.has(5, "v2")
	w.isClean()
}

func TestAWorkloadThatStillHasItsHoldIsNotDeployed(t *testing.T) {
	w := newWorld(t, "--steps=1", "--set=workloads.db.kind=StatefulSet,tests.db.script=true")
	w.deploy(0, fleet)

	r := w.deploy(1, fleet, good, "--timeout=20s", w.meddling(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if liftsHold(r) { // it seems to succeed, and changes nothing
			r.Method, r.Body, r.ContentLength, r.URL.RawQuery = http.MethodGet, nil, 0, ""
		}
		cluster.ServeHTTP(rw, r)
	}))

	w.Equal(report.Timeout, r.Cause.Code)
	w.Contains(r.Cause.Message, "it still has the hold")
	w.Equal([]string{"superseded", "failed", "deployed"}, w.history())
	w.has(2, "v1")
}
