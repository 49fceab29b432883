package report

import (
	"fmt"
	"math"
	"strconv"
)

// GateKind is what a gate asks.
type GateKind string

// The kinds of gate.
const (
	Prometheus GateKind = "prometheus"
	Webhook    GateKind = "webhook"
)

// GateReason is why a gate did not pass. The values are stable.
type GateReason string

// The reasons. All but the first three are asked again for a while.
const (
	OutOfRange  GateReason = "out-of-range"
	Denied      GateReason = "denied"
	BadQuery    GateReason = "bad-query"
	NoData      GateReason = "no-data"
	NotANumber  GateReason = "nan"
	Unreachable GateReason = "unreachable"
)

// Gate is the judging of one gate at one step.
type Gate struct {
	Name   string     `json:"name"`
	Kind   GateKind   `json:"kind"`
	Layer  string     `json:"layer,omitempty"`
	Step   string     `json:"step"`
	Result Result     `json:"result"`
	Reason GateReason `json:"reason,omitempty"`
	// Min and Max are the bounds that it has.
	Min *float64 `json:"min,omitempty"`
	Max *float64 `json:"max,omitempty"`
	// Value is the last one measured, and of several series the nearest to failing. Lowest and
	// Highest are over all of the step. JSON has only finite numbers.
	Value   *float64 `json:"value,omitempty"`
	Lowest  *float64 `json:"lowest,omitempty"`
	Highest *float64 `json:"highest,omitempty"`
	// Measurements counts the answers that gave a verdict.
	Measurements int `json:"measurements"`
	// Failures counts those that said no, of which FailureLimit are allowed.
	Failures     int    `json:"failures,omitempty"`
	FailureLimit int    `json:"failureLimit,omitempty"`
	WarnOnly     bool   `json:"warnOnly,omitempty"`
	Note         string `json:"note,omitempty"`
	Span
}

// Number gives a measured value to six digits.
func Number(value float64) string {
	if size := math.Abs(value); size >= 1e6 && size < 1e15 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 6, 64)
}

// Measured says what the gate has seen.
func (g Gate) Measured() string {
	switch {
	case g.Measurements == 0:
		return "nothing"
	case g.Value == nil:
		return Count(g.Measurements, "answer")
	case *g.Lowest == *g.Highest:
		return Number(*g.Value)
	}
	return fmt.Sprintf("%s (%s to %s in %s)", Number(*g.Value), Number(*g.Lowest), Number(*g.Highest), Count(g.Measurements, "measurement"))
}

// Allowed says what passes the gate.
func (g Gate) Allowed() string {
	switch {
	case g.Min != nil && g.Max != nil:
		return fmt.Sprintf("%s to %s", Number(*g.Min), Number(*g.Max))
	case g.Min != nil:
		return "at least " + Number(*g.Min)
	case g.Max != nil:
		return "at most " + Number(*g.Max)
	}
	return "a status of 2xx"
}

func (g Gate) foreseen() string {
	text := fmt.Sprintf("%s at %s wants %s, for %s", g.Name, when(g.Step, g.Layer), g.Allowed(), g.Note)
	if g.FailureLimit > 0 {
		text += "; it allows " + Count(g.FailureLimit, "failure")
	}
	if g.WarnOnly {
		text += "; it only warns"
	}
	return text
}
