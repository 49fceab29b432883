package traffic

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// gateway has the fields of a Gateway that say where it answers.
type gateway struct {
	Spec struct {
		Listeners []listener `json:"listeners"`
	} `json:"spec"`
	Status struct {
		Addresses []struct {
			Value string `json:"value"`
		} `json:"addresses"`
	} `json:"status"`
}

type listener struct {
	Name     string `json:"name"`
	Hostname string `json:"hostname"`
	Protocol string `json:"protocol"`
	Port     int32  `json:"port"`
}

// curl returns a command line that reaches the new pods through one of the routes, or "".
func (s *split) curl(ctx context.Context, revision string) string {
	d, _ := s.division(ctx)
	routes, _ := s.routesWhere(ctx, d.divides)
	if routes == nil {
		return ""
	}
	parent, g := gatewayOf(ctx, s.Cluster, routes[0])
	return d.curlLine(routes[0], parent, g, revision)
}

// curlLine is for the simplest request that one of a route's divided rules matches. The Gateway is empty if it is not known.
func (d division) curlLine(route *unstructured.Unstructured, parent parentRef, g gateway, revision string) string {
	address, match := addressOf(attachmentOf(route).Spec.Hostnames, parent, g), d.simplestMatch(route)
	words := []string{"curl", "-H", quoted(Header + ": " + revision)}
	for _, header := range parts(match, "headers") {
		words = append(words, "-H", quoted(text(header, "name")+": "+example(header, "VALUE")))
	}
	if method := text(match, "method"); method != "" && method != "GET" {
		words = append(words, "-X", quoted(method))
	}
	query := url.Values{}
	for _, parameter := range parts(match, "queryParams") {
		query.Add(text(parameter, "name"), example(parameter, "VALUE"))
	}
	path, _ := match["path"].(part)
	address.Path, address.RawQuery = cmp.Or(example(path, "/PATH"), "/"), query.Encode()
	return strings.Join(append(words, quoted(address.String())), " ")
}

// example returns the value that a part of a match asks for, or a placeholder for a regular expression.
func example(condition part, placeholder string) string {
	if text(condition, "type") == regularExpression {
		return placeholder
	}
	return text(condition, "value")
}

const regularExpression = "RegularExpression"

// simplestMatch avoids regular expressions, and then the rules with other backends, whose header may be another workload's.
func (d division) simplestMatch(route *unstructured.Unstructured) (simplest part) {
	least := math.MaxInt
	spec, _ := route.Object["spec"].(part)
	for _, rule := range parts(spec, "rules") {
		backends, divided := d.joined(route, parts(rule, "backendRefs"))
		for _, match := range parts(rule, "matches") {
			effort := 1000*strings.Count(fmt.Sprint(match), regularExpression) + 10*len(backends) + len(match)
			if divided && !asksForHeader(rule) && effort < least {
				simplest, least = match, effort
			}
		}
	}
	return simplest
}

// addressOf guesses at HTTPS for a Gateway that is not known. HOST stands for a name that only the user knows.
func addressOf(hostnames []string, parent parentRef, g gateway) url.URL {
	exact := func(name string) bool { return name != "" && !strings.HasPrefix(name, "*") }
	host := cmp.Or(slices.Concat(lists.Filter(hostnames, exact), hostnames)...)
	fitting := lists.Filter(g.Spec.Listeners, func(l listener) bool {
		named := host == "" || strings.HasSuffix(host, strings.TrimPrefix(l.Hostname, "*")) || strings.HasSuffix(l.Hostname, strings.TrimPrefix(host, "*"))
		return named && strings.HasPrefix(l.Protocol, "HTTP") && cmp.Or(parent.SectionName, l.Name) == l.Name && cmp.Or(parent.Port, l.Port) == l.Port
	})
	secure := lists.Filter(fitting, func(l listener) bool { return l.Protocol == "HTTPS" })
	chosen := slices.Concat(secure, fitting, []listener{{Protocol: "HTTPS", Port: 443}})[0]
	if host == "" || !exact(host) && exact(chosen.Hostname) {
		host = chosen.Hostname
	}
	if host == "" && len(g.Status.Addresses) > 0 {
		host = g.Status.Addresses[0].Value
	}
	address := url.URL{Scheme: strings.ToLower(chosen.Protocol)}
	address.Host = net.JoinHostPort(strings.Replace(cmp.Or(host, "*"), "*", "HOST", 1), strconv.Itoa(int(chosen.Port)))
	address.Host = strings.TrimSuffix(address.Host, map[string]string{"http": ":80", "https": ":443"}[address.Scheme])
	return address
}

// quoted makes a text one word for a shell.
func quoted(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
