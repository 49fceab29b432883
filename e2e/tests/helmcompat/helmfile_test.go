//go:build e2e

package helmcompat

// The program in Helm's place: under the real helmfile, and with Helm's plugins.

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

// withPath prepares a command whose PATH begins with some folders.
func withPath(e *harness.Env, folders []string, program string, args ...string) *harness.Subprocess {
	p := e.Command(program, args...)
	p.Env = append(p.Env, "PATH="+strings.Join(folders, ":"))
	return p
}

// writePlugin installs a plugin whose program is a script named run.
func writePlugin(e *harness.Env, name, metadata, script string) {
	dir := filepath.Join("data", "plugins", name)
	e.NoError(os.MkdirAll(filepath.Join(e.Dir, dir), 0o700))
	e.WriteFile(dir+"/plugin.yaml", fmt.Sprintf("{name: %s, version: 3.15.0, %s}", name, metadata))
	e.WriteFile(dir+"/run", "#!/bin/sh\n"+script)
}

func TestHelmfileDeploysInOrderAndStopsAtABadRelease(t *testing.T) {
	e := harness.NewEnv(t)
	helmfile, err := harness.ToolOutput(e.Context(), "../hack/tool", "helmfile")
	e.NoError(err)
	e.NoError(os.CopyFS(e.Dir+"/web", os.DirFS(charts.Web)))
	e.NoError(os.CopyFS(e.Dir+"/echo", os.DirFS(charts.Echo)))
	// No package has helm-diff. Like it, this stand-in calls Helm back, and exits with 2 for a change.
	writePlugin(e, "diff", "command: $HELM_PLUGIN_DIR/run", `"$HELM_BIN" version | grep -q BuildInfo && exit 2`)
	run := func(helm, version, fault string, args ...string) (succeeded bool, log string) {
		e.WriteFile("helmfile.yaml", fmt.Sprintf(`
helmDefaults: {wait: true, atomic: true, timeout: 200, kubeContext: kind-%s}
releases:
  - {name: after, namespace: %s, chart: ./echo, needs: [r], values: [{version: %s}]}
  - {name: r, namespace: %[2]s, chart: ./web, values: [{replicas: 2, startupSeconds: 0, version: %[3]s, fault: %q}]}
`, harness.Cluster.Name, e.Namespace, version, fault))
		p := withPath(e, []string{filepath.Dir(helm), os.Getenv("PATH")}, helmfile, append([]string{"--helm-binary", harness.Program}, args...)...)
		p.Dir, p.Env = e.Dir, append(p.Env, "HELMFILE_CACHE_HOME="+e.Dir, "HELMFILE_UPGRADE_NOTICE_DISABLED=true", "PROGRESSIVE_HELM_STEPS=preview,1", "PROGRESSIVE_HELM_CHECK_FOR_R=/")
		e.NoError(p.Start())
		return p.WaitForExit() == 0, p.StdoutText.String() + p.StderrText.String()
	}
	must := func(helm, version string, args ...string) string {
		succeeded, log := run(helm, version, "", args...)
		e.True(succeeded, log)
		return log
	}

	e.Regexp("(?s)Deployed r as revision 1.*Deployed after as revision 1", must(harness.Helm3, "v1", "sync"))
	e.RequirePods(2, "v1")

	tally := e.WatchPods("app=r-web")
	succeeded, log := run(harness.Helm4, "v2", "wrong-answer", "sync")
	e.False(succeeded)
	e.Contains(log, "Caught on a preview pod")
	e.Equal(map[string]int{"v2": 1}, tally().Made)
	e.Contains(e.Echoed()["values"], "v1", "the release after the bad one is not touched")

	e.Regexp(`(?s)Step to 1 new pod\n.*Deployed r as revision 4.* checks? passed`, must(harness.Helm4, "v3", "apply"))
	e.UntilPods(map[string]int{"v3": 2})
	e.Contains(e.Echoed()["values"], "v3")
	must(harness.Helm4, "v3", "status")
	e.Contains(must(harness.Helm4, "v3", "test"), "Tested r at revision 4; 1 test run passed")

	e.Regexp("(?s)Uninstalled after.*Uninstalled r", must(harness.Helm4, "v3", "destroy"))
	e.Empty(e.Helm(harness.Helm3, "list", "--all", "--short"))
	e.Empty(e.Pods("app=r-web"))
}

