package release

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"helm.sh/helm/v3/pkg/getter"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// read returns the content of a file, of a URL that Helm or one of its plugins can get, or for - of stdin.
func (e *Env) read(ctx context.Context, path string) (data []byte, byPlugin bool, err error) {
	var from io.Reader = os.Stdin
	if remote := getterFor(path); remote != nil {
		from, err = remote.Get(path, getter.WithURL(path))
	} else if downloader := e.downloader(ctx, path); downloader != nil {
		from, err = download(downloader, path)
		byPlugin = true
	} else if strings.TrimSpace(path) != "-" {
		var file *os.File
		if file, err = os.Open(path); err == nil {
			defer file.Close()
		} else if scheme, _, isURL := strings.Cut(path, "://"); isURL {
			err = fmt.Errorf("%s is not a file, and %s has no plugin for %s://", path, e.settings.PluginsDirectory, scheme)
		}
		from = file
	}
	if err != nil {
		return nil, false, err
	}
	if data, err = io.ReadAll(io.LimitReader(from, manifest.MaxYAML+1)); len(data) > manifest.MaxYAML {
		return nil, false, fmt.Errorf("%s is larger than %d MiB", path, manifest.MaxYAML>>20)
	}
	return data, byPlugin, err
}

// getterFor returns nil for anything but a URL that Helm gets with no plugin.
func getterFor(path string) getter.Getter {
	if u, err := url.Parse(path); err == nil {
		if found, err := getter.Getters().ByScheme(u.Scheme); err == nil {
			return found
		}
	}
	return nil
}

// download shows the plugin's remarks only if it fails: they may quote values that are not yet known to be secret.
func download(plugin *exec.Cmd, address string) (io.Reader, error) {
	var content, remarks bytes.Buffer
	plugin.Stdout, plugin.Stderr = &content, &remarks
	if err := plugin.Run(); err != nil {
		return nil, badValues("the plugin for %s failed: %v: %s", address, err, bytes.TrimSpace(remarks.Bytes())).
			Try("do what the plugin says; it may need its own programs and keys, and Helm on the PATH")
	}
	return &content, nil
}
