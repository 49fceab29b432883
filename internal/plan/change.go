package plan

import (
	"errors"
	"maps"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// Change is one resource on its way from the previous revision to the new one.
type Change struct {
	// Resource is what is to be written.
	manifest.Resource

	Policy readiness.Policy
	// Needs lists what must be ready outside the release before its layer begins.
	Needs     []manifest.Need
	OnFailure OnFailure
	// NoCompare is set for a workload whose annotation turns the comparison off.
	NoCompare bool
	// NoTrial is set for a ConfigMap or Secret whose annotation says not to hold it back.
	NoTrial bool
	// RestartOnConfig is nil unless a workload's annotation overrules the flag. Restarted is set
	// if the workload has been given a new template for that.
	RestartOnConfig *bool
	Restarted       bool
	// Surge is "" unless a workload's annotation overrules the flag.
	Surge Surge
	// Recreates is set for a Job that is run again when it changes, and Rerun if it has.
	Recreates, Rerun bool

	// Previous is the resource in the previous revision, if it was there.
	Previous *unstructured.Unstructured
	// Live is the object in the cluster, if there is one.
	Live *unstructured.Unstructured
	// After is what the object will be once written, with the server's defaults.
	After *unstructured.Unstructured
	// Fleet is the live workload with its pods. It is nil for anything else.
	Fleet *readiness.Fleet

	// Applied is set if it was written before a pause. It is not written again, even if it has gone since.
	Applied bool
	// Decided is the course of a workload whose layer was begun before a pause.
	Decided *Stepping
}

// Resources returns what the changes write.
func Resources(changes []Change) []manifest.Resource {
	return lists.Map(changes, func(c Change) manifest.Resource { return c.Resource })
}

// Differs reports whether writing the resource changes the cluster.
func (c Change) Differs() bool {
	if c.Live == nil || c.Rerun {
		return !c.Applied
	}
	return c.Live != c.After && !equality.Semantic.DeepEqual(written(c.Live), written(c.After))
}

// written returns the parts of an object that a write is about. It shares them with the object.
func written(o *unstructured.Unstructured) map[string]any {
	parts := maps.Clone(o.Object)
	metadata := maps.Clone(manifest.Section(parts, "metadata"))
	delete(metadata, "managedFields")
	delete(metadata, "resourceVersion")
	delete(parts, "status")
	parts["metadata"] = metadata
	return parts
}

// OnFailure is what a workload asks for if the release fails.
type OnFailure int

// The choices.
const (
	AsTheFlagSays OnFailure = iota
	RollBack
	Keep
)

// ChangeOf reads what a resource's annotations ask for.
func ChangeOf(r manifest.Resource, onDelete readiness.OnDelete) (Change, error) {
	c := Change{Resource: r}
	var err error
	c.Policy, err = PolicyOf(r, onDelete)
	return c, errors.Join(err,
		manifest.Annotated(r, manifest.NeedsAnnotation, &c.Needs, manifest.ParseNeeds),
		manifest.Annotated(r, manifest.OnFailureAnnotation, &c.OnFailure, choice(RollBack, "rollback", "keep")),
		manifest.Annotated(r, manifest.CompareAnnotation, &c.NoCompare, equals("false", "true")),
		manifest.Annotated(r, manifest.TryFirstAnnotation, &c.NoTrial, equals("false", "true")),
		manifest.Annotated(r, manifest.RestartAnnotation, &c.RestartOnConfig, func(text string) (*bool, error) {
			restart, err := equals("true", "false")(text)
			return &restart, err
		}),
		manifest.Annotated(r, manifest.SurgeAnnotation, &c.Surge, ParseSurge),
		readRecreate(r, &c.Recreates),
	)
}

func readRecreate(r manifest.Resource, target *bool) error {
	if !r.Key().Is(manifest.Job) {
		return nil
	}
	return manifest.Annotated(r, manifest.RecreateAnnotation, target, equals("true", "false"))
}

// equals returns a parser of two words, which gives true for the first.
func equals(word, other string) func(string) (bool, error) {
	return func(text string) (bool, error) {
		value, err := choice(0, word, other)(text)
		return value == 0, err
	}
}

// Starts reports whether writing the resource starts a Job or a Pod, or makes a workload.
func (c Change) Starts() bool { return c.Key().RunsPods() && (c.Live == nil || c.Rerun) && !c.Applied }

// Outdated reports whether a live Job that recreates must run again, given the server's
// answer to a patch.
func (c Change) Outdated(refused bool) bool {
	subject := readiness.Subject{}
	if job, err := manifest.As[batchv1.Job](c.Live); err == nil {
		subject.Object = job
	}
	return refused || c.Differs() || c.Live.GetDeletionTimestamp() != nil || readiness.JudgeRun(subject).State == readiness.Failed
}
