package plan

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// DefaultSteps is the list that applies when none is given.
const DefaultSteps = "preview,10%"

const (
	maxSteps      = 100
	trafficPrefix = "traffic:"
)

// StepKind tells the kinds of step apart.
type StepKind int

// The kinds of step.
const (
	Preview StepKind = iota + 1
	Pods             // a number of pods
	Share            // a percentage of the pods
	Soak             // a time to watch the new pods for
	Pause            // the run ends, and `promote` goes on
	Traffic          // a percentage of the routes' requests, and enough pods for them
)

// Step is one item of a list of steps.
type Step struct {
	Kind   StepKind
	Amount int
	For    time.Duration
}

// Everything is the step that ends every list.
var Everything = Step{Kind: Share, Amount: 100}

// Counts reports whether the step replaces pods.
func (s Step) Counts() bool { return s.Kind == Pods || s.Kind == Share || s.Kind == Traffic }

// Splits reports whether the step divides the requests of routes.
func (s Step) Splits() bool { return s.Kind == Traffic }

// ByPods returns a traffic step as the nearest percentage of the pods, and any other step as it is.
func (s Step) ByPods() Step {
	if s.Splits() {
		return Step{Kind: Share, Amount: min(max(s.Amount, 1), 99)} // 100% would end the list
	}
	return s
}

// Pauses reports whether the step waits for a person.
func (s Step) Pauses() bool { return s.Kind == Pause }

// Of returns how many of the replicas the step makes new.
func (s Step) Of(replicas int) int {
	if s.Kind == Share || s.Kind == Traffic {
		return min(max((s.Amount*replicas+99)/100, 1), replicas)
	}
	return min(s.Amount, replicas)
}

func (s Step) String() string {
	switch s.Kind {
	case Preview:
		return report.PreviewStep
	case Pause:
		return report.PauseStep
	case Pods:
		return strconv.Itoa(s.Amount)
	case Share:
		return strconv.Itoa(s.Amount) + "%"
	case Traffic:
		return trafficPrefix + strconv.Itoa(s.Amount) + "%"
	default:
		return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(s.For.String())
	}
}

// MarshalText gives the step as it is written in a list, which is how a pause stores it.
func (s Step) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads one step.
func (s *Step) UnmarshalText(text []byte) (err error) {
	*s, err = parseStep(string(text))
	return err
}

var (
	bullet = regexp.MustCompile(`(?m)^\s*- `)
	// spaced fits the white space within a step, as in "traffic: 5 %".
	spaced = regexp.MustCompile(`[\t\p{Zs}]+(%)|(:)[\t\p{Zs}]+`)
)

// ParseSteps reads a list such as "preview, 1, 5m, 25%", which may also be written as
// in YAML or JSON. Commas and white space both separate steps, and case does not
// matter. The closing 100% is implied, and is not part of the result.
func ParseSteps(list string) ([]Step, error) {
	list = spaced.ReplaceAllString(bullet.ReplaceAllString(strings.ToLower(list), ""), "$1$2")
	words := strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(",[]\"'\ufeff", r) || unicode.IsSpace(r) })
	switch {
	case len(words) == 0:
		return nil, errors.New(`the list is empty; write "100%" for a rollout without steps`)
	case len(words) > maxSteps:
		return nil, fmt.Errorf("the list has %d steps; use at most %d", len(words), maxSteps)
	}
	steps := []Step{}
	for i, word := range words {
		step, err := parseStep(word)
		switch {
		case err != nil:
			return nil, err
		case step.Kind == Preview && i > 0:
			return nil, errors.New(`"preview" comes before any pod is replaced; put it first, and once`)
		case step.Kind == Soak && i == 0:
			return nil, fmt.Errorf(`%q has no new pod to watch; put "preview" or a pod count before it`, word)
		case step.Splits() && slices.ContainsFunc(steps, func(earlier Step) bool { return earlier.Counts() && !earlier.Splits() }):
			return nil, fmt.Errorf("%q comes after a pod count, which has given the new pods their share already; put the traffic steps first", word)
		case step == Everything && i < len(words)-1:
			return nil, errors.New(`"100%" ends the rollout; remove what follows it`)
		case step != Everything:
			steps = append(steps, step)
		}
	}
	return steps, nil
}

// ParseChartSteps is ParseSteps for a list that comes with a chart. A pause there would end a
// pipeline with success, half-way, although nobody had asked for it.
func ParseChartSteps(list string) ([]Step, error) {
	steps, err := ParseSteps(list)
	if slices.ContainsFunc(steps, Step.Pauses) {
		return nil, errors.New(`a chart may not ask for "pause"; give it with --steps or --config`)
	}
	return steps, err
}

func parseStep(word string) (Step, error) {
	switch word {
	case report.PreviewStep:
		return Step{Kind: Preview}, nil
	case report.PauseStep:
		return Step{Kind: Pause}, nil
	}
	if share, splits := strings.CutPrefix(word, trafficPrefix); splits {
		n, err := strconv.Atoi(strings.TrimSuffix(share, "%"))
		if err != nil || n < 0 || n > 100 || !strings.HasSuffix(share, "%") {
			return Step{}, fmt.Errorf("%q is no share of the requests; use a whole percentage, from traffic:0%% to traffic:100%%", word)
		}
		return Step{Kind: Traffic, Amount: n}, nil
	}
	digits, percent := strings.CutSuffix(word, "%")
	if n, err := strconv.Atoi(digits); err == nil {
		switch {
		case percent && (n < 1 || n > 100):
			return Step{}, fmt.Errorf("%q is out of range; use 1%% to 100%%", word)
		case n < 1:
			return Step{}, fmt.Errorf("%q replaces no pod; use 1 or more", word)
		case percent:
			return Step{Kind: Share, Amount: n}, nil
		}
		return Step{Kind: Pods, Amount: n}, nil
	}
	if d, err := time.ParseDuration(word); err == nil && d > 0 {
		return Step{Kind: Soak, For: d}, nil
	}
	return Step{}, fmt.Errorf(`%q is not a step; use "preview", a count (2), a whole percentage (25%%), a share of the requests (traffic:5%%), a duration (30s) or "pause"`, word)
}
