package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// queryTime is how long one query may take.
const queryTime = 30 * time.Second

// query asks Prometheus for the values now, by its own clock.
func (g *Gate) query(ctx context.Context, s Subject) reading {
	ctx, cancel := context.WithTimeout(ctx, queryTime)
	defer cancel()
	e, query := &exchange{server: g.server}, expand(g.Query, s)
	client, err := api.NewClient(api.Config{Address: e.address, Client: e.client()})
	if err != nil {
		return e.unreached(err)
	}
	value, warnings, _, err := prometheus.NewAPI(client).Query(ctx, query, time.Time{})
	for _, warning := range warnings {
		g.report.Warn("Prometheus warns of gate %s: %s", g.Name, warning)
	}

	var r reading
	switch refusal, _ := errors.AsType[*prometheus.Error](err); {
	case err == nil:
		r = judge(g.Gate, value)
	case e.status == http.StatusUnauthorized || e.status == http.StatusForbidden:
		return e.denied()
	case len(e.body) == maxAnswer:
		r = reading{reason: report.BadQuery, final: true, text: "the answer is over 4 MiB; use sum or max to get fewer series"}
	case refusal != nil && (refusal.Type == prometheus.ErrBadData || refusal.Type == prometheus.ErrExec):
		// One that parses may fail only for now, as when a restart has doubled a series.
		r = reading{reason: report.BadQuery, final: refusal.Type == prometheus.ErrBadData, text: "Prometheus refuses the query: " + refusal.Msg}
	case e.status == http.StatusOK || e.status == http.StatusNotFound:
		text := fmt.Sprintf("%s answered %s, but not as Prometheus does", e.name, e.statusLine())
		return reading{reason: report.Unreachable, misled: true, text: text, detail: e.detail()}
	default:
		return e.unreached(err)
	}
	r.detail = report.Head(query, maxDetail)
	return r
}

var (
	quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\x60[^\x60]*\x60`)
	// span fits a range, and a subquery's if it has the colon.
	span = regexp.MustCompile(`\[\s*(\w+)\s*(:[^]]*)?]`)
)

// lookBack returns how far back a query reads: its longest range, within its longest subquery.
func lookBack(query string) time.Duration {
	longest := map[bool]time.Duration{}
	for _, match := range span.FindAllStringSubmatch(quoted.ReplaceAllString(query, ""), -1) {
		d, _ := model.ParseDuration(match[1]) // Prometheus refuses what is none
		longest[match[2] != ""] = max(longest[match[2] != ""], time.Duration(d))
	}
	return longest[false] + longest[true]
}

// expand fills in a query's variables.
func expand(query string, s Subject) string {
	values := map[string]string{
		plan.NewPodsVariable: pattern(s.NewPods), plan.OldPodsVariable: pattern(s.OldPods),
		plan.NamespaceVariable: s.Namespace, plan.ReleaseVariable: s.Release,
	}
	return plan.Variable.ReplaceAllStringFunc(query, func(match string) string {
		return cmp.Or(values[strings.ToUpper(plan.VariableName(match))], match)
	})
}

// pattern fits just the pods' names, in any of PromQL's quotes. It is never empty, which would
// fit each series that lacks the label.
func pattern(pods []Pod) string {
	names := lists.Map(pods, func(pod Pod) string { return strings.ReplaceAll(pod.Name, ".", "[.]") })
	return cmp.Or(strings.Join(names, "|"), "NO-POD")
}

// judge only decides. Every series must be a number within the bounds.
func judge(g plan.Gate, value model.Value) reading {
	samples, isVector := value.(model.Vector)
	if scalar, is := value.(*model.Scalar); is {
		samples, isVector = model.Vector{{Value: scalar.Value}}, true
	}
	if value != nil && !isVector || slices.ContainsFunc(samples, func(s *model.Sample) bool { return s == nil || s.Histogram != nil }) {
		return reading{reason: report.BadQuery, final: true, text: "the query must give one number for each series, as rate or histogram_quantile does"}
	}
	if len(samples) == 0 {
		return reading{reason: report.NoData, text: "the query gives no data"}
	}

	// excess is how far a sample is beyond the nearer bound.
	excess := func(s *model.Sample) float64 {
		beyond := math.Inf(-1)
		if g.Min != nil {
			beyond = *g.Min - float64(s.Value)
		}
		if g.Max != nil {
			beyond = max(beyond, float64(s.Value)-*g.Max)
		}
		return beyond
	}
	of := func(s *model.Sample) string {
		if len(samples) == 1 {
			return ""
		}
		return " for " + s.Metric.String()
	}
	// To cmp.Compare, NaN is below every number.
	worst := slices.MaxFunc(samples, func(a, b *model.Sample) int { return cmp.Compare(excess(a), excess(b)) })
	r := reading{value: new(float64(worst.Value))}
	if excess(worst) > 0 {
		r.reason, r.final = report.OutOfRange, true
		r.text = fmt.Sprintf("it measured %s%s, and allows %s", report.Number(*r.value), of(worst), g.Entry("", "").Allowed())
	} else if i := slices.IndexFunc(samples, func(s *model.Sample) bool { return math.IsNaN(float64(s.Value)) }); i >= 0 {
		r = reading{reason: report.NotANumber, text: "the query gives NaN" + of(samples[i])}
	} else if math.IsInf(*r.value, 0) {
		r.text = "it measured " + report.Number(*r.value)
	}
	return r
}
