package execute_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func denial(code int32) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Message: "the policy says no"}}
}

// deny is an admission policy. Unlike Fail, it answers dry runs too.
func deny(s *Scene, code int32, breaks func(fakecluster.Request) bool) {
	s.Intercept(func(r fakecluster.Request) error {
		if breaks(r) {
			return denial(code)
		}
		return nil
	})
}

func begins(write string) func(fakecluster.Request) bool {
	return func(r fakecluster.Request) bool { return strings.HasPrefix(r.String(), write) }
}

func untestedSteps(r Result) (steps []string) {
	for _, layer := range r.Layers {
		for _, step := range layer.Steps {
			if step.Untested {
				steps = append(steps, step.Step)
			}
		}
	}
	return steps
}

// temporaryWrites are those that steer a test of App.
var temporaryWrites = map[string]int32{
	"create Service/web-steered": http.StatusUnprocessableEntity,
	"patch Pod/web-":             http.StatusBadRequest,
	"create Pod/smoke-":          http.StatusUnprocessableEntity,
}

func TestAStandInHasOnlyWhatAPolicyAsksFor(t *testing.T) {
	chart := func(image string) Chart {
		return Chart{Deployment("web", image), Test("smoke", "web"),
			Service("web").With(`metadata: {labels: {team: shop, scraped: "yes"}, annotations: {owner: ann, prometheus.io/scrape: "true"}}`)}
	}
	s := Installed(t, chart("v1")...)
	deny(s, http.StatusUnprocessableEntity, func(r fakecluster.Request) bool {
		return begins("create Service/")(r) && (r.Object.GetLabels()["team"] == "" || r.Object.GetAnnotations()["owner"] == "")
	})

	r := s.Deploy(chart("v2"), "--steps", "preview", "--require-tests").Succeeds()

	assert.Equal(t, []string{"smoke at preview passed", "smoke at final passed"}, r.TestRuns())
	for _, write := range s.Writes() {
		if begins("create Service/web-steered")(write) {
			assert.Equal(t, map[string]string{"team": "shop", manifest.TemporaryLabel: manifest.Tag(fakecluster.Namespace, Release)}, write.Object.GetLabels())
			assert.Equal(t, map[string]string{"owner": "ann"}, write.Object.GetAnnotations())
		}
	}
}

func TestADenialIsKnownBeforehand(t *testing.T) {
	t.Parallel()
	for write, code := range temporaryWrites {
		t.Run(write, func(t *testing.T) {
			s := Installed(t, App("v1")...)
			deny(s, code, begins(write))

			planned := s.Plan(App("v2"))
			assert.Equal(t, []string{"smoke at final planned"}, planned.TestRuns())
			assert.Equal(t, []string{"preview", "10%"}, untestedSteps(planned))
			assert.Regexp(t, "step 10% will not be fully tested: .*the policy says no", planned.Warned())
			s.Deploy(App("v2"), "--require-tests").IsRefused(report.NoTests)

			r := s.Deploy(App("v2"), "--no-compare").Succeeds()
			assert.Equal(t, []string{"preview", "10%"}, untestedSteps(r))
			assert.Equal(t, []string{"smoke at final passed"}, r.TestRuns())
			assert.Empty(t, r.WritesOf("Pod/web-preview"))
			assert.Empty(t, s.Leftovers())
		})
	}
}

func TestADenialThatOnlyTheStepMeets(t *testing.T) {
	t.Parallel()
	for write, code := range temporaryWrites {
		t.Run(write, func(t *testing.T) {
			s := Installed(t, App("v1")...)
			s.Fail(write, denial(code))

			failed := s.Deploy(App("v2"), "--steps", "1", "--require-tests").Ends(report.RolledBack, report.NoTests)
			assert.Equal(t, []string{"1 failed"}, failed.Steps())
			assert.Equal(t, 1, s.EverMade("web")["v2"])

			assert.Equal(t, []string{"1"}, untestedSteps(s.Deploy(App("v3"), "--steps", "1").Succeeds()))
		})
	}
}

