package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// flagValue is a flag that checks its own input.
type flagValue struct {
	kind, text string
	set        func(string) error
}

func (v *flagValue) Type() string   { return v.kind }
func (v *flagValue) String() string { return v.text }
func (v *flagValue) Set(text string) error {
	v.text = strings.TrimSpace(text)
	return v.set(v.text)
}

// checked makes a flag from a parser, and sets its default.
func checked[T any](target *T, kind, initial string, parse func(string) (T, error)) pflag.Value {
	v := &flagValue{kind: kind, set: func(text string) error {
		value, err := parse(text)
		if err == nil {
			*target = value
		}
		return err
	}}
	if initial != "" && v.Set(initial) != nil {
		panic("bad default " + initial)
	}
	return v
}

// oneOf makes a flag with a few choices, the first of which is its default.
func oneOf(target *string, choices ...string) pflag.Value {
	return checked(target, strings.Join(choices, "|"), choices[0], func(text string) (string, error) {
		if choice := strings.ToLower(text); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("use one of %s", strings.Join(choices, ", "))
	})
}

// parseDuration reads 90s or 5m, and takes a bare number for seconds.
func parseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || d < 0 {
		return 0, errors.New("use a duration such as 90s or 5m, or a number of seconds")
	}
	return d, nil
}

func parseTimeout(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d == 0 {
		return 0, errors.New("nothing can finish in no time; use a duration such as 5m")
	}
	return d, err
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, errors.New("use a whole number, 0 or more")
	}
	return n, nil
}
