package plan

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// DefaultSteps is the list that applies when none is given.
const DefaultSteps = "preview,10%"

const maxSteps = 100

// StepKind tells the kinds of step apart.
type StepKind int

// The kinds of step.
const (
	Preview StepKind = iota + 1
	Pods             // a number of pods
	Share            // a percentage of the pods
	Hold             // a time to watch the new pods for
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
func (s Step) Counts() bool { return s.Kind == Pods || s.Kind == Share }

// Of returns how many of the replicas the step makes new.
func (s Step) Of(replicas int) int {
	if s.Kind == Share {
		return (s.Amount*replicas + 99) / 100
	}
	return min(s.Amount, replicas)
}

func (s Step) String() string {
	switch s.Kind {
	case Preview:
		return "preview"
	case Pods:
		return strconv.Itoa(s.Amount)
	case Share:
		return strconv.Itoa(s.Amount) + "%"
	default:
		return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(s.For.String())
	}
}

var (
	bullet        = regexp.MustCompile(`(?m)^\s*- `)
	spacedPercent = regexp.MustCompile(`[\t\p{Zs}]+%`)
)

// ParseSteps reads a list such as "preview, 1, 5m, 25%", which may also be written as
// in YAML or JSON. Commas and white space both separate steps, and case does not
// matter. The closing 100% is implied, and is not part of the result.
func ParseSteps(list string) ([]Step, error) {
	list = spacedPercent.ReplaceAllString(bullet.ReplaceAllString(strings.ToLower(list), ""), "%")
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
		case step.Kind == Hold && i == 0:
			return nil, fmt.Errorf(`%q has no new pod to watch; put "preview" or a pod count before it`, word)
		case step == Everything && i < len(words)-1:
			return nil, errors.New(`"100%" ends the rollout; remove what follows it`)
		case step != Everything:
			steps = append(steps, step)
		}
	}
	return steps, nil
}

func parseStep(word string) (Step, error) {
	switch word {
	case "preview":
		return Step{Kind: Preview}, nil
	case "pause":
		return Step{}, errors.New(`"pause" is not supported by this version; use a duration such as 10m`)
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
		return Step{Kind: Hold, For: d}, nil
	}
	return Step{}, fmt.Errorf(`%q is not a step; use "preview", a count (2), a whole percentage (25%%) or a duration (30s)`, word)
}
