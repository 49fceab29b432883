package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// arguments checks that a command got just the named arguments, the first of
// which is a release's name. One in brackets may be left out.
func arguments(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("%s needs a %s, as in `%s`", command.Name(), names[len(args)], command.Use)
		case len(args) > len(names) && command.Flags().Changed("upgrade-shared"):
			return fmt.Errorf("%s does not expect the argument %q; to name a shared dependency, write --upgrade-shared=NAME", command.Name(), args[len(names)])
		case len(args) > len(names):
			return fmt.Errorf("%s does not expect the argument %q, but only %s", command.Name(), args[len(names)], strings.Join(names, " "))
		case slices.Contains(names, "CHART") && (args[0] == "." || strings.Contains(args[0], "/")):
			return fmt.Errorf("%q is not a valid release name; the release comes before the chart, as in `%s`", args[0], command.Use)
		}
		return release.CheckName(args[0])
	}
}

// addCompletion adds cobra's `completion`, which left alone answers an unknown shell with help and exit code 0.
// The root must have its output set.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args = cobra.ArbitraryArgs
	completion.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return command.Help()
		}
		return fmt.Errorf("there is no completion for the shell %q, but only for %s", args[0], strings.Join(lists.Map(command.Commands(), (*cobra.Command).Name), ", "))
	}
}

// explainFlagError rewords what pflag says of a flag that it does not know, or of a value that a flag does not take.
func explainFlagError(command *cobra.Command, err error) error {
	if unknown, is := errors.AsType[*pflag.NotExistError](err); is && unknown.GetSpecifiedShortnames() == "" {
		return explainUnknownFlag(command, unknown)
	}
	if invalid, is := errors.AsType[*pflag.InvalidValueError](err); is {
		return explainValue("--"+invalid.GetFlag().Name, invalid)
	}
	return err
}

func explainUnknownFlag(command *cobra.Command, unknown *pflag.NotExistError) error {
	name := unknown.GetSpecifiedName()
	others := lists.Filter(command.Root().Commands(), func(other *cobra.Command) bool { return slices.Contains(flagNames(other.Flags(), shown), name) })
	if others != nil {
		return fmt.Errorf("%s has no flag --%s, which is for %s", command.Name(), name, report.Some(lists.Map(others, (*cobra.Command).Name)))
	}
	if meant := report.Meant(name, flagNames(command.Flags(), func(*pflag.Flag) bool { return true })); meant != "" {
		return report.CauseOf(unknown, report.InvalidInput).Try("write --%s, if you meant that flag; `%s --help` lists them all", meant, command.CommandPath())
	}
	return unknown
}

// explainValue says why a flag, or the variable that stands in for the flag, does not take a value.
func explainValue(source string, invalid *pflag.InvalidValueError) error {
	flag, why := invalid.GetFlag(), invalid.Unwrap()
	if _, unparsed := errors.AsType[*strconv.NumError](why); unparsed {
		why = errors.New("use a number")
		if flag.Value.Type() == "bool" {
			why = errors.New("use true or false")
		}
	}
	if invalid.GetValue() == flag.NoOptDefVal && flag.NoOptDefVal != "" {
		return fmt.Errorf("%s is not supported: %w", source, why)
	}
	return fmt.Errorf("%s cannot be %q: %w", source, invalid.GetValue(), why)
}

func shown(flag *pflag.Flag) bool { return !flag.Hidden }

// flagNames lists the flags of a set that pass a test.
func flagNames(flags *pflag.FlagSet, test func(*pflag.Flag) bool) (names []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if test(flag) {
			names = append(names, flag.Name)
		}
	})
	return names
}
