package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAMistakeGetsAHeadlineThatFitsWithItsCauseAndRemedy(t *testing.T) {
	enter(t, files{"c.yaml": "replicas: 2"})
	for line, want := range map[string]string{
		"status":                      "Usage error: the command was not run.*status needs a RELEASE, as in `status RELEASE`",
		"deploy ./chart shop":         "the release comes before the chart",
		"abort r ./chart":             `does not expect the argument "./chart", but only RELEASE`,
		"deploy r . --step 1":         "Usage error.*unknown flag: --step.*write --steps",
		"deploy r . --namespcae a":    "write --namespace",
		"deploy r . --offline":        "deploy has no flag --offline, which is for plan\n",
		"deploy r . --no-tests=maybe": `--no-tests cannot be "maybe": use true or false`,
		"deploy r . --qps many":       `--qps cannot be "many": use a number`,
		"deploy r . --dry-run":        "--dry-run is not supported: .*progressive-helm plan",
		"deploy r . --wait=false":     `--wait cannot be "false"`,
		"deploy r . --config absent":  "cannot read the settings of --config: open absent",
		"deploy r . --config c.yaml":  `unknown key "replicas".*values go in with --values`,
		"deploy r . --set a=1,2":      "Refused: the release was not touched.*backslash before any comma",
		"plan r ./absent":             `Could not plan r.*path "./absent" not found.*check the path[^\n]*first\n`,
		"plan r absent":               `path "absent" not found\n.*REPO/NAME`,
		"plan r charts/absent":        `path "charts/absent" not found, and as REPO/NAME: .*helm repo add`,
		"status r":                    "Could not read the status of r.*kubeconfig: there is none, or it has no current context.*--kubeconfig",
		"completion bsah":             `Usage error.*no completion for the shell "bsah", but only for bash, fish, powershell, zsh`,
		"test r":                      "Could not test r",
	} {
		code, _, stderr := run(t, append(strings.Fields(line), "--repository-config", os.DevNull)...)
		assert.Equal(t, 2, code, line)
		assert.Regexp(t, "(?s)"+want, stderr, line)
	}
}

func TestALineThatHelmWouldNotUnderstandIsExplained(t *testing.T) {
	t.Setenv(asHelmVariable, "")
	for line, want := range map[string]string{
		"-n a promot r":  "promot for promote",
		"help deplyo":    "deplyo for deploy",
		"--debug list":   "list for ",
		"diff --steps 1": "diff for ",
		"upgrade r c --dry-run --timeout 1m -o json --color never --no-hooks --history-max 1": " for ",
		"upgrade r c --dry-run --steps 1":  "--dry-run, and only progressive-helm has the flag --steps; drop --steps; .*progressive-helm plan.*",
		"uninstall r --dry-run --report a": "flag --report; drop --report",
		"status r --revision 1 -w":         "`status` with --revision, and only progressive-helm has the flag --watch.*",
	} {
		h := HandoverOf(t.Context(), strings.Fields("progressive-helm "+line))
		got := h.Command + " for " + h.Meant
		if h.Refusal != nil {
			got = h.Refusal.Message + "; " + h.Refusal.Remedy
		}
		assert.Regexp(t, want+"$", got, line)
	}
}

func TestAVariableThatNothingReadsIsAWarning(t *testing.T) {
	for name, want := range map[string]string{
		"STEP":           "; write PROGRESSIVE_HELM_STEPS, if you meant that",
		"CHEKC_FOR_SHOP": "; write PROGRESSIVE_HELM_CHECK_FOR_SHOP, if you meant that",
		"CHECK_FOR_shop": "; write PROGRESSIVE_HELM_CHECK_FOR_SHOP, if you meant that",
		"MAXMEMORY":      "; write PROGRESSIVE_HELM_MAX_MEMORY, if you meant that",
		"NAMESPACE":      "; pass --namespace instead",
		"NONSENSE":       "",
	} {
		t.Run(name, func(t *testing.T) {
			for _, known := range []string{"STEPS_FOR_OTHER", "CONTAINER", "IMAGE", "ALL_INPUTS", "INPUT_STEPS", "QUIET"} {
				t.Setenv(variablePrefix+known, "1")
			}
			t.Setenv(variablePrefix+name, "open-sesame")
			code, text, _ := run(t, "plan", "r", chart, "--offline")
			assert.Zero(t, code)
			assert.Contains(t, text, "progressive-helm has no variable "+variablePrefix+name+", and ignores it"+want+"\n")
			assert.Equal(t, 1, strings.Count(text, "has no variable"))
			assert.NotContains(t, text, "open-sesame")
		})
	}

	t.Setenv("PROGRESSIVE_HELM_QUIET", "maybe")
	assert.Equal(t, `the variable PROGRESSIVE_HELM_QUIET cannot be "maybe": use true or false`, refused(t, "status", "r").Message)
}

func TestTheHelpOfACommandThatOnlyLooksPromisesNoRollback(t *testing.T) {
	for _, command := range []string{"plan", "status", "test"} {
		_, help, _ := run(t, command, "--help")
		assert.Regexp(t, `--deadline duration +time limit for the whole command\n`, help)
	}
}
