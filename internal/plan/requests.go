package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// maxComparisons is the most requests by which one workload is compared.
const maxComparisons = 10

// Request is a GET for a new pod: a check, or else a comparison with old pods. A pause stores
// the comparisons: add fields, but never change one.
type Request struct {
	Path string `json:"path"`
	// Host is the Service's name, unless Routed is set: then it is a route's.
	Host   string `json:"host"`
	Routed bool   `json:"routed,omitempty"`
	New    Port   `json:"new"`
	Old    Port   `json:"old"`
	// Promised is set if a route of the new chart names the path, so that a new 404 is an error.
	Promised bool `json:"promised,omitempty"`
	// Baseline is what the old pods answered, if the verdict has been put off until after the post hooks.
	Baseline report.Answers `json:"baseline,omitempty"`

	Check *Check `json:"-"`
}

// ID tells a workload's comparisons apart.
func (r Request) ID() string { return fmt.Sprintf("%s:%d%s", r.Host, r.New.Number, r.Path) }

// Entry gives the request as a report has it before it is sent.
func (r Request) Entry(workload manifest.Key, layer, step string) report.Request {
	entry := report.Request{
		Kind: report.Comparison, Resource: workload.String(), Layer: layer, Step: step, Result: report.Planned,
		Path: r.Path, Host: r.Host, Port: r.New.Number, Scheme: r.New.Scheme(),
	}
	if r.Check != nil {
		entry.Kind, entry.Expected = report.Check, r.Check.expected()
	}
	return entry
}

// Requests returns those that are sent at the workload's steps.
func (w *Workload) Requests() []Request {
	return slices.Concat(lists.Filter(w.Comparisons, func(r Request) bool { return r.Baseline == nil }), w.Checks)
}

// planRequests gives each workload its checks, and each stepped one its comparisons.
func (p *Plan) planRequests(in Input, workloads []*Workload) (err error) {
	if p.Checked, err = planChecks(in, p.around); err != nil {
		return err
	}
	for _, w := range workloads {
		checked, _ := lists.Find(p.Checked, func(c Checked) bool { return c.Key() == w.Key() })
		w.Checks = checked.Checks
		if w.Stepped() && w.Decided == nil && !w.NoCompare && !in.NoCompare {
			w.Compared = true
			p.Warnings = append(p.Warnings, w.planComparisons(p.around)...)
		}
	}
	return nil
}

func (p *Plan) sendsRequests(workloads []*Workload) bool {
	return p.Checked != nil || slices.ContainsFunc(workloads, func(w *Workload) bool { return w.Comparisons != nil })
}

// planComparisons asks for "/" on each port, then for the paths of the routes, and last for those again under their other hosts.
func (w *Workload) planComparisons(around relatedObjects) (warnings []string) {
	var roots, paths []Request
	for _, p := range around.servedPorts(w.Services, w.Next.Spec.Template.Spec) {
		old, speaks := around.before(p, w.Fleet.Spec.Template.Spec)
		if !speaks {
			continue
		}
		root := p.request("/")
		root.Old = old
		roots = append(roots, root)
		for _, r := range p.routes {
			paths = append(paths, Request{Path: r.Path, Host: cmp.Or(r.Host, p.service.Name), Routed: r.Host != "", New: p.Port, Old: old, Promised: r.own})
		}
	}
	distinct := lists.Unique(slices.Concat(roots, paths), func(r Request) string { return fmt.Sprint(r.New.Number, r.Path) })
	all := lists.Unique(slices.Concat(distinct, lists.Filter(paths, func(r Request) bool { return r.Routed })), Request.ID)
	w.Comparisons = all[:min(len(all), maxComparisons)]
	switch n := len(distinct); {
	case n == 0:
		w.Uncompared = "no Service leads to a port on which its old and new pods are known to answer HTTP"
	case n > maxComparisons:
		return []string{fmt.Sprintf("%s is compared on only %d of its %d paths; name any other that matters with --check", w.Key(), maxComparisons, n)}
	}
	return nil
}

// before returns the port on which the old pods serve what the new ones will serve on p.
func (s relatedObjects) before(p servedPort, old corev1.PodSpec) (_ Port, speaksHTTP bool) {
	spec := p.spec
	if live, exists := lists.Find(s.liveServices, func(live *corev1.Service) bool { return ServiceKey(live) == ServiceKey(p.service) }); exists {
		same, found := lists.Find(live.Spec.Ports, func(q corev1.ServicePort) bool { return q.Port == spec.Port })
		if !found {
			same, found = lists.Find(live.Spec.Ports, func(q corev1.ServicePort) bool { return q.Name == spec.Name })
		}
		if spec = same; !found {
			return Port{}, false
		}
	}
	was, speaks := s.servedPort(p.service, spec, old)
	return was.Port, speaks
}

// request asks the port for a path, under the host by which users would.
func (p servedPort) request(path string) Request {
	best := p.routeFor(path)
	for _, r := range p.routes {
		best.Host = cmp.Or(best.Host, r.Host)
	}
	return Request{Path: path, Host: cmp.Or(best.Host, p.service.Name), Routed: best.Host != "", New: p.Port}
}

// migration fits the name, the image or the command of a hook that changes a database's schema.
var migration = regexp.MustCompile(`(?i)migrat|schema|flyway|liquibase|alembic|dbmate|\bdb[-_: ]?(up|sync|init|setup)`)

// AwaitedHook returns one of the hooks that may be the workload's migration: by its words, or as it runs the workload's image.
func (w *Workload) AwaitedHook(hooks []manifest.Hook) (manifest.Hook, bool) {
	images := lists.Map(w.Next.Spec.Template.Spec.Containers, func(c corev1.Container) string { return c.Image })
	return lists.Find(hooks, func(hook manifest.Hook) bool {
		template := hook.Template()
		return template != nil && slices.ContainsFunc(template.Spec.Containers, func(c corev1.Container) bool {
			return slices.Contains(images, c.Image) || migration.MatchString(fmt.Sprint(hook.GetName(), " ", c.Image, c.Command, c.Args))
		})
	})
}

// RequestRuns lists the requests that the plan foresees at each step, and the workloads that cannot be compared.
func (p *Plan) RequestRuns() (runs []report.Request) {
	for _, layer := range p.Layers {
		for _, w := range layer.Movers() {
			if w.Uncompared != "" {
				runs = append(runs, w.UncomparedEntry(p.NameOf(layer)))
			}
		}
		for _, stage := range layer.Stages {
			for _, move := range lists.Filter(stage.Moves, func(m Move) bool { return !m.Step.Pauses() }) {
				for _, r := range move.Workload.Requests() {
					runs = append(runs, r.Entry(move.Workload.Key(), p.NameOf(layer), stage.Name))
				}
			}
		}
	}
	for _, checked := range p.Checked {
		for _, r := range checked.Checks {
			runs = append(runs, r.Entry(checked.Key(), "", report.FinalStep))
		}
	}
	return runs
}

// UncomparedEntry tells a report why the workload gets no comparison.
func (w *Workload) UncomparedEntry(layer string) report.Request {
	return report.Request{Kind: report.Comparison, Resource: w.Key().String(), Layer: layer, Step: w.Steps[0].String(), Result: report.Skip, Note: w.Uncompared}
}
