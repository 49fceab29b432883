package action

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/cli"
)

func TestAListIsYAMLOnlyIfAllOfItIs(t *testing.T) {
	for text, want := range map[string][]string{
		"[a, 'b c'] # two": {"a", "b c"},
		"[ab]-test":        {"[ab]-test"},
		"[ab]\n[cd]":       {"[ab]", "[cd]"},
		"[{a, a}]":         {"[{a, a}]"},
	} {
		assert.Equal(t, want, readInputs([]string{"INPUT_SKIP-TEST=" + text}).items("skip-test"))
	}
}

func FuzzInputs(f *testing.F) {
	commands := cli.Commands(f.Context())
	known := allInputs(commands)
	for _, seed := range [][2]string{
		{"set", "a=1\r\n- b=2\n# c"}, {"steps", "[Preview, 10%]"}, {"values", "a: 1\n---\nb: [*c]"}, {"no-tests", " Yes "},
		{"chart", "--force\n--"}, {"skip-test", "[&a b, *a, ~]"}, {"report-timeout", "\ufeff12"},
	} {
		f.Add(uint8(0), uint8(slices.IndexFunc(known, func(k input) bool { return k.name == seed[0] })), seed[1])
	}
	f.Fuzz(func(t *testing.T, which, what uint8, text string) {
		command, given := commands[int(which)%len(commands)], known[int(what)%len(known)]
		in := readInputs([]string{"INPUT_RELEASE=r", "INPUT_CHART=c", inputPrefix + strings.ToUpper(given.name) + "=" + text})
		in.checkNames(known)
		require.Empty(t, in.problems)

		args := in.commandLine(command, known, nil).args
		end := slices.Index(args, "--")
		for _, arg := range args[1:end] {
			require.True(t, strings.HasPrefix(arg, "--"+given.flag+"="), "input %s gave %s", given.name, arg)
		}
		require.LessOrEqual(t, len(args[end+1:]), len(command.Arguments))
		require.Positive(t, in.reporting().Timeout)
		for _, problem := range in.problems {
			require.NotEmpty(t, problem.Remedy)
		}

		secret := &inputs{given: map[string]string{"secret-values": text}}
		if secret.checkValues("secret-values"); secret.refusal() != nil {
			require.Regexp(t, `^the secret-values input( is not (valid YAML( at line \d+)?|a YAML mapping)|: (line \d+: it is nested|its aliases) [\w ]+)$`,
				secret.refusal().Message, "it quotes nothing")
		}
	})
}
