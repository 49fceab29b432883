package settings

import (
	"errors"
	"fmt"
	"math"
	"net/textproto"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const (
	maxGates        = 20
	maxFailureLimit = 100
	defaultInterval = 10 * time.Second
)

// gate is one as it is written. With no match, it watches every workload.
type gate struct {
	plan.Gate

	where string
	match *match
}

// Gates returns the gates, each with the workloads that it matches among the resources. One
// that matches none is an error: a slip of the pen must not turn a check off.
func (s Settings) Gates(resources []manifest.Resource) ([]plan.Gate, error) {
	var gates []plan.Gate
	for _, g := range s.gates {
		if g.match != nil {
			g.Workloads = manifest.Keys(lists.Filter(resources, func(r manifest.Resource) bool { return r.Key().IsWorkload() && g.match.matches(r) }))
		}
		if g.match != nil && len(g.Workloads) == 0 {
			return nil, report.Errorf(report.InvalidInput, "the match of gate %s, at %s, fits no Deployment, StatefulSet or DaemonSet", g.Name, g.where).
				Try("correct it; `plan` lists the chart's resources")
		}
		gates = append(gates, g.Gate)
	}
	return gates, nil
}

func (s Settings) hasGate(name string) bool {
	return slices.ContainsFunc(s.gates, func(g gate) bool { return g.Name == name })
}

func (s *Settings) readGates(file string, list *yaml.Node) error {
	if list.Kind != yaml.SequenceNode || len(list.Content) > maxGates {
		return at(list, "gates must be a list of at most %d, whose items have a name and prometheus or webhook", maxGates)
	}
	for _, item := range list.Content {
		g := gate{where: fmt.Sprintf("line %d of %s", item.Line, file), Gate: plan.Gate{Interval: defaultInterval}}
		if err := g.read(item); err != nil {
			return err
		}
		if s.hasGate(g.Name) {
			return at(item, "there are two gates named %s", g.Name)
		}
		s.gates = append(s.gates, g)
	}
	return nil
}

func (g *gate) read(item *yaml.Node) error {
	kind := func(kind report.GateKind, own readers) func(*yaml.Node) error {
		return func(node *yaml.Node) error {
			if g.Kind != "" {
				return at(item, "a gate has either prometheus or webhook; make two gates")
			}
			if node.Kind == yaml.ScalarNode {
				return at(node, "%s must have keys of its own, as in {url: ADDRESS}", kind)
			}
			g.Kind = kind
			own["url"], own["service"], own["headers"] = scalar("url", &g.URL, parseURL), scalar("service", &g.Service, parseService), headers(&g.Headers)
			return readKeys(node, own)
		}
	}
	err := readKeys(item, readers{
		"name":         scalar("name", &g.Name, parseGateName),
		"interval":     scalar("interval", &g.Interval, parseInterval),
		"timeout":      scalar("timeout", &g.Timeout, plan.ParseTimeout),
		"failureLimit": scalar("failureLimit", &g.FailureLimit, parseFailureLimit),
		"warnOnly":     boolean("warnOnly", &g.WarnOnly),
		"match": func(node *yaml.Node) error {
			g.match = &match{}
			return g.match.read(node)
		},
		"webhook": kind(report.Webhook, readers{}),
		"prometheus": kind(report.Prometheus, readers{
			"query": scalar("query", &g.Query, parseQuery), "min": scalar("min", &g.Min, parseBound), "max": scalar("max", &g.Max, parseBound),
		}),
	})
	switch {
	case err != nil:
		return err
	case g.Name == "" || g.Kind == "":
		return at(item, "a gate needs a name, and prometheus or webhook")
	case (g.URL == "") == (g.Service == nil):
		return at(item, "gate %s needs either url or service", g.Name)
	case g.Service != nil && g.Headers["Authorization"] != "":
		return at(item, "gate %s cannot send Authorization to a service, as the API server takes that header for itself; use url", g.Name)
	case g.Kind == report.Prometheus && (g.Query == "" || g.Min == nil && g.Max == nil):
		return at(item, "gate %s needs a query, and min, max or both", g.Name)
	case g.Min != nil && g.Max != nil && *g.Min > *g.Max:
		return at(item, "nothing can pass gate %s, as its min is above its max", g.Name)
	}
	return nil
}

// headers never quotes a value, which may be a secret that was put there by mistake.
func headers(target *plan.Headers) func(*yaml.Node) error {
	return func(mapping *yaml.Node) error {
		*target = plan.Headers{}
		return eachEntry(mapping, nil, func(name string, value *yaml.Node) error {
			switch {
			case !httpguts.ValidHeaderFieldName(name):
				return at(value, "a header's name has only letters, digits and hyphens")
			case !plan.Variable.MatchString(value.Value):
				return at(value, "header %s must come from the environment, so that a pause does not store it; write something like \"Bearer $TOKEN\"", name)
			}
			(*target)[textproto.CanonicalMIMEHeaderKey(name)] = strings.TrimSpace(value.Value)
			return nil
		})
	}
}

func parseFailureLimit(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > maxFailureLimit {
		return 0, fmt.Errorf("use a whole number from 0 to %d", maxFailureLimit)
	}
	return n, nil
}

var gateName = regexp.MustCompile(`^[\pL\d][\pL\d_. -]{0,62}$`)

func parseGateName(text string) (string, error) {
	if !gateName.MatchString(text) {
		return "", errors.New("use at most 63 letters, digits, spaces, dots, hyphens and underscores")
	}
	return text, nil
}

func parseInterval(text string) (time.Duration, error) {
	d, err := plan.ParseDuration(text)
	if err == nil && d < time.Second {
		return 0, errors.New("use at least 1s")
	}
	return d, err
}

func parseURL(text string) (string, error) {
	u, err := url.Parse(text)
	switch {
	case plan.Variable.MatchString(text):
		return "", errors.New("only headers can have variables; write the address out")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return "", errors.New("use an address that begins with http:// or https://")
	case u.User != nil:
		return "", errors.New("a pause would store the login in it; use a header")
	}
	return text, nil
}

var serviceAddress = regexp.MustCompile(`^(?i:(https?)://)?(?:([a-zA-Z\d-]+)/)?([a-zA-Z\d-]+):([a-zA-Z\d-]+)((?:/[\w~-][\w.~-]*)*)/?$`)

func parseService(text string) (*plan.ServiceAddress, error) {
	parts := serviceAddress.FindStringSubmatch(text)
	if parts == nil {
		return nil, errors.New("use namespace/name:port, such as monitoring/prometheus:9090")
	}
	lower := strings.ToLower
	return &plan.ServiceAddress{TLS: lower(parts[1]) == "https", Namespace: lower(parts[2]), Name: lower(parts[3]), Port: lower(parts[4]), Path: parts[5]}, nil
}

var (
	equalsPods = regexp.MustCompile(`(?i)=\s*["'\x60]\$\{?(new|old)_pods`)
	template   = regexp.MustCompile(`\{\{[\w. ]+}}`)
)

// parseQuery takes an unknown variable in upper case for a slip. Others, such as $1, are PromQL's own.
func parseQuery(text string) (string, error) {
	// Either would fit no series, which a query can turn into a pass.
	if equalsPods.MatchString(text) {
		return "", errors.New(`a list of pods is a regular expression; write pod=~"$NEW_PODS", with the ~`)
	} else if match := template.FindString(text); match != "" {
		return "", fmt.Errorf("%s is not filled in; use $%s", match, strings.Join(plan.QueryVariables, ", $"))
	}
	for _, match := range plan.Variable.FindAllString(text, -1) {
		if name := plan.VariableName(match); name == strings.ToUpper(name) && !slices.Contains(plan.QueryVariables, name) {
			return "", fmt.Errorf("there is no variable %s; use $%s", match, strings.Join(plan.QueryVariables, ", $"))
		}
	}
	return text, nil
}

func parseBound(text string) (*float64, error) {
	bound, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(bound) || math.IsInf(bound, 0) {
		return nil, errors.New("use a number, such as 0.01")
	}
	return &bound, nil
}
