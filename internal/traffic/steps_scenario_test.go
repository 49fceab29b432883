package traffic_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

func TestEachKindOfWorkloadGetsItsShare(t *testing.T) {
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		t.Run(kind, func(t *testing.T) {
			chart := func(image string) Chart { return Chart{Workload(kind, "web", image), Service("web"), route("web")} }
			s := open(t, chart("v1")...)

			r := s.Deploy(chart("v2"), "--steps", "traffic:0%,pause,traffic:5%,pause,traffic:40%,pause,50%,pause").Ends(report.Paused)
			assert.Equal(t, shares{"v1": 100}, s.most("/web"))
			assert.Equal(t, shares{"v2": 100}, s.now().request("/web", true))
			const curl = "curl -H 'X-Progressive-Helm-Revision: 2' 'https://shop.example.com/web'"
			assert.Equal(t, &report.Traffic{Routes: []string{"HTTPRoute/shop"}, Curl: curl}, r.Pause.Workloads[0].Traffic)
			assert.Contains(t, report.Markdown(r.Report), "```sh\n"+curl+"\n```")
			status := s.Run("status").Ends(report.Paused, report.NotReady).Output
			assert.Contains(t, status, "Try the new pods: "+curl)
			assert.Contains(t, status, "a traffic step has this route lead to temporary Services")

			s.Run("promote").Ends(report.Paused)
			assert.Equal(t, shares{"v1": 100, "v2": 5}, s.most("/web"))
			assert.Equal(t, 1, s.Images("web")["v2"])

			r = s.Run("promote").Ends(report.Paused)
			assert.Equal(t, shares{"v1": 60, "v2": 40}, s.now().request("/web", false))
			assert.Contains(t, r.Summary, "with 2 new pods (40% of the routed requests) and ")

			r = s.Run("promote").Ends(report.Paused)
			assert.Equal(t, s.found, s.routeSpec(), "a pod count gives the route back, although it adds no pod")
			assert.Nil(t, r.Pause.Workloads[0].Traffic)

			assert.Empty(t, s.Run("promote").Succeeds().WritesOf("HTTPRoute"))
			s.isWhole("v2")
			for _, write := range s.Writes() {
				assert.NotEqual(t, "patch Service/web", write.String())
			}
		})
	}
}

func TestAPodThatFailsItsTestHasHadNoUser(t *testing.T) {
	s := open(t, routed("v1")...)

	r := s.Deploy(routed(fakecluster.Lies), "--steps", "traffic:25%").Ends(report.RolledBack, report.TestFailed)

	assert.Equal(t, shares{"v1": 100}, s.most("/web"))
	assert.Contains(t, r.Summary, "Caught on 1 new pod (0% of the routed requests) beside 4 old")
	s.isWhole("v1")
}

func gate(t *testing.T, s *shop, kind string, answer http.HandlerFunc) string {
	server := httptest.NewServer(answer)
	t.Cleanup(server.Close)
	query := map[string]string{"prometheus": `, query: 'up{pod=~"$NEW_PODS"}', min: 1`}[kind]
	return "--config=" + s.File(fmt.Sprintf(`gates: [{name: sales, %s: {url: %q%s}}]`, kind, server.URL, query))
}

func saysNo(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusConflict) }

func TestAReleaseThatFailsAGateHasHadOnlyItsShare(t *testing.T) {
	s := open(t, routed("v1")...)
	changed := append(routed("v2"), route("web", "other"), Service("other"))

	s.Deploy(changed, "--steps", "traffic:5%", gate(t, s, "webhook", saysNo)).Ends(report.RolledBack, report.GateFailed)

	assert.Equal(t, shares{"v1": 100, "v2": 5}, s.most("/web"), "even while the rollback has restored the route's earlier rules")
	s.isWhole("v1")
}

