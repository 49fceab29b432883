package shared

import (
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// decideAll goes from dependents to what they need, and stops at the first whose version
// changes, as that one may need other things now.
func (r *resolver[C]) decideAll() (settled bool, err error) {
	for _, name := range slices.Backward(r.order) {
		step := r.steps[name]
		version, place := step.About.Version, step.Place
		if err := r.decide(step); err != nil || step.About.Version != version || step.Place != place {
			return false, err
		}
	}
	return true, nil
}

func (r *resolver[C]) decide(step *Step[C]) error {
	installed, err := r.at(step.Place, step.Wants[0])
	if err != nil {
		return err
	}
	name, wants := step.About.Name, step.Wants
	fits := installed != nil && len(Unmet(wants, installed.Version)) == 0
	mayUpgrade := installed != nil && r.Upgrade.has(name, step.Name)
	if mayUpgrade {
		required, err := r.requirementsOn(Installed{Place: step.Place, Chart: installed})
		if err != nil {
			return err
		}
		wants = slices.Concat(wants, required)
	}
	if fits && !mayUpgrade {
		step.Action, step.About = Reuse, installed
		return nil
	}

	newest, err := r.newest(step, wants)
	switch {
	case fits && (err != nil || !newer(newest.About(), installed)):
		step.Action, step.About, step.Wants = Reuse, installed, wants
	case err != nil:
		return err
	case installed == nil:
		step.Action, step.Chart, step.About, step.Place = Install, newest, newest.About(), PlaceOf(newest.About(), r.top.Namespace)
	case !newer(newest.About(), installed):
		return report.Errorf(report.InvalidInput, "release %s is %s, which is too new: %s", step.Place, installed, list(Unmet(wants, installed.Version))).
			Try("use a chart that allows that version; a shared dependency is never downgraded for another release")
	case !mayUpgrade:
		return report.Errorf(report.InvalidInput, "release %s is %s, and %s", step.Place, installed, list(Unmet(wants, installed.Version))).
			Try("pass --upgrade-shared=%s to upgrade it to %s", name, newest.About().Version)
	default:
		step.Action, step.Chart, step.About, step.From = Upgrade, newest, newest.About(), installed.Version
	}
	return nil
}

// requirementsOn returns what the releases outside this resolution require of one.
func (r *resolver[C]) requirementsOn(on Installed) ([]Requirement, error) {
	others, err := r.world.Others(on.Place)
	return RequirementsOn(on, slices.DeleteFunc(slices.Clone(others), func(other Installed) bool {
		return other.Place == r.top || slices.ContainsFunc(r.order, func(name string) bool { return r.steps[name].Place == other.Place })
	})), err
}

// newest returns the newest chart that meets all of the requirements, from the first
// repository that has one.
func (r *resolver[C]) newest(step *Step[C], wants []Requirement) (none C, _ error) {
	var why string
	for i, want := range step.Wants {
		c, err := r.fetch(want, intersection(wants), r.askers[want.Name][i])
		switch {
		case err != nil:
			why = strings.ReplaceAll(err.Error(), intersection(wants), "within them")
		case len(Unmet(wants, c.About().Version)) > 0:
			why = fmt.Sprintf("%s has %s", want.Repository, c.About())
		default:
			return c, nil
		}
	}
	return none, report.Errorf(report.InvalidInput, "no version of %s is within every range: %s\n%s", step.About.Name, list(wants), why).
		Try("use charts whose ranges agree; or deploy release %s on its own first, and then each that needs it", step.Place)
}

func newer(a, b *manifest.Chart) bool {
	x, errA := semver.NewVersion(a.Version)
	y, errB := semver.NewVersion(b.Version)
	return errA == nil && (errB != nil || x.GreaterThan(y))
}
