package tunnel

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
)

// proxy sends requests through the API server's own proxy, which the firewalls of managed clusters often block.
type proxy struct {
	api  API
	path func(*http.Request) string
	// timeout is 0 for none.
	timeout time.Duration
	// answered is set once the pod has answered. Until then, silence may be a firewall's.
	answered atomic.Bool
}

func (p *proxy) RoundTrip(request *http.Request) (_ *http.Response, err error) {
	if request.Header.Get("Authorization") != "" {
		return nil, blocked{errors.New("it would take the header Authorization for itself")}
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	request = request.WithContext(ctx)
	// With another Host, a load balancer before the API server could send the cluster's credentials
	// elsewhere. So only a header that the user has set is passed on.
	request.Host = request.Header.Get("Host")
	if request.URL, err = url.Parse(p.api.Server + p.path(request) + request.URL.RequestURI()); err != nil {
		cancel(nil)
		return nil, blocked{err}
	}
	if p.timeout > 0 {
		defer time.AfterFunc(p.timeout, func() { cancel(errTooSlow) }).Stop()
	}
	answer, err := p.api.Transport.RoundTrip(request)
	if err == nil {
		body := bufio.NewReader(answer.Body)
		answer.Body = readCloser{body, answer.Body, cancel}
		if err = ownError(answer, body); err == nil {
			p.answered.Store(true)
			return answer, nil
		}
		_ = answer.Body.Close()
	}
	defer cancel(nil)
	switch late, fromPod := errors.Is(context.Cause(ctx), errTooSlow), apierrors.IsServiceUnavailable(err); {
	case late && p.answered.Load():
		return nil, errTooSlow
	case late:
		return nil, blocked{errTooSlow}
	case fromPod && errtext.ConnectionRefused(err.Error()):
		return nil, errRefused
	case fromPod && errtext.ConnectionDropped(err.Error()):
		return nil, err
	}
	return nil, blocked{err}
}

// ownError returns the error if an answer is the API server's own, and not one that it has passed on.
func ownError(answer *http.Response, body *bufio.Reader) error {
	if answer.StatusCode < http.StatusBadRequest || !strings.HasPrefix(answer.Header.Get("Content-Type"), "application/json") {
		return nil
	}
	start, _ := body.Peek(body.Size())
	var status metav1.Status
	if json.Unmarshal(start, &status) != nil || status.Kind != "Status" {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// readCloser is a body that has been peeked at, and that ends its request's context.
type readCloser struct {
	io.Reader

	body   io.Closer
	cancel context.CancelCauseFunc
}

func (r readCloser) Close() error {
	defer r.cancel(nil)
	return r.body.Close()
}
