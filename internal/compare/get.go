package compare

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/tunnel"
)

const (
	// answerTime is how long a pod gets to begin its answer, and then again to send a check's text.
	answerTime = 5 * time.Second
	// drainTime is how long a body that is not judged is read, so that the program logs no broken pipe.
	drainTime = 100 * time.Millisecond
	maxBody   = 1 << 20
)

var errNoWayIn = errors.New("there is no way in")

// Client sends GETs to pods. It is safe for concurrent use, and the caller must Close it.
type Client struct {
	API tunnel.API
	// Headers returns those of a request, with any check's variables filled in.
	Headers func(plan.Request) (http.Header, error)

	mu   sync.Mutex
	ways map[types.UID]*tunnel.Way
}

// Close ends every port-forward.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, way := range c.ways {
		way.Close()
	}
	c.ways = nil
}

func (c *Client) wayTo(pod *corev1.Pod) *tunnel.Way {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ways == nil {
		c.ways = map[types.UID]*tunnel.Way{}
	}
	if c.ways[pod.UID] == nil {
		c.ways[pod.UID] = c.API.ToPod(pod.Namespace, pod.Name, answerTime)
	}
	return c.ways[pod.UID]
}

// ByProxy reports whether a pod's last answer has come through the proxy, and so without the request's Host.
func (c *Client) ByProxy(pod *corev1.Pod) bool { return c.wayTo(pod).ByProxy() }

// Get sends a request once, and follows no redirect. An error means that the pod was not reached, and says nothing about the pod.
func (c *Client) Get(ctx context.Context, pod *corev1.Pod, port plan.Port, r plan.Request) (report.Answer, error) {
	answer := report.Answer{Count: 1}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	// The URL gives the pod's port, and the name that TLS asks for.
	address := net.JoinHostPort((&url.URL{Host: r.Host}).Hostname(), strconv.Itoa(int(port.Number)))
	request, err := http.NewRequestWithContext(asking, http.MethodGet, port.Scheme()+"://"+address+r.Path, nil)
	if err != nil {
		return answer, err
	}
	if request.Header, err = c.Headers(r); err != nil {
		return answer, err
	}
	request.Host = r.Host
	way := c.wayTo(pod)
	response, err := way.RoundTrip(request)
	switch shut, isShut := errors.AsType[tunnel.NoWayIn](err); {
	case isShut && shut.Denied():
		return answer, fmt.Errorf("%w: the permission to create pods/portforward, or to get pods/proxy, is missing", errNoWayIn)
	case isShut:
		return answer, fmt.Errorf("%w (%w)", errNoWayIn, shut)
	case errors.Is(err, tunnel.ErrNotOnLoopback) && plan.Listens(pod, port):
		return answer, fmt.Errorf("%w: the program listens only on its pod's own address, and the API server's proxy cannot be used", errNoWayIn)
	case err != nil:
		answer.Silence = tunnel.Silence(err)
		return answer, context.Cause(ctx)
	}
	defer response.Body.Close()
	answer.Status = response.StatusCode

	// Without its Host, a request may meet another site of the same server.
	if way.ByProxy() && (r.Check != nil && r.Check.Host != "" || r.Routed && r.Promised && answer.Status == http.StatusNotFound) {
		return answer, fmt.Errorf("a pod answered %d through the API server's proxy, which cannot pass on the host %s", answer.Status, r.Host)
	}
	switch {
	case r.Check != nil && r.Check.Text != "" && r.Check.Accepts(answer.Status):
		defer time.AfterFunc(answerTime, cancel).Stop()
		answer.LacksText = !hasText(response.Body, r.Check.Text)
	case response.ContentLength > 0 || response.TransferEncoding != nil: // any other body ends a second late, as in hasText
		defer time.AfterFunc(drainTime, cancel).Stop()
		_, _ = io.CopyN(io.Discard, response.Body, maxBody)
	}
	return answer, context.Cause(ctx)
}

// hasText stops reading at the text: a port-forward takes a second to pass on that a pod has closed its connection.
func hasText(body io.Reader, text string) bool {
	read := make([]byte, 0, 4<<10)
	for chunk := make([]byte, 32<<10); len(read) < maxBody; {
		n, err := body.Read(chunk)
		from := max(len(read)-len(text), 0)
		if read = append(read, chunk[:n]...); bytes.Contains(read[from:], []byte(text)) {
			return true
		}
		if err != nil {
			break
		}
	}
	return false
}
