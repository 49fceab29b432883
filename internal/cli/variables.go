package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// variablePrefix begins the name of a flag's variable, and marks the flags that have one.
const variablePrefix = "PROGRESSIVE_HELM_"

const asHelmVariable = variablePrefix + "AS_HELM"

// otherVariables have the prefix, and stand in for no flag. The last two are not the program's,
// but are how a pipeline commonly names the program that it fetches.
var otherVariables = []string{"AS_HELM", "MAX_MEMORY", "CONTAINER", "ALL_INPUTS", "IMAGE", "VERSION"}

// spell writes the name of a flag or a release as a variable has it.
func spell(name string) string {
	return strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
}

// allowVariable lets a variable stand in for a flag, for the tools that pass only Helm's flags.
func allowVariable(flag *pflag.Flag) { flag.Annotations = map[string][]string{variablePrefix: nil} }

func hasVariable(flag *pflag.Flag) bool {
	_, allowed := flag.Annotations[variablePrefix]
	return allowed
}

// flagsWithVariables lists those of every command.
func flagsWithVariables(root *cobra.Command) []string {
	own := lists.FlatMap(root.Commands(), func(command *cobra.Command) []string { return flagNames(command.Flags(), hasVariable) })
	return append(own, flagNames(root.PersistentFlags(), hasVariable)...)
}

// unknownVariables has a warning for each variable that has the prefix, and that no command reads.
// It is given the flags that have variables, and all those of the command that runs.
func unknownVariables(environ, withVariables, flags []string) (warnings []string) {
	known := lists.Map(withVariables, spell)
	for _, entry := range slices.Sorted(slices.Values(environ)) {
		variable, value, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(variable, variablePrefix)
		if !ours || value == "" || slices.Contains(otherVariables, name) || strings.HasPrefix(name, "INPUT_") {
			continue
		}
		stem, _, _ := strings.Cut(name, "_FOR_")
		if slices.Contains(known, stem) && name == spell(name) {
			continue
		}
		warning := fmt.Sprintf("progressive-helm has no variable %s, and ignores it", variable)
		if flag, found := lists.Find(flags, func(flag string) bool { return spell(flag) == stem && !slices.Contains(known, stem) }); found {
			warning += fmt.Sprintf("; pass --%s instead", flag)
		} else if meant := report.Meant(stem, known); meant != "" {
			warning += fmt.Sprintf("; write %s, if you meant that", variablePrefix+meant+spell(name[len(stem):]))
		} else if meant := report.Meant(name, otherVariables); meant != "" {
			warning += fmt.Sprintf("; write %s, if you meant that", variablePrefix+meant)
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

// readVariables sets those flags that the command line has not, and returns the variables that it has used. One
// for the release, such as PROGRESSIVE_HELM_CHECK_FOR_SHOP, overrules the one for all, even if it is empty.
// A repeatable flag's variable has commas or line breaks between its items.
func readVariables(flags *pflag.FlagSet, release string) (used []string, err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !hasVariable(flag) || flag.Changed {
			return
		}
		name := variablePrefix + spell(flag.Name)
		own := name + "_FOR_" + spell(release)
		if _, set := os.LookupEnv(own); set {
			name = own
		}
		splits := func(r rune) bool { return flag.Value.Type() == repeatedKind && strings.ContainsRune(",\r\n", r) }
		items := lists.Map(strings.FieldsFunc(os.Getenv(name), splits), strings.TrimSpace)
		for _, item := range slices.DeleteFunc(items, func(item string) bool { return item == "" }) {
			if invalid, is := errors.AsType[*pflag.InvalidValueError](flags.Set(flag.Name, item)); is {
				err = cmp.Or(err, explainValue("the variable "+name, invalid))
			}
		}
		if flag.Changed {
			used = append(used, name)
		}
	})
	return used, err
}
