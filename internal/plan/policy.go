package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// PolicyOf reads how a resource is to be waited for. Its annotations override what
// the flag says about OnDelete. Beside an error, it returns all that it could read.
func PolicyOf(r manifest.Resource, onDelete readiness.OnDelete) (readiness.Policy, error) {
	p := readiness.Policy{OnDelete: onDelete}
	ttl, _, _ := unstructured.NestedFieldNoCopy(r.Object, "spec", "ttlSecondsAfterFinished")
	var recreates bool
	_ = readRecreate(r, &recreates) // ChangeOf tells of a bad value
	p.Expires = r.Key().Is(manifest.Job) && ttl != nil || recreates

	// Where two say the same thing, ours is read last, and wins.
	err := errors.Join(
		manifest.Annotated(r, manifest.KraneTimeoutAnnotation, &p.Timeout, parseKraneTimeout),
		manifest.Annotated(r, manifest.KraneRolloutAnnotation, &p, func(value string) (readiness.Policy, error) { return requireRollout(r, p, value) }),
		manifest.Annotated(r, manifest.TimeoutAnnotation, &p.Timeout, ParseTimeout),
		manifest.Annotated(r, manifest.OnDeleteAnnotation, &p.OnDelete, ParseOnDelete),
		manifest.Annotated(r, manifest.WaitAnnotation, &p, func(value string) (readiness.Policy, error) { return waitFor(p, value) }),
		manifest.Annotated(r, manifest.SuccessAnnotation, &p.Success, readiness.ParseChecks),
		manifest.Annotated(r, manifest.FailureAnnotation, &p.Failure, readiness.ParseChecks),
	)
	if p.Wait == readiness.Never {
		p.OnDelete = readiness.Skip // pods cannot be replaced safely without waiting for them
	}
	return p, err
}

// waitFor adds our annotation wait to a policy.
func waitFor(p readiness.Policy, value string) (_ readiness.Policy, err error) {
	p.Wait, err = choice(readiness.WithItsLayer, "ready", "after-hooks", "never", "stopped")(value)
	if p.Wait > readiness.Never {
		p.Wait, p.UntilStopped = readiness.WithItsLayer, true
	}
	return p, err
}

// ParseOnDelete reads the value of the flag or the annotation.
func ParseOnDelete(text string) (readiness.OnDelete, error) {
	return choice(readiness.Skip, readiness.OnDeleteWords...)(text)
}

// choice returns a parser of the names of consecutive constants, from first on.
func choice[T ~int](first T, names ...string) func(string) (T, error) {
	return func(text string) (T, error) {
		i := slices.Index(names, strings.ToLower(text))
		if i < 0 {
			return first, fmt.Errorf("use one of %s", strings.Join(names, ", "))
		}
		return first + T(i), nil
	}
}

// requireRollout adds krane's required-rollout to a policy.
func requireRollout(r manifest.Resource, p readiness.Policy, value string) (readiness.Policy, error) {
	value = strings.ToLower(value)
	digits, isShare := strings.CutSuffix(value, "%")
	percent, err := strconv.Atoi(strings.TrimSpace(digits))
	strategy, _, _ := unstructured.NestedString(r.Object, "spec", "strategy", "type")
	switch key := r.Key(); {
	case value == "full":
		p.OnDelete = max(p.OnDelete, readiness.WaitFor)
	case key.Is(manifest.StatefulSet):
		return p, fmt.Errorf(`a StatefulSet takes only "full"; not to wait for it, annotate it "%s: never"`, manifest.WaitAnnotation)
	case !key.Is(manifest.Deployment): // krane does not read it either
	case value == "none":
		p.Required = readiness.Required{Partial: true}
	case value == "maxunavailable" && strategy == manifest.Recreate:
		return p, errors.New("its strategy is Recreate, which has no maxUnavailable; use a percentage")
	case value == "maxunavailable":
		p.Required = readiness.Required{Partial: true, WithinBudget: true}
	case isShare && err == nil && percent >= 0 && percent <= 100:
		p.Required = readiness.Required{Partial: true, Percent: percent}
	default:
		return p, errors.New("use full, none, maxUnavailable or a whole percentage up to 100%")
	}
	return p, nil
}

// policyWarnings names what is not waited for, and the annotations that have no
// effect. An error means that a hook's are wrong.
func policyWarnings(in Input) ([]string, error) {
	var warnings []string
	for _, c := range in.Changes {
		if c.Policy.Wait == readiness.Never && !c.Policy.Instant(c.Key()) {
			warnings = append(warnings, fmt.Sprintf("%s is not waited for, so it may not be ready", c.Key()))
		}
		if _, set := c.Annotation(manifest.RecreateAnnotation); set && !c.Key().Is(manifest.Job) {
			warnings = append(warnings, fmt.Sprintf("%s is not a Job, so %s has no effect on it", c.Key(), manifest.RecreateAnnotation))
		}
		if _, set := c.Annotation(manifest.TryFirstAnnotation); set && !c.Key().IsConfig() {
			warnings = append(warnings, fmt.Sprintf("%s is not a ConfigMap or Secret, so %s has no effect on it", c.Key(), manifest.TryFirstAnnotation))
		}
		if c.Surge != "" && !c.Key().Is(manifest.Deployment, manifest.DaemonSet) {
			warnings = append(warnings, fmt.Sprintf("%s is not a Deployment or DaemonSet, so %s has no effect on it", c.Key(), manifest.SurgeAnnotation))
		}
		for _, key := range []string{manifest.OnFailureAnnotation, manifest.CompareAnnotation, manifest.RestartAnnotation} {
			if _, set := c.Annotation(key); set && !c.Key().IsWorkload() {
				warnings = append(warnings, fmt.Sprintf("%s is not a workload, so %s has no effect on it", c.Key(), key))
			}
		}
		warnings = append(warnings, unknownAnnotations(c.Resource)...)
	}
	for _, hook := range in.Hooks {
		p, err := PolicyOf(hook.Resource, readiness.Skip)
		if err != nil {
			return nil, err
		}
		if hook.Runs() && (p.Wait != readiness.WithItsLayer || len(p.Success)+len(p.Failure) > 0) {
			warnings = append(warnings, fmt.Sprintf("hook %s is waited for until it ends, whatever its annotations say", hook.Key()))
		}
		for _, key := range []string{manifest.DependsOnAnnotation, manifest.GroupsAnnotation, manifest.NeedsAnnotation} {
			if _, set := hook.Annotation(key); set && hook.Runs() && !slices.Contains(hook.Events, manifest.Test) {
				warnings = append(warnings, fmt.Sprintf("hook %s runs at its event, outside the layers, whatever %s says", hook.Key(), key))
			}
		}
		warnings = append(warnings, unknownAnnotations(hook.Resource)...)
	}
	return warnings, nil
}

func unknownAnnotations(r manifest.Resource) (warnings []string) {
	for _, key := range slices.Sorted(maps.Keys(r.GetAnnotations())) {
		if strings.HasPrefix(key, manifest.OurPrefix) && !slices.Contains(manifest.Settable, key) {
			warnings = append(warnings, fmt.Sprintf("%s has the annotation %s, which this version does not know", r.Key(), key))
		}
	}
	return warnings
}
