package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// DefaultDrain is how long a gateway gets to act on a change to a route that it has accepted. Traefik takes up to 2 s.
const DefaultDrain = 5 * time.Second

// Split says where a workload's traffic steps divide its requests between the old pods and the new.
// The journal and a pause store it: add fields, but never change one.
type Split struct {
	Workload manifest.Key `json:"workload"`
	// Routes lists the release's HTTPRoutes that lead to the workload, even those that are to be dropped, and Services those by which they do.
	Routes   []manifest.Key `json:"routes"`
	Services []manifest.Key `json:"services"`
	// Header is set if a request can ask for the new pods.
	Header bool `json:"header,omitempty"`
	// Drain is how long requests may follow a route's earlier rules, once the gateway has accepted the next.
	Drain time.Duration `json:"drain"`
}

// Splits returns those of the workloads that have traffic steps.
func (p *Plan) Splits() (splits []Split) {
	for _, w := range p.Workloads() {
		if w.Split != nil {
			splits = append(splits, *w.Split)
		}
	}
	return splits
}

// SplitsRoute reports whether an object is a route that some workload's steps split.
func (p *Plan) SplitsRoute(key manifest.Key) bool {
	return key.Is(manifest.HTTPRoute) && slices.ContainsFunc(p.Splits(), func(s Split) bool { return slices.Contains(s.Routes, key) })
}

// OldPorts returns a Service's ports, but for those that only the new pods are known to have.
func (w *Workload) OldPorts(service *corev1.Service) []corev1.ServicePort {
	old, next := w.Fleet.Spec.Template.Spec, w.Next.Spec.Template.Spec
	return lists.Filter(service.Spec.Ports, func(port corev1.ServicePort) bool {
		target := TargetPort(port, old)
		return target != 0 && (declares(old, target) || !declares(next, target) || ports(old) == nil)
	})
}

// SplitServices returns the next form of the Services by which routes lead to the workload.
func (w *Workload) SplitServices() []*corev1.Service {
	return lists.Filter(w.Services, func(s *corev1.Service) bool { return slices.Contains(w.Split.Services, ServiceKey(s)) })
}

// planSplits refuses all workloads at once that can take no traffic step.
func planSplits(workloads []*Workload, in Input, around relatedObjects) error {
	var refusals []*report.Cause
	for _, w := range workloads {
		if err := w.planSplit(in, around); err != nil {
			refusals = append(refusals, report.CauseOf(err, report.InvalidInput))
		}
	}
	if refusals == nil {
		return nil
	}
	refusals[0].Also = refusals[1:]
	return refusals[0]
}

// planSplit finds the routes of a workload with traffic steps.
func (w *Workload) planSplit(in Input, around relatedObjects) (err error) {
	if w.Decided != nil || !w.Stepped() || !slices.ContainsFunc(w.Steps, Step.Splits) {
		return nil
	}
	split := &Split{Workload: w.Key(), Header: slices.Contains(w.Steps, Step{Kind: Traffic})}
	// A Service that only the new pods can be behind has nothing to divide.
	own := lists.Map(lists.Filter(w.Services, func(s *corev1.Service) bool {
		return slices.Contains(w.Switches, ServiceKey(s)) || matches(s, w.Fleet.Workload) && w.OldPorts(s) != nil
	}), ServiceKey)
	for _, route := range lists.Filter(slices.Concat(Resources(in.Changes), in.Dropped), func(r manifest.Resource) bool { return r.Key().Is(manifest.HTTPRoute) }) {
		backends := manifest.RoutedServices(route.Unstructured)
		if !slices.ContainsFunc(own, func(service manifest.Key) bool { return slices.Contains(backends, service) }) {
			continue
		}
		drain := DefaultDrain
		if err := manifest.Annotated(route, manifest.DrainAnnotation, &drain, parseDrain); err != nil {
			return report.CauseOf(err, report.InvalidInput).Try("correct the annotation, or override it with --config")
		}
		split.Routes, split.Drain = append(split.Routes, route.Key()), max(split.Drain, drain)
		split.Services = lists.Filter(own, func(service manifest.Key) bool {
			return slices.Contains(backends, service) || slices.Contains(split.Services, service)
		})
	}
	if !slices.ContainsFunc(in.Changes, func(c Change) bool { return slices.Contains(split.Routes, c.Key()) }) {
		return w.CannotSplit("no HTTPRoute of the release leads to its old and new pods")
	}
	w.Split = split
	for _, service := range w.SplitServices() {
		err = cmp.Or(err, w.sharesService(service, around))
	}
	return err
}

// sharesService refuses a Service with other pods than the workload's, as its copies would leave those out.
func (w *Workload) sharesService(service *corev1.Service, around relatedObjects) error {
	for _, o := range around.objects {
		for _, other := range manifest.Workloads([]manifest.Resource{{Unstructured: o}}) {
			if other.Key() != w.Key() && selects(service, other) {
				return w.CannotSplit("%s also leads to %s, which would get none of the routes' requests", ServiceKey(service), other.Key())
			}
		}
	}
	return nil
}

// CannotSplit is the refusal of a workload's traffic steps.
func (w *Workload) CannotSplit(format string, args ...any) error {
	cause := report.Errorf(report.InvalidInput, "%s cannot take a traffic step: %s", w.Key(), fmt.Sprintf(format, args...))
	cause.Resource, cause.Source = w.Key().String(), w.Source
	return cause.Try("step it by pod counts; the annotation %s, in the chart or with --config, gives one workload its own steps", manifest.StepsAnnotation)
}

func parseDrain(text string) (time.Duration, error) {
	drain, err := ParseDuration(text)
	if drain > time.Hour {
		return 0, errors.New("use at most 1h")
	}
	return drain, err
}

// splitWarnings says which requests a traffic step has no say in.
func (p *Plan) splitWarnings() []string {
	return lists.Map(p.Splits(), func(s Split) string {
		return fmt.Sprintf("the traffic steps of %s weigh only the requests that pass %s; callers inside the cluster, and any other route or Ingress, "+
			"use %s and reach a new pod as often as an old one", s.Workload, report.Some(lists.Map(s.Routes, manifest.Key.String)), report.Some(lists.Map(s.Services, manifest.Key.String)))
	})
}
