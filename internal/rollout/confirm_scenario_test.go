package rollout_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	"github.com/progressive-helm/progressive-helm/test/outage"
	. "github.com/progressive-helm/progressive-helm/test/scenario"
)

// through returns the flag that leads a command to the cluster by way of a function.
func through(t *testing.T, s *Scene, carry func(http.ResponseWriter, *http.Request, http.Handler)) string {
	target, err := url.Parse(s.URL("proxy"))
	require.NoError(t, err)
	cluster := httputil.NewSingleHostReverseProxy(target)
	cluster.ErrorLog = log.New(io.Discard, "", 0)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { carry(w, r, cluster) }))
	t.Cleanup(proxy.Close)
	return "--kubeconfig=" + s.File(fmt.Sprintf(`{clusters: [{name: c, cluster: {server: %q}}], current-context: c,
  contexts: [{name: c, context: {cluster: c, namespace: %s}}]}`, proxy.URL, fakecluster.Namespace))
}

// onlyWatches carries the watches over a line, and all other requests past it.
func onlyWatches(line *outage.Line) func(http.ResponseWriter, *http.Request, http.Handler) {
	return func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if r.URL.Query().Has("watch") {
			line.Carry(w, r, cluster)
		} else {
			cluster.ServeHTTP(w, r)
		}
	}
}

// soak outlasts the time between two renewals of the lock.
const soak = 4 * time.Second

// disturbSoak starts a deploy, and calls disturb before the first request that the deploy makes in its soak.
func disturbSoak(t *testing.T, s *Scene, web Part, carry func(http.ResponseWriter, *http.Request, http.Handler), disturb func()) *Run {
	var run atomic.Pointer[Run]
	var once sync.Once
	flag := through(t, s, func(w http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if run := run.Load(); run != nil && strings.Contains(run.Output(), fmt.Sprint("Step ", soak)) {
			once.Do(disturb)
		}
		carry(w, r, cluster)
	})
	run.Store(s.StartDeploy(Chart{web}, fmt.Sprint("--steps=1,", soak), "--timeout=5s", flag))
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

			s.Await("it fails", func() bool { return strings.Contains(run.Output(), "restarted during the 4s soak") })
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

	assert.GreaterOrEqual(t, r.Layers[0].Steps[1].Seconds, (soak + away - time.Second).Seconds())
	assert.Regexp(t, `still ready after 4s, not counting \d+s in which the cluster did not answer`, r.Output)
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
	run := s.StartDeploy(Chart{Deployment("web", "v2")}, "--steps=1", "--config", config, through(t, s, onlyWatches(&line)))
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
	run := s.StartDeploy(Chart{web("v2")}, "--steps=1,50%", through(t, s, onlyWatches(&line)))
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
