package preflight_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

const badLabel = `metadata: {labels: {team: "not valid"}}`

func TestAChartThatCannotWorkIsRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		part  Part
		flags []string
		want  report.Code
		// names is what the cause must mention.
		names string
	}{
		"a template that fails":      {part: File("templates/bad.yaml", `{{ fail "no way" }}`), want: report.InvalidInput, names: "no way"},
		"an invalid object":          {part: ConfigMap("bad", "").With(badLabel), want: report.Rejected, names: "ConfigMap/bad"},
		"an invalid hook":            {part: Hook("bad", "post-upgrade", "job").With(badLabel), want: report.Rejected, names: "Job/bad"},
		"an invalid test":            {part: Test("bad", "web").With(badLabel), want: report.Rejected, names: "Pod/bad"},
		"an unknown kind":            {part: Widget("one", 1), want: report.Rejected, names: "does not serve the kind Widget"},
		"a version that is gone":     {part: Object("policy/v1beta1", "PodDisruptionBudget", "web"), want: report.Rejected, names: "policy/v1beta1"},
		"a changed Job":              {part: Job("migrate", "v2"), want: report.Rejected, names: "Job/migrate"},
		"an object with no name":     {part: ConfigMap("x", "").With(`metadata: {name: null, generateName: x-}`), want: report.InvalidInput, names: "ConfigMap"},
		"a bad annotation":           {part: Deployment("api", "v1").Annotated("timeout", "soon"), want: report.InvalidInput, names: "soon"},
		"an unknown layer":           {part: Deployment("api", "v1").InLayer("api", "nowhere"), want: report.InvalidInput, names: "nowhere"},
		"a need of an unknown kind":  {part: Deployment("api", "v1").Annotated("needs", "gadget/one"), want: report.InvalidInput, names: "gadget"},
		"a need within the release":  {part: Deployment("api", "v1").Annotated("needs", "deployment/web"), want: report.InvalidInput, names: "Deployment/web"},
		"no test, but one required":  {part: ConfigMap("fine", ""), flags: []string{"--require-tests"}, want: report.NoTests},
		"a namespace that is absent": {part: ConfigMap("fine", ""), flags: []string{"--namespace", "missing"}, want: report.InvalidInput, names: "missing"},
	} {
		t.Run(name, func(t *testing.T) {
			s := Installed(t, Deployment("web", "v1"), Job("migrate", "v1"))

			r := s.Deploy(Chart{Deployment("web", "v2"), Hook("before", "pre-upgrade", "job"), tc.part}, tc.flags...).IsRefused(tc.want)

			assert.Contains(t, r.Cause.Message, tc.names)
		})
	}
}

func TestAnOfflinePlanNamesAValueOfTheWrongType(t *testing.T) {
	r := New(t).Plan(Chart{Service("web").With("spec: {ports: [{port: abc}]}")}, "--offline").IsRefused(report.InvalidInput)

	assert.Contains(t, r.Cause.Message, `Service/web (shop/templates/service-web.yaml): spec.ports[0].port is "abc", but must be a whole number`)
}

func TestOneRefusalListsAllThatIsWrong(t *testing.T) {
	s := New(t)
	s.Deny("replicasets", "watch")

	r := s.Deploy(Chart{Deployment("web", "v1"), ConfigMap("one", "").With(badLabel), ConfigMap("two", "").With(badLabel)}).IsRefused(report.Rejected)

	assert.Contains(t, r.Cause.Message, "ConfigMap/one")
	assert.Contains(t, r.Cause.Message, "ConfigMap/two")
	require.Len(t, r.Cause.Also, 1)
	assert.Equal(t, report.NoAccess, r.Cause.Also[0].Code)
}

func TestAnObjectIsAdoptedOnlyIfItIsTheReleasesOrOnRequest(t *testing.T) {
	s := New(t)
	s.Create(ConfigMap("unmanaged", "theirs").Text)
	s.Create(ConfigMap("foreign", "theirs").OwnedBy("other").Text)
	s.Create(ConfigMap("marked", "theirs").OwnedBy(Release).Text)

	s.Deploy(Chart{ConfigMap("unmanaged", "ours")}).IsRefused(report.Rejected)
	s.Deploy(Chart{ConfigMap("foreign", "ours")}).IsRefused(report.Rejected)
	s.Deploy(Chart{ConfigMap("marked", "ours")}).Succeeds()
	s.Deploy(Chart{ConfigMap("foreign", "ours")}, "--take-ownership").Succeeds()

	assert.Equal(t, "ours", s.Value("foreign"))
	assert.Equal(t, Release, s.Find("ConfigMap", "foreign").GetAnnotations()["meta.helm.sh/release-name"])
}

func TestAMissingPermissionIsFoundBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	for _, lack := range []string{"create leases", "list secrets", "update secrets", "get configmaps", "delete configmaps", "watch pods", "delete jobs"} {
		t.Run(lack, func(t *testing.T) {
			s := Installed(t, Deployment("web", "v1"), ConfigMap("dropped", ""))
			verb, resource, _ := strings.Cut(lack, " ")
			s.Deny(resource, verb)

			r := s.Deploy(Chart{Deployment("web", "v2"), Hook("before", "pre-upgrade", "job")}).IsRefused(report.NoAccess)

			assert.Contains(t, r.Cause.Message, lack)
		})
	}
}

func TestAPermissionThatOnlyHelpsIsAWarning(t *testing.T) {
	s := New(t)
	s.Deny("configmaps", "delete")
	s.Deny("horizontalpodautoscalers", "list")
	s.Deny("events", "list", "watch")

	r := s.Deploy(Chart{Deployment("web", "v1"), ConfigMap("settings", "")}).Succeeds()

	assert.Contains(t, r.Warned(), "delete configmaps")
	assert.Contains(t, r.Warned(), "HorizontalPodAutoscaler")
}

func TestDrivingPodsNeedsThePermissionToEvictThem(t *testing.T) {
	const onDelete = `spec: {updateStrategy: {type: OnDelete}}`
	s := Installed(t, StatefulSet("db", "v1").With(onDelete))
	s.Deny("pods", "evict")

	s.Deploy(Chart{StatefulSet("db", "v2").With(onDelete)}, "--on-delete", "drive").IsRefused(report.NoAccess)
}

// refuseDryRuns answers the dry runs of a kind as an admission plugin would.
func refuseDryRuns(s *Scene, kind, why string) {
	s.Intercept(func(r fakecluster.Request) error {
		if r.DryRun && r.Kind == kind {
			return apierrors.NewForbidden(schema.GroupResource{}, r.Name, errors.New(why))
		}
		return nil
	})
}

func TestOnlyARefusalThatWouldComeAgainStopsTheRun(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		kind, why string
		want      report.Outcome
	}{
		{"Pod", `violates PodSecurity "restricted:latest"`, report.Refused},
		{"Pod", "bare pods are not allowed", report.Deployed},
		{"Deployment", "the policy denies this image", report.Refused},
		{"Deployment", "exceeded quota: objects", report.Deployed},
		{"Deployment", `serviceaccount "web" not found`, report.Deployed},
	} {
		t.Run(tc.why, func(t *testing.T) {
			s := New(t)
			refuseDryRuns(s, tc.kind, tc.why)

			r := s.Deploy(Chart{Deployment("web", "v1")})

			assert.Equal(t, tc.want, r.Outcome)
			assert.Equal(t, tc.want == report.Refused, len(r.Writes) == 0)
		})
	}
}

func TestAGateThatCouldNeverPassIsRefused(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	next := Chart{Deployment("web", "v2")}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	t.Cleanup(server.Close)
	s.Deny("services", "create")

	denying := s.File(fmt.Sprintf(`gates: [{name: errors, prometheus: {url: %q, query: up, min: 1}}]`, server.URL))
	s.Deploy(next, "--config", denying).IsRefused(report.NoAccess)
	s.Deploy(next, "--config", s.File(`gates: [{name: verdict, webhook: {service: "judge:80"}}]`)).IsRefused(report.NoAccess)
	s.Plan(next, "--config", denying).Ends(report.PlanMade)
}

func TestCredentialsThatHaveExpiredSayNothingOfTheRelease(t *testing.T) {
	s := New(t)
	s.Intercept(func(fakecluster.Request) error { return apierrors.NewUnauthorized("the token has expired") })

	s.Deploy(Chart{Deployment("web", "v1")}).IsRefused(report.NoAccess)
}
