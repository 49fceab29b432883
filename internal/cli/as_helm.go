package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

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
			if len(args) == 1 && !generate && template == "" {
				return errors.New("install needs a RELEASE before the CHART, or else --generate-name")
			}
			if len(args) > 0 && (generate || template != "") {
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
