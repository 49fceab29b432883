// Package shared decides which shared dependencies a chart needs, in which versions, and
// what is to be done about each. They are releases of their own, declared by Hypper's
// annotations.
package shared

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// maxCharts bounds the versions that one resolution goes through.
const maxCharts = 200

// Chart is a chart that has been fetched.
type Chart interface{ About() *manifest.Chart }

// World is what a resolution has to ask. None of it changes anything.
type World[C Chart] interface {
	// Fetch returns the newest version within the range, if its repository has several.
	Fetch(r Requirement, versions string, by C) (C, error)
	// At returns the chart of the deployed release at a place, or nil.
	At(Place) (*manifest.Chart, error)
	// Others returns the releases that may depend on the one at a place.
	Others(Place) ([]Installed, error)
}

// Choice is a set of dependencies, by the names of their charts or releases.
type Choice struct {
	All   bool
	Names []string
}

// Any reports whether anything is chosen.
func (c Choice) Any() bool { return c.All || len(c.Names) > 0 }

func (c Choice) has(names ...string) bool {
	return c.All || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(c.Names, name) })
}

// Options is what the user asks for.
type Options struct {
	// Optional chooses among the top chart's optional dependencies, and Upgrade those
	// that may be upgraded.
	Optional, Upgrade Choice
}

// Action is what is to be done about a dependency.
type Action string

// The actions.
const (
	Install Action = "install"
	Upgrade Action = "upgrade"
	Reuse   Action = "reuse"
)

// Step is the decision on one dependency.
type Step[C Chart] struct {
	Place

	Action Action
	// Chart is what to deploy. About is the chart that the release will then have.
	Chart C
	About *manifest.Chart
	// From is the version that an upgrade starts from.
	From string
	// Wants lists what is required of it.
	Wants []Requirement
}

// Why says who needs it.
func (s Step[C]) Why() string { return list(s.Wants) }

type resolver[C Chart] struct {
	Options

	world World[C]
	top   Place
	// steps has the present decisions by the names of their charts. Order lists those
	// names, each after what it needs, as far as the last walk has come.
	steps   map[string]*Step[C]
	order   []string
	askers  map[string][]C
	skipped []string
	fetched map[string]C
}

// Resolve returns a step for each dependency, after those for what it needs, and the
// names of the optional ones that are left out. It takes the newest versions that fit,
// and does not go back to try older ones for the sake of their own dependencies.
func Resolve[C Chart](top C, at Place, options Options, world World[C]) (steps []Step[C], skipped []string, err error) {
	r := &resolver[C]{Options: options, world: world, top: at, steps: map[string]*Step[C]{}, fetched: map[string]C{}}
	for range maxCharts {
		r.order, r.skipped, r.askers = nil, nil, map[string][]C{}
		for _, step := range r.steps {
			step.Wants = nil
		}
		if err := r.walk(top, top.About(), nil); err != nil {
			return nil, nil, err
		}
		settled, err := r.decideAll()
		if err != nil {
			return nil, nil, err
		}
		if settled {
			steps = lists.Map(r.order, func(name string) Step[C] { return *r.steps[name] })
			skipped = slices.DeleteFunc(r.skipped, func(name string) bool { return slices.Contains(r.order, name) })
			return steps, skipped, r.check(top.About(), steps)
		}
	}
	return nil, nil, errUnsettled()
}

func errUnsettled() error {
	return report.Errorf(report.InvalidInput, "the shared dependencies are not settled after %d charts", maxCharts).
		Try("narrow their ranges, or install them first and pass --no-shared-deps")
}

// walk collects what a chart requires, and what those require in turn. The trail lists
// the names of the charts that led to it.
func (r *resolver[C]) walk(c C, about *manifest.Chart, trail []string) error {
	wants, err := requirements(about)
	if err != nil {
		return err
	}
	trail = append(slices.Clone(trail), about.Name)
	for _, want := range wants {
		switch {
		case want.optional && len(trail) > 1:
			continue
		case want.optional && !r.Optional.has(want.Name):
			r.skipped = append(r.skipped, want.Name)
			continue
		case slices.Contains(trail, want.Name):
			return report.Errorf(report.InvalidInput, "the shared dependencies have a cycle: %s → %s", strings.Join(trail, " → "), want.Name).
				Try("remove one of them from %s in its Chart.yaml", requiredAnnotation)
		}
		if r.steps[want.Name] == nil {
			if r.steps[want.Name], err = r.meet(want, c); err != nil {
				return err
			}
		}
		step := r.steps[want.Name]
		step.Wants = append(step.Wants, want)
		r.askers[want.Name] = append(r.askers[want.Name], c)
		if slices.Contains(r.order, want.Name) {
			continue
		}
		if err := r.walk(step.Chart, step.About, trail); err != nil {
			return err
		}
		r.order = append(r.order, want.Name)
	}
	return nil
}

// meet makes the first guess at a dependency. Only its own chart knows its place.
func (r *resolver[C]) meet(want Requirement, by C) (*Step[C], error) {
	c, err := r.fetch(want, want.Version, by)
	if err != nil {
		return nil, report.Errorf(report.InvalidInput, "%s from %s: %v", want, want.Repository, err).
			Try("check the range and the repository; for a private one, log in with helm")
	}
	step := &Step[C]{Place: PlaceOf(c.About(), r.top.Namespace), Chart: c}
	installed, err := r.at(step.Place, want)
	step.About = cmp.Or(installed, c.About())
	return step, err
}

// at returns what is installed at a place, which must be the wanted chart if anything.
func (r *resolver[C]) at(place Place, want Requirement) (*manifest.Chart, error) {
	installed, err := r.world.At(place)
	if installed != nil && installed.Name != want.Name {
		return nil, report.Errorf(report.InvalidInput, "%s as release %s, and that release is of the chart %s", want, place, installed).
			Try("uninstall or rename that release, or pass --no-shared-deps")
	}
	return installed, err
}

func (r *resolver[C]) fetch(want Requirement, versions string, by C) (c C, err error) {
	key := want.Name + " " + versions + " " + want.Repository
	if c, known := r.fetched[key]; known {
		return c, nil
	}
	if len(r.fetched) >= maxCharts {
		return c, errUnsettled()
	}
	if c, err = r.world.Fetch(want, versions, by); err != nil {
		return c, err
	}
	if name := c.About().Name; name != want.Name {
		return c, fmt.Errorf("the chart there is called %s", name)
	}
	r.fetched[key] = c
	return c, nil
}

// check refuses two charts in one place, and a name in the options that means nothing.
func (r *resolver[C]) check(top *manifest.Chart, steps []Step[C]) error {
	taken := map[Place]string{r.top: top.Name}
	var names []string
	for _, step := range steps {
		if other, clash := taken[step.Place]; clash {
			return report.Errorf(report.InvalidInput, "%s and %s would both be release %s", other, step.About.Name, step.Place).Try("give one of them another name")
		}
		taken[step.Place] = step.About.Name
		names = append(names, step.About.Name, step.Name)
	}
	for _, name := range slices.Concat(r.Optional.Names, r.Upgrade.Names) {
		if !slices.Contains(names, name) {
			return report.Errorf(report.InvalidInput, "%s has no shared dependency %q", top, name).Try("correct --optional-deps or --upgrade-shared")
		}
	}
	return nil
}
