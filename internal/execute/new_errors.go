package execute

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/compare"
	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Limits on the error lines of one workload.
const (
	maxNewErrors  = 5
	maxErrorLine  = 500
	comparedLines = 1000
)

// showNewErrors reads the old pods' logs only if the new pod's has an error that has not been shown.
func (l *layer) showNewErrors(ctx context.Context, w *plan.Workload, pods compare.Pods) {
	read := func(pod *corev1.Pod) string { return l.store.Cluster.Log(ctx, cluster.PodKey(pod), "", comparedLines) }
	entry := report.NewErrors{Resource: w.Key().String()}
	isOurs := func(e report.NewErrors) bool { return e.Resource == entry.Resource }
	l.report.Update(func(all *report.Report) {
		shown, _ := lists.Find(all.NewErrors, isOurs)
		entry.Lines = slices.Clone(shown.Lines)
	})
	if pods.Old == nil || len(entry.Lines) == maxNewErrors {
		return
	}
	// A line is cut only once it is redacted, as a part of a secret may be too short to be found.
	tidy := func(log string) string {
		lines := strings.Split(l.report.Secrets.Redact(log), "\n")
		return strings.Join(lists.Map(lines, func(line string) string { return report.Head(line, maxErrorLine) }), "\n")
	}
	log := read(pods.New)
	if strings.Contains(log, cluster.UnreadLog) || compare.ErrorLines(log) == nil {
		return
	}
	known := lists.Map(lists.Map(pods.Old, read), tidy)
	lines := compare.ErrorLines(tidy(log), slices.Concat(known, entry.Lines)...)
	if lines == nil || strings.Contains(strings.Join(known, ""), cluster.UnreadLog) {
		return
	}
	lines = lines[:min(len(lines), maxNewErrors-len(entry.Lines))]
	entry.Lines = append(entry.Lines, lines...)
	l.report.Update(func(all *report.Report) { all.NewErrors = append(slices.DeleteFunc(all.NewErrors, isOurs), entry) })
}
