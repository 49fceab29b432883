package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// variablePrefix begins the name of a flag's variable, and marks the flags that have one.
const variablePrefix = "PROGRESSIVE_HELM_"

// allowVariable lets a variable stand in for a flag, for the tools that pass only Helm's flags.
func allowVariable(flag *pflag.Flag) { flag.Annotations = map[string][]string{variablePrefix: nil} }

// readVariables sets those flags that the command line has not, and returns the variables that it has used. One
// for the release, such as PROGRESSIVE_HELM_CHECK_FOR_SHOP, overrules the one for all, even if it is empty.
// A repeatable flag's variable has commas or line breaks between its items.
func readVariables(flags *pflag.FlagSet, release string) (used []string, err error) {
	spell := strings.NewReplacer("-", "_", ".", "_").Replace
	flags.VisitAll(func(flag *pflag.Flag) {
		if _, allowed := flag.Annotations[variablePrefix]; !allowed || flag.Changed {
			return
		}
		name := variablePrefix + strings.ToUpper(spell(flag.Name))
		own := name + "_FOR_" + strings.ToUpper(spell(release))
		if _, set := os.LookupEnv(own); set {
			name = own
		}
		splits := func(r rune) bool { return flag.Value.Type() == repeatedKind && strings.ContainsRune(",\r\n", r) }
		items := lists.Map(strings.FieldsFunc(os.Getenv(name), splits), strings.TrimSpace)
		for _, item := range slices.DeleteFunc(items, func(item string) bool { return item == "" }) {
			if invalid := flags.Set(flag.Name, item); invalid != nil {
				err = cmp.Or(err, fmt.Errorf("the variable %s: %w", name, invalid))
			}
		}
		if flag.Changed {
			used = append(used, name)
		}
	})
	return used, err
}
