package cli

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/settings"
	"github.com/progressive-helm/progressive-helm/internal/shared"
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

// thenChecked is one of pflag's flags, with a check of what it has read.
type thenChecked struct {
	pflag.Value

	check func() error
}

func (v thenChecked) Set(text string) error {
	if err := v.Value.Set(text); err != nil {
		return err
	}
	return v.check()
}

// repeatedKind is pflag's name for a flag that may be given several times.
const repeatedKind = "stringArray"

func repeated(add func(string) error) pflag.Value { return &flagValue{kind: repeatedKind, set: add} }

// valuesFiles makes a flag that, like Helm's -f, takes several files with commas between them.
func valuesFiles(values *release.Values, secret bool) pflag.Value {
	return repeated(func(text string) error {
		list := csv.NewReader(strings.NewReader(text))
		list.TrimLeadingSpace = true
		paths, err := list.Read()
		for _, path := range paths {
			values.Files = append(values.Files, release.ValuesFile{Path: path, Secret: secret})
		}
		if errors.Is(err, io.EOF) {
			return nil // an empty text names no file
		}
		return err
	})
}

// oneOf makes a flag with a few choices, the first of which is its default.
func oneOf(target *string, choices ...string) pflag.Value {
	return checked(target, strings.Join(choices, "|"), choices[0], func(text string) (string, error) { return pick(text, choices...) })
}

func pick(text string, choices ...string) (string, error) {
	if choice := strings.ToLower(text); slices.Contains(choices, choice) {
		return choice, nil
	}
	return "", fmt.Errorf("use one of %s", strings.Join(choices, ", "))
}

// readSettings reads the file that --config names.
func readSettings(path string) (settings.Settings, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, settings.MaxSize+1))
	}
	if err != nil {
		return settings.Settings{}, report.Errorf(report.InvalidInput, "cannot read the settings of --config: %v", err).Try("correct the path")
	}
	return settings.Parse(path, data)
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, errors.New("use a whole number, 0 or more")
	}
	return n, nil
}

func parseOnFailure(text string) (keep bool, err error) {
	choice, err := pick(text, "rollback", "keep")
	return choice == "keep", err
}

// parseChoice reads which shared dependencies a flag is for.
func parseChoice(text string) (shared.Choice, error) {
	switch word := strings.ToLower(text); {
	case word == "all" || slices.Contains(yes, word):
		return shared.Choice{All: true}, nil
	case word == "none" || slices.Contains(no, word):
		return shared.Choice{}, nil
	case word == "ask":
		return shared.Choice{}, errors.New("there is nobody to ask in CI; use all, none, or names with commas between them")
	}
	names, err := manifest.ParseNames(text)
	return shared.Choice{Names: names}, err
}
