package rollout_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	"github.com/progressive-helm/progressive-helm/test/outage"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// deployThrough starts a deploy that reaches the cluster by way of a function.
func deployThrough(t *testing.T, s *Scene, carry testcluster.Interceptor, web Part, flags ...string) *Run {
	proxy, kubeconfig, err := testcluster.Proxy(&rest.Config{Host: s.URL("proxy")}, carry)
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	return s.StartDeploy(Chart{web}, append(flags, "--kubeconfig", s.File(kubeconfig), "--namespace", fakecluster.Namespace)...)
}

// onlyWatches carries the watches over a line, and all other requests past it.
func onlyWatches(line *outage.Line) testcluster.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if r.URL.Query().Has("watch") {
			line.Carry(w, r, cluster)
		} else {
			cluster.ServeHTTP(w, r)
		}
	}
}

// soak is too long to pass without a renewal of the lock.
const soak = 5 * time.Second

// disturbSoak starts a deploy, and calls disturb before the first renewal of the lock in the deploy's soak.
func disturbSoak(t *testing.T, s *Scene, web Part, carry testcluster.Interceptor, disturb func()) *Run {
	var run atomic.Pointer[Run]
	var once sync.Once
	disturbing := func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if run := run.Load(); run != nil && strings.Contains(r.URL.Path, "/leases/") && strings.Contains(run.Output(), fmt.Sprint("Step ", soak)) {
			once.Do(disturb)
		}
		carry(w, r, cluster)
	}
	run.Store(deployThrough(t, s, disturbing, web, fmt.Sprint("--steps=1,", soak), "--timeout=5s"))
	return run.Load()
}

func TestASoakSeesACrashThatItsWatchDoesNotShow(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		t.Run(kind, func(t *testing.T) {
			s := Installed(t, Workload(kind, "web", "v1"))
			var line outage.Line
			mends := make(chan func(), 1)
			run := disturbSoak(t, s, Workload(kind, "web", "v2"), onlyWatches(&line), func() {
				mends <- line.Cut()
				s.Treat("v2", fakecluster.Crashes)
			})
			s.Await("the watches hang", func() bool { return len(mends) > 0 })
			mend := <-mends
			defer mend()

			s.Await("it fails", func() bool { return strings.Contains(run.Output(), "restarted during the 5s soak") })
			mend()

			run.Wait().Ends(report.RolledBack, report.PodFailed)
			assert.Equal(t, 1, s.EverMade("web")["v2"])
		})
	}
}

func TestASoakDoesNotCountAnOutage(t *testing.T) {
	const away = 5 * time.Second
	s := Installed(t, Deployment("web", "v1"))
	var line outage.Line

	r := disturbSoak(t, s, Deployment("web", "v2"), line.Carry, func() { time.AfterFunc(away, line.Cut()) }).Wait().Succeeds()

	assert.GreaterOrEqual(t, r.Layers[0].Steps[1].Seconds, (soak + away).Seconds())
	assert.Regexp(t, `still ready after 5s, not counting \d+s in which the cluster did not answer`, r.Output)
}

func TestAPodThatCrashesUnseenWhileAGateIsAskedFailsTheStep(t *testing.T) {
	s := Installed(t, Deployment("web", "v1"))
	var line outage.Line
	asked, answer := make(chan struct{}, 100), make(chan struct{})
	gate := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "Deployment/web") {
			asked <- struct{}{}
			<-answer
		}
	}))
	defer gate.Close()
	config := s.File(fmt.Sprintf("gates: [{name: check, webhook: {url: %q}}]", gate.URL))
	run := deployThrough(t, s, onlyWatches(&line), Deployment("web", "v2"), "--steps=1", "--config", config)
	s.Await("the gate is asked", func() bool { return len(asked) > 0 })

	mend := line.Cut()
	defer mend()
	s.Treat("v2", fakecluster.Crashes)
	close(answer)
	s.Await("it fails", func() bool { return strings.Contains(run.Output(), "restarted while the gates were asked") })
	mend()

	run.Wait().Ends(report.RolledBack, report.PodFailed)
}

func TestAPodThatCrashesUnseenWhileItMustStayUpFailsTheStep(t *testing.T) {
	web := func(image string) Part { return Deployment("web", image).With(`spec: {minReadySeconds: 8}`) }
	s := Installed(t, Deployment("web", "v1"))
	var line outage.Line
	run := deployThrough(t, s, onlyWatches(&line), web("v2"), "--steps=1,50%")
	s.Await("it has seen the pod", func() bool { return strings.Contains(run.Output(), "0 of 1 new pods ready") })

	mend := line.Cut()
	defer mend()
	s.Treat("v2", fakecluster.Crashes)
	s.Await("the step ends", func() bool {
		return strings.Contains(run.Output(), "has crashed") || strings.Contains(run.Output(), "Step 50%")
	})
	mend()

	run.Wait().Ends(report.RolledBack, report.PodFailed)
	assert.Equal(t, 1, s.EverMade("web")["v2"])
}
