package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Gate is a question about the new pods, to something outside the release. A pause stores it:
// add fields, but never change one.
type Gate struct {
	Name string          `json:"name"`
	Kind report.GateKind `json:"kind"`
	// Workloads lists those that it watches. If it is nil, that is all of them.
	Workloads []manifest.Key `json:"workloads,omitzero"`
	// Interval is the time between two questions in a soak. Timeout is how long it may give no
	// verdict, or 0 for the run's own.
	Interval time.Duration `json:"interval"`
	Timeout  time.Duration `json:"timeout,omitempty"`
	// FailureLimit is how often it may say no at one step. WarnOnly makes its failure a warning.
	FailureLimit int  `json:"failureLimit,omitempty"`
	WarnOnly     bool `json:"warnOnly,omitempty"`

	// It is reached at either URL or Service.
	URL     string          `json:"url,omitempty"`
	Service *ServiceAddress `json:"service,omitempty"`
	Headers Headers         `json:"headers,omitempty"`

	// These are for Prometheus.
	Query string   `json:"query,omitempty"`
	Min   *float64 `json:"min,omitempty"`
	Max   *float64 `json:"max,omitempty"`
}

// ServiceAddress is a server in the cluster. Namespace is "" for the release's.
type ServiceAddress struct {
	TLS       bool   `json:"tls,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Port      string `json:"port"`
	Path      string `json:"path,omitempty"`
}

// Key names the Service, given the release's namespace.
func (s ServiceAddress) Key(namespace string) manifest.Key {
	return manifest.NewKey(manifest.Service, cmp.Or(s.Namespace, namespace), s.Name)
}

// InProxy returns the name by which the proxy knows it.
func (s ServiceAddress) InProxy() string {
	if s.TLS {
		return "https:" + s.Name + ":" + s.Port
	}
	return s.Name + ":" + s.Port
}

// URL returns the address for a request. The port is left to the way that leads there.
func (s ServiceAddress) URL() string {
	if s.TLS {
		return "https://" + s.Name + s.Path
	}
	return "http://" + s.Name + s.Path
}

// Variable fits $NAME and ${NAME} in a query or a header.
var Variable = regexp.MustCompile(`\$(?:[A-Za-z_]\w*|\{[A-Za-z_]\w*\})`)

// VariableName returns the name within a match of Variable.
func VariableName(match string) string { return strings.Trim(match, "${}") }

// The variables of a query, in any letter case.
const (
	NewPodsVariable   = "NEW_PODS"
	OldPodsVariable   = "OLD_PODS"
	NamespaceVariable = "NAMESPACE"
	ReleaseVariable   = "RELEASE"
)

// QueryVariables lists them.
var QueryVariables = []string{NewPodsVariable, OldPodsVariable, NamespaceVariable, ReleaseVariable}

// Uses reports whether the gate's query has a variable.
func (g Gate) Uses(variable string) bool {
	return slices.ContainsFunc(Variable.FindAllString(g.Query, -1), func(match string) bool { return strings.EqualFold(VariableName(match), variable) })
}

// Compares reports whether the gate's query needs old pods.
func (g Gate) Compares() bool { return g.Uses(OldPodsVariable) }

// Watches reports whether the gate is about the workload's new pods. One that had no pods
// before is left out, as is a first install: nothing may be calling it yet.
func (g Gate) Watches(w *Workload) bool {
	return w.Replaces && w.Policy.Wait == readiness.WithItsLayer && (g.Workloads == nil || slices.Contains(g.Workloads, w.Key()))
}

// Entry gives the gate as a report has it before it is judged.
func (g Gate) Entry(layer, step string) report.Gate {
	return report.Gate{Name: g.Name, Kind: g.Kind, Layer: layer, Step: step, Result: report.Planned, Min: g.Min, Max: g.Max, FailureLimit: g.FailureLimit, WarnOnly: g.WarnOnly}
}

// AskedAfter reports whether the gate has anything to say of new pods, given the last step that made some. Switched is
// set if their Services lead to them. A metric needs users, while a webhook may send requests of its own with the header.
func (g Gate) AskedAfter(count Step, switched bool) bool {
	if count.Splits() {
		return count.Amount > 0 || g.Kind == report.Webhook
	}
	return switched
}

// GateRuns lists the steps at which the plan foresees each gate.
func (p *Plan) GateRuns() (runs []report.Gate) {
	for _, layer := range p.Layers {
		counted := map[*Workload]Step{}
		add := func(step string, workloads []*Workload) {
			for _, g := range layer.Gates {
				watched := lists.Filter(workloads, func(w *Workload) bool {
					if step == Everything.String() {
						return g.Watches(w) && !g.Compares()
					}
					return g.Watches(w) && counted[w].Counts() && g.AskedAfter(counted[w], w.Unswitched == nil)
				})
				if watched != nil {
					entry := g.Entry(p.NameOf(layer), step)
					entry.Note = report.Some(lists.Map(watched, func(w *Workload) string { return w.Key().String() }))
					runs = append(runs, entry)
				}
			}
		}
		for _, stage := range layer.Stages {
			for _, move := range lists.Filter(stage.Moves, func(m Move) bool { return m.Step.Counts() }) {
				counted[move.Workload] = move.Step
			}
			add(stage.Name, lists.Map(stage.Moves, func(m Move) *Workload { return m.Workload }))
		}
		add(Everything.String(), layer.Workloads)
	}
	return runs
}

// gateWarnings names the gates that a changed release passes unjudged.
func (p *Plan) gateWarnings(in Input) (warnings []string) {
	runs := p.GateRuns()
	for _, g := range in.Gates {
		if p.Changed && !slices.ContainsFunc(runs, func(run report.Gate) bool { return run.Name == g.Name }) {
			warnings = append(warnings, fmt.Sprintf("gate %s is not asked, as no step makes the pods that the gate is about", g.Name))
		}
	}
	return warnings
}
