//go:build e2e

package recovery

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func failure(code int, reason metav1.StatusReason, message string) metav1.Status {
	return metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message,
	}
}

func answering(code int, reason metav1.StatusReason, message string) testcluster.Interceptor {
	return func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
		rw.Header().Set("Content-Type", "application/json")
		rw.WriteHeader(code)
		_ = json.NewEncoder(rw).Encode(failure(code, reason, message))
	}
}

func hangUp(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// afterLanding is a fault that comes once the request has had its effect.
func afterLanding(fault testcluster.Interceptor) testcluster.Interceptor {
	return func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		harness.ForwardWithoutAnswer(r, cluster)
		fault(rw, r, cluster)
	}
}

func breakOff(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
	whole := httptest.NewRecorder()
	cluster.ServeHTTP(whole, r)
	rw.WriteHeader(whole.Code)
	_, _ = rw.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	rw.(http.Flusher).Flush()
	hangUp(rw, r, cluster)
}

func expireWatch(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
	gone, _ := json.Marshal(failure(http.StatusGone, metav1.StatusReasonExpired, "too old resource version"))
	rw.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(rw, `{"type": "ERROR", "object": %s}`, gone)
}

// faultsFor returns what may befall a request.
func faultsFor(r *http.Request) []testcluster.Interceptor {
	timeout := answering(http.StatusGatewayTimeout, metav1.StatusReasonTimeout, "the request may still be processed")
	faults := []testcluster.Interceptor{
		hangUp, answering(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests, "too many requests"),
		answering(http.StatusInternalServerError, metav1.StatusReasonInternalError, "an error on the server"),
		answering(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, "shutting down"),
	}
	switch {
	case r.URL.Query().Has("watch"):
		return append(faults, expireWatch, expireWatch, expireWatch)
	case strings.HasSuffix(r.URL.Path, "/log"):
		return faults
	case r.Method == http.MethodPost || r.Method == http.MethodPatch:
		faults = append(faults, answering(http.StatusConflict, metav1.StatusReasonConflict, `Operation cannot be fulfilled on resourcequotas "q"`))
	}
	return append(faults, breakOff, afterLanding(hangUp), afterLanding(timeout))
}

// runLifecycle takes a release through an install, a bad upgrade, a good one and its end.
func runLifecycle(e *harness.Env, proxyFlag string) {
	e.Deploy(0, charts.Chaos, proxyFlag)
	e.RequireChaosAt("v1")
	installed, budget := e.ChartObjects(), watchBudget(e)

	r := e.Deploy(1, charts.Chaos, proxyFlag, charts.GoodV2, "--steps=1", "--set=verdict=fail")
	e.Equal(report.TestFailed, r.Cause.Code)
	e.Contains(r.Cause.Remedy, "--skip-test")
	e.RequireChaosAt("v1")
	e.Equal(installed, e.ChartObjects())

	r = e.Deploy(0, charts.Chaos, proxyFlag, charts.GoodV2, "--history-max=2")
	e.Equal([]string{"check preview passed steered", "check 10% passed steered", "check final passed shared"}, r.TestRuns())
	e.Empty(r.UnexpectedWarnings())
	e.RequireChaosAt("v2")
	e.Equal([]string{"superseded", "deployed"}, e.History())
	budget()

	e.RunOnRelease(0, "uninstall", proxyFlag)
	e.Empty(e.ChartObjects())
	e.Empty(e.Objects(harness.SideKinds...))
}

func TestOneRequestInTenFails(t *testing.T) {
	e := harness.NewChaosEnv(t)
	var mu sync.Mutex
	var requests, failed int
	dice := rand.New(rand.NewPCG(1, 1))
	runLifecycle(e, e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		mu.Lock()
		faults := faultsFor(r)
		fault, fails := faults[dice.IntN(len(faults))], dice.IntN(10) == 0
		requests++
		if fails {
			failed++
		}
		mu.Unlock()
		if fails {
			fault(rw, r, cluster)
		} else {
			cluster.ServeHTTP(rw, r)
		}
	}))
	mu.Lock()
	defer mu.Unlock()
	e.Logf("%d of %d requests failed", failed, requests)
	e.Greater(failed, requests/20)
}

func TestEveryWriteLosesItsAnswerAndEveryWatchExpires(t *testing.T) {
	e := harness.NewChaosEnv(t)
	var mu sync.Mutex
	struck, made := map[string]bool{}, 0
	runLifecycle(e, e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if !harness.IsWrite(r) && !r.URL.Query().Has("watch") {
			cluster.ServeHTTP(rw, r)
			return
		}
		request, isHook := r.Method+r.URL.Path+r.URL.Query().Get("fieldSelector")+harness.BodyOf(r), harness.IsCreateOf(r, `"name":"migrate"`)
		mu.Lock()
		struck[request] = !struck[request]
		first := struck[request]
		if first && isHook {
			made++
		}
		mu.Unlock()
		switch {
		case !first:
			cluster.ServeHTTP(rw, r)
		case harness.IsWrite(r):
			afterLanding(hangUp)(rw, r, cluster)
		default:
			expireWatch(rw, r, cluster)
		}
	}))
	e.Equal(3, made, "the hook ran once for each revision")
}