func TestOnlyAWebhookIsAskedAboutAPodWithNoUsers(t *testing.T) {
	for kind, want := range map[string][]string{"webhook": {"traffic:0%", "traffic:5%", "100%"}, "prometheus": {"traffic:5%", "100%"}} {
		t.Run(kind, func(t *testing.T) {
			s := open(t, routed("v1")...)
			flags := []string{"--steps", "traffic:0%,traffic:5%", gate(t, s, kind, func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, `{"status": "success", "data": {"resultType": "vector", "result": [{"metric": {}, "value": [1, "1"]}]}}`)
			})}

			planned, ran := s.Plan(routed("v2"), flags...), s.Deploy(routed("v2"), flags...).Succeeds()

			for _, r := range []Result{planned, ran} {
				var steps []string
				for _, g := range r.Gates {
					steps = append(steps, g.Step)
				}
				assert.Equal(t, want, steps)
				assert.Len(t, r.Tests, 2, "the second step has no pod of its own to test")
				assert.Contains(t, r.Warned(), "callers inside the cluster")
			}
		})
	}
}

func TestFewOldPodsAreNotGivenAllRequests(t *testing.T) {
	chart := func(image string) Chart {
		return Chart{StatefulSet("web", image).Replicas(10), Service("web"), route("web")}
	}
	s := open(t, chart("v1")...)

	s.Deploy(chart("v2"), "--steps", "traffic:100%,pause").Ends(report.Paused)

	assert.Equal(t, Images{"v1": 1, "v2": 9}, s.Images("web"), "an old pod stays")
	assert.Equal(t, shares{"v2": 100}, s.now().request("/web", false))

	r := s.Run("abort").Ends(report.Aborted)
	assert.Len(t, r.WritesOf("HTTPRoute"), 1, "the route is given back at once, as one old pod could not bear all requests")
	r.WroteInOrder("patch HTTPRoute/shop", "patch StatefulSet/web", "delete Service/web-old")
	s.isWhole("v1")
}

func TestARunSendsNothingToASideWithNoPod(t *testing.T) {
	s := open(t, routed("v1")...)
	run := s.StartDeploy(routed("v2"), "--steps", "traffic:5%,1h", "--no-tests")
	s.Await("the soak has begun", func() bool { return strings.Contains(run.Output(), "Step 1h") })

	s.Treat("v1", fakecluster.Hangs)
	s.Await("the new pod has all requests", func() bool { return s.now().request("/web", false)["v2"] == 100 })
	s.Treat("v1", fakecluster.Works)
	s.Await("the new pod has its share", func() bool { return s.now().request("/web", false)["v2"] == 5 })

	run.Cancel()
	assert.Contains(t, run.Wait().Warned(), "were sent all requests, as no old pod was ready")
	assert.Equal(t, s.found, s.routeSpec(), "a cancelled run, which ends the hold, gives the route back too")
	s.Run("abort").Ends(report.Aborted)
	assert.Empty(t, s.Leftovers())
}

func TestAWorkloadThatIsDownIsSteppedByPods(t *testing.T) {
	s := open(t, routed("v1")...)
	s.Treat("v1", fakecluster.Hangs)

	r := s.Deploy(routed("v2"), "--steps", "traffic:5%").Succeeds()

	assert.Contains(t, r.Warned(), "it has no ready old pod")
	assert.Empty(t, r.WritesOf("HTTPRoute"))
}

func TestLayersShareARoute(t *testing.T) {
	chart := func(image string, routeAfter ...string) Chart {
		return Chart{
			Deployment("web", image).InLayer("web"), Service("web"), Deployment("api", image).InLayer("api"), Service("api"),
			route("web", "api").With(`spec: {hostnames: [%s.example.com]}`, image).InLayer("route", routeAfter...),
		}
	}
	for name, after := range map[string][]string{"beside them": nil, "after them": {"web", "api"}} {
		t.Run("with the route "+name, func(t *testing.T) {
			s := open(t, chart("v1", after...)...)

			s.Deploy(chart("v2", after...), "--steps", "traffic:5%,pause").Ends(report.Paused)
			for _, path := range []string{"/web", "/api"} {
				assert.Equal(t, shares{"v1": 100, "v2": 5}, s.most(path), path)
			}

			s.Run("abort").Ends(report.Aborted)
			assert.Equal(t, shares{"v1": 100, "v2": 5}, s.most("/api"))
			s.isWhole("v1")
		})
	}
}

