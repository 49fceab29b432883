package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// HeldRisk is the warning about Deployments that are held for long, with a place for their names.
const HeldRisk = "until the rollout ends, Kubernetes counts the new pods of %s as unavailable, which can set off alerts; to roll back, use `abort`, never `kubectl rollout undo`"

// Risks says what a reader of the plan should weigh, beyond its warnings. The hooks are
// those that are to run, and with no cluster also those that follow a first install.
func (p *Plan) Risks(hooks []manifest.Hook, install bool) (risks []string) {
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
		if c.Key().Is(manifest.Job) && c.Starts() && !install {
			jobs = append(jobs, c.Key().String())
		}
	}
	for _, c := range p.Configs {
		if !c.HeldBack() && c.Readers != nil {
			configs = append(configs, c.Key().String())
		}
	}
	for _, w := range p.Workloads() {
		risks = append(risks, p.stalls(w, hooks)...)
		if w.Method == ByMinReady && slices.ContainsFunc(w.Steps, func(s Step) bool { return s.Kind == Soak || s.Pauses() }) {
			held = append(held, w.Key().String())
		}
	}
	for _, w := range lists.FlatMap(p.Layers, Layer.Movers) {
		if w.Preview.Exposed != "" && w.Steps[0].Kind == Preview {
			risks = append(risks, fmt.Sprintf("the preview pod of %s may get traffic from the load balancer of Service/%s", w.Key(), w.Preview.Exposed))
		}
	}
	for _, drop := range p.Dropped {
		if drop.When == AfterSuccess && !manifest.HasKeepPolicy(drop) {
			lost = append(lost, drop.Key().String())
		}
	}
	risk(configs, "old pods can read the change to %s before any pod has tried it")
	risk(jobs, "a rollback does not undo what is done by %s")
	risk(held, HeldRisk)
	risk(lost, "any data in %s is deleted once the release has passed")
	return risks
}

// stalls says why the wait for a good workload may never end. These are signs only: the
// chart does not say what its pods wait for. The hooks are those that are to run.
func (p *Plan) stalls(w *Workload, hooks []manifest.Hook) []string {
	if w.Policy.Wait != readiness.WithItsLayer {
		return nil
	}
	var risks []string
	// With no cluster to ask, the next deploy may be the first.
	first := w.Fleet == nil || p.in.Assumed
	afterHooks := fmt.Sprintf(`annotate the workload "%s: after-hooks"`, manifest.WaitAnnotation)
	for _, hook := range hooks {
		follows := first && slices.Contains(hook.Events, manifest.PostInstall)
		switch {
		case !hook.Runs() || slices.Contains(hook.Events, manifest.PreInstall) || slices.Contains(hook.Events, manifest.PreUpgrade) && !follows:
		case w.initNames(hook, p.around):
			risks = append(risks, fmt.Sprintf("an init container of %s names hook %s, which runs only once the workload is ready; if it waits for the hook, %s",
				w.Key(), hook.Key(), afterHooks))
		case follows && w.isCalledUnready(hook, p.around):
			risks = append(risks, fmt.Sprintf("hook %s calls a pod of %s that need not be ready, but runs only once all are; if they need it to get ready, %s for the first install",
				hook.Key(), w.Key(), afterHooks))
		}
	}
	if first && w.onDelete() && w.Key().Is(manifest.StatefulSet) {
		risks = append(risks, fmt.Sprintf(`a first install waits for the pods of %s, though Helm does not with OnDelete; if someone must set them up first, annotate it "%s: never"`,
			w.Key(), manifest.WaitAnnotation))
	}
	rolls := w.Key().Is(manifest.Deployment) && w.Replaces && !w.NoSurge && !w.Next.Spec.Paused && w.Next.Strategy().Type != manifest.Recreate
	if claim := p.around.exclusiveClaim(w.Next); claim != "" && rolls {
		risks = append(risks, fmt.Sprintf("the new pod of %s starts beside an old one, and may be unable to mount claim %s; the strategy Recreate avoids that", w.Key(), claim))
	}
	return risks
}

// initNames reports whether one of the workload's init containers names the hook.
func (w *Workload) initNames(hook manifest.Hook, around relatedObjects) bool {
	name := hook.GetName()
	if name == w.GetName() || slices.ContainsFunc(around.services, func(s *corev1.Service) bool { return s.Name == name }) {
		return false
	}
	init := corev1.PodSpec{InitContainers: w.Next.Spec.Template.Spec.InitContainers}
	return slices.Contains(around.config.words(init, w.GetNamespace(), nil), name)
}

// isCalledUnready reports whether the hook calls one of the workload's pods by a name that the
// pod has before it is ready, as a hook that founds a cluster does.
func (w *Workload) isCalledUnready(hook manifest.Hook, around relatedObjects) bool {
	template, from := hook.Template(), hook.GetNamespace()
	if template == nil || !slices.ContainsFunc(w.Services, func(s *corev1.Service) bool { return s.Spec.PublishNotReadyAddresses }) {
		return false
	}
	words := around.config.words(template.Spec, from, manifest.MountRefs(template.Spec, from))
	return slices.ContainsFunc(words, func(word string) bool { return w.callsPod(word, from) })
}
