package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// variablePrefix begins the name of a flag's variable, and marks the flags that have one.
const variablePrefix = "PROGRESSIVE_HELM_"

// allowVariable lets a variable stand in for a flag, for the tools that pass only Helm's flags.
func allowVariable(flag *pflag.Flag) { flag.Annotations = map[string][]string{variablePrefix: nil} }

// readVariables sets those flags that the command line has not. A repeatable flag's variable has
// commas or line breaks between its items.
func readVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if _, allowed := flag.Annotations[variablePrefix]; !allowed || flag.Changed {
			return
		}
		name := variablePrefix + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		splits := func(r rune) bool { return flag.Value.Type() == repeatedKind && strings.ContainsRune(",\r\n", r) }
		for _, item := range strings.FieldsFunc(os.Getenv(name), splits) {
			if item = strings.TrimSpace(item); item == "" {
				continue
			}
			if invalid := flags.Set(flag.Name, item); invalid != nil {
				err = cmp.Or(err, fmt.Errorf("the variable %s: %w", name, invalid))
			}
		}
	})
	return err
}
