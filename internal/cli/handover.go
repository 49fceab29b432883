package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// helmsOwn has the commands that both programs have, and that change no object of a release, each
// with the flags that only Helm has for it. The program itself is "".
var helmsOwn = map[string][]string{
	"version": {"short", "template", "client"},
	"status":  {"revision", "show-desc", "show-resources"},
	"test":    {"filter"},
	"":        nil, "help": nil, "completion": nil, cobra.ShellCompRequestCmd: nil,
}

// changing has Helm's commands that change a release.
var changing = append([]string{"upgrade", "install", "rollback", "uninstall"}, uninstallAliases...)

// Handover is what is known of a command line that is for the real Helm to carry out.
type Handover struct {
	// Why says what makes the line Helm's.
	Why string
	// Command is the line's command if that is not ours, and Meant the one of ours that it may be a misspelling of.
	Command, Meant string
	// Refusal is set if Helm is certain not to understand the line.
	Refusal *report.Cause
}

// HandoverOf returns nil unless a command line, with the program's name, is for the real Helm. That is so for a
// command that is not ours, for a dry run, and for one of helmsOwn if the caller shows that it wants Helm's answer.
// A line that would change a release is never passed on: it is carried out or refused.
func HandoverOf(ctx context.Context, line []string) *Handover {
	root := newApp(Call{}).commands(ctx)
	root.AddCommand(&cobra.Command{Use: cobra.ShellCompRequestCmd, Aliases: []string{cobra.ShellCompNoDescRequestCmd}})
	root.AddCommand(&cobra.Command{Use: "help"}, &cobra.Command{Use: "completion"})
	// After an unknown flag, there is no telling the flag's value from the command.
	leading := root.PersistentFlags()
	leading.SetInterspersed(false)
	leading.SetOutput(io.Discard)
	if leading.Parse(line[1:]) != nil && slices.ContainsFunc(line[1:], func(word string) bool { return slices.Contains(changing, word) }) {
		return nil
	}
	command, args, unknown := root.Find(line[1:])
	name := strings.TrimPrefix(command.Name(), root.Name())
	if name == "help" {
		_, _, unknown = root.Find(args)
	}
	helmsFlags, shared := helmsOwn[name]
	given, words := givenFlags(command, args, helmsFlags)
	helmsFlag, hasHelmsFlag := lists.Find(helmsFlags, func(flag string) bool { return given[flag] != "" })
	var why, instead string
	switch {
	case unknown != nil:
		word := append(words, "")[0]
		meant := report.Meant(word, lists.Map(root.Commands(), (*cobra.Command).Name))
		return &Handover{Why: fmt.Sprintf("progressive-helm has no command %q", word), Command: word, Meant: meant}
	case slices.Contains(changing, name) && slices.Contains(append([]string{"client", "server"}, yes...), given["dry-run"]):
		why = "Helm carries out a line with --dry-run"
		if command.Annotations[standsFor] != "" {
			instead = "to see what a deploy with that flag would do, run `progressive-helm plan` in place of `" + name + " --dry-run`"
		}
	case hasHelmsFlag:
		why = fmt.Sprintf("Helm carries out `%s` with --%s", name, helmsFlag)
	case shared && (filepath.Base(line[0]) == "helm" || slices.Contains(yes, strings.ToLower(os.Getenv(asHelmVariable)))):
		why = fmt.Sprintf("Helm carries out this line if the program is called helm, or if %s is set", asHelmVariable)
	default:
		return nil
	}
	h := &Handover{Why: why}
	// A line that is being completed may be any other.
	if own, has := lists.Find(onlyOurFlags(root), func(flag string) bool { return given[flag] != "" }); has && name != cobra.ShellCompRequestCmd {
		h.Refusal = report.Errorf(report.InvalidInput, "%s, and only progressive-helm has the flag --%s", why, own).Try("drop --%s", own)
		if instead != "" {
			h.Refusal.Try("or, %s", instead)
		}
	}
	return h
}

// onlyOurFlags lists the flags that no version of Helm has.
func onlyOurFlags(root *cobra.Command) []string {
	helmHasToo := []string{"output", "color", "timeout", "no-hooks", "history-max"}
	return append(lists.Filter(flagsWithVariables(root), func(flag string) bool { return !slices.Contains(helmHasToo, flag) }), "secret-values", "watch")
}

// givenFlags returns the last value that a command line gives to each of a command's flags, and to some
// more, and the line's other words. It sets no flag.
func givenFlags(command *cobra.Command, args, more []string) (given map[string]string, words []string) {
	flags := lenientFlags()
	flags.AddFlagSet(command.Flags())
	flags.AddFlagSet(command.InheritedFlags())
	for _, name := range more {
		flags.Bool(name, false, "")
	}
	given = map[string]string{}
	_ = flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		given[flag.Name] = strings.ToLower(value)
		return nil
	})
	return given, flags.Args()
}
