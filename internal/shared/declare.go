package shared

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Hypper's annotations, in a Chart.yaml.
const (
	requiredAnnotation = "hypper.cattle.io/shared-dependencies"
	optionalAnnotation = "hypper.cattle.io/optional-dependencies"
)

// Requirement is one item of a chart's list of shared dependencies.
type Requirement struct {
	Name       string `json:"name"`
	Version    string `json:"version"`
	Repository string `json:"repository"`
	// Hypper takes the other fields of Helm's dependencies too, and does nothing with them.
	unused

	optional bool
	// by says who asks, for messages.
	by     string
	within *semver.Constraints
}

type unused struct {
	Alias        string          `json:"alias"`
	Condition    string          `json:"condition"`
	Tags         []string        `json:"tags"`
	Enabled      bool            `json:"enabled"`
	ImportValues json.RawMessage `json:"import-values"`
}

func (r Requirement) String() string { return fmt.Sprintf("%s needs %s %s", r.by, r.Name, r.Version) }

func (r Requirement) allows(version string) bool {
	v, err := semver.NewVersion(version)
	return err == nil && r.within.Check(v)
}

// requirements reads both of a chart's lists.
func requirements(c *manifest.Chart) ([]Requirement, error) {
	var all []Requirement
	for _, annotation := range []string{requiredAnnotation, optionalAnnotation} {
		var list []Requirement
		err := yaml.UnmarshalStrict([]byte(c.Annotations[annotation]), &list)
		for _, r := range list {
			r.Version, r.by, r.optional = cmp.Or(strings.TrimSpace(r.Version), "*"), c.String(), annotation == optionalAnnotation
			var bad error
			r.within, bad = semver.NewConstraint(r.Version)
			if r.Name == "" || r.Repository == "" {
				bad = errors.New("an item lacks its name or its repository")
			}
			all = append(all, r)
			err = cmp.Or(err, bad)
		}
		if err != nil {
			return nil, report.Errorf(report.InvalidInput, "%s/Chart.yaml: annotation %s: %v", c.Name, annotation, err).
				Try(`make it a list of items such as {name: issuer, version: "^1.2.0", repository: "https://charts.example.com"}`)
		}
	}
	return all, nil
}

// Place is a release's identity.
type Place struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (p Place) String() string { return p.Namespace + "/" + p.Name }

// PlaceOf returns where a chart is installed as a shared dependency of a release in the
// namespace.
func PlaceOf(c *manifest.Chart, namespace string) Place {
	says := func(what string) string {
		return cmp.Or(strings.TrimSpace(c.Annotations["hypper.cattle.io/"+what]), strings.TrimSpace(c.Annotations["catalog.cattle.io/"+what]))
	}
	return Place{Namespace: cmp.Or(says("namespace"), namespace), Name: cmp.Or(says("release-name"), c.Name)}
}

// Placed reports whether a chart tells Hypper where it is to be installed.
func Placed(c *manifest.Chart) bool {
	return c.Annotations["hypper.cattle.io/namespace"]+c.Annotations["hypper.cattle.io/release-name"] != ""
}

// Installed is a release that is in service.
type Installed struct {
	Place

	Chart *manifest.Chart
	// Uses records where its shared dependencies were found, by their charts' names. It is nil
	// if that was not recorded.
	Uses map[string]Place
}

// uses reports whether a requirement of the release is met by the other.
func (r Installed) uses(want Requirement, other Installed) bool {
	if r.Place == other.Place || want.Name != other.Chart.Name {
		return false
	}
	if r.Uses != nil {
		return r.Uses[want.Name] == other.Place
	}
	return PlaceOf(other.Chart, r.Namespace) == other.Place
}

// RequirementsOn returns what other releases require of the given one.
func RequirementsOn(on Installed, others []Installed) (required []Requirement) {
	for _, other := range others {
		list, _ := requirements(other.Chart) // a list that cannot be read was never honoured
		for _, r := range list {
			if other.uses(r, on) {
				r.by = fmt.Sprintf("release %s (%s)", other.Place, other.Chart)
				required = append(required, r)
			}
		}
	}
	return required
}

// Unmet returns the requirements that do not allow the version.
func Unmet(all []Requirement, version string) []Requirement {
	return lists.Filter(all, func(r Requirement) bool { return !r.allows(version) })
}

// intersection returns one range that allows what all of the requirements allow.
func intersection(all []Requirement) string {
	product := []string{""}
	seen := map[string]bool{}
	for _, r := range all {
		if seen[r.within.String()] {
			continue
		}
		seen[r.within.String()] = true
		var next []string
		for _, so := range product {
			for choice := range strings.SplitSeq(r.within.String(), "||") {
				next = append(next, strings.TrimSpace(so+" "+strings.TrimSpace(choice)))
			}
		}
		product = next
	}
	return strings.Join(product, " || ")
}

func list(all []Requirement) string {
	return strings.Join(lists.Map(all, Requirement.String), "; ")
}
