package tunnel

import (
	"bufio"
	"context"
	"errors"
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
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// apiServer has a kubelet and a proxy, each of which does as its word says.
type apiServer struct {
	forward, proxy string
	sessions       atomic.Int32
}

func status(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "code": %d, "message": %q}`, code, message)
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	forwards := strings.HasSuffix(r.URL.Path, "/portforward")
	switch does := map[bool]string{true: s.forward, false: s.proxy}[forwards]; {
	case does == "forbids":
		status(w, http.StatusForbidden, `pods "p" is forbidden: no`)
	case forwards && r.Method == http.MethodGet:
		status(w, http.StatusBadRequest, "no WebSocket")
	case forwards:
		s.kubelet(w, r)
	case does == "hangs":
		<-r.Context().Done()
	case does == "refuses":
		status(w, http.StatusServiceUnavailable, "error trying to reach service: dial tcp: connect: connection refused")
	default:
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "proxy %s %t %s", r.URL.RequestURI(), r.Host == "shop.example", body)
	}
}

func (s *apiServer) kubelet(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	s.sessions.Add(1)
	var errorStreams sync.Map
	var session httpstream.Connection
	opened := make(chan struct{})
	session = spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		id := stream.Headers().Get(corev1.PortForwardRequestIDHeader)
		if complaints, paired := errorStreams.LoadOrStore(id, stream); paired {
			go func() {
				<-replied
				<-opened
				s.pod(session, stream, complaints.(httpstream.Stream))
			}()
		}
		return nil
	})
	close(opened)
	<-session.CloseChan()
}

func (s *apiServer) pod(session httpstream.Connection, data, complaints httpstream.Stream) {
	request, err := http.ReadRequest(bufio.NewReader(data))
	if err != nil {
		return
	}
	body, _ := io.ReadAll(request.Body)
	switch s.forward {
	case "hangs":
		return
	case "dies":
		_ = session.Close()
	case "refuses":
		fmt.Fprint(complaints, "failed to connect to localhost:80: connect: connection refused")
	case "is lost":
		fmt.Fprint(complaints, "failed to find the sandbox")
	case "answers":
		fmt.Fprintf(data, "HTTP/1.0 200 OK\r\n\r\nport %s %s %s %s", data.Headers().Get(corev1.PortHeader), request.URL, request.Host, body)
		if !request.Close {
			fmt.Fprint(data, "on a connection that is kept, where a dropped request would be sent again")
		}
	}
	_, _ = data.Close(), complaints.Close()
}

func (s *apiServer) start(t *testing.T) API {
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return API{Server: server.URL, Config: &rest.Config{}, Transport: http.DefaultTransport, Done: t.Context().Done()}
}

// ask returns the body, or what kind of error there was.
func ask(t *testing.T, way *Way, method, body string) string {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://pod:80/cart?a=b", strings.NewReader(body))
	require.NoError(t, err)
	request.Host = "shop.example"
	answer, err := way.RoundTrip(request)
	if shut, is := errors.AsType[NoWayIn](err); is {
		return fmt.Sprint("no way in, denied: ", shut.Denied())
	} else if errors.Is(err, ErrNotOnLoopback) {
		return "not on loopback"
	} else if err != nil {
		return Silence(err)
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return strings.TrimSpace(string(text))
}

func TestWhichRoadARequestTakesAndWhoIsBlamed(t *testing.T) {
	const forwarded, proxied = "port 80 /cart?a=b shop.example", "proxy /api/v1/namespaces/prod/pods/http:p:80/proxy/cart?a=b false"
	for _, tc := range []struct{ forward, proxy, want string }{
		{"answers", "forbids", forwarded},
		{"forbids", "answers", proxied},
		{"refuses", "answers", proxied},
		{"is lost", "answers", proxied},
		{"refuses", "forbids", "not on loopback"},
		{"refuses", "refuses", "refused"},
		{"forbids", "refuses", "refused"},
		{"hangs", "answers", "timed out"},
		{"drops", "answers", "dropped"},
		{"forbids", "forbids", "no way in, denied: true"},
		{"forbids", "hangs", "no way in, denied: false"},
		{"is lost", "forbids", "no way in, denied: false"},
		{"dies", "forbids", "no way in, denied: false"},
	} {
		t.Run(tc.forward+" "+tc.proxy, func(t *testing.T) {
			t.Parallel()
			server := &apiServer{forward: tc.forward, proxy: tc.proxy}
			way := server.start(t).ToPod("prod", "p", map[bool]time.Duration{true: 100 * time.Millisecond, false: time.Minute}[tc.forward == "hangs" || tc.proxy == "hangs"])
			defer way.Close()
			for range 3 {
				assert.Equal(t, tc.want, ask(t, way, http.MethodGet, ""))
			}
			assert.Equal(t, tc.want == proxied, way.ByProxy())
			assert.Equal(t, tc.forward == "dies", server.sessions.Load() > 1, "a session is opened again only if it has ended")
		})
	}
}

func TestAServiceGetsABodyByEitherRoad(t *testing.T) {
	for forward, want := range map[string]string{
		"answers": "port 9090 /cart?a=b shop.example pods",
		"refuses": "proxy /api/v1/namespaces/prod/services/judge:web/proxy/cart?a=b false pods",
	} {
		api := (&apiServer{forward: forward}).start(t)
		way := api.ToService("prod", "judge:web", func(context.Context) (Endpoint, error) { return Endpoint{"prod", "p", "9090"}, nil })
		assert.Equal(t, want, ask(t, way, http.MethodPost, "pods"))
	}
}
