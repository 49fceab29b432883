//go:build e2e

package action

// The ways to get the program. No pod runs in these tests.

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

func readKubeconfig(e *harness.Env) string {
	data, err := os.ReadFile(harness.Cluster.Kubeconfig)
	e.NoError(err)
	return string(data)
}

func TestTheImageIsSmallAndNeedsNeitherRootNorAWritableDisk(t *testing.T) {
	e := newEnvWithImage(t)
	image := actionImage(e)
	// What Docker gives as an image's size depends on how it stores images.
	var kibibytes int
	_, err := fmt.Sscan(e.Docker("run", "--pull=never", "--rm", "--entrypoint=du", image, "-skx", "/").MustRun(), &kibibytes)
	e.NoError(err)
	e.Less(kibibytes*1024, 120_000_000)
	run := func(args ...string) *harness.Subprocess {
		return e.Docker(append([]string{"run", "--pull=never", "--rm", "--read-only", "--user=12345", "--cap-drop=all"}, args...)...)
	}

	// GitLab starts a shell in place of the entrypoint.
	e.Contains(run("--network=none", "--entrypoint=", image, "/bin/sh", "-c",
		"grep -q CERTIFICATE /etc/ssl/certs/ca-certificates.crt && progressive-helm version").MustRun(), shippedVersion)
	e.Contains(run("--network=none", image).MustRun(), "Usage:")

	registry := fromContainer(e, e.PushEcho(e.PackageEcho()))
	deploy := func(network, kubeconfig string) *harness.Subprocess {
		args := []string{"--network=" + network}
		for _, input := range []string{
			"RELEASE=r", "NAMESPACE=" + e.Namespace, "CHART=oci://" + registry + "/charts/echo", "CHART_VERSION=1.0.0", "PLAIN-HTTP=true", "VALUES=a: b",
			"REGISTRY_LOGINS=other.example.com a b\noci://" + registry + "/charts reader open-sesame", "KUBECONFIG=" + base64.StdEncoding.EncodeToString([]byte(kubeconfig)),
		} {
			args = append(args, "--env=INPUT_"+input)
		}
		return run(append(args, image)...)
	}

	apart := deploy("none", readKubeconfig(e))
	e.NoError(apart.Start())
	e.Equal(2, apart.WaitForExit())
	e.Contains(apart.StderrText.String(), "the container has a loopback of its own")

	e.Contains(deploy("kind", fromContainer(e, readKubeconfig(e))).MustRun(), "Deployed r as revision 1")
	e.Subset(e.Echoed(), with{"chart": "1.0.0", "values": `{"a":"b","fromChart":"default"}`})
}

