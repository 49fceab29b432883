package plan

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Limits on checks.
const (
	MaxChecks    = 20
	maxCheckPath = 2000
)

// Check is the user's claim about the answer to a GET. A pause stores it: add fields, but never change one.
type Check struct {
	// Path may have a query.
	Path string `json:"path"`
	// Workload is a glob in lower case, for a name or for kind/name. Port is a name or a number, a Service's or else a
	// container's. The plan works out those of these four that are "".
	Workload string `json:"workload,omitempty"`
	Port     string `json:"port,omitempty"`
	Scheme   string `json:"scheme,omitempty"`
	Host     string `json:"host,omitempty"`

	Headers Headers `json:"headers,omitempty"`
	// Status is 0 for any of 2xx. Text must be in the body.
	Status int    `json:"status,omitempty"`
	Text   string `json:"text,omitempty"`
}

// ParseCheckPath reads the path of a check, and returns it as it is sent.
func ParseCheckPath(text string) (string, error) {
	u, err := url.ParseRequestURI(text)
	switch {
	case len(text) > maxCheckPath:
		return "", fmt.Errorf("use at most %d characters", maxCheckPath)
	case err != nil || !strings.HasPrefix(text, "/") || strings.ContainsAny(text, "# "):
		return "", errors.New("use a path such as /cart or /search?q=a, with no host, space or #")
	case slices.Contains(strings.Split(u.Path, "/"), ".."):
		return "", errors.New(`write the path without ".."`) // in the API server's proxy it would lead out of the pod
	}
	return u.RequestURI(), nil
}

// Accepts reports whether the status is as claimed.
func (c Check) Accepts(status int) bool {
	return status == c.Status && status != 0 || c.Status == 0 && status/100 == 2
}

func (c Check) expected() string {
	text := "2xx"
	if c.Status != 0 {
		text = strconv.Itoa(c.Status)
	}
	if c.Text != "" {
		text += fmt.Sprintf(" with %q", c.Text)
	}
	return text
}

// Checked is a workload with its checks. It need not get new pods.
type Checked struct {
	manifest.Resource

	Checks []Request
}

// candidate is a workload that a check may be for.
type candidate struct {
	Change

	pod      corev1.PodSpec
	services []*corev1.Service
	served   []servedPort
}

// planChecks gives each check its workloads. One that has none is an error: a slip of the pen must not turn a check off.
func planChecks(in Input, around relatedObjects) (checked []Checked, _ error) {
	if len(in.Checks) > MaxChecks {
		return nil, report.Errorf(report.InvalidInput, "there are %d checks, and at most %d are allowed", len(in.Checks), MaxChecks).Try("move the others into a `helm test`")
	}
	var all []candidate
	for _, change := range lists.Filter(in.Changes, func(c Change) bool { return c.Key().IsWorkload() && len(in.Checks) > 0 }) {
		w, err := manifest.As[manifest.Workload](cmp.Or(change.After, change.Unstructured))
		if err != nil {
			return nil, err
		}
		c := candidate{Change: change, pod: w.Spec.Template.Spec, services: around.servicesOf(w, nil)}
		c.served = around.servedPorts(c.services, c.pod)
		all = append(all, c)
	}
	requests := map[manifest.Key][]Request{}
	for _, check := range lists.Unique(in.Checks, func(c Check) string { return fmt.Sprintf("%#v", c) }) {
		chosen, err := check.choose(all)
		if err != nil {
			return nil, err
		}
		for _, c := range chosen {
			request, found := check.requestTo(c)
			if !found {
				return nil, report.Errorf(report.InvalidInput, "the check of %s finds no port of %s to ask", check.Path, c.Key()).
					Try("give it the name or the number of one as its port, under checks in the settings")
			}
			requests[c.Key()] = append(requests[c.Key()], request)
		}
	}
	for _, c := range all {
		if requests[c.Key()] != nil {
			checked = append(checked, Checked{c.Resource, requests[c.Key()]})
		}
	}
	return checked, nil
}

