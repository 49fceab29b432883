package gate

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

var subject = Subject{Release: "shop", Namespace: "prod", NewPods: []Pod{{Name: "web-1"}, {Name: "web.v2-2"}}}

func TestWhenAGateIsAskedAndWhatComesOfIt(t *testing.T) {
	readings := map[byte]reading{
		'1': {value: new(1.0)}, '2': {value: new(2.0)}, '9': {value: new(9.0), reason: report.OutOfRange, final: true},
		'?': {reason: report.NoData}, 'x': {reason: report.Unreachable},
	}
	for name, tc := range map[string]struct {
		soak int
		// answers has a letter for each question. The last goes on for ever.
		answers  string
		asked    []int
		reason   report.GateReason
		measured string
	}{
		"after a count, once":            {0, "1", []int{0}, "", "1"},
		"through a soak, and at its end": {25, "211", []int{0, 10, 20, 25}, "", "1 (1 to 2 in 4 measurements)"},
		"a failure ends the soak":        {60, "19", []int{0, 10}, report.OutOfRange, "9 (1 to 9 in 2 measurements)"},
		"data may be late":               {0, "??1", []int{0, 5, 10}, "", "1"},
		"or never come":                  {60, "?", []int{0, 5, 10, 12}, report.NoData, "nothing"},
		"the last reason is given":       {0, "?x", []int{0, 5, 10, 12}, report.Unreachable, "nothing"},
		"a pass renews its time":         {27, "??1???1", []int{0, 5, 10, 20, 25, 27, 32}, "", "1"},
		"an earlier pass is not enough":  {9, "1?", []int{0, 9, 14, 19, 21}, report.NoData, "1"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var asked []int
			start := time.Now()
			g := &Gate{Gate: plan.Gate{Name: "g", Interval: 10 * time.Second, Timeout: 12 * time.Second}, report: report.Silent()}
			g.ask = func(context.Context, Subject) reading {
				asked = append(asked, int(time.Since(start).Seconds()))
				return readings[tc.answers[min(len(asked), len(tc.answers))-1]]
			}
			var entry report.Gate
			over := make(chan struct{})
			time.AfterFunc(time.Duration(tc.soak)*time.Second, func() { close(over) })
			synctest.Wait()
			err := g.Watch(t.Context(), &entry, over, func() (Subject, error) { return subject, nil })
			assert.Equal(t, []any{tc.asked, tc.reason, tc.measured}, []any{asked, entry.Reason, entry.Measured()}, name)
			assert.Equal(t, tc.reason == "", err == nil, name)
			assert.Equal(t, tc.reason == "", entry.Result == report.Pass, name)
		})
	}
}

func TestAGateMayAllowFailuresOrOnlyWarn(t *testing.T) {
	readings := map[byte]reading{'y': {}, 'n': {reason: report.OutOfRange, final: true}, '?': {reason: report.NoData}}
	for _, tc := range []struct {
		gate plan.Gate
		soak time.Duration
		// answers has a letter for each question. The last goes on for ever.
		answers string
		// want has the result, the failures, the measurements, and whether the release ends.
		want string
	}{
		{plan.Gate{FailureLimit: 1}, 0, "ny", "passed 1 2 false"},
		{plan.Gate{FailureLimit: 1}, 0, "n", "failed 2 2 true"},
		{plan.Gate{FailureLimit: 1}, 45 * time.Second, "ynyyn", "failed 2 5 true"},
		{plan.Gate{FailureLimit: 2}, 15 * time.Second, "yyny", "passed 1 4 false"},
		{plan.Gate{FailureLimit: 5}, 0, "n?", "failed 1 1 true"},
		{plan.Gate{WarnOnly: true}, time.Minute, "yn", "warned 1 2 false"},
		{plan.Gate{WarnOnly: true}, 0, "?", "warned 0 0 false"},
		{plan.Gate{WarnOnly: true, FailureLimit: 1}, 0, "ny", "passed 1 2 false"},
	} {
		synctest.Test(t, func(t *testing.T) {
			tc.gate.Interval, tc.gate.Timeout = 10*time.Second, 12*time.Second
			asked := 0
			g := &Gate{Gate: tc.gate, report: report.Silent(), ask: func(context.Context, Subject) reading {
				asked++
				return readings[tc.answers[min(asked, len(tc.answers))-1]]
			}}
			over := make(chan struct{})
			time.AfterFunc(tc.soak, func() { close(over) })
			synctest.Wait()
			var entry report.Gate
			err := g.Watch(t.Context(), &entry, over, func() (Subject, error) { return subject, nil })
			assert.Equal(t, tc.want, fmt.Sprint(entry.Result, " ", entry.Failures, " ", entry.Measurements, " ", err != nil), "%+v", tc)
			assert.Equal(t, entry.Result == report.Warned, len(g.report.Account().Warnings) == 1)
		})
	}
}

func TestAGateThatIsCutShortHasNoVerdict(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	g := &Gate{Gate: plan.Gate{Timeout: time.Minute}, ask: func(context.Context, Subject) reading {
		cancel()
		return reading{reason: report.Unreachable}
	}}
	var entry report.Gate
	require.ErrorIs(t, g.Watch(ctx, &entry, nil, func() (Subject, error) { return subject, nil }), context.Canceled)
	assert.Equal(t, report.Stopped, entry.Result)
}

