// Package gate asks Prometheus, or a webhook, whether the new pods may go on.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// askAgainAfter is the longest wait after an answer that gave no verdict.
const askAgainAfter = 5 * time.Second

// ErrNoAnswer is joined to the failure of a gate whose server has said nothing about the new pods.
var ErrNoAnswer = errors.New("the gate has not answered")

// Subject is what a gate is asked about. Its JSON form is what a webhook gets, and a contract.
type Subject struct {
	Gate      string `json:"gate"`
	Release   string `json:"release"`
	Namespace string `json:"namespace"`
	Revision  int    `json:"revision"`
	Chart     string `json:"chart"`
	Layer     string `json:"layer,omitempty"`
	Step      string `json:"step"`
	NewPods   []Pod  `json:"newPods"`
	OldPods   []Pod  `json:"oldPods"`
	// NameTaken is when a new pod last took the name of an old one, as those of a StatefulSet do.
	NameTaken time.Time `json:"-"`
}

// Pod is one of a subject's.
type Pod struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Workload  string `json:"workload"`
	IP        string `json:"ip"`
}

// Env is what the gates of a run share.
type Env struct {
	Report *report.Recorder
	Getenv func(string) string
	// Namespace is the release's, and Timeout the run's.
	Namespace string
	Timeout   time.Duration
	// WayTo returns the way to a Service in the cluster.
	WayTo func(plan.ServiceAddress) http.RoundTripper
}

// Gate can be asked, by several layers at once.
type Gate struct {
	plan.Gate
	// ToCome is set if the run itself may bring or mend the server, which so need not work beforehand.
	ToCome bool

	report *report.Recorder
	server server
	ask    func(context.Context, Subject) reading
}

// reading is one answer.
type reading struct {
	// reason is "" for a pass. Unless final is set, a later answer may yet be one.
	reason report.GateReason
	final  bool
	// misled is set if the address leads to some other server.
	misled bool
	// value is the one that is nearest to failing, if there is any.
	value *float64
	// text says what happened, and detail is what the server said of it.
	text, detail string
}

// Open prepares a gate, and sends nothing. It fails if the environment lacks one of its headers.
func Open(config plan.Gate, around Env) (*Gate, error) {
	config.Timeout = cmp.Or(config.Timeout, around.Timeout)
	g := &Gate{Gate: config, report: around.Report}
	var err error
	if g.server, err = serverOf(config, around); err != nil {
		return nil, err
	}
	switch g.Kind {
	case report.Prometheus:
		g.ask = g.query
	case report.Webhook:
		g.ask = g.call
	default:
		return nil, report.Errorf(report.InvalidInput, "gate %s is of the kind %q, which this version does not know", g.Name, g.Kind).Try("use a newer one")
	}
	return g, nil
}

// Watch asks now, at each interval, and once after the soak is over. It completes the entry. Unless the
// gate only warns, it returns a cause as soon as the gate is over its failure limit, or has gone too long without a verdict.
func (g *Gate) Watch(ctx context.Context, entry *report.Gate, over <-chan struct{}, look func() (Subject, error)) error {
	start := time.Now()
	defer func() { entry.Span = report.Since(start) }()
	entry.Result = report.Stopped
	var doubt time.Time // since when there has been no verdict
	for {
		select {
		case <-over:
			over = nil // this question may be the last
		default:
		}
		s, err := g.settled(ctx, look)
		if err != nil {
			return err
		}
		if len(s.OldPods) == 0 && g.Compares() {
			if over == nil {
				entry.Result, entry.Note = report.Skip, "there is no old pod to compare with"
				return nil
			}
			if err := sleepInSoak(ctx, g.Interval, over); err != nil { // one may come back
				return err
			}
			continue
		}
		asked := time.Now()
		r, err := g.read(ctx, s)
		if err != nil {
			return err
		}
		tally(entry, r)

		doubt = cmp.Or(doubt, asked)
		next := min(g.Interval, askAgainAfter, time.Until(doubt.Add(g.Timeout)))
		switch {
		case r.reason == "" && over == nil:
			entry.Result = report.Pass
			return nil
		case r.reason == "":
			doubt, next = time.Time{}, g.Interval
		case r.final && entry.Failures <= g.FailureLimit:
			g.report.Info("gate %s said no, %d of the %s that it may: %s", g.Name, entry.Failures, report.Count(g.FailureLimit, "time"), r.text)
			doubt, next = time.Time{}, g.Interval
		case r.final || next <= 0:
			return g.fail(entry, r)
		default:
			g.report.Waiting(fmt.Sprintf("gate %s has no verdict yet: %s", g.Name, r.text))
		}
		if err := sleepInSoak(ctx, next, over); err != nil {
			return err
		}
	}
}