func TestRunOutlastsAnOutageLongerThanItsLease(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	var began atomic.Pointer[time.Time]
	proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if harness.StartsChaosTest(r) {
			began.CompareAndSwap(nil, new(time.Now()))
		}
		if since := began.Load(); since != nil && time.Since(*since) < 20*time.Second {
			hangUp(rw, r, cluster)
		}
		cluster.ServeHTTP(rw, r)
	})

	e.Greater(e.Deploy(0, charts.Chaos, proxyFlag, charts.GoodV2, "--steps=1").Seconds, 20.0)
	e.RequireChaosAt("v2")
}

func TestExpiredCredentialsAreNoBadRelease(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	var expired atomic.Bool
	proxyFlag := e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		expired.CompareAndSwap(false, harness.StartsChaosTest(r))
		if expired.Load() {
			answering(http.StatusUnauthorized, metav1.StatusReasonUnauthorized, "Unauthorized")(rw, r, cluster)
			return
		}
		cluster.ServeHTTP(rw, r)
	})

	for _, exit := range []int{3, 2} {
		r := e.Deploy(exit, charts.Chaos, proxyFlag, charts.GoodV2, "--steps=1")
		e.Equal(report.NoAccess, r.Cause.Code)
		e.Contains(r.Cause.Message, "credentials for the cluster have expired")
		e.Empty(r.Tests)
		e.Less(r.Seconds, 60.0)
	}
	e.Abort(0, e.Flags...)
	e.RequireChaosAt("v1")
}

func TestSignalEndsTheRunInTime(t *testing.T) {
	harness.Parallel(t)
	for name, tc := range map[string]struct {
		signal syscall.Signal
		hangs  bool
		says   string
	}{
		"SIGTERM":           {syscall.SIGTERM, false, "were written back"},
		"SIGINT":            {syscall.SIGINT, false, "were written back"},
		"the cluster hangs": {syscall.SIGTERM, true, "no time to write"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.NewChaosEnv(t, "v1")
			var hangs atomic.Bool
			budget := watchBudget(e)
			run := e.StartDeploy(charts.Chaos, charts.GoodV2, "--steps=1", "--set=verdict=hang", e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
				harness.BodyOf(r) // the server notices that a client has gone only once the body is read
				if hangs.Load() {
					<-r.Context().Done()
					return
				}
				cluster.ServeHTTP(rw, r)
			}))
			e.Until("the test has begun", func() bool { return len(e.Pods("!version,progressive-helm.io/temporary")) > 0 })

			hangs.Store(tc.hangs)
			asked := time.Now()
			e.NoError(run.Process.Signal(tc.signal))
			r := run.ExpectReport(3)

			e.Less(time.Since(asked), 7*time.Second)
			e.Equal(report.Interrupted, r.Outcome)
			e.Equal(report.Cancelled, r.Cause.Code)
			e.Contains(r.Rollback.Cause.Message, tc.says)
			e.Contains(r.Next, "progressive-helm abort r")
			if tc.hangs {
				e.Equal("v2", e.Deployment("web").Spec.Template.Labels["version"])
			} else {
				e.UntilPods(map[string]int{"v1": 7})
			}
			e.Abort(0, e.Flags...)
			e.RequireChaosAt("v1")
			budget()
		})
	}
}

// A kubelet that does not know the API server answers so.
func TestLogThatIsRefusedIsNotTakenForExpiry(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	e.Deploy(0, charts.Chaos, charts.GoodV2, "--steps=100%", e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/log") {
			answering(http.StatusUnauthorized, metav1.StatusReasonUnauthorized, "Unauthorized")(rw, r, cluster)
			return
		}
		cluster.ServeHTTP(rw, r)
	}))
	e.RequireChaosAt("v2")
}

func TestRollbackThatCannotBeRecordedSaysWhatIsMissing(t *testing.T) {
	e := harness.NewChaosEnv(t, "v1")
	r := e.Deploy(3, charts.Chaos, charts.GoodV2, "--steps=1", "--set=verdict=fail", e.InterceptWithLogsFlag(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if harness.IsCreateOf(r, "sh.helm.release.v1.r.v3") {
			answering(http.StatusForbidden, metav1.StatusReasonForbidden, "exceeded quota: secrets")(rw, r, cluster)
			return
		}
		cluster.ServeHTTP(rw, r)
	}))
	e.Contains(r.Next, "only the record")
	e.Contains(r.Rollback.Cause.Remedy, "quota")
	e.RequireChaosAt("v1")
}