func TestADeniedTestLeavesTheOthersToRun(t *testing.T) {
	t.Parallel()
	for _, write := range []string{"create Pod/ask-", "create Service/api-steered"} {
		t.Run(write, func(t *testing.T) {
			chart := func(api, web string) Chart {
				return App(web, Deployment("api", api), Service("api"), Test("ask", "api"))
			}
			s := Installed(t, chart("v1", "v1")...)
			deny(s, http.StatusBadRequest, begins(write))

			r := s.Deploy(chart("v2", fakecluster.Lies), "--no-compare").Ends(report.RolledBack, report.TestFailed)

			assert.Equal(t, []string{"smoke at preview failed"}, r.TestRuns())
			assert.Empty(t, r.WritesOf("Pod/api-preview"))
		})
	}
}

func TestADeniedPreviewPodMattersOnlyIfNoOtherStepTests(t *testing.T) {
	s := Installed(t, App("v1")...)
	stop := s.Fail("create Pod/web-preview", ErrForbidden)
	s.Deploy(App("v2"), "--steps", "preview", "--require-tests").Ends(report.RolledBack, report.NoTests)
	stop()
	deny(s, http.StatusUnprocessableEntity, begins("create Pod/web-preview"))
	s.Deploy(App("v2"), "--steps", "preview", "--require-tests").IsRefused(report.NoTests)

	planned := s.Plan(App("v2"), "--require-tests")

	assert.Equal(t, []string{"smoke at 10% planned", "smoke at final planned"}, planned.TestRuns())
	assert.Contains(t, planned.Warned(), "Deployment/web will have no preview")
	assert.Empty(t, untestedSteps(s.Deploy(App("v2"), "--require-tests").Succeeds()))
}

func TestThePodOfASteeredJobIsTriedToo(t *testing.T) {
	check := Hook("check", "test", "check").With(`spec: {template: {spec: {containers: [{name: job, image: check, args: [web]}]}}}`)
	chart := func(image string) Chart { return Chart{Deployment("web", image), Service("web"), check} }
	s := Installed(t, chart("v1")...)
	deny(s, http.StatusUnprocessableEntity, func(r fakecluster.Request) bool {
		pod, isPod := r.Object.(*corev1.Pod)
		return isPod && len(pod.Spec.HostAliases) > 0
	})

	r := s.Deploy(chart("v2"), "--steps", "1").Succeeds()

	assert.Equal(t, []string{"1"}, untestedSteps(r))
	assert.Empty(t, r.WritesOf("Job/check-"))
}

func TestAnOldPodThatBreaksAPolicySaysNothingOfTheNewOnes(t *testing.T) {
	s := Installed(t, App("v1")...)
	old := lists.Map(s.Pods("web"), (*corev1.Pod).GetName)
	deny(s, http.StatusUnprocessableEntity, func(r fakecluster.Request) bool {
		pod, isPod := r.Object.(*corev1.Pod)
		return isPod && pod.Spec.Containers[0].Image == "v1" || begins("patch Pod/")(r) && slices.Contains(old, r.Name)
	})

	assert.Empty(t, untestedSteps(s.Deploy(App("v2"), "--steps", "preview", "--require-tests").Succeeds()))
}

func TestALayersTestThatFindsNoRoomDoesNotFailTheRelease(t *testing.T) {
	chart := func(image string) Chart { return tiers(image, image, Service("db"), Test("ping", "db").InLayer("db")) }
	s := Installed(t, chart("v1")...)
	s.Once("create Pod/ping", func() error {
		return apierrors.NewForbidden(corev1.Resource("pods"), "ping", errors.New("exceeded quota"))
	})

	r := s.Deploy(chart("v2"), "--steps", "100%").Succeeds()

	assert.Equal(t, []string{"100%"}, untestedSteps(r))
	assert.Equal(t, []string{"ping at final passed"}, r.TestRuns())
}
