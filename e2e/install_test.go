//go:build e2e

package e2e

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
)

func (w *world) kubeconfig() string {
	data, err := os.ReadFile(cluster.Kubeconfig)
	w.NoError(err)
	return string(data)
}

func TestTheImageIsSmallAndNeedsNeitherRootNorAWritableDisk(t *testing.T) {
	w := newWorldWithImage(t)
	image := w.image()
	// What Docker gives as an image's size depends on how it stores images.
	var kibibytes int
	_, err := fmt.Sscan(w.docker("run", "--pull=never", "--rm", "--entrypoint=du", image, "-skx", "/").output(), &kibibytes)
	w.NoError(err)
	w.Less(kibibytes*1024, 120_000_000)
	run := func(args ...string) *process {
		return w.docker(append([]string{"run", "--pull=never", "--rm", "--read-only", "--user=12345", "--cap-drop=all"}, args...)...)
	}

	// GitLab starts a shell in place of the entrypoint.
	w.Contains(run("--network=none", "--entrypoint=", image, "/bin/sh", "-c",
		"grep -q CERTIFICATE /etc/ssl/certs/ca-certificates.crt && progressive-helm version").output(), shippedVersion)
	w.Contains(run("--network=none", image).output(), "Usage:")

	registry := w.fromContainer(w.push(w.pack()))
	deploy := func(network, kubeconfig string) *process {
		args := []string{"--network=" + network}
		for _, input := range []string{
			"RELEASE=r", "NAMESPACE=" + w.namespace, "CHART=oci://" + registry + "/charts/echo", "CHART_VERSION=1.0.0", "PLAIN-HTTP=true", "VALUES=a: b",
			"REGISTRY_LOGINS=other.example.com a b\noci://" + registry + "/charts reader open-sesame", "KUBECONFIG=" + base64.StdEncoding.EncodeToString([]byte(kubeconfig)),
		} {
			args = append(args, "--env=INPUT_"+input)
		}
		return run(append(args, image)...)
	}

	apart := deploy("none", w.kubeconfig())
	w.NoError(apart.Start())
	w.Equal(2, apart.wait())
	w.Contains(apart.stderr.String(), "the container has a loopback of its own")

	w.Contains(deploy("kind", w.fromContainer(w.kubeconfig())).output(), "Deployed r as revision 1")
	w.Subset(w.echoed(), with{"chart": "1.0.0", "values": `{"a":"b","fromChart":"default"}`})
}

func TestTheHostActionRunsAnExecPluginThatTheContainerLacks(t *testing.T) {
	w := newWorldWithImage(t)
	plugin := w.file("cloud-login", fmt.Sprintf("#!/bin/sh\ncat <<'END'\n"+`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
		"status": {"clientCertificateData": %q, "clientKeyData": %q}}`+"\nEND\n", config.CertData, config.KeyData))
	j := w.job(with{"chart": "echo", "kubeconfig": fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
		clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %q}}],
		users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: %q, interactiveMode: Never}}}]}`,
		config.Host, base64.StdEncoding.EncodeToString(config.CAData), plugin)})
	w.NoError(os.CopyFS(j.github.Workspace+"/echo", os.DirFS(echo)))

	w.Regexp("(?s)cloud-login, which is not in the container.*use the host action", j.run(2, nil).log())
	w.NotContains(w.objects(chartKinds[0]), "ConfigMap/echo")
	j.host = w.releasedCheckout() + "/host"
	j.run(0, nil)
	w.Equal("1.0.0", w.echoed()["chart"])
}

// deploysWith runs a deploy from a folder outside the project.
func (w *world) deploysWith(command ...string) {
	w.Helper()
	chart := w.chart("c", map[string]string{"templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: echo}, data: {a: {{ .Values.a }} }}"})
	p := w.command(command[0], append(command[1:], "deploy", "r", chart, "--set", "a=$HOME", "-n", w.namespace, "--kubeconfig", cluster.Kubeconfig)...)
	p.Dir, p.Env = w.dir, append(p.Env, "KUBECONFIG="+os.DevNull, "HELM_NAMESPACE=another")
	w.Contains(p.output(), "Deployed r as revision 1")
	w.Equal("$HOME", w.echoed()["a"])
}

func TestInstalledFromAnArchive(t *testing.T) {
	w := newWorld(t)
	name := fmt.Sprintf("progressive-helm_1.2.3_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(filepath.Join(archives(), name))
	w.NoError(err)
	checksums, err := os.ReadFile(filepath.Join(archives(), "checksums.txt"))
	w.NoError(err)
	w.Equal(fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), name), string(checksums))
	w.command("tar", "-xzf", filepath.Join(archives(), name), "-C", w.dir).output()
	installed := filepath.Join(w.dir, "progressive-helm")
	w.Contains(w.command(installed, "version").output(), shippedVersion)
	w.Contains(w.read("LICENSE"), "Apache License")
	w.deploysWith(installed)
}

func TestInstalledWithGo(t *testing.T) {
	w := newWorld(t)
	// With the archive's flags, so that nothing is compiled again.
	install := w.command("go", "install", "-trimpath", "../cmd/progressive-helm")
	install.Env = append(install.Env, "GOBIN="+w.dir, "CGO_ENABLED=0")
	install.output()
	w.deploysWith(filepath.Join(w.dir, "progressive-helm"))
}

func TestInstalledAsAHelmPluginFromGit(t *testing.T) {
	t.Parallel()
	for name, helm := range map[string][]string{"Helm 3": {helm3}, "Helm 4": {helm4, "--verify=false"}} {
		for _, version := range []string{"", shippedVersion} {
			t.Run(name+" "+version, func(t *testing.T) {
				w := newWorld(t)
				checkout, remote := w.checkout(), filepath.Join(w.dir, "git", "progressive-helm")
				git := func(script string) {
					p := w.command("sh", "-ec", `git() { command git -c user.name=e2e -c user.email=e2e@example.com -c commit.gpgsign=false "$@"; }; `+script, remote)
					p.Dir = checkout
					p.output()
				}
				git("git init -qb main; git add .; git commit -qm source; git checkout -q --detach")
				w.released(checkout, http.FileServer(http.Dir(archives())))
				git(`git add .; git commit -qm release; git tag v1.2.3; git checkout -q main; git clone -q . "$0"; rm -rf "$PWD"`)

				w.helm(helm[0], append([]string{"plugin", "install", "file://" + remote, "--version=" + version}, helm[1:]...)...)
				w.Equal(version != "", strings.Contains(w.helm(helm[0], "progressive", "version"), shippedVersion), "a release is downloaded, and main is built")
				w.deploysWith(helm[0], "progressive")
				w.Equal(2, w.start(helm[0], "progressive", "deploy", "r", "absent").wait(), "Helm passes the exit code on")
				w.Contains(w.helm(helm[0], "progressive", "help", "plan"), "helm progressive plan RELEASE CHART")
				w.Contains(w.helm(helm[0], "__complete", "progressive", "rollb"), "rollback")
			})
		}
	}
}

func TestAnArchiveThatWasTamperedWithIsNotInstalled(t *testing.T) {
	w := newWorld(t)
	checkout := w.released(w.checkout(), http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, "something else") }))
	p := w.start(checkout+"/hack/install", w.dir+"/bin")
	w.Equal(1, p.wait())
	w.Contains(p.stderr.String(), "does not have the checksum")
	w.NoDirExists(w.dir + "/bin")
	w.Contains(w.read("the checkout/action.yml"), "\n  image: docker://registry.example.com/progressive-helm@sha256:000")
}
