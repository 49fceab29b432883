package shared

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// sample is a chart as "name version; dependency range; ?optional range".
type sample string

func (s sample) About() *manifest.Chart {
	parts := strings.Split(string(s), "; ")
	name, version, _ := strings.Cut(parts[0], " ")
	c := &manifest.Chart{Name: name, Version: version, Annotations: map[string]string{}}
	for _, part := range parts[1:] {
		annotation := requiredAnnotation
		if strings.HasPrefix(part, "?") {
			annotation = optionalAnnotation
		}
		name, versions, _ := strings.Cut(strings.TrimPrefix(part, "?"), " ")
		c.Annotations[annotation] += fmt.Sprintf("- {name: %s, version: %q, repository: r}\r\n", name, versions)
	}
	return c
}

// world has a repository, from its oldest chart to its newest, and releases that are named after their charts.
type world struct{ repository, installed []sample }

func (w world) Fetch(r Requirement, versions string, _ sample) (sample, error) {
	within, err := semver.NewConstraint(versions)
	for _, c := range slices.Backward(w.repository) {
		if err == nil && c.About().Name == r.Name && within.Check(semver.MustParse(c.About().Version)) {
			return c, nil
		}
	}
	return "", errors.Join(err, errors.New("not found"))
}

func (w world) At(place Place) (*manifest.Chart, error) {
	all, err := w.Others(place)
	if i := slices.IndexFunc(all, func(r Installed) bool { return r.Place == place }); i >= 0 {
		return all[i].Chart, err
	}
	return nil, err
}

func (w world) Others(Place) (all []Installed, _ error) {
	for _, c := range w.installed {
		all = append(all, Installed{Place: Place{"ns", c.About().Name}, Chart: c.About()})
	}
	return all, nil
}

func TestResolve(t *testing.T) {
	repository := []sample{
		"ca 1.0.0", "ca 1.5.0", "ca 2.0.0", "ca 3.0.0-rc.1",
		"issuer 1.0.0; ca ^1", "issuer 1.1.0; ca ^1; ?traces", "issuer 2.0.0; ca ^2",
		"queue 1.0.0; issuer <2", "traces 1.0.0", "hen 1.0.0; egg", "egg 1.0.0; hen",
	}
	all := Choice{All: true}
	for _, tc := range []struct {
		top       sample
		installed []sample
		options   Options
		// want is the steps, or a part of the error.
		want string
	}{
		{top: "app 1", want: ""},
		{top: "app 1; issuer", want: "install ca 2.0.0, install issuer 2.0.0"},
		{top: "app 1; issuer; queue", want: "install ca 1.5.0, install issuer 1.1.0, install queue 1.0.0"},
		{top: "app 1; ca 1.0.0 || 2.x; issuer 1.0 - 1.0.9", want: "install ca 1.0.0, install issuer 1.0.0"},
		{top: "app 1; ?traces", want: ""},
		{top: "app 1; ?traces; ?ca", options: Options{Optional: Choice{Names: []string{"traces"}}}, want: "install traces 1.0.0"},
		{top: "app 1; ?issuer ^1", options: Options{Optional: all}, want: "install ca 1.5.0, install issuer 1.1.0"},
		{top: "app 1; issuer", installed: []sample{"issuer 1.0.0; ca ^1", "ca 1.0.0"}, want: "reuse ca 1.0.0, reuse issuer 1.0.0"},
		{top: "app 1; issuer", installed: []sample{"issuer 1.0.0; ca ^1"}, want: "install ca 1.5.0, reuse issuer 1.0.0"},
		{top: "app 1; issuer", installed: []sample{"issuer 1.0.0; ca ^1", "ca 1.0.0"}, options: Options{Upgrade: all}, want: "upgrade ca 2.0.0, upgrade issuer 2.0.0"},
		{
			top: "app 1; issuer", installed: []sample{"issuer 1.0.0; ca ^1", "ca 1.0.0"}, options: Options{Upgrade: Choice{Names: []string{"ca"}}},
			want: "upgrade ca 1.5.0, reuse issuer 1.0.0",
		},
		{top: "app 2; ca", installed: []sample{"app 1; ca 1.0.0", "blog 1; ca <2", "ca 1.0.0"}, options: Options{Upgrade: all}, want: "upgrade ca 1.5.0"},
		{top: "app 1; ca", installed: []sample{"ca 2.5.0"}, options: Options{Upgrade: all}, want: "reuse ca 2.5.0"},

		{top: "app 1; ca ^2; queue", want: "!no version of ca is within every range: app 1 needs ca ^2; issuer 1.1.0 needs ca ^1"},
		{top: "app 1; ca ^2", installed: []sample{"ca 1.0.0"}, want: "!release ns/ca is ca 1.0.0, and app 1 needs ca ^2"},
		{top: "app 1; ca ^2", installed: []sample{"ca 1.0.0", "blog 1; ca ^1"}, options: Options{Upgrade: all}, want: "!release ns/blog (blog 1) needs ca ^1"},
		{top: "app 1; ca ^1", installed: []sample{"ca 2.0.0"}, options: Options{Upgrade: all}, want: "!too new"},
		{top: "app 1; ca ^9", want: "!app 1 needs ca ^9 from r: not found"},
		{top: "app 1; hen", want: "!cycle: app → hen → egg → hen"},
		{top: "app 1; ca soon", want: "!app/Chart.yaml: annotation hypper.cattle.io/shared-dependencies"},
		{top: "app 1; ca", options: Options{Upgrade: Choice{Names: []string{"cb"}}}, want: `!has no shared dependency "cb"`},
	} {
		steps, _, err := Resolve(tc.top, Place{"ns", "app"}, tc.options, world{repository, tc.installed})
		if part, refused := strings.CutPrefix(tc.want, "!"); refused {
			require.ErrorContains(t, err, part, tc.top)
			assert.NotEmpty(t, report.CauseOf(err, report.Internal).Remedy, tc.top)
			continue
		}
		require.NoError(t, err, tc.top)
		var got []string
		for _, step := range steps {
			got = append(got, fmt.Sprintf("%s %s", step.Action, step.About))
		}
		assert.Equal(t, tc.want, strings.Join(got, ", "), tc.top)
	}
}

