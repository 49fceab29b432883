package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/tunnel"
)

const (
	// maxAnswer is the most that is read of an answer, and maxDetail the most that is shown.
	maxAnswer = 4 << 20
	maxDetail = 2 << 10
)

// server is the way to a gate's address, with its headers.
type server struct {
	// name stands for the address, of which a path or a query may be secret.
	address, name string
	headers       http.Header
	next          http.RoundTripper
}

func serverOf(g plan.Gate, around Env) (s server, err error) {
	if service := g.Service; service != nil {
		s.name = fmt.Sprintf("service %s/%s", service.Key(around.Namespace).Namespace, service.InProxy())
		s.address, s.next = service.URL(), around.WayTo(*service)
	} else if u, err := url.Parse(g.URL); err == nil {
		s.address, s.name, s.next = g.URL, u.Host, http.DefaultTransport
	} else {
		return s, report.Errorf(report.InvalidInput, "gate %s has no valid url", g.Name).Try("correct it")
	}
	s.headers, err = g.Headers.Fill("gate "+g.Name, around.Getenv, around.Report.Secrets)
	return s, err
}

// exchange is one question to a server. It keeps the last answer, which Prometheus's client does not show.
type exchange struct {
	server

	status int
	body   []byte
}

// client follows no redirect: that would take the headers along, or find a login page that answers 200.
func (e *exchange) client() *http.Client {
	return &http.Client{Transport: e, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func (e *exchange) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, e.headers)
	request.Host = cmp.Or(e.headers.Get("Host"), request.Host)
	e.status, e.body = 0, nil
	answer, err := e.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	if e.body, err = io.ReadAll(io.LimitReader(answer.Body, maxAnswer)); err != nil {
		return nil, err
	}
	e.status, answer.Body = answer.StatusCode, io.NopCloser(bytes.NewReader(e.body))
	return answer, nil
}

func (e *exchange) statusLine() string {
	return strings.TrimSpace(fmt.Sprint(e.status, " ", http.StatusText(e.status)))
}

func (e *exchange) detail() string { return report.Head(strings.TrimSpace(string(e.body)), maxDetail) }

// denied is the reading of an answer that is a no.
func (e *exchange) denied() reading {
	return reading{reason: report.Denied, final: true, text: e.name + " answered " + e.statusLine(), detail: e.detail()}
}

// unreached is the reading of a question that got no answer, or one from something on the way.
func (e *exchange) unreached(err error) reading {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // without the address
	}
	if shut, is := errors.AsType[tunnel.NoWayIn](err); is && shut.Denied() {
		return reading{reason: report.Denied, final: true, text: e.name + " may not be used", detail: shut.Error()}
	}
	why := fmt.Sprint(err)
	if e.status != 0 {
		why = "the answer was " + e.statusLine()
	} else if errors.Is(err, context.DeadlineExceeded) {
		why = "no answer came in time"
	}
	r := e.unreachable(why)
	r.detail = e.detail()
	return r
}

func (s server) unreachable(why string) reading {
	return reading{reason: report.Unreachable, text: fmt.Sprintf("%s is unreachable (%s)", s.name, why)}
}
