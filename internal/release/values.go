package release

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"helm.sh/helm/v3/pkg/cli/values"
	"helm.sh/helm/v3/pkg/getter"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Values holds Helm's value flags.
type Values struct {
	Files                                        []ValuesFile
	Set, SetString, SetFile, SetJSON, SetLiteral []string
}

// ValuesFile is a path, a URL, or - for stdin.
type ValuesFile struct {
	Path string
	// Secret is set if none of its values may be shown.
	Secret bool
}

// readValues merges the values as Helm does, and also returns those of each secret file.
func (e *Env) readValues(given Values) (merged map[string]any, secret []map[string]any, err error) {
	options := values.Options{
		Values: given.Set, StringValues: given.SetString,
		FileValues: given.SetFile, JSONValues: given.SetJSON, LiteralValues: given.SetLiteral,
	}
	// A secret file is often a pipe, which cannot be read twice: Helm gets what was read.
	getters, read := getter.All(e.settings), alreadyRead{}
	for _, file := range given.Files {
		if file.Secret {
			own, err := (&values.Options{ValueFiles: []string{file.Path}}).MergeValues(getters)
			if err != nil {
				return nil, nil, badValues(withoutQuotes(file.Path, err))
			}
			file.Path = fmt.Sprintf("read://%d", len(secret))
			secret, read[file.Path] = append(secret, own), own
		}
		options.ValueFiles = append(options.ValueFiles, file.Path)
	}
	getters = append(getters, getter.Provider{Schemes: []string{"read"}, New: func(...getter.Option) (getter.Getter, error) { return read, nil }})
	if merged, err = options.MergeValues(getters); err != nil {
		return nil, nil, badValues(err)
	}
	return merged, secret, nil
}

func badValues(err error) error {
	return report.Errorf(report.InvalidInput, "cannot read the values: %v", err).Try("correct the file or the --set flag")
}

// alreadyRead serves values to Helm as if from a URL.
type alreadyRead map[string]map[string]any

func (a alreadyRead) Get(url string, _ ...getter.Option) (*bytes.Buffer, error) {
	data, err := json.Marshal(a[url])
	return bytes.NewBuffer(data), err
}

// withoutQuotes keeps only the position of a syntax error, as YAML's messages may quote the text.
func withoutQuotes(path string, err error) error {
	if !strings.HasPrefix(err.Error(), "failed to parse") {
		return err
	}
	at := regexp.MustCompile(`yaml:( line \d+)`).FindStringSubmatch(err.Error())
	if at == nil {
		return fmt.Errorf("%s is not a YAML mapping, or has a value that needs quotes", path)
	}
	return fmt.Errorf("%s is not valid YAML at%s", path, at[1])
}
