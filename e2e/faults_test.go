//go:build e2e

package e2e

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

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func failure(code int, reason metav1.StatusReason, message string) metav1.Status {
	return metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message,
	}
}

func answering(code int, reason metav1.StatusReason, message string) testcluster.Meddler {
	return func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
		rw.Header().Set("Content-Type", "application/json")
		rw.WriteHeader(code)
		_ = json.NewEncoder(rw).Encode(failure(code, reason, message))
	}
}

func hangUp(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// afterLanding is a fault that comes once the request has had its effect.
func afterLanding(fault testcluster.Meddler) testcluster.Meddler {
	return func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		land(r, cluster)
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
func faultsFor(r *http.Request) []testcluster.Meddler {
	timeout := answering(http.StatusGatewayTimeout, metav1.StatusReasonTimeout, "the request may still be processed")
	faults := []testcluster.Meddler{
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

// lifeGoesOn takes a release through an install, a bad upgrade, a good one and its end.
func (w *world) lifeGoesOn(way string) {
	w.deploy(0, chaos, way)
	w.isAt("v1")
	installed, budget := w.charted(), w.keepsBudget()

	r := w.deploy(1, chaos, way, good, "--steps=1", "--set=verdict=fail")
	w.Equal(report.TestFailed, r.Cause.Code)
	w.Contains(r.Cause.Remedy, "--skip-test")
	w.isAt("v1")
	w.Equal(installed, w.charted())

	r = w.deploy(0, chaos, way, good, "--history-max=2")
	w.Equal([]string{"check preview passed steered", "check 10% passed steered", "check final passed shared"}, r.runs())
	w.Empty(r.surprises())
	w.isAt("v2")
	w.Equal([]string{"superseded", "deployed"}, w.history())
	budget()

	w.ours(0, "uninstall", way)
	w.Empty(w.charted())
	w.Empty(w.objects(sideKinds...))
}

func TestOneRequestInTenFails(t *testing.T) {
	w := staged(t)
	var mu sync.Mutex
	var requests, failed int
	dice := rand.New(rand.NewPCG(1, 1))
	w.lifeGoesOn(w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		mu.Lock()
		faults := faultsFor(r)
		fault, fails := faults[dice.IntN(len(faults))], dice.IntN(10) == 0
		if requests++; fails {
			failed++
		}
		if mu.Unlock(); fails {
			fault(rw, r, cluster)
		} else {
			cluster.ServeHTTP(rw, r)
		}
	}))
	mu.Lock()
	defer mu.Unlock()
	w.Logf("%d of %d requests failed", failed, requests)
	w.Greater(failed, requests/20)
}

func TestEveryWriteLosesItsAnswerAndEveryWatchExpires(t *testing.T) {
	w := staged(t)
	var mu sync.Mutex
	struck, made := map[string]bool{}, 0
	w.lifeGoesOn(w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if !writes(r) && !r.URL.Query().Has("watch") {
			cluster.ServeHTTP(rw, r)
			return
		}
		request, isHook := r.Method+r.URL.Path+r.URL.Query().Get("fieldSelector")+bodyOf(r), creates(r, `"name":"migrate"`)
		mu.Lock()
		struck[request] = !struck[request]
		first := struck[request]
		if first && isHook {
			made++
		}
		switch mu.Unlock(); {
		case !first:
			cluster.ServeHTTP(rw, r)
		case writes(r):
			afterLanding(hangUp)(rw, r, cluster)
		default:
			expireWatch(rw, r, cluster)
		}
	}))
	w.Equal(3, made, "the hook ran once for each revision")
}

func TestRunOutlastsAnOutageLongerThanItsLease(t *testing.T) {
	w := staged(t, "v1")
	var began atomic.Pointer[time.Time]
	way := w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if startsTest(r) {
			began.CompareAndSwap(nil, new(time.Now()))
		}
		if since := began.Load(); since != nil && time.Since(*since) < 20*time.Second {
			hangUp(rw, r, cluster)
		}
		cluster.ServeHTTP(rw, r)
	})

	w.Greater(w.deploy(0, chaos, way, good, "--steps=1").Seconds, 20.0)
	w.isAt("v2")
}

func TestExpiredCredentialsAreNoBadRelease(t *testing.T) {
	w := staged(t, "v1")
	var expired atomic.Bool
	way := w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if expired.CompareAndSwap(false, startsTest(r)); expired.Load() {
			answering(http.StatusUnauthorized, metav1.StatusReasonUnauthorized, "Unauthorized")(rw, r, cluster)
			return
		}
		cluster.ServeHTTP(rw, r)
	})

	for _, exit := range []int{3, 2} {
		r := w.deploy(exit, chaos, way, good, "--steps=1")
		w.Equal(report.NoAccess, r.Cause.Code)
		w.Contains(r.Cause.Message, "credentials for the cluster have expired")
		w.Empty(r.Tests)
		w.Less(r.Seconds, 60.0)
	}
	w.abort(0, w.standing...)
	w.isAt("v1")
}

func TestSignalEndsTheRunInTime(t *testing.T) {
	t.Parallel()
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
			w := staged(t, "v1")
			var hangs atomic.Bool
			budget := w.keepsBudget()
			run := w.startDeploy(chaos, good, "--steps=1", "--set=verdict=hang", w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
				if bodyOf(r); hangs.Load() {
					<-r.Context().Done()
					return
				}
				cluster.ServeHTTP(rw, r)
			}))
			w.until("the test has begun", func() bool { return len(w.pods("!version,progressive-helm.io/temporary")) > 0 })

			hangs.Store(tc.hangs)
			asked := time.Now()
			w.NoError(run.Process.Signal(tc.signal))
			r := run.expect(3)

			w.Less(time.Since(asked), 7*time.Second)
			w.Equal(report.Interrupted, r.Outcome)
			w.Equal(report.Cancelled, r.Cause.Code)
			w.Contains(r.Rollback.Cause.Message, tc.says)
			w.Contains(r.Next, "progressive-helm abort r")
			if tc.hangs {
				w.Equal("v2", w.deployment("web").Spec.Template.Labels["version"])
			} else {
				w.untilHas(map[string]int{"v1": 7})
			}
			w.abort(0, w.standing...)
			w.isAt("v1")
			budget()
		})
	}
}

// A kubelet that does not know the API server answers so.
func TestLogThatIsRefusedIsNotTakenForExpiry(t *testing.T) {
	w := staged(t, "v1")
	w.deploy(0, chaos, good, "--steps=100%", w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/log") {
			answering(http.StatusUnauthorized, metav1.StatusReasonUnauthorized, "Unauthorized")(rw, r, cluster)
			return
		}
		cluster.ServeHTTP(rw, r)
	}))
	w.isAt("v2")
}

func TestRollbackThatCannotBeRecordedSaysWhatIsMissing(t *testing.T) {
	w := staged(t, "v1")
	r := w.deploy(3, chaos, good, "--steps=1", "--set=verdict=fail", w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if creates(r, "sh.helm.release.v1.r.v3") {
			answering(http.StatusForbidden, metav1.StatusReasonForbidden, "exceeded quota: secrets")(rw, r, cluster)
			return
		}
		cluster.ServeHTTP(rw, r)
	}))
	w.Contains(r.Next, "only the record")
	w.Contains(r.Rollback.Cause.Remedy, "quota")
	w.isAt("v1")
}
