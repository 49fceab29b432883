package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"helm.sh/helm/v3/pkg/getter"
	"helm.sh/helm/v3/pkg/registry"
	"helm.sh/helm/v3/pkg/repo"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Wanted is a chart that another chart requires, named as in Chart.yaml's dependencies.
type Wanted struct{ Name, Versions, Repository string }

// LoadWanted loads the newest chart within the versions, with no values. A chart in a folder
// is loaded whatever its version. The password for the requiring chart's source goes
// only to that same host.
func (e *Env) LoadWanted(ctx context.Context, w Wanted, by *Chart, log io.Writer) (*Chart, error) {
	s := by.source
	if host(w.Repository) != host(s.Repo) && host(w.Repository) != host(s.Chart) || host(w.Repository) == "" {
		s.Username, s.Password, s.CertFile, s.KeyFile = "", "", "", ""
	}
	s.Version, s.Repo = w.Versions, ""
	if known := e.repoEntry(w.Repository); known != nil {
		// The repository's index is still fetched afresh: a stale index would hide an upgrade.
		w.Repository = known.URL
		s.Username, s.Password, s.PassCredentials = cmp.Or(known.Username, s.Username), cmp.Or(known.Password, s.Password), known.PassCredentialsAll
		s.CertFile, s.KeyFile, s.CAFile = cmp.Or(known.CertFile, s.CertFile), cmp.Or(known.KeyFile, s.KeyFile), cmp.Or(known.CAFile, s.CAFile)
		s.InsecureSkipTLSVerify = s.InsecureSkipTLSVerify || known.InsecureSkipTLSverify
	}
	switch path, isFile := strings.CutPrefix(w.Repository, "file://"); {
	case isFile && by.downloaded:
		return nil, errors.New("a chart that was downloaded cannot name one on this machine")
	case isFile:
		s.Chart, s.Verify = by.resolve(path), false
	case registry.IsOCI(w.Repository):
		s.Chart = strings.TrimSuffix(w.Repository, "/") + "/" + w.Name
	case host(w.Repository) == "":
		return nil, fmt.Errorf("no repository %s has been added with `helm repo add`", w.Repository)
	default:
		// Given a name and a repository, Helm would prefer a folder of that name.
		var err error
		s.Chart, err = repo.FindChartInAuthAndTLSAndPassRepoURL(w.Repository, s.Username, s.Password, w.Name, w.Versions,
			s.CertFile, s.KeyFile, s.CAFile, s.InsecureSkipTLSVerify, s.PassCredentials, getter.All(e.settings))
		if err != nil {
			return nil, err
		}
		if host(s.Chart) != host(w.Repository) && !s.PassCredentials {
			s.Username, s.Password = "", ""
		}
	}
	c, err := e.Load(ctx, s, Values{}, log)
	if err == nil {
		// This chart's own requirements may be on the first chart's host.
		c.source = by.source
	}
	return c, err
}

// host returns the scheme and host of a URL, or "" for anything else.
func host(address string) string {
	if u, err := url.Parse(address); err == nil && u.Host != "" && u.Scheme != "file" {
		return u.Scheme + "://" + u.Host
	}
	return ""
}

// repoEntry returns a repository's entry in Helm's repositories.yaml, with its login, or nil.
func (e *Env) repoEntry(repository string) *repo.Entry {
	file, err := repo.LoadFile(e.settings.RepositoryConfig)
	if err != nil {
		return nil
	}
	entry, _ := lists.Find(file.Repositories, func(entry *repo.Entry) bool {
		return repository == "@"+entry.Name || repository == "alias:"+entry.Name || strings.TrimSuffix(repository, "/") == strings.TrimSuffix(entry.URL, "/")
	})
	return entry
}

// resolve takes a path from the chart's folder. For an archive, the folder is the one that
// the archive would unpack to.
func (c *Chart) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.path, path)
}

func isDownloaded(s Source) bool {
	_, err := os.Stat(strings.TrimSpace(s.Chart))
	return err != nil
}
