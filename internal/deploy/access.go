package deploy

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// ownRights returns what a run needs whatever its chart: for the lock, the journal and Helm's records.
func (r *run) ownRights() []cluster.Right {
	rights := cluster.To(manifest.NewKey(manifest.Secret, r.release.Namespace, ""), "get", "list", "create", "delete")
	if kind, inCluster := r.release.RecordKind(); inCluster {
		rights = append(rights, cluster.To(manifest.NewKey(kind, r.release.Namespace, ""), "get", "list", "create", "update", "delete")...)
	}
	return append(rights, cluster.ToLock(r.release.Namespace, r.release.Name)...)
}

// rights returns what the revision needs in order to succeed, but for the writes that a dry run tries.
func (d *deployment) rights(in plan.Input) []cluster.Right {
	rights := d.ownRights()
	for _, c := range in.Changes {
		rights = append(rights, cluster.To(c.Key(), "get")...)
		if c.Key().IsWorkload() || c.Policy.Wait != readiness.Never && !c.Policy.Instant(c.Key()) {
			rights = append(rights, cluster.ToWatch(c.Key())...)
		}
		if c.Decided != nil && c.Decided.Method != plan.NotStepped { // a held workload gets no dry run
			rights = append(rights, cluster.To(c.Key(), "patch")...)
		}
		if c.Decided != nil && c.Decided.Method == plan.ByReplacement {
			rights = append(rights, cluster.To(manifest.NewKey(manifest.Pod, c.GetNamespace(), ""), "delete")...)
		}
		if c.Rerun {
			rights = append(rights, cluster.To(c.Key(), "delete")...)
		}
	}
	if d.resumed != nil || d.plan != nil && d.plan.Pauses() {
		rights = append(rights, cluster.To(d.journalKey(d.revision), "update")...)
	}
	for _, dropped := range in.Dropped {
		if !manifest.Kept(dropped) {
			rights = append(rights, cluster.To(dropped.Key(), "get", "delete")...)
		}
	}
	for _, hook := range d.hooksToRun() {
		if hook.Runs() {
			rights = append(rights, cluster.ToWatch(hook.Key())...)
		}
		if hook.DeletedOn(manifest.BeforeCreation) && !hook.IsTest() {
			rights = append(rights, cluster.To(hook.Key(), "get", "delete")...)
		}
	}
	return rights
}

// checkAccess refuses if the run would lack a permission on its way, and warns if only its rollback would.
func (d *deployment) checkAccess(ctx context.Context, in plan.Input) error {
	if d.rehearsal != nil && d.rehearsal.readOnly {
		return nil
	}
	var undoing []cluster.Right
	for _, c := range in.Changes {
		if c.Live == nil && !c.Key().StoresData() {
			undoing = append(undoing, cluster.To(c.Key(), "delete")...)
		}
	}
	if lacks := d.cluster.Lacks(ctx, d.rights(in)); len(lacks) > 0 {
		return noAccess(lacks)
	}
	if lacks := d.cluster.Lacks(ctx, undoing); len(lacks) > 0 {
		d.report.Warn("a rollback would not be able to %s", strings.Join(describeLacks(lacks), "; "))
	}
	return nil
}

// allLacks widens the refusal of one request to all that the user lacks of some rights.
func (r *run) allLacks(ctx context.Context, err error, rights []cluster.Right) error {
	if apierrors.IsForbidden(err) {
		if lacks := r.cluster.Lacks(ctx, rights); len(lacks) > 0 {
			cause := noAccess(lacks)
			cause.Message = err.Error() + "\n" + cause.Message
			return cause
		}
	}
	return err
}

func noAccess(lacks []cluster.Lack) *report.Cause {
	return report.Errorf(report.NoAccess, "these permissions are missing:\n%s", strings.Join(describeLacks(lacks), "\n")).
		Try("grant them; the built-in edit role has all that a chart within one namespace needs")
}

// describeLacks gives a line for each resource in each namespace.
func describeLacks(lacks []cluster.Lack) []string {
	var places []string
	verbs := map[string][]string{}
	for _, lack := range lacks {
		place := lack.Resource
		if lack.Namespace != "" {
			place += " in " + lack.Namespace
		}
		if verbs[place] = append(verbs[place], lack.Verb); len(verbs[place]) == 1 {
			places = append(places, place)
		}
	}
	for i, place := range places {
		places[i] = fmt.Sprintf("%s %s", strings.Join(verbs[place], ", "), place)
	}
	return places
}