// choose returns the workloads that the check names, or else the one that is meant: the only
// one that answers HTTP, or the one to which the routes send the path.
func (c Check) choose(all []candidate) ([]candidate, error) {
	names := func(some []candidate) string {
		return cmp.Or(report.Some(lists.Map(some, func(c candidate) string { return c.Key().String() })), "none")
	}
	if c.Workload != "" {
		named := lists.Filter(all, func(w candidate) bool {
			byName, _ := path.Match(c.Workload, w.GetName())
			byKey, _ := path.Match(c.Workload, strings.ToLower(w.Key().String()))
			return byName || byKey
		})
		if named == nil {
			return nil, report.Errorf(report.InvalidInput, "the check of %s is for the workload %s, and the chart has %s", c.Path, c.Workload, names(all)).Try("in the settings, give that check one of those as its `workload`")
		}
		return named, nil
	}
	meant := lists.Filter(all, func(w candidate) bool {
		_, found := c.requestTo(w)
		return found
	})
	if meant == nil && c.Port != "" {
		return nil, report.Errorf(report.InvalidInput, "the check of %s is for the port %s, which no Service or container of %s has", c.Path, c.Port, names(all)).
			Try("correct its port, or give the number")
	}
	if served := lists.Filter(meant, func(w candidate) bool { return w.served != nil }); served != nil {
		meant = served
	}
	longest := 0
	for _, w := range meant {
		longest = max(longest, w.routed(c.Path))
	}
	meant = lists.Filter(meant, func(w candidate) bool { return w.routed(c.Path) == longest })
	if len(meant) != 1 {
		return nil, report.Errorf(report.InvalidInput, "it is not clear which workload the check of %s is for; of those that are known to answer HTTP, the chart has %s", c.Path, names(meant)).
			Try("give it a workload, and a port if need be, under checks in a file for --config")
	}
	return meant, nil
}

// routed returns the length of the longest path under which a route sends a request to the workload, or 0.
func (c candidate) routed(request string) (longest int) {
	for _, p := range c.served {
		longest = max(longest, len(p.routeFor(request).Path))
	}
	return longest
}

// routeFor returns the route whose path is the longest that a request's begins with, or the zero value.
func (p servedPort) routeFor(request string) (best route) {
	request, _, _ = strings.Cut(request, "?")
	for _, r := range p.routes {
		if strings.HasPrefix(request+"/", strings.TrimSuffix(r.Path, "/")+"/") && len(r.Path) > len(best.Path) {
			best = r
		}
	}
	return best
}

// requestTo works out what the check leaves open. With no Service, it takes the port of a probe.
func (c Check) requestTo(w candidate) (_ Request, found bool) {
	r := Request{Path: c.Path, Host: w.GetName()}
	served := w.served
	if c.Port != "" {
		r.New.Number = w.portNamed(c.Port)
		r.New.TLS = probedProtocol(w.pod, r.New.Number) == "https"
		served = lists.Filter(served, func(p servedPort) bool { return p.Number == r.New.Number })
	} else if probed := probedPorts(w.pod); probed != nil {
		r.New = probed[0]
	}
	if served != nil {
		r = slices.MaxFunc(served, func(a, b servedPort) int { return len(a.routeFor(c.Path).Path) - len(b.routeFor(c.Path).Path) }).request(c.Path)
	}
	r.Host, r.Check = cmp.Or(c.Host, r.Host), &c
	r.New.TLS = cmp.Or(c.Scheme, r.New.Scheme()) == "https"
	return r, r.New.Number != 0
}

// portNamed returns the pod's port for a name or a number, or 0.
func (c candidate) portNamed(name string) int32 {
	for _, service := range c.services {
		if p, found := lists.Find(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == name || strconv.Itoa(int(p.Port)) == name }); found {
			return TargetPort(p, c.pod)
		}
	}
	declared, _ := lists.Find(ports(c.pod), func(p corev1.ContainerPort) bool { return p.Name == name })
	number, _ := strconv.ParseUint(name, 10, 16)
	return cmp.Or(declared.ContainerPort, int32(number))
}
