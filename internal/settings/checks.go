package settings

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// readChecks takes a bare path for a check that has nothing else.
func (s *Settings) readChecks(list *yaml.Node, ofChart bool) error {
	if list.Kind != yaml.SequenceNode || len(list.Content) > plan.MaxChecks {
		return at(list, "checks must be a list of at most %d, whose items have a path", plan.MaxChecks)
	}
	for _, item := range list.Content {
		var c plan.Check
		read := scalar("path", &c.Path, plan.ParseCheckPath)
		if item = resolved(item); item.Kind != yaml.ScalarNode {
			keys := readers{
				"path": read, "workload": glob(&c.Workload), "port": scalar("port", &c.Port, parsePort), "scheme": scalar("scheme", &c.Scheme, parseScheme),
				"host": scalar("host", &c.Host, parseHost), "headers": headers(&c.Headers), "status": scalar("status", &c.Status, parseStatus),
				"text": scalar("text", &c.Text, parseText),
			}
			read = func(node *yaml.Node) error { return readKeys(node, keys) }
		}
		switch err := read(item); {
		case err != nil:
			return err
		case c.Path == "":
			return at(item, "a check needs a path")
		case c.Headers["Host"] != "":
			return at(item, "give the check a host, in place of the header Host")
		case ofChart && c.Headers != nil:
			return at(item, "a chart's check may not have headers, as it could read any of the runner's variables; move it to a file of its own, for --config")
		}
		s.Checks = append(s.Checks, c)
	}
	return nil
}

func parsePort(text string) (string, error) {
	number, err := strconv.Atoi(text)
	if text = strings.ToLower(text); err == nil && len(validation.IsValidPortNum(number)) > 0 || len(validation.IsDNS1123Label(text)) > 0 {
		return "", errors.New("use the name or the number of a Service's or a container's port")
	}
	return text, nil
}

func parseScheme(text string) (string, error) {
	if text = strings.ToLower(text); text != "http" && text != "https" {
		return "", errors.New("use http or https")
	}
	return text, nil
}

func parseHost(text string) (string, error) {
	if text == "" || !httpguts.ValidHostHeader(text) || plan.Variable.MatchString(text) {
		return "", errors.New("use a host's name, such as shop.example.com")
	}
	return text, nil
}

func parseStatus(text string) (int, error) {
	status, err := strconv.Atoi(text)
	if !strings.EqualFold(text, "2xx") && (err != nil || status < http.StatusOK || status > 599) {
		return 0, errors.New("use a number from 200 to 599, or 2xx")
	}
	return status, nil
}

func parseText(text string) (string, error) {
	const longest = 1000
	if text == "" || len(text) > longest {
		return "", errors.New("use from 1 to 1000 characters that the body must have")
	}
	return text, nil
}
