package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/progressive-helm/progressive-helm/internal/deploy"
	"github.com/progressive-helm/progressive-helm/internal/release"
)

// standsFor is the annotation of a command of Helm's, with the command of ours that it is.
const standsFor = "stands-for"

func (a *app) upgradeCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	var install bool
	command := &cobra.Command{
		Use:         "upgrade RELEASE CHART",
		Short:       "As deploy, but refuse a missing release unless --install is set",
		Annotations: map[string]string{standsFor: "deploy"},
		Args:        arguments("RELEASE", "CHART"),
		RunE: func(command *cobra.Command, args []string) error {
			o.NoInstall = !install
			return a.deploy(ctx, o, command.Flags(), args)
		},
	}
	command.Flags().BoolVarP(&install, "install", "i", false, "install the release if it is missing")
	a.addDeployFlags(command.Flags(), &o)
	return command
}

func (a *app) installCommand(ctx context.Context) *cobra.Command {
	var o deploy.Options
	var generate bool
	var template string
	command := &cobra.Command{
		Use:         "install RELEASE CHART",
		Short:       "As deploy, but refuse a release that exists",
		Annotations: map[string]string{standsFor: "deploy"},
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 || len(args) > 1 && (generate || template != "") {
				name, chart, err := release.NameAndChart(args, generate, template)
				if err != nil {
					return err
				}
				args = []string{name, chart}
			}
			if err := arguments("RELEASE", "CHART")(command, args); err != nil {
				return err
			}
			o.NoUpgrade = true
			return a.deploy(ctx, o, command.Flags(), args)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&o.Replace, "replace", false, "take the name of a release that has failed, or was uninstalled with --keep-history")
	flags.BoolVarP(&generate, "generate-name", "g", false, "make the release's name from the chart's, in place of RELEASE")
	flags.StringVar(&template, "name-template", "", "make the release's name from this `template`, in place of RELEASE")
	a.addDeployFlags(flags, &o)
	return command
}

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

// IsForHelm reports whether a command line, with the program's name, is for the real Helm to carry out. That is so
// for a command that is not ours, for a dry run, and for one of helmsOwn if the caller shows that it wants Helm's answer.
// A line that would change a release is never passed on: it is carried out or refused.
func IsForHelm(ctx context.Context, line []string) bool {
	root := newApp(Call{}).commands(ctx)
	root.AddCommand(&cobra.Command{Use: cobra.ShellCompRequestCmd, Aliases: []string{cobra.ShellCompNoDescRequestCmd}})
	root.AddCommand(&cobra.Command{Use: "help"}, &cobra.Command{Use: "completion"})
	// After an unknown flag, there is no telling the flag's value from the command.
	leading := root.PersistentFlags()
	leading.SetInterspersed(false)
	leading.SetOutput(io.Discard)
	if leading.Parse(line[1:]) != nil && slices.ContainsFunc(line[1:], func(word string) bool { return slices.Contains(changing, word) }) {
		return false
	}
	command, args, unknown := root.Find(line[1:])
	if unknown != nil {
		return true
	}
	name := strings.TrimPrefix(command.Name(), root.Name())
	helmsFlags, shared := helmsOwn[name]
	given := givenFlags(command, args, helmsFlags)
	if !shared {
		return slices.Contains(changing, name) && slices.Contains(append([]string{"client", "server"}, yes...), given["dry-run"])
	}
	return filepath.Base(line[0]) == "helm" || slices.Contains(yes, strings.ToLower(os.Getenv(variablePrefix+"AS_HELM"))) ||
		slices.ContainsFunc(helmsFlags, func(flag string) bool { return given[flag] != "" })
}

// givenFlags returns the last value that a command line gives to each of a command's flags, and to some more. It sets none.
func givenFlags(command *cobra.Command, args, more []string) map[string]string {
	flags := lenientFlags()
	flags.AddFlagSet(command.Flags())
	flags.AddFlagSet(command.InheritedFlags())
	for _, name := range more {
		flags.Bool(name, false, "")
	}
	given := map[string]string{}
	_ = flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		given[flag.Name] = strings.ToLower(value)
		return nil
	})
	return given
}