// fail ends the entry with the reading that is one too many.
func (g *Gate) fail(entry *report.Gate, r reading) error {
	if !r.final {
		r.text = fmt.Sprintf("%s, and after %s there is still no verdict", r.text, g.Timeout)
	} else if g.FailureLimit > 0 {
		r.text = fmt.Sprintf("%s; that is failure %d, and its failureLimit is %d", r.text, entry.Failures, g.FailureLimit)
	}
	entry.Result, entry.Reason, entry.Note = report.Fail, r.reason, r.text
	cause := g.cause(r)
	cause.Message = fmt.Sprintf("gate %s failed at step %s: %s", g.Name, entry.Step, r.text)
	switch {
	case g.WarnOnly:
		entry.Result = report.Warned
		return g.Refuse(cause)
	case r.reason == report.Unreachable:
		return errors.Join(cause, ErrNoAnswer)
	}
	return cause
}

// Refuse returns the cause, or makes it a warning if the gate only warns.
func (g *Gate) Refuse(cause *report.Cause) error {
	if !g.WarnOnly {
		return cause
	}
	g.report.Warn("%s (the gate only warns)", cause.Message)
	return nil
}

// sleepInSoak waits for a time, or until the soak is over.
func sleepInSoak(ctx context.Context, d time.Duration, over <-chan struct{}) error {
	select {
	case <-time.After(d):
	case <-over:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// settled returns the subject once the query's range has no samples of an old pod under a new
// one's name. They would fail the very release that mends it.
func (g *Gate) settled(ctx context.Context, look func() (Subject, error)) (Subject, error) {
	s, err := look()
	back := lookBack(g.Query)
	wait := min(time.Until(s.NameTaken.Add(back)), back)
	if err != nil || s.NameTaken.IsZero() || wait <= 0 || !g.Uses(plan.NewPodsVariable) {
		return s, err
	}
	g.report.Info("gate %s waits %s, as its range still has the samples of the old pod of that name", g.Name, wait.Round(time.Second))
	if err := cluster.Sleep(ctx, wait); err != nil {
		return s, err
	}
	return look()
}

func (g *Gate) read(ctx context.Context, s Subject) (reading, error) {
	if len(s.NewPods) == 0 {
		return reading{reason: report.NoData, text: "there is no data, as no new pod is ready"}, nil
	}
	asking, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	s.Gate = g.Name
	return g.ask(asking, s), context.Cause(ctx)
}

// tally adds a reading to the entry, if it is a verdict.
func tally(entry *report.Gate, r reading) {
	if r.reason != "" && !r.final {
		return
	}
	entry.Measurements++
	if r.reason != "" {
		entry.Failures++
	}
	entry.Note = r.text
	entry.Value = nil
	if r.value == nil || math.IsInf(*r.value, 0) {
		return
	}
	entry.Value = r.value
	entry.Lowest, entry.Highest = new(min(*cmp.Or(entry.Lowest, r.value), *r.value)), new(max(*cmp.Or(entry.Highest, r.value), *r.value))
}

func (g *Gate) cause(r reading) *report.Cause {
	remedies := map[report.GateReason]string{
		report.OutOfRange:  "look at the new pods' metrics and logs",
		report.Denied:      "read the server's answer, and check the gate's address and headers; no redirect is followed",
		report.BadQuery:    "correct the query",
		report.NoData:      "check that Prometheus scrapes the new pods, and that they get requests; if the gate is not for all of these workloads, give the gate a match",
		report.NotANumber:  "check that the new pods get requests, as 0/0 is NaN",
		report.Unreachable: "check the gate's url; if only the cluster can reach the server, give the gate a service in place of a url",
	}
	if g.Service != nil {
		remedies[report.Denied] = "read the server's answer; a service needs the permission to use pods/portforward or services/proxy in its namespace"
		remedies[report.Unreachable] = "check the Service's name, its port and its pods"
	}
	if r.misled {
		remedies[report.Unreachable] = "give Prometheus's own address, without /graph or /api/v1, and with no login page before it"
	}
	return &report.Cause{Code: report.GateFailed, Log: r.detail, Remedy: remedies[r.reason]}
}