func TestAServiceThatChangesWithItsPodsIsSplitToo(t *testing.T) {
	chart := func(version string) Chart {
		return Chart{
			Deployment("web", version).With(`spec: {template: {metadata: {labels: {version: %s}}}}`, version),
			Service("web").With(`spec: {selector: {version: %s}}`, version), route("web"),
		}
	}
	s := open(t, chart("v1")...)

	s.Deploy(chart("v2"), "--steps", "traffic:5%", gate(t, s, "webhook", saysNo)).Ends(report.RolledBack, report.GateFailed)
	assert.Equal(t, shares{"v1": 100, "v2": 5}, s.most("/web"))

	s.Deploy(chart("v2"), "--steps", "traffic:5%").Succeeds()
	s.isWhole("v2")
}

func TestAnEditOfASplitRouteStays(t *testing.T) {
	s := open(t, routed("v1")...)
	s.Deploy(routed("v2"), "--steps", "traffic:5%,pause").Ends(report.Paused)
	const added = `{"matches": [{"path": {"value": "/added"}}], "backendRefs": [{"name": "web", "port": 80}]}`
	split, err := json.Marshal(s.routeSpec().(map[string]any)["rules"].([]any)[0])
	require.NoError(t, err)
	s.Edit("HTTPRoute", "shop", fmt.Sprintf(`{"spec": {"rules": [%s, %s]}}`, split, added))

	s.Run("promote").Succeeds()

	assert.Equal(t, shares{"v2": 100}, s.now().request("/added", false))
	assert.Equal(t, shares{"v2": 100}, s.now().request("/web", false))
	assert.Empty(t, s.Leftovers())
}

func TestPromoteMendsASplit(t *testing.T) {
	s := open(t, routed("v1")...)
	r := s.Deploy(routed("v2"), "--steps", "traffic:5%,pause,pause").Ends(report.Paused)
	for _, write := range r.WritesOf("Service/web-") {
		if name, made := strings.CutPrefix(write, "create Service/"); made && s.Has("Service", name) {
			s.Delete("Service", name)
		}
	}
	require.Equal(t, shares{nobody: 100}, s.now().request("/web", false))

	assert.Empty(t, s.Run("test").Ends(report.Tested).WritesOf("HTTPRoute"))
	s.Run("promote").Ends(report.Paused)

	assert.Equal(t, shares{"v1": 95, "v2": 5}, s.now().request("/web", false))
	assert.Equal(t, 5, s.most("/web")["v2"])
}

func TestAGatewayThatDoesNotAcceptTheSplitFailsTheReleaseBeforeAnyPod(t *testing.T) {
	s := open(t, routed("v1")...)
	s.Before("patch HTTPRoute/shop", func() { s.Treat(fakecluster.Gateway, fakecluster.Hangs) })

	r := s.Deploy(routed("v2"), "--steps", "traffic:5%", "--timeout", "2s").Ends(report.RolledBack, report.Timeout)

	assert.Contains(t, r.Cause.Message, "Gateway/gateway has not accepted its latest change yet")
	assert.Contains(t, r.Warned(), "requests may fail until the gateway has caught up")
	assert.Equal(t, Images{"v1": 4}, s.EverMade("web"))
	s.isWhole("v1")
}

func TestAPauseTellsTheShareThatTheRouteHas(t *testing.T) {
	s := open(t, routed("v1")...)
	config := gate(t, s, "webhook", func(http.ResponseWriter, *http.Request) {
		s.Treat("v1", fakecluster.Hangs)
		s.Await("the new pod has all requests", func() bool { return s.now().request("/web", false)["v2"] == 100 })
	})

	assert.Contains(t, s.Deploy(routed("v2"), "--steps", "traffic:5%,pause", config).Ends(report.Paused).Summary, "(100% of the routed requests")
}

