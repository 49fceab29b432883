package preflight

import (
	"slices"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/release"
)

// handOverToHooks returns those of the resources that a draft lacks which it has as hooks, and which
// so must not be dropped. It lets each of those hooks take the object's place, whatever its delete policy.
func (c Checker) handOverToHooks(d Draft, lacking []manifest.Resource) (nowHooks []manifest.Resource) {
	pre, post := d.Events()
	resources := manifest.Index(lacking)
	d.Revision.Hooks = slices.Clone(d.Revision.Hooks) // an earlier revision may share them
	for i := range d.Revision.Hooks {
		hook := &d.Revision.Hooks[i]
		resource, wasResource := resources[hook.Key()]
		if !wasResource {
			continue
		}
		lasts := runsAt(*hook, manifest.PreInstall, manifest.PostInstall, manifest.PreUpgrade, manifest.PostUpgrade) && !hook.DeletedOn(manifest.OnSuccess)
		replaceable := !hook.Key().StoresData() && !manifest.HasKeepPolicy(resource)
		if lasts && d.Purpose == release.ToRollBack && !runsAt(*hook, pre, post) && !hook.Runs() && replaceable {
			hook.Events = append(slices.Clip(hook.Events), pre) // the revision had the object as this hook made it
		}
		runs := runsAt(*hook, pre, post) && !c.Options.NoHooks
		if runs && !hook.DeletedOn(manifest.BeforeCreation) && replaceable {
			hook.Delete = append(slices.Clip(hook.Delete), manifest.BeforeCreation)
		}
		if runs || lasts {
			nowHooks = append(nowHooks, resource)
		}
	}
	return nowHooks
}

func runsAt(hook manifest.Hook, events ...manifest.Event) bool {
	return slices.ContainsFunc(events, func(event manifest.Event) bool { return slices.Contains(hook.Events, event) })
}
