package action

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/tools/clientcmd"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/progressive-helm/progressive-helm/internal/container"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// scratch has the inputs that a command takes as files. It is outside the workspace and
// the home folder, which later steps see. No problem that it finds quotes an input.
type scratch struct {
	in  *inputs
	dir string
	// paths has the file of each such input, by the input's name.
	paths map[string]string
	// passwords are those of the registries.
	passwords []string
}

// unpack writes the files. The caller must remove them.
func unpack(ctx context.Context, in *inputs) *scratch {
	s := &scratch{in: in, paths: map[string]string{}}
	for _, name := range []string{"values", "secret-values"} {
		if in.text(name) != "" {
			in.checkValues(name)
			s.write(name, in.given[name])
		}
	}
	if in.text("kubeconfig") != "" {
		s.kubeconfig()
	}
	if in.text("registry-logins") != "" {
		s.logins(ctx)
	}
	return s
}

func (s *scratch) remove() {
	if s.dir != "" {
		_ = os.RemoveAll(s.dir) // nothing more could be done about it
	}
}

func (s *scratch) write(name, content string) {
	var err error
	if s.dir == "" {
		s.dir, err = os.MkdirTemp("", "progressive-helm-")
	}
	s.paths[name] = filepath.Join(s.dir, name+"-input")
	if err == nil {
		err = os.WriteFile(s.paths[name], []byte(content), 0o600)
	}
	if err != nil {
		s.in.refuse("the %s input cannot be put in a file: %v", name, err).Try("set TMPDIR to a folder that can be written")
	}
}

// checkValues names the input where the command would name a file of ours.
func (in *inputs) checkValues(name string) {
	text := []byte(in.given[name])
	if _, err := manifest.MeasureYAML(text); err != nil {
		in.refuse("the %s input: %v", name, err).Try("use fewer aliases or levels")
		return
	}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
		case err != nil:
			in.refuse("the %s input is not valid YAML%s", name, manifest.YAMLPlace(err)).
				Try("%s", manifest.YAMLRemedy(text, "check its indentation, and put quotes around a value with special characters"))
		case document.Content[0].Kind != yaml.MappingNode && document.Content[0].ShortTag() != "!!null":
			in.refuse("the %s input is not a YAML mapping", name).Try("%s", manifest.YAMLRemedy(text, "write `key: value`; name files in value-files"))
		default:
			continue
		}
		return
	}
}

func (s *scratch) kubeconfig() {
	text := s.in.text("kubeconfig")
	path := text
	if home, err := os.UserHomeDir(); err == nil {
		path = homePrefix.ReplaceAllLiteralString(text, home+"/")
	}
	if _, err := os.Stat(path); err == nil {
		s.paths["kubeconfig"] = path
		return
	}
	decoded, notBase64 := base64.RawStdEncoding.DecodeString(strings.Trim(strings.Join(strings.Fields(text), ""), `="'`))
	for _, content := range []string{s.in.given["kubeconfig"], string(decoded)} {
		if config, err := clientcmd.Load([]byte(content)); err == nil && len(config.Clusters) > 0 {
			s.write("kubeconfig", content)
			return
		}
	}

	s.paths["kubeconfig"] = os.DevNull // whatever it is, it must not turn up in a message as a path
	const shortest = 200               // of a kubeconfig in base64
	switch {
	case strings.Contains(text, "clusters"):
		s.in.refuse("the kubeconfig input is not valid YAML with a cluster").Try("check that the secret is whole, and has kept its line breaks")
	case len(text) >= shortest && (notBase64 == nil || len(decoded) >= shortest/2):
		s.in.refuse("the kubeconfig input is base64, but not of a kubeconfig").Try("check that the secret is whole, and is encoded only once")
	case container.Inside():
		s.in.refuse("the kubeconfig input is neither a kubeconfig nor the path of a file").
			Try("the container sees only the workspace and RUNNER_TEMP, so for any other file %s", container.UseHost())
	default:
		s.in.refuse("the kubeconfig input is neither a kubeconfig nor the path of a file").Try("check the secret or the path")
	}
}

var (
	homePrefix = regexp.MustCompile(`^(~|\$HOME)/`)
	// login fits HOST USER PASSWORD. The host may be given as a chart's whole reference.
	login = regexp.MustCompile(`^(?:\w+://)?([^/\s]+)\S*\s+(\S+)\s+(.+)$`)
)

func (s *scratch) logins(ctx context.Context) {
	if s.in.text("registry-config") != "" {
		s.in.refuse("registry-logins and registry-config contradict each other").Try("drop one")
	}
	s.write("registry-logins", "{}")
	store, err := credentials.NewFileStore(s.paths["registry-logins"])
	for i, item := range s.in.items("registry-logins") {
		parts := login.FindStringSubmatch(item)
		if parts == nil {
			s.in.refuse("login %d of registry-logins is not HOST USER PASSWORD", i+1).Try("check that its secrets are set")
			continue
		}
		host, user, password := parts[1], parts[2], parts[3]
		s.passwords = append(s.passwords, password)
		if err == nil {
			address := credentials.ServerAddressFromHostname(credentials.ServerAddressFromRegistry(host))
			err = store.Put(ctx, address, auth.Credential{Username: user, Password: password})
		}
	}
	if err != nil {
		s.in.refuse("the registry-logins cannot be stored: %v", err).Try("correct them")
	}
}
