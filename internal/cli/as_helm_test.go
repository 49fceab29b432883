package cli

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhoseACommandLineIs(t *testing.T) {
	const ours, helms, ifCalledHelm = "ours", "Helm's", "Helm's if the program is called helm"
	for line, want := range map[string]string{
		"list -A": helms,
		"--kube-context c --kubeconfig k diff upgrade --allow-unreleased r chart": helms,
		"-n deploy get values r":                     helms,
		"--debug template r chart":                   helms,
		"version --short":                            helms,
		"--kube-context c version --template={{.V}}": helms,
		"status r --revision 2":                      helms,
		"test r --filter name=a":                     helms,
		"-v 6 list":                                  helms,
		"help list":                                  helms,
		"--version":                                  ifCalledHelm,
		"get values upgrade":                         helms,
		"upgrade -i r chart --dry-run":               helms,
		"install r chart --steps 1 --dry-run=server": helms,
		"uninstall r --dry-run":                      helms,
		"delete r --dry-run=True":                    helms,
		"rollback r --dry-run":                       helms,
		"":                                           ifCalledHelm,
		"--help":                                     ifCalledHelm,
		"help upgrade":                               ifCalledHelm,
		"completion bash":                            ifCalledHelm,
		"__complete upg":                             ifCalledHelm,
		"__completeNoDesc upg":                       ifCalledHelm,
		"version":                                    ifCalledHelm,
		"status r -o json":                           ifCalledHelm,
		"status r --wacth":                           ifCalledHelm,
		"status r --config --revision":               ifCalledHelm,
		"test r --logs":                              ifCalledHelm,
		"--kube-context c upgrade --install r chart": ours,
		"upgrade r chart --dry-run=none":             ours,
		"upgrade r chart --dry-run=":                 ours, // Helm 3 would deploy
		"upgrade r chart --dry-run --dry-run=false":  ours,
		"upgrade r chart --description --dry-run":    ours,
		"upgrade r -- --dry-run":                     ours,
		"upgrade r chart --force --no-such-flag":     ours,
		"deploy r chart --dry-run":                   ours,
		"plan r chart --dry-run":                     ours,
		"--logtostderr upgrade -i r chart":           ours,
		"--logtostderr upgrade status chart":         ours,
		"delete r":                                   ours,
		"uninstall r other --cascade orphan":         ours,
		"rollback r 1":                               ours,
		"promote r --revision 2":                     ours,
	} {
		isForHelm := func(program string) bool { return HandoverOf(t.Context(), strings.Fields(program+" "+line)) != nil }
		t.Setenv("PROGRESSIVE_HELM_AS_HELM", "")
		assert.Equal(t, want == helms, isForHelm("/helm/progressive-helm"), line)
		assert.Equal(t, want != ours, isForHelm("/bin/helm"), "helm %s", line)
		t.Setenv("PROGRESSIVE_HELM_AS_HELM", "True")
		assert.Equal(t, want != ours, isForHelm("progressive-helm"), "as Helm, %s", line)
	}
}

func TestVariablesStandInForFlags(t *testing.T) {
	t.Setenv("PROGRESSIVE_HELM_STEPS", "2, 75%")
	t.Setenv("PROGRESSIVE_HELM_CHECK", "/healthz, /ready\r\n\r\n/cart\n")
	t.Setenv("PROGRESSIVE_HELM_SURGE", " ")
	t.Setenv("PROGRESSIVE_HELM_VERSION", "that of the program, which is none of its business")
	t.Setenv("PROGRESSIVE_HELM_SET", "Helm's flags have no variables")
	_, text, _ := run(t, "plan", "r", chart, "--offline")
	assert.Contains(t, text, "2 → 75% (3 pods) → 100%")
	assert.Regexp(t, `(?s)/healthz\b.*/ready\b.*/cart\b`, text)

	_, text, _ = run(t, "plan", "r", chart, "--offline", "--steps", "1", "--check", "/own")
	assert.Contains(t, text, "1 → 100%")
	assert.NotContains(t, text, "/healthz")

	t.Setenv("PROGRESSIVE_HELM_STEPS_FOR_MY_SHOP", "3")
	t.Setenv("PROGRESSIVE_HELM_CHECK_FOR_MY_SHOP", "")
	_, text, _ = run(t, "plan", "my-shop", chart, "--offline")
	assert.Regexp(t, "(?s)stand in for flags: PROGRESSIVE_HELM_STEPS_FOR_MY_SHOP\n.*3 → 100%", text)
	assert.NotContains(t, text, "/healthz")

	t.Setenv("PROGRESSIVE_HELM_STEPS", "half")
	assert.Regexp(t, `^the variable PROGRESSIVE_HELM_STEPS cannot be "half": "half" is not a step`, refused(t, "upgrade", "r", chart).Message)
}

