package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Command describes a command that works on a release, to those who make command lines.
type Command struct {
	Name string
	// Arguments are as in the usage line, such as RELEASE and [REVISION].
	Arguments []string
	Flags     []Flag
}

// Flag describes one flag of a command.
type Flag struct {
	Name, Usage, Default string
	// Choices is empty unless the flag takes one of a few words.
	Choices []string
	// A switch is on or off, and a repeatable flag is given once for each item.
	Switch, Repeatable bool
	// Hidden marks those of Helm's flags that are only accepted or refused.
	Hidden bool
}

// Commands lists the commands that work on a release, but for those that only stand for another.
func Commands(ctx context.Context) (all []Command) {
	for _, command := range newApp(Call{}).commands(ctx).Commands() {
		described := Command{Name: command.Name(), Arguments: strings.Fields(command.Use)[1:]}
		add := func(flag *pflag.Flag) { described.Flags = append(described.Flags, describe(flag)) }
		command.Flags().VisitAll(add)
		command.InheritedFlags().VisitAll(add)
		if len(described.Arguments) > 0 && command.Annotations[standsFor] == "" {
			all = append(all, described)
		}
	}
	return all
}

func describe(flag *pflag.Flag) Flag {
	kind := flag.Value.Type()
	_, usage := pflag.UnquoteUsage(flag)
	described := Flag{
		Name: flag.Name, Usage: usage, Hidden: flag.Hidden,
		Switch: kind == "bool", Repeatable: slices.Contains([]string{repeatedKind, "stringSlice", "stringToString"}, kind),
	}
	if own, checks := flag.Value.(*flagValue); checks {
		described.Default = own.text
	}
	if strings.Contains(kind, "|") {
		described.Choices = slices.DeleteFunc(strings.Split(kind, "|"), func(choice string) bool { return choice == "names" })
	}
	return described
}

// completeChoices lets a shell complete the words that a flag takes.
func completeChoices(command *cobra.Command) {
	complete := func(flag *pflag.Flag) {
		if choices := describe(flag).Choices; len(choices) > 0 {
			// It fails only for a flag that has its function already.
			_ = command.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
		}
	}
	command.Flags().VisitAll(complete)
	command.PersistentFlags().VisitAll(complete)
	for _, inner := range command.Commands() {
		completeChoices(inner)
	}
}