func TestTheHostActionRunsAnExecPluginThatTheContainerLacks(t *testing.T) {
	e := newEnvWithImage(t)
	plugin := e.WriteFile("cloud-login", fmt.Sprintf("#!/bin/sh\ncat <<'END'\n"+`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
		"status": {"clientCertificateData": %q, "clientKeyData": %q}}`+"\nEND\n", harness.RESTConfig.CertData, harness.RESTConfig.KeyData))
	j := newJob(e, with{"chart": "echo", "kubeconfig": fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
		clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %q}}],
		users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: %q, interactiveMode: Never}}}]}`,
		harness.RESTConfig.Host, base64.StdEncoding.EncodeToString(harness.RESTConfig.CAData), plugin)})
	e.NoError(os.CopyFS(j.github.Workspace+"/echo", os.DirFS(charts.Echo)))

	e.Regexp("(?s)cloud-login, which is not in the container.*use the host action", j.run(2, nil).log())
	e.NotContains(e.Objects(harness.ChartKinds[0]), "ConfigMap/echo")
	j.host = releasedCheckout(e) + "/host"
	j.run(0, nil)
	e.Equal("1.0.0", e.Echoed()["chart"])
}

// deploysWith runs a deploy from a folder outside the project.
func deploysWith(e *harness.Env, command ...string) {
	e.Helper()
	chart := e.WriteChart("c", map[string]string{"templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: echo}, data: {a: {{ .Values.a }} }}"})
	p := e.Command(command[0], append(command[1:], "deploy", "r", chart, "--set", "a=$HOME", "-n", e.Namespace, "--kubeconfig", harness.Cluster.Kubeconfig)...)
	p.Dir, p.Env = e.Dir, append(p.Env, "KUBECONFIG="+os.DevNull, "HELM_NAMESPACE=another")
	e.Contains(p.MustRun(), "Deployed r as revision 1")
	e.Equal("$HOME", e.Echoed()["a"])
}

func TestInstalledFromAnArchive(t *testing.T) {
	e := harness.NewEnv(t)
	name := fmt.Sprintf("progressive-helm_1.2.3_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(filepath.Join(archives(), name))
	e.NoError(err)
	checksums, err := os.ReadFile(filepath.Join(archives(), "checksums.txt"))
	e.NoError(err)
	e.Equal(fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), name), string(checksums))
	e.Command("tar", "-xzf", filepath.Join(archives(), name), "-C", e.Dir).MustRun()
	installed := filepath.Join(e.Dir, "progressive-helm")
	e.Contains(e.Command(installed, "version").MustRun(), shippedVersion)
	e.Contains(e.ReadFile("LICENSE"), "Apache License")
	deploysWith(e, installed)
}

func TestInstalledWithGo(t *testing.T) {
	e := harness.NewEnv(t)
	// With the archive's flags, so that nothing is compiled again.
	install := e.Command("go", "install", "-trimpath", "../cmd/progressive-helm")
	install.Env = append(install.Env, "GOBIN="+e.Dir, "CGO_ENABLED=0")
	install.MustRun()
	deploysWith(e, filepath.Join(e.Dir, "progressive-helm"))
}

func TestInstalledAsAHelmPluginFromGit(t *testing.T) {
	harness.Parallel(t)
	for name, helm := range map[string][]string{"Helm 3": {harness.Helm3}, "Helm 4": {harness.Helm4, "--verify=false"}} {
		for _, version := range []string{"", shippedVersion} {
			t.Run(name+" "+version, func(t *testing.T) {
				e := harness.NewEnv(t)
				checkout, remote := newCheckout(e), filepath.Join(e.Dir, "git", "progressive-helm")
				git := func(script string) {
					p := e.Command("sh", "-ec", `git() { command git -c user.name=e2e -c user.email=e2e@example.com -c commit.gpgsign=false "$@"; }; `+script, remote)
					p.Dir = checkout
					p.MustRun()
				}
				git("git init -qb main; git add .; git commit -qm source; git checkout -q --detach")
				pinRelease(e, checkout, http.FileServer(http.Dir(archives())))
				git(`git add .; git commit -qm release; git tag v1.2.3; git checkout -q main; git clone -q . "$0"; rm -rf "$PWD"`)

				e.Helm(helm[0], append([]string{"plugin", "install", "file://" + remote, "--version=" + version}, helm[1:]...)...)
				e.Equal(version != "", strings.Contains(e.Helm(helm[0], "progressive", "version"), shippedVersion), "a release is downloaded, and main is built")
				deploysWith(e, helm[0], "progressive")
				e.Equal(2, e.StartCommand(helm[0], "progressive", "deploy", "r", "absent").WaitForExit(), "Helm passes the exit code on")
				e.Contains(e.Helm(helm[0], "progressive", "help", "plan"), "helm progressive plan RELEASE CHART")
				e.Contains(e.Helm(helm[0], "__complete", "progressive", "rollb"), "rollback")
			})
		}
	}
}

func TestAnArchiveThatWasTamperedWithIsNotInstalled(t *testing.T) {
	e := harness.NewEnv(t)
	checkout := pinRelease(e, newCheckout(e), http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, "something else") }))
	p := e.StartCommand(checkout+"/hack/install", e.Dir+"/bin")
	e.Equal(1, p.WaitForExit())
	e.Contains(p.StderrText.String(), "does not have the checksum")
	e.NoDirExists(e.Dir + "/bin")
	e.Contains(e.ReadFile("the checkout/action.yml"), "\n  image: docker://registry.example.com/progressive-helm@sha256:000")
}
