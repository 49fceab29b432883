package manifest

import (
	"errors"
	"slices"
	"strings"
)

// Need is an object outside the release that a resource waits for.
type Need struct {
	// Kind is as kubectl takes it: Secret, deployments or certificate.cert-manager.io.
	Namespace, Kind, Name string
}

func (n Need) String() string { return strings.TrimPrefix(n.Namespace+"/"+n.Kind+"/"+n.Name, "/") }

// ParseNeeds reads a list of [namespace/]kind/name.
func ParseNeeds(text string) ([]Need, error) {
	names, err := ParseNames(text)
	var needs []Need
	for _, name := range names {
		switch parts := strings.Split(name, "/"); {
		case slices.Contains(parts, "") || len(parts) < 2 || len(parts) > 3 || strings.ContainsAny(name, " \t"):
			return nil, errors.New("use kind/name or namespace/kind/name, with commas between several")
		case len(parts) == 2:
			needs = append(needs, Need{Kind: parts[0], Name: parts[1]})
		default:
			needs = append(needs, Need{Namespace: parts[0], Kind: parts[1], Name: parts[2]})
		}
	}
	return needs, err
}