func TestTheRealHelmIsFoundBehindOurselves(t *testing.T) {
	e := harness.NewEnv(t)
	link, script := e.Dir+"/link", e.Dir+"/script"
	e.NoError(os.Mkdir(link, 0o700))
	e.NoError(os.Mkdir(script, 0o700))
	e.NoError(os.Symlink(harness.Program, link+"/helm"))
	e.WriteFile("script/helm", "#!/bin/sh\n'"+harness.Program+`' --debug "$@"`)
	path := []string{link, script, filepath.Dir(harness.Helm3)}

	e.Contains(withPath(e, path, link+"/helm", "version").MustRun(), `BuildInfo{Version:"v3.`)
	dryRun := withPath(e, path, harness.Program, "install", "r", charts.Echo, "--dry-run", "-f", "-")
	dryRun.Stdin = strings.NewReader("from: stdin")
	e.Regexp(`(?s)STATUS: pending-install.*from\\":\\"stdin`, dryRun.MustRun())
	e.Empty(e.Helm(harness.Helm3, "list", "--all", "--short"))
	e.Contains(withPath(e, path, link+"/helm", "install", "r", charts.Echo).MustRun(), "Deployed r as revision 1")
	e.Contains(withPath(e, path, link+"/helm", "status", "r").MustRun(), "STATUS: deployed")

	noHelm := withPath(e, path[:2], link+"/helm", "list")
	e.NoError(noHelm.Start())
	e.Equal(2, noHelm.WaitForExit())
	e.Contains(noHelm.StderrText.String(), "the PATH has no real Helm")

	writePlugin(e, "plans", "command: $HELM_PLUGIN_DIR/run", "echo the plugin")
	e.Contains(withPath(e, path, harness.Program, "plans").MustRun(), "the plugin", "a plugin may have a name that is close to a command's")
	e.Contains(withPath(e, path, harness.Program, "help", "list").MustRun(), "helm list")
	for _, path := range [][]string{path, path[:2], {filepath.Dir(harness.Helm4)}} {
		misspelt := withPath(e, path, harness.Program, "promot", "r")
		e.NoError(misspelt.Start())
		e.Equal(2, misspelt.WaitForExit())
		e.Contains(misspelt.StderrText.String(), "write promote")
	}
}

func TestAValuesPluginsValuesAreDeployedAndRedacted(t *testing.T) {
	harness.Parallel(t)
	for name, metadata := range map[string]string{
		"Helm 3": "downloaders: [{command: run, protocols: [secrets]}]",
		"Helm 4": "apiVersion: v1, type: getter/v1, runtime: subprocess, config: {protocols: [secrets]}, runtimeConfig: {protocolCommands: [{protocols: [secrets], platformCommand: [{command: run}]}]}",
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.NewEnv(t)
			// Like helm-secrets, it first asks which Helm runs it.
			writePlugin(e, "secrets", metadata, `"$HELM_BIN" version --short | grep -q '^v4' && tr a-z n-za-m <"${4#secrets://}"`)
			values := "--values=secrets://" + e.WriteFile("encrypted.yaml", "cnffjbeq: bcra-frfnzr")
			run := func(args ...string) string {
				return withPath(e, []string{filepath.Dir(harness.Helm4), os.Getenv("PATH")}, harness.Program, append(args, "r", charts.Echo, values)...).MustRun()
			}

			e.Contains(run("upgrade", "--install", "--dry-run"), "open-sesame", "Helm itself takes the plugin")
			plan := run("plan")
			e.Contains(plan, `"password":"[redacted]"`)
			e.NotContains(plan+run("upgrade", "--install"), "open-sesame")
			e.Contains(e.Echoed()["values"], `"password":"open-sesame"`)
		})
	}
}