func TestTheShareFollowsThePodsWhileAnotherWorkloadSoaks(t *testing.T) {
	chart := func(image string) Chart {
		return Chart{Deployment("web", image).Annotated("steps", "traffic:5%"), Service("web"), route("web"), Deployment("worker", "worker-"+image).Annotated("steps", "1,1h")}
	}
	s := open(t, chart("v1")...)
	run := s.StartDeploy(chart("v2"))
	defer run.Cancel()
	s.Await("the soak has begun", func() bool { return strings.Contains(run.Output(), "Step 1h") })

	s.Treat("v2", fakecluster.Crashes)

	s.Await("the old pods have all requests", func() bool { return s.now().request("/web", false)["v1"] == 100 })
}

func TestAKeptFailureHasNoUsers(t *testing.T) {
	s := open(t, routed("v1")...)

	s.Deploy(routed("v2"), "--steps", "traffic:5%", "--on-failure", "keep", gate(t, s, "webhook", saysNo)).Ends(report.Kept, report.GateFailed)

	assert.Equal(t, Images{"v1": 4, "v2": 1}, s.Images("web"))
	assert.Equal(t, shares{"v1": 100}, s.now().request("/web", false))
	s.Run("abort").Ends(report.Aborted)
	s.isWhole("v1")
}

func TestARouteThatTheChartDropsIsSplitUntilItGoes(t *testing.T) {
	s := open(t, routed("v1")...)

	s.Deploy(App("v2", route("web").With(`metadata: {name: renamed}`)), "--steps", "traffic:5%,pause,pause").Ends(report.Paused)
	s.Run("promote").Ends(report.Paused)

	assert.Equal(t, shares{"v1": 100, "v2": 5}, s.most("/web"))
	assert.Equal(t, 4, strings.Count(s.Record(2).Manifest, "weight: 50\n"), "in the two routes of the pending revision")
	s.Run("abort").Ends(report.Aborted)
	s.isWhole("v1")
}

func TestWhatOnlyTheNewPodsServeIsNotSplit(t *testing.T) {
	s := open(t, routed("v1")...)
	next := Chart{
		Deployment("web", "v2").With(`spec: {template: {metadata: {labels: {admin: "yes"}}, spec: {containers: [
		  {name: app, image: v2, ports: [{name: new, containerPort: 9000}], readinessProbe: {tcpSocket: {port: 8080}}}]}}}`),
		Service("web").With(`spec: {ports: [{name: a, port: 80, targetPort: 8080}, {name: b, port: 81, targetPort: new}]}`),
		Service("admin").With(`spec: {selector: {app: null, admin: "yes"}}`), route("web", "admin"),
	}

	s.Deploy(next, "--steps", "traffic:5%,pause").Ends(report.Paused)

	assert.Equal(t, shares{"v1": 95, "v2": 5}, s.now().request("/web", false))
	assert.Equal(t, shares{"v2": 100}, s.now().request("/admin", false))
	for _, service := range fakecluster.List[*corev1.Service](s.Cluster) {
		if strings.HasPrefix(service.Name, "web-old") {
			assert.Len(t, service.Spec.Ports, 1)
		}
	}
}

func TestOldPodsOfTwoTemplatesAreSteppedByPods(t *testing.T) {
	chart := func(image string) Chart { return Chart{StatefulSet("web", image), Service("web"), route("web")} }
	s := open(t, chart("v1")...)
	s.Patch("StatefulSet", "web", `{"spec": {"updateStrategy": {"rollingUpdate": {"partition": 2}}, "template": {"metadata": {"annotations": {"half": "way"}}}}}`)
	next := append(chart("v2"), StatefulSet("web", "v2").With(`spec: {updateStrategy: {rollingUpdate: {partition: 0}}}`))

	assert.Contains(t, s.Deploy(next, "--steps", "traffic:50%").Succeeds().Warned(), "old pods of several templates")

	s.isWhole("v2")
}

