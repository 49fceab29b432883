package release

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/plugin"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// helmPlugin is a plugin.yaml in the form of Helm 3 or of Helm 4. The SDK reads only the first, and
// finds no plugin at all if one has the second.
type helmPlugin struct {
	Name, Type    string
	Downloaders   []plugin.Downloaders
	RuntimeConfig struct {
		PlatformCommand  []plugin.PlatformCommand
		ProtocolCommands []protocolCommand
	}

	dir string
}

type protocolCommand struct {
	Protocols       []string
	PlatformCommand []plugin.PlatformCommand
}

// plugins leaves out those that cannot be read.
func (e *Env) plugins() (all []helmPlugin) {
	for _, root := range filepath.SplitList(e.settings.PluginsDirectory) {
		folders, _ := os.ReadDir(root)
		for _, folder := range folders {
			p := helmPlugin{dir: filepath.Join(root, folder.Name())}
			if data, err := os.ReadFile(filepath.Join(p.dir, plugin.PluginFileName)); err == nil && yaml.Unmarshal(data, &p) == nil {
				all = append(all, p)
			}
		}
	}
	return all
}

// downloader returns the command of the plugin that prints what is at an address such as secrets://prod.yaml, or nil.
func (e *Env) downloader(ctx context.Context, address string) *exec.Cmd {
	scheme, _, isURL := strings.Cut(address, ":")
	if !isURL {
		return nil
	}
	for _, p := range e.plugins() {
		offers := slices.Concat(p.RuntimeConfig.ProtocolCommands, lists.Map(p.Downloaders, func(d plugin.Downloaders) protocolCommand {
			return protocolCommand{d.Protocols, []plugin.PlatformCommand{{Command: d.Command}}}
		}))
		if offer, found := lists.Find(offers, func(c protocolCommand) bool { return slices.Contains(c.Protocols, scheme) }); found {
			// The empty arguments are a repository's certificate, key and CA.
			return e.command(ctx, p, offer.PlatformCommand, func(program string) string { return filepath.Join(p.dir, program) }, "", "", "", address)
		}
	}
	return nil
}

// postRendererCommand takes a name for that of a program, as Helm 3 does, or else of a plugin, as Helm 4 does.
func (e *Env) postRendererCommand(ctx context.Context, name string, args []string) *exec.Cmd {
	p, found := lists.Find(e.plugins(), func(p helmPlugin) bool { return p.Name == name && p.Type == "postrenderer/v1" })
	if _, err := exec.LookPath(name); err == nil || !found {
		return exec.CommandContext(ctx, name, args...)
	}
	return e.command(ctx, p, p.RuntimeConfig.PlatformCommand, func(program string) string { return program }, args...)
}

// command makes the one of a plugin's commands that best fits this machine, with the variables that Helm gives a plugin.
func (e *Env) command(ctx context.Context, p helmPlugin, choices []plugin.PlatformCommand, locate func(string) string, args ...string) *exec.Cmd {
	chosen, found := forThisMachine(choices)
	if !found {
		return &exec.Cmd{Err: errors.New("the plugin " + p.Name + " has no program for this machine; one in WebAssembly cannot be run")}
	}
	variables := e.settings.EnvVars()
	variables["HELM_PLUGIN_NAME"], variables["HELM_PLUGIN_DIR"] = p.Name, p.dir
	variables["HELM_DEBUG"] = "false" // or helm-secrets would trace its script, with the values that it decrypts
	words := lists.Map(append(strings.Fields(chosen.Command), chosen.Args...), func(word string) string {
		return os.Expand(word, func(name string) string {
			if value, set := variables[name]; set {
				return value
			}
			return os.Getenv(name)
		})
	})
	command := exec.CommandContext(ctx, locate(words[0]), append(words[1:], args...)...)
	command.Env = os.Environ()
	for name, value := range variables {
		command.Env = append(command.Env, name+"="+value)
	}
	return command
}

func forThisMachine(choices []plugin.PlatformCommand) (plugin.PlatformCommand, bool) {
	for _, platform := range []string{runtime.GOOS + "/" + runtime.GOARCH, runtime.GOOS + "/", "/"} {
		if chosen, found := lists.Find(choices, func(c plugin.PlatformCommand) bool {
			return strings.EqualFold(c.OperatingSystem+"/"+c.Architecture, platform) && strings.TrimSpace(c.Command) != ""
		}); found {
			return chosen, true
		}
	}
	return plugin.PlatformCommand{}, false
}
