package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// server answers its nth request, from 1, in any way, and keeps the bodies.
type server struct {
	answer func(n int) (*http.Response, error)
	bodies []string
}

func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(request.Body)
	s.bodies = append(s.bodies, string(body))
	return s.answer(len(s.bodies))
}

func reply(code int, body string) (*http.Response, error) {
	return &http.Response{StatusCode: code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func always(code int, body string) *server {
	return &server{answer: func(int) (*http.Response, error) { return reply(code, body) }}
}

func failing(err error) *server {
	return &server{answer: func(int) (*http.Response, error) { return nil, err }}
}

// knowing returns a transport whose cluster has answered before.
func knowing(life context.Context, s http.RoundTripper) *transport {
	way := &transport{next: s, life: life}
	way.known.Store(true)
	return way
}

// ask returns the code of the answer, or 0.
func ask(t *testing.T, way *transport, line string) (int, error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, "http://cluster"+path, strings.NewReader("body"))
	require.NoError(t, err)
	answer, err := way.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	return answer.StatusCode, answer.Body.Close()
}

func TestWhatIsTriedAgainAndForHowLong(t *testing.T) {
	const conflict, pods = `Operation cannot be fulfilled on x`, "/api/v1/namespaces/n/pods"
	for _, tc := range []struct {
		request string
		server  *server
		want    fault
	}{
		{"GET " + pods, always(404, ""), noFault},
		{"POST " + pods, always(403, ""), noFault},
		{"POST " + pods, always(409, "already exists"), noFault},
		{"DELETE " + pods + "/p", always(409, conflict), noFault},
		{"POST " + pods + "/p/eviction", always(429, ""), noFault},
		{"GET " + pods, failing(&tls.CertificateVerificationError{Err: io.EOF}), noFault},
		{"POST " + pods, always(409, conflict), transientFault},
		{"POST " + pods, always(500, "failed calling webhook"), webhookFault},
		{"POST " + pods, always(500, ""), transientFault},
		{"GET " + pods, always(401, ""), transientFault},
		{"GET " + pods, failing(errors.New("getting credentials: exec: exit 1")), transientFault},
		{"GET /apis/metrics.k8s.io/v1beta1", always(503, ""), transientFault},
		{"POST " + pods, always(500, "etcdserver: leader changed"), outage},
		{"POST " + pods, always(429, ""), outage},
		{"GET /apis/apps/v1/deployments", always(503, ""), outage},
		{"PATCH " + pods + "/p", failing(syscall.ECONNRESET), outage},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, _ = ask(t, knowing(t.Context(), tc.server), tc.request)
			took, tries := time.Since(start), len(tc.server.bodies)
			assert.True(t, map[fault]bool{
				noFault:        tries == 1,
				webhookFault:   tries == 2,
				transientFault: tries == quickTries && took < 2*time.Second,
				outage:         took >= outageLimit && took < outageLimit+3*time.Second,
			}[tc.want], "%s: %d tries in %s", tc.request, tries, took)
			assert.Equal(t, "body", tc.server.bodies[tries-1])
		})
	}
}

func TestPatienceIsOnlyForAClusterThatWasThereAndIsSpentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := failing(syscall.ECONNREFUSED), time.Now()
		_, err := ask(t, &transport{next: s, life: t.Context()}, "GET /api")
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
		assert.Less(t, time.Since(start), 2*time.Second)

		way := knowing(t.Context(), s)
		for range 3 {
			_, _ = ask(t, way, "GET /api")
		}
		assert.Less(t, time.Since(start), outageLimit+10*time.Second)
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		code, _ := ask(t, knowing(t.Context(), &server{answer: func(n int) (*http.Response, error) {
			answer, _ := reply(map[bool]int{true: 429, false: 200}[n == 1], "")
			answer.Header.Set("Retry-After", "4")
			return answer, nil
		}}), "GET /api")
		assert.Equal(t, 200, code)
		assert.InDelta(t, 4.5, time.Since(start).Seconds(), 0.5)
	})
}

func TestDeletionWhoseAnswerWasLostHasWorked(t *testing.T) {
	for first, want := range map[int]int{504: 200, 429: 404} {
		synctest.Test(t, func(t *testing.T) {
			code, _ := ask(t, knowing(t.Context(), &server{answer: func(n int) (*http.Response, error) {
				return reply(map[bool]int{true: first, false: 404}[n == 1], "")
			}}), "DELETE /api/v1/x")
			assert.Equal(t, want, code)
		})
	}
}

// hanging is as deaf to its context as a kubeconfig's plugin is.
type hanging chan struct{}

func (h hanging) RoundTrip(*http.Request) (*http.Response, error) {
	<-h
	return nil, io.EOF
}

func TestRequestThatHangsEndsWithTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		life, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s, start := make(hanging), time.Now()
		defer close(s)
		_, err := ask(t, knowing(life, s), "GET /api")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestNoWriteGoesOutWhileTheLockIsInDoubt(t *testing.T) {
	for _, renewed := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			s, lock := always(200, ""), &Lock{onLoss: func(error) {}}
			way := knowing(t.Context(), s)
			way.lock.Store(lock)
			lock.renewed.Store(new(time.Now().Add(-trustedFor)))
			time.AfterFunc(time.Minute, func() {
				if renewed {
					lock.renewed.Store(new(time.Now()))
				} else {
					lock.lose(report.Errorf(report.Locked, "lost"))
				}
			})

			start := time.Now()
			_, _ = ask(t, way, "GET /api")
			assert.Zero(t, time.Since(start))
			_, err := ask(t, way, "PUT /api/v1/x")

			assert.GreaterOrEqual(t, time.Since(start), time.Minute)
			assert.Equal(t, !renewed, Stopped(err))
			assert.Len(t, s.bodies, map[bool]int{true: 2, false: 1}[renewed])
		})
	}
}

func TestPluginThatGivesNoCredentialsIsAsGoodAsARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := ask(t, knowing(t.Context(), failing(errors.New("getting credentials: the login has lapsed"))), "GET /api")
		assert.True(t, apierrors.IsUnauthorized(err))
		assert.ErrorContains(t, err, "the login has lapsed")
	})
}

func TestEveryTokenThatGoesOutIsHidden(t *testing.T) {
	var hidden []string
	spy := &tokenRedactor{next: failing(io.EOF), hide: func(values ...string) { hidden = append(hidden, values...) }}
	for _, header := range []string{"Bearer first", "Bearer first", "", "Bearer renewed"} {
		_, _ = spy.RoundTrip(&http.Request{Header: http.Header{"Authorization": {header}}, Body: http.NoBody}) //nolint:bodyclose // there is no answer
	}
	assert.Equal(t, []string{"first", "renewed"}, hidden)
}
