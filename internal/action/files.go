package action

import (
	"context"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// scratch holds the inputs that a command takes as files. It is outside the workspace and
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
		switch text := in.text(name); {
		case text == "":
		case !strings.ContainsAny(text, ":{#\n"):
			in.refuse("the %s input is not a YAML mapping", name).Try("give the values themselves; name their files in value-files")
		default:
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
	if s.paths[name] = filepath.Join(s.dir, name+"-input"); err == nil {
		err = os.WriteFile(s.paths[name], []byte(content), 0o600)
	}
	if err != nil {
		s.in.refuse("the %s input cannot be put in a file: %v", name, err).Try("set TMPDIR to a folder that can be written")
	}
}

func (s *scratch) kubeconfig() {
	text := s.in.text("kubeconfig")
	path := text
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(text, "~/") {
		path = filepath.Join(home, text[2:])
	}
	if _, err := os.Stat(path); err == nil {
		s.paths["kubeconfig"] = path
		return
	}
	decoded, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
	for _, content := range []string{s.in.given["kubeconfig"], string(decoded)} {
		if config, err := clientcmd.Load([]byte(content)); err == nil && len(config.Clusters) > 0 {
			s.write("kubeconfig", content)
			return
		}
	}
	s.paths["kubeconfig"] = os.DevNull // whatever it is, it must not turn up in a message as a path
	cause := s.in.refuse("the kubeconfig input is not a kubeconfig with a cluster, nor one in base64, nor the path of a file")
	if cause.Try("check the secret or the path"); inContainer() {
		cause.Try("the container sees only the workspace and RUNNER_TEMP, so for any other file %s", useHost)
	}
}

var scheme = regexp.MustCompile(`^\w+://`)

func (s *scratch) logins(ctx context.Context) {
	if s.in.text("registry-config") != "" {
		s.in.refuse("registry-logins and registry-config contradict each other").Try("drop one")
	}
	s.write("registry-logins", "{}")
	store, err := credentials.NewFileStore(s.paths["registry-logins"])
	for i, line := range s.in.lines("registry-logins") {
		words := strings.Fields(line)
		if len(words) < 3 {
			s.in.refuse("login %d of registry-logins is not HOST USER PASSWORD", i+1).Try("check that its secrets are set")
			continue
		}
		password := line
		for _, word := range words[:2] {
			password = strings.TrimSpace(strings.TrimPrefix(password, word))
		}
		if s.passwords = append(s.passwords, password); store != nil {
			host, _, _ := strings.Cut(scheme.ReplaceAllString(words[0], ""), "/")
			address := credentials.ServerAddressFromHostname(credentials.ServerAddressFromRegistry(host))
			err = errors.Join(err, store.Put(ctx, address, auth.Credential{Username: words[1], Password: password}))
		}
	}
	if err != nil {
		s.in.problems = append(s.in.problems, report.CauseOf(err, report.InvalidInput).Try("correct registry-logins"))
	}
}