func TestListsAreReadStrictly(t *testing.T) {
	_, err := requirements(&manifest.Chart{Annotations: map[string]string{requiredAnnotation: "- {name: a, repository: r, condition: a.on, tags: [t]}"}})
	assert.NoError(t, err)
	for _, text := range []string{"- {name: a, repository: r, range: 1}", "- {name: a}", "name: a"} {
		_, err := requirements(&manifest.Chart{Annotations: map[string]string{requiredAnnotation: text}})
		assert.Error(t, err, text)
	}
}

func TestAChartIsPlacedByItsOwnAnnotations(t *testing.T) {
	c := &manifest.Chart{Name: "issuer", Annotations: map[string]string{}}
	assert.Equal(t, Place{"here", "issuer"}, PlaceOf(c, "here"))
	c.Annotations["catalog.cattle.io/namespace"], c.Annotations["catalog.cattle.io/release-name"] = "catalog", "named"
	c.Annotations["hypper.cattle.io/namespace"] = "system"
	assert.Equal(t, Place{"system", "named"}, PlaceOf(c, "here"))
}

func TestOnlyItsOwnDependentsRequireAnythingOfARelease(t *testing.T) {
	redis := Installed{Place: Place{"system", "redis"}, Chart: sample("redis 2.0.0").About()}
	redis.Chart.Annotations["hypper.cattle.io/namespace"] = "system"
	for name, tc := range map[string]struct {
		uses map[string]Place
		want int
	}{
		"it found that one":            {map[string]Place{"redis": redis.Place}, 1},
		"it found another":             {map[string]Place{"redis": {"team", "redis"}}, 0},
		"it may have, for all we know": {nil, 1},
	} {
		assert.Len(t, RequirementsOn(redis, []Installed{{Place{"team", "app"}, sample("app 1; redis ^1").About(), tc.uses}}), tc.want, name)
	}
}
