package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// MustOutlast reports whether the run has to wait until a workload's old pods have gone.
// It need not if leaving the Services' endpoints puts those pods out of the reach of all that follows: no
// hook, layer, release, gate or deletion follows, and the tests call only this workload, by cluster IP.
func (p *Plan) MustOutlast(l Layer, w *Workload) bool {
	in := p.in
	hooked := !in.NoHooks && len(manifest.HooksFor(in.Hooks, manifest.PostUpgrade)) > 0
	if w.Policy.UntilStopped || in.Install || in.Rollback || in.Dependency || hooked || l.PrecedesChanges || len(in.Gates)+len(p.Dropped) > 0 {
		return true
	}
	// Clients cache the addresses behind a headless Service.
	headless := slices.ContainsFunc(w.Services, func(s *corev1.Service) bool { return s.Spec.ClusterIP == corev1.ClusterIPNone })
	others := func(name manifest.Key) bool {
		return !slices.ContainsFunc(w.Services, func(s *corev1.Service) bool { return ServiceKey(s) == name })
	}
	// Whatever stands between a test and the pods may keep its connection to an old one.
	indirect := slices.ContainsFunc(AtTheEnd(p.Tests), func(t Test) bool {
		return t.Runs() && (len(t.Names) == 0 || t.Sidesteps || t.pinned || slices.ContainsFunc(t.Names, others))
	})
	return len(w.Services) == 0 || headless || indirect
}
