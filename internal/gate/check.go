package gate

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const (
	// checkTries is how often a server is tried, a second apart, before it counts as down.
	checkTries = 3
	// toComeTime is how long a server that need not answer yet may delay the start of a run.
	toComeTime = 5 * time.Second
)

// Trial is what a gate is checked with, before any pod is touched.
type Trial struct {
	Subject
	// Unserved says why the gate's service leads to no pod, or returns "". It is nil for a url.
	Unserved func(context.Context) string
}

// Check fails if the gate cannot work. Prometheus tries the query. A webhook is sent no request
// of any kind, as any may set something off.
func (g *Gate) Check(ctx context.Context, t Trial) error {
	r := g.try(ctx, t)
	cause := g.cause(r)
	cause.Code, cause.Message = report.NoAccess, fmt.Sprintf("gate %s cannot work: %s", g.Name, r.text)
	switch broken := r.reason == report.Unreachable || r.reason == report.Denied; {
	case ctx.Err() != nil:
	case broken && g.ToCome && (r.reason != report.Denied || g.Service == nil): // no release mends a lack of permission
		g.report.Warn("before the rollout, gate %s did not work, but this run may bring or mend its server: %s", g.Name, r.text)
	case r.misled, r.reason == report.BadQuery && r.final:
		cause.Code = report.InvalidInput
		return g.Refuse(cause)
	case broken:
		return g.Refuse(cause)
	}
	return context.Cause(ctx)
}

// try gives a server a few chances, within the time that one question would have.
func (g *Gate) try(ctx context.Context, t Trial) (r reading) {
	tries, limit := checkTries, min(queryTime, g.Timeout)
	if g.ToCome {
		tries, limit = 1, min(limit, toComeTime)
	}
	for deadline := time.Now().Add(limit); ; tries-- {
		r = g.tryOnce(ctx, t, limit)
		if r.reason != report.Unreachable || r.misled || tries == 1 || time.Now().After(deadline) || cluster.Sleep(ctx, time.Second) != nil {
			return r
		}
	}
}

func (g *Gate) tryOnce(ctx context.Context, t Trial, limit time.Duration) reading {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	switch {
	case g.Kind == report.Prometheus:
		return g.ask(ctx, t.Subject)
	case g.Service == nil:
		return g.server.connect(ctx)
	}
	if why := t.Unserved(ctx); why != "" {
		return g.server.unreachable(why)
	}
	return reading{}
}

// connect opens a connection to a url as a request would, with its proxy and its TLS, and closes it unused.
func (s server) connect(ctx context.Context) reading {
	e := &exchange{server: s}
	address, err := url.Parse(s.address)
	if err != nil {
		return e.unreached(err)
	}
	port := cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])
	connection, err := http.DefaultTransport.(*http.Transport).NewClientConn(ctx, address.Scheme, net.JoinHostPort(address.Hostname(), port))
	if err != nil {
		return e.unreached(err)
	}
	_ = connection.Close()
	return reading{}
}