func TestAPausedDaemonSetReplacesALostNewPodWithANewOne(t *testing.T) {
	chart := func(image string) Chart {
		return Chart{Workload("DaemonSet", "web", image), Service("web"), route("web")}
	}
	s := open(t, chart("v1")...)
	s.Deploy(chart("v2"), "--steps", "traffic:5%,pause").Ends(report.Paused)

	s.Delete("Pod", s.PodOf("web", "v2"))

	assert.Equal(t, shares{"v1": 95, "v2": 5}, s.now().request("/web", false))
}

func TestAChecksPortIsStillKnownByItsRouteAtAPause(t *testing.T) {
	chart := func(image string) Chart {
		return Chart{Deployment("web", image), Service("web").With(`spec: {ports: [{port: 8080, targetPort: 8080}, {port: 80, targetPort: 7000}]}`), route("web")}
	}
	s := open(t, chart("v1")...)
	s.Deploy(chart("v2"), "--steps", "traffic:5%,pause", "--check", "/web").Ends(report.Paused)

	for _, request := range s.Run("promote").Succeeds().Requests {
		if request.Kind == report.Check {
			assert.EqualValues(t, 7000, request.Port, request.Step)
		}
	}
}

func TestARouteThatIsWrittenDuringItsSplitStaysSplit(t *testing.T) {
	s := open(t, routed("v1")...)
	next := Chart{
		ConfigMap("first", "").InLayer("first"), Deployment("web", "v2").InLayer("web", "first"), Service("web"),
		Job("slow", "slow").InLayer("slow", "first"), route("web", "added").InLayer("route", "slow"),
	}
	s.Treat("slow", fakecluster.Hangs)
	run := s.StartDeploy(next, "--steps", "traffic:5%,pause")
	s.Await("the new pod has its share", func() bool { return s.now().request("/web", false)["v2"] == 5 })

	s.Treat("slow", fakecluster.Works)

	run.Wait().Ends(report.Paused)
	assert.Len(t, s.routeSpec().(map[string]any)["rules"], 2)
	assert.Equal(t, shares{"v1": 100, "v2": 5}, s.most("/web"))
}

func TestEachSwitchGetsTheRoutesDrain(t *testing.T) {
	const drain = 700 * time.Millisecond
	chart := func(image string) Chart { return App(image, route("web").Annotated("drain", drain.String())) }
	s := open(t, chart("v1")...)
	var mu sync.Mutex
	var switched time.Time
	checked := 0
	s.Intercept(func(r fakecluster.Request) error {
		mu.Lock()
		defer mu.Unlock()
		switch write := r.String(); {
		case !r.Writes():
		case write == "patch HTTPRoute/shop":
			switched = time.Now()
		case write == "patch Deployment/web", strings.HasPrefix(write, "delete Service/web-old"):
			checked++
			assert.GreaterOrEqual(t, time.Since(switched), drain, write)
		}
		return nil
	})

	s.Deploy(chart("v2"), "--steps", "traffic:5%", gate(t, s, "webhook", saysNo)).Ends(report.RolledBack, report.GateFailed)
	s.Deploy(chart("v2"), "--steps", "traffic:5%").Succeeds()

	mu.Lock()
	defer mu.Unlock()
	assert.GreaterOrEqual(t, checked, 6)
}

func TestARollbackKeepsUsersOffTheFailedPodsWhateverTheRouteNamed(t *testing.T) {
	for name, next := range map[string]Chart{
		"another port":    {Service("web").With(`spec: {ports: [{port: 81, targetPort: 8080}]}`), route().With(`spec: {rules: [{matches: [{path: {value: /web}}], backendRefs: [{name: web, port: 81}]}]}`)},
		"another Service": {Service("web").With(`metadata: {name: front}`), route().With(`spec: {rules: [{matches: [{path: {value: /web}}], backendRefs: [{name: front, port: 80}]}]}`)},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, routed("v1")...)
			s.Deploy(append(next, Deployment("web", "v2")), "--steps", "traffic:0%,pause").Ends(report.Paused)
			s.opened = len(s.History()) // a Service and its route cannot change their port at one moment, with Helm either

			s.Run("abort").Ends(report.Aborted)

			assert.Equal(t, shares{"v1": 100}, s.most("/web"))
			s.isWhole("v1")
		})
	}
}
