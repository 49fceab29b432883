package release

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/ignore"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

const maxChartFiles = 20_000

var (
	// parsedFile fits the files that are read as YAML with no rendering.
	parsedFile   = regexp.MustCompile(`(^|/)((Chart|requirements)\.(yaml|lock)|values\.yaml|crds/.*\.(yaml|yml))$`)
	subchartFile = regexp.MustCompile(`(^|/)charts/[^_./][^/]*\.tgz$`)
)

// chartSize adds up a chart before Helm parses it. Helm bounds each file and each archive, but
// not a folder, the archives together, or what aliases expand to. The count fails only past
// a limit: a file that cannot be read is left for Helm to name.
type chartSize struct {
	files int
	bytes int64
	skip  *ignore.Rules
}

func checkChartSize(at string) error {
	info, err := os.Stat(at)
	if err != nil {
		return nil
	}
	s := &chartSize{}
	if info.IsDir() {
		if s.skip, err = ignore.ParseFile(filepath.Join(at, ignore.HelmIgnore)); err != nil {
			s.skip = ignore.Empty()
		}
		s.skip.AddDefaults()
		return s.folder(at, "", []fs.FileInfo{info})
	}
	if !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(at)
	if err != nil {
		return nil
	}
	defer file.Close()
	return s.archive(file, "")
}

// folder follows links, as Helm does. Above lists the folder and those that lead to it.
func (s *chartSize) folder(root, dir string, above []fs.FileInfo) error {
	entries, _ := os.ReadDir(filepath.Join(root, dir))
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		info, err := os.Stat(filepath.Join(root, name))
		switch {
		case err != nil || s.skip.Ignore(name, info):
			continue
		case slices.ContainsFunc(above, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) }):
			return fmt.Errorf("%s links to a folder that it is in", name)
		case info.IsDir():
			if err = s.add(name, 0); err == nil {
				err = s.folder(root, name, append(above, info))
			}
		case info.Mode().IsRegular():
			err = s.file(name, info.Size(), func() []byte {
				data, _ := os.ReadFile(filepath.Join(root, name))
				return data
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *chartSize) archive(from io.Reader, within string) error {
	files, _ := loader.LoadArchiveFiles(from)
	return lists.Each(files, func(f *loader.BufferedFile) error {
		return s.file(path.Join(within, f.Name), int64(len(f.Data)), func() []byte { return f.Data })
	})
}

func (s *chartSize) file(name string, size int64, read func() []byte) error {
	switch err := s.add(name, size); {
	case err != nil || size > loader.MaxDecompressedFileSize:
		return err
	case subchartFile.MatchString(name):
		return s.archive(bytes.NewReader(read()), name)
	case parsedFile.MatchString(name):
		expanded, err := manifest.MeasureYAML(read())
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		s.bytes += max(int64(expanded)-size, 0)
	}
	return nil
}

func (s *chartSize) add(name string, size int64) error {
	switch s.files, s.bytes = s.files+1, s.bytes+size; {
	case s.files > maxChartFiles:
		return fmt.Errorf("with %s it has more than %d files and folders", name, maxChartFiles)
	case s.bytes > loader.MaxDecompressedChartSize:
		return fmt.Errorf("with %s it unpacks to more than %d MiB", name, loader.MaxDecompressedChartSize>>20)
	}
	return nil
}
