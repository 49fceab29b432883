package release

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func (r *Release) checkEdits(previous, next, live *unstructured.Unstructured) error {
	if r.Edits == nil {
		return nil
	}
	edits := r.Edits(live)
	if len(edits) == 0 {
		return nil
	}
	after := r.Guess(previous, next, live)
	if undone := slices.DeleteFunc(edits, func(e manifest.Edit) bool { return e.In(after) }); len(undone) > 0 {
		return Edited(manifest.KeyOf(live), undone)
	}
	return nil
}

// Edited is the cause for a run that gives way to someone's edits of an object.
func Edited(key manifest.Key, edits []manifest.Edit) *report.Cause {
	return &report.Cause{
		Code: report.Conflict, Resource: key.String(), Message: fmt.Sprintf("someone has edited %s during the run", EditOf(key, edits)),
		Remedy: "ask who did, and put the change in the chart or deploy again to write over it; if the chart itself did, pass --overwrite-edits",
	}
}

// EditOf names an object, its edited fields and the tool.
func EditOf(key manifest.Key, edits []manifest.Edit) string {
	return fmt.Sprintf("%s (%s, by %s)", key, report.Some(lists.Map(edits, manifest.Edit.Field)), edits[0].By)
}