func TestPluginsInEitherFormGiveSecretValuesAndPostRender(t *testing.T) {
	dir := t.TempDir()
	const decrypt = "#!/bin/sh\n" + `[ "$1" = get ] && [ -d "$HELM_PLUGIN_DIR" ] && [ "$HELM_DEBUG" = false ] && [ "${5#*://}" != locked ] || { echo no key >&2; exit 1; }; printf 'password: %s-sesame' "${5#*://}"`
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{
		"chart/Chart.yaml":       {Data: []byte("{apiVersion: v2, name: c, version: 1.0.0}")},
		"chart/templates/a.yaml": {Data: []byte("{{ with .Values }}{{ fail (toJson .) }}{{ end }}{apiVersion: v1, kind: ConfigMap, metadata: {name: before}}")},

		"my plugins/broken/plugin.yaml": {Data: []byte("[")},
		"my plugins/three/plugin.yaml":  {Data: []byte("{name: three, version: 1.0, downloaders: [{command: run get, protocols: [secrets]}]}")},
		"my plugins/three/run":          {Data: []byte(decrypt), Mode: 0o755},
		"my plugins/four/plugin.yaml": {Data: []byte(`{apiVersion: v1, type: getter/v1, name: four, runtime: subprocess, runtimeConfig: {protocolCommands: [
  {protocols: [vault+kv], platformCommand: [{os: windows, command: run.cmd}, {command: run, args: [get]}]}]}}`)},
		"my plugins/four/run": {Data: []byte(decrypt), Mode: 0o755},
		"my plugins/rename/plugin.yaml": {Data: []byte(`{apiVersion: v1, type: postrenderer/v1, name: rename-all, runtime: subprocess,
  runtimeConfig: {platformCommand: [{command: $HELM_PLUGIN_DIR/run}]}}`)},
		"my plugins/rename/run":       {Data: []byte("#!/bin/sh\nexec sed s/before/$1/"), Mode: 0o755},
		"my plugins/wasm/plugin.yaml": {Data: []byte(`{apiVersion: v1, type: postrenderer/v1, name: wasm, runtime: extism/v1}`)},
	}))
	t.Setenv("HELM_PLUGINS", dir+"/my plugins")
	plan := []string{"plan", "r", dir + "/chart", "--offline"}
	for flags, want := range map[string]string{
		"-f secrets://open --debug":                    `{"password":"[redacted]"}`,
		"-f vault+kv://open --set shown=visible-value": `{"password":"[redacted]","shown":"visible-value"}`,
		"--set-file a.b=secrets://open":                `{"a":{"b":"[redacted]"}}`,
		"-f secrets://locked":                          "the plugin for secrets://locked failed: exit status 1: no key",
		"--post-renderer wasm":                         "the plugin wasm has no program for this machine",
		"--post-renderer four":                         "cannot run the post-renderer",
	} {
		assert.Contains(t, refused(t, append(plan, strings.Fields(flags)...)...).Message, want, flags)
	}
	_, text, _ := run(t, append(plan, "--post-renderer", "rename-all", "--post-renderer-args", "after")...)
	assert.Contains(t, text, "ConfigMap/after")
}
