package plan

import (
	"fmt"
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// HeldRisk is the warning about Deployments that are held for long, with a place for their names.
const HeldRisk = "while it is held, %s counts its new pods as unavailable, which can set off alerts; to end a hold use `abort`, never `kubectl rollout undo`"

// Risks says what a reader of the plan should weigh, beyond its warnings. The hooks are
// those that are to run, and with no cluster also those that follow a first install.
func (p *Plan) Risks(hooks []manifest.Hook, install bool) []string {
	var risks []string
	risk := func(names []string, format string) {
		if len(names) > 0 {
			risks = append(risks, fmt.Sprintf(format, report.Some(names)))
		}
	}
	var configs, jobs, held, lost []string
	for _, hook := range hooks {
		if hook.Runs() && !install && (slices.Contains(hook.Events, manifest.PreUpgrade) || slices.Contains(hook.Events, manifest.PostUpgrade)) {
			jobs = append(jobs, "hook "+hook.Key().String())
		}
	}
	for _, c := range p.Changes() {
		switch {
		case c.Key().Is(manifest.ConfigMap, manifest.Secret) && c.Live != nil && c.Differs():
			configs = append(configs, c.Key().String())
		case c.Key().Is(manifest.Job) && c.Starts() && !install:
			jobs = append(jobs, c.Key().String())
		}
	}
	for _, w := range p.Workloads() {
		risks = append(risks, p.stalls(w, hooks)...)
		if w.Method == ByMinReady && slices.ContainsFunc(w.Steps, func(s Step) bool { return s.Kind == Soak || s.Pauses() }) {
			held = append(held, w.Key().String())
		}
		if w.Preview.Exposed != "" && w.Steps[0].Kind == Preview {
			risks = append(risks, fmt.Sprintf("the preview pod of %s may get traffic from the load balancer of Service/%s", w.Key(), w.Preview.Exposed))
		}
	}
	for _, drop := range p.Dropped {
		if drop.When == AfterSuccess && !manifest.Kept(drop) {
			lost = append(lost, drop.Key().String())
		}
	}
	risk(configs, "configuration is not stepped, so old pods can read the change to %s at once")
	risk(jobs, "a rollback does not undo what is done by %s")
	risk(held, HeldRisk)
	risk(lost, "any data in %s is deleted once the release has passed")
	return risks
}