func TestAComparisonNeedsAnOldPod(t *testing.T) {
	for oldPods, want := range map[string]string{"0000": "skipped 0", "1011": "passed 3", "1100": "skipped 2"} {
		synctest.Test(t, func(t *testing.T) {
			g := &Gate{Gate: plan.Gate{Query: "$OLD_PODS", Interval: 10 * time.Second, Timeout: time.Minute}, ask: func(context.Context, Subject) reading { return reading{} }}
			over, looks := make(chan struct{}), 0
			time.AfterFunc(25*time.Second, func() { close(over) })
			var entry report.Gate
			require.NoError(t, g.Watch(t.Context(), &entry, over, func() (Subject, error) {
				s := subject
				s.OldPods, looks = make([]Pod, oldPods[looks]-'0'), looks+1
				return s, nil
			}))
			assert.Equal(t, want, fmt.Sprint(entry.Result, " ", entry.Measurements))
		})
	}
}

func vector(values ...float64) (v model.Vector) {
	for i, value := range values {
		v = append(v, &model.Sample{Metric: model.Metric{"pod": model.LabelValue(rune('a' + i))}, Value: model.SampleValue(value)})
	}
	return v
}

func TestWhatAQuerysAnswerMeans(t *testing.T) {
	between := plan.Gate{Min: new(1.0), Max: new(5.0)}
	for _, tc := range []struct {
		gate   plan.Gate
		value  model.Value
		reason report.GateReason
		text   string
	}{
		{between, vector(1, 5), "", ""},
		{between, &model.Scalar{Value: 0.5}, report.OutOfRange, "it measured 0.5, and allows 1 to 5"},
		{between, vector(0, 3, 7), report.OutOfRange, `it measured 7 for {pod="c"}, and allows 1 to 5`},
		{between, vector(math.NaN(), 6), report.OutOfRange, `it measured 6 for {pod="b"}, and allows 1 to 5`},
		{between, vector(3, math.NaN()), report.NotANumber, `the query gives NaN for {pod="b"}`},
		{between, vector(math.Inf(1)), report.OutOfRange, "it measured +Inf, and allows 1 to 5"},
		{plan.Gate{Min: new(1.0)}, vector(math.Inf(1)), "", "it measured +Inf"},
		{between, vector(), report.NoData, "the query gives no data"},
		{between, nil, report.NoData, "the query gives no data"},
		{between, model.Matrix{}, report.BadQuery, "the query must give one number for each series, as rate or histogram_quantile does"},
		{plan.Gate{Max: new(1.0)}, model.Vector{{Histogram: &model.SampleHistogram{}}}, report.BadQuery, "the query must give one number for each series, as rate or histogram_quantile does"},
	} {
		r := judge(tc.gate, tc.value)
		assert.Equal(t, []any{tc.reason, tc.text}, []any{r.reason, r.text}, "%v", tc.value)
	}
}

func TestOnlyNumbersWithinTheBoundsPass(t *testing.T) {
	number := rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0, 1, math.NaN(), math.Inf(1), math.Inf(-1)}))
	rapid.Check(t, func(t *rapid.T) {
		g := plan.Gate{Min: rapid.Ptr(rapid.Float64Range(-2, 0), true).Draw(t, "min"), Max: new(rapid.Float64Range(0, 2).Draw(t, "max"))}
		values := rapid.SliceOfN(number, 0, 3).Draw(t, "values")
		passes := len(values) > 0
		for _, v := range values {
			passes = passes && v <= *g.Max && (g.Min == nil || v >= *g.Min)
		}
		r := judge(g, vector(values...))
		assert.Equal(t, passes, r.reason == "")

		var entry report.Gate
		tally(&entry, r)
		_, err := report.JSON(report.Report{Gates: []report.Gate{entry}})
		assert.NoError(t, err)
	})
}

func TestVariablesOfAQuery(t *testing.T) {
	assert.Equal(t, `label_replace(up{ns="prod",r="shop",pod=~"web-1|web[.]v2-2",pod!~"NO-POD"}, "a", "$1-$name", "b", "^(.*)$")`,
		expand(`label_replace(up{ns="$NAMESPACE",r="${release}",pod=~"$NEW_PODS",pod!~"${OLD_PODS}"}, "a", "$1-$name", "b", "^(.*)$")`, subject))
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[ab][ab.-]{0,3}`)
		names, other := rapid.SliceOfN(name, 0, 3).Draw(t, "pods"), rapid.OneOf(name, rapid.Just("")).Draw(t, "other")
		var pods []Pod
		for _, name := range names {
			pods = append(pods, Pod{Name: name})
		}
		want := other != "" && strings.Contains(" "+strings.Join(names, " ")+" ", " "+other+" ")
		assert.Equal(t, want, regexp.MustCompile("^(?:"+pattern(pods)+")$").MatchString(other))
	})
}

func TestHowFarBackAQueryReads(t *testing.T) {
	for query, want := range map[string]time.Duration{
		`up{pod=~"[5m]", a='[6m]'}`:                   0,
		`rate(a[30s]) / rate(b[ 1m30s ])`:             90 * time.Second,
		`max_over_time(rate(a{b="\"[9h]"}[1m])[5m:])`: 6 * time.Minute,
	} {
		assert.Equal(t, want, lookBack(query), query)
	}
}
