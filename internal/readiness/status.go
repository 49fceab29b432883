package readiness

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// statusOf returns any object's status as plain data, which must not be changed.
func statusOf(o metav1.Object) map[string]any {
	if w, ok := o.(*manifest.Workload); ok {
		return w.WholeStatus
	}
	plain, ok := o.(*unstructured.Unstructured)
	if !ok {
		plain = manifest.From(o)
	}
	status, _ := plain.Object["status"].(map[string]any)
	return status
}

// stale reports whether a status, or one of its conditions, says that it is about
// an earlier generation of the object.
func stale(part map[string]any, o metav1.Object) bool {
	switch observed := part["observedGeneration"].(type) {
	case int64:
		return observed < o.GetGeneration()
	case string: // as Argo Rollouts writes it
		n, err := strconv.ParseInt(observed, 10, 64)
		return err == nil && n < o.GetGeneration()
	}
	return false
}

// currentStatus returns the object's status, less whatever is stale.
func currentStatus(o metav1.Object) map[string]any {
	status := statusOf(o)
	if w, ok := o.(*manifest.Workload); stale(status, o) || ok && w.Status.ObservedGeneration < w.Generation {
		return nil
	}
	if conditions, ok := status["conditions"].([]any); ok {
		status = maps.Clone(status)
		status["conditions"] = slices.DeleteFunc(slices.Clone(conditions), func(c any) bool {
			fields, _ := c.(map[string]any)
			return stale(fields, o)
		})
	}
	return status
}

// statusCondition is one condition of an object whose type we do not have.
type statusCondition struct {
	kind, status, why string
	since             time.Time
	stale             bool
}

func findCondition(o metav1.Object, kind string) (statusCondition, bool) {
	conditions, _ := statusOf(o)["conditions"].([]any)
	for _, c := range conditions {
		fields, _ := c.(map[string]any)
		text := func(name string) string {
			value, _ := fields[name].(string)
			return value
		}
		if text("type") == kind {
			since, _ := time.Parse(time.RFC3339, text("lastTransitionTime"))
			return statusCondition{kind: kind, status: text("status"), why: cmp.Or(text("message"), text("reason")), since: since, stale: stale(fields, o)}, true
		}
	}
	return statusCondition{}, false
}

func (c statusCondition) is(status metav1.ConditionStatus) bool { return c.status == string(status) }

func (c statusCondition) String() string {
	return because("its condition "+c.kind+" is "+cmp.Or(c.status, "not set"), c.why)
}

// because adds the why to a statement, if there is one.
func because(statement, why string) string {
	if why == "" {
		return statement
	}
	return statement + ": " + why
}
