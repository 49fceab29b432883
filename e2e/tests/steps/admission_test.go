//go:build e2e

package steps

// Writes of a rollout that an admission webhook refuses or undoes.

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// liftsHold reports whether a request gives a StatefulSet its own update strategy back.
func liftsHold(r *http.Request) bool {
	if !harness.IsWrite(r) || !strings.Contains(r.URL.Path, "/statefulsets/") {
		return false
	}
	body := harness.BodyOf(r)
	return strings.Contains(body, `"/spec/updateStrategy"`) && strings.Contains(body, `"partition":0`)
}

func deletesPreview(r *http.Request) bool {
	return r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/pods/app-preview-")
}

func TestAWriteThatTheReleasesWebhookMissesIsMadeAgain(t *testing.T) {
	e := harness.NewEnv(t, "--steps=preview,1")
	e.DeleteAtEnd(harness.Resource("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations"), e.Namespace)
	// The webhook has no rules: the proxy fails in its name.
	values := e.ValuesFlag(fmt.Sprintf(`workloads:
	db: {kind: StatefulSet, replicas: 3, annotations: {helm.sh/resource-group: db}}
	app: {annotations: {helm.sh/resource-group: app, progressive-helm.io/depends-on: db}}
tests:
	app: {script: expect app}
extra:
	- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [
		{name: policy.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: %[1]s, name: policy}}}]}`, e.Namespace))
	e.Deploy(0, charts.Fleet, values)

	const failures = 2 // after one, the HTTP client would mend it by asking again
	var lifts, deletions atomic.Int32
	e.Deploy(0, charts.Fleet, values, charts.GoodV2, e.InterceptFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if liftsHold(r) && lifts.Add(1) <= failures || deletesPreview(r) && deletions.Add(1) <= failures {
			failure := apierrors.NewInternalError(fmt.Errorf(`failed calling webhook "policy.example.com": Post "https://policy.%s.svc:443/": no endpoints`, e.Namespace))
			failure.ErrStatus.Kind, failure.ErrStatus.APIVersion = "Status", "v1"
			rw.Header().Set("Content-Type", "application/json")
			rw.WriteHeader(http.StatusInternalServerError)
			_ = json.NewEncoder(rw).Encode(failure.ErrStatus)
			return
		}
		cluster.ServeHTTP(rw, r)
	}))

	e.EqualValues(failures+1, lifts.Load(), "writes that lift the hold")
	e.EqualValues(failures+1, deletions.Load(), "deletions of the preview pod")
	e.RequirePods(5, "v2")
	e.RequireClean()
}

func TestAWorkloadThatStillHasItsHoldIsNotDeployed(t *testing.T) {
	e := harness.NewEnv(t, "--steps=1", "--set=workloads.db.kind=StatefulSet,tests.db.script=true")
	e.Deploy(0, charts.Fleet)

	r := e.Deploy(1, charts.Fleet, charts.GoodV2, "--timeout=20s", e.InterceptFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if liftsHold(r) { // it seems to succeed, and changes nothing
			r.Method, r.Body, r.ContentLength, r.URL.RawQuery = http.MethodGet, nil, 0, ""
		}
		cluster.ServeHTTP(rw, r)
	}))

	e.Equal(report.Timeout, r.Cause.Code)
	e.Contains(r.Cause.Message, "its spec still has the settings")
	e.Equal([]string{"superseded", "failed", "deployed"}, e.History())
	e.RequirePods(2, "v1")
}
