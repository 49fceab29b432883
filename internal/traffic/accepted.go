package traffic

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// The conditions that a gateway's controller gives a route.
const (
	accepted = "Accepted"
	resolved = "ResolvedRefs"
)

// refusalGrace lets a controller catch up with a Service that is newer than its cache.
const refusalGrace = 5 * time.Second

// parentRef is what a route is attached to: as a rule, a Gateway.
type parentRef struct {
	Kind        string `json:"kind"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
	SectionName string `json:"sectionName"`
	Port        int32  `json:"port"`
}

// attachment has the fields of a route that say where it is attached, and with what success.
type attachment struct {
	Spec struct {
		ParentRefs []parentRef `json:"parentRefs"`
		Hostnames  []string    `json:"hostnames"`
	} `json:"spec"`
	Status struct {
		Parents []struct {
			ParentRef  parentRef          `json:"parentRef"`
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"parents"`
	} `json:"status"`
}

// attachmentOf fills in the defaults. A route that is malformed is attached to nothing.
func attachmentOf(route *unstructured.Unstructured) attachment {
	a, err := manifest.As[attachment](route)
	if err != nil {
		return attachment{}
	}
	complete := func(p *parentRef) {
		p.Kind, p.Namespace = cmp.Or(p.Kind, manifest.Gateway.Kind), cmp.Or(p.Namespace, route.GetNamespace())
	}
	for i := range a.Spec.ParentRefs {
		complete(&a.Spec.ParentRefs[i])
	}
	for i := range a.Status.Parents {
		complete(&a.Status.Parents[i].ParentRef)
	}
	return *a
}

// claim is one condition of a route, as one of its parents sees it.
type claim struct {
	parent    parentRef
	condition string
}

// answer is a parent's word on a claim. Current is set if that is about the route's present generation.
type answer struct {
	claim
	holds, current bool
	why            string
}

// answers leaves out the parents that the route has no more, and an outdated answer if another controller has given a current one.
func answers(route *unstructured.Unstructured) (all []answer) {
	a := attachmentOf(route)
	for _, status := range a.Status.Parents {
		parent := status.ParentRef
		if !slices.ContainsFunc(a.Spec.ParentRefs, func(p parentRef) bool { return p.Namespace == parent.Namespace && p.Name == parent.Name }) {
			continue
		}
		for _, kind := range []string{accepted, resolved} {
			if c := meta.FindStatusCondition(status.Conditions, kind); c != nil {
				current := c.ObservedGeneration == 0 || c.ObservedGeneration >= route.GetGeneration()
				all = append(all, answer{claim{parent, kind}, c.Status == metav1.ConditionTrue, current, cmp.Or(c.Message, c.Reason)})
			}
		}
	}
	return lists.Filter(all, func(old answer) bool {
		return old.current || !slices.ContainsFunc(all, func(other answer) bool {
			return other.current && other.parent.Namespace == old.parent.Namespace && other.parent.Name == old.parent.Name
		})
	})
}

// holding lists the claims that a route's parents agree with.
func holding(route *unstructured.Unstructured) []claim {
	return lists.Map(lists.Filter(answers(route), func(a answer) bool { return a.holds }), func(a answer) claim { return a.claim })
}

// judge is Ready once some parent has accepted the route's present generation, and none is behind. A route may have
// had a parent or a backend that does not work all along, so only the claims that held before a change must hold after it.
func judge(route *unstructured.Unstructured, before []claim) readiness.Verdict {
	const remedy = "read the route's status, and check that its Gateway exists and that the gateway's controller runs"
	all := answers(route)
	refusal := func(a answer) readiness.Verdict {
		reason := fmt.Sprintf("%s/%s says that %s is false: %s", a.parent.Kind, a.parent.Name, a.condition, a.why)
		return readiness.Verdict{State: readiness.Failed, Mendable: true, Grace: refusalGrace, Reason: reason, Remedy: remedy}
	}
	if a, found := lists.Find(all, func(a answer) bool { return a.current && !a.holds && slices.Contains(before, a.claim) }); found {
		return refusal(a)
	}
	if a, found := lists.Find(all, func(a answer) bool { return a.holds && !a.current }); found {
		return readiness.Verdict{Reason: fmt.Sprintf("%s/%s has not accepted its latest change yet", a.parent.Kind, a.parent.Name), Remedy: remedy}
	}
	if slices.ContainsFunc(all, func(a answer) bool { return a.condition == accepted && a.holds }) {
		return readiness.Verdict{State: readiness.Ready}
	}
	if a, found := lists.Find(all, func(a answer) bool { return a.condition == accepted && a.current }); found {
		return refusal(a)
	}
	return readiness.Verdict{Reason: "no gateway has accepted it", Remedy: remedy}
}

// Unaccepted says why no gateway serves a live route, or returns "".
func Unaccepted(route *unstructured.Unstructured) string {
	if slices.ContainsFunc(holding(route), func(c claim) bool { return c.condition == accepted }) {
		return ""
	}
	return judge(route, nil).Reason
}
