package cluster

import (
	"context"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Right is a verb on an object, or on a kind if the key has no name.
type Right struct {
	Verb string
	On   manifest.Key
}

// Lack is a permission that the user does not have, in a role's words.
type Lack struct{ Verb, Resource, Namespace string }

// Lacks returns those of the rights that the user is known to lack. For most users, one
// SelfSubjectRulesReview for each namespace is enough.
func (c *Client) Lacks(ctx context.Context, rights []Right) (lacks []Lack) {
	rules := map[string][]authorizationv1.ResourceRule{}
	answers := map[authorizationv1.ResourceAttributes]bool{}
	may := func(asked authorizationv1.ResourceAttributes) bool {
		if _, known := answers[asked]; !known {
			answers[asked] = c.may(ctx, asked)
		}
		return answers[asked]
	}
	for _, right := range rights {
		mapping, err := c.mapper.RESTMapping(right.On.GroupKind())
		if err != nil {
			continue // the kind is not served yet
		}
		kind := authorizationv1.ResourceAttributes{Verb: right.Verb, Group: mapping.Resource.Group, Resource: mapping.Resource.Resource}
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			kind.Namespace = right.On.Namespace
		}
		if _, asked := rules[kind.Namespace]; !asked && kind.Namespace != "" {
			rules[kind.Namespace] = c.rulesIn(ctx, kind.Namespace)
		}
		one := kind
		lack := Lack{kind.Verb, mapping.Resource.GroupResource().String(), kind.Namespace}
		if right.Verb != "create" { // a role cannot limit create to names
			one.Name = right.On.Name
		}
		if !slices.Contains(lacks, lack) && !grants(rules[kind.Namespace], one) && !may(kind) && !may(one) {
			lacks = append(lacks, lack)
		}
	}
	return lacks
}

// rulesIn returns the user's RBAC rules in a namespace. The list may be incomplete.
func (c *Client) rulesIn(ctx context.Context, namespace string) []authorizationv1.ResourceRule {
	review, err := c.reviews.SelfSubjectRulesReviews().Create(ctx,
		&authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}, metav1.CreateOptions{})
	if err != nil {
		return nil
	}
	return review.Status.ResourceRules
}

// may makes a SelfSubjectAccessReview. A review that fails counts as allowed.
func (c *Client) may(ctx context.Context, asked authorizationv1.ResourceAttributes) bool {
	review, err := c.reviews.SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &asked}}, metav1.CreateOptions{})
	return err != nil || review.Status.Allowed || review.Status.EvaluationError != ""
}

// MayReach reports whether the user may send a request to a pod, or by a name that the proxy knows to a Service: by
// port-forward, or else by the proxy, for which the verb stands for the request's method.
func (c *Client) MayReach(ctx context.Context, key manifest.Key, verb string) bool {
	ways := []authorizationv1.ResourceAttributes{
		{Verb: verb, Resource: strings.ToLower(key.Kind) + "s", Subresource: "proxy", Namespace: key.Namespace, Name: key.Name},
		{Verb: "create", Resource: "pods", Subresource: "portforward", Namespace: key.Namespace},
	}
	return slices.ContainsFunc(ways, func(way authorizationv1.ResourceAttributes) bool { return c.may(ctx, way) })
}

func grants(rules []authorizationv1.ResourceRule, asked authorizationv1.ResourceAttributes) bool {
	has := func(list []string, item string) bool {
		return slices.Contains(list, item) || slices.Contains(list, "*")
	}
	return slices.ContainsFunc(rules, func(rule authorizationv1.ResourceRule) bool {
		return has(rule.Verbs, asked.Verb) && has(rule.APIGroups, asked.Group) && has(rule.Resources, asked.Resource) &&
			(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, asked.Name))
	})
}

// ToWatch returns the rights that Look needs for an object.
func ToWatch(key manifest.Key) []Right {
	covered := []manifest.Key{key}
	if scopeOf(key).fields == "" {
		covered[0].Name = ""
	}
	if key.RunsPods() {
		covered = append(covered, manifest.NewKey(manifest.Pod, key.Namespace, ""))
	}
	switch key.GroupKind() {
	case manifest.Deployment:
		covered = append(covered, manifest.NewKey(manifest.ReplicaSet, key.Namespace, ""))
	case manifest.DaemonSet:
		covered = append(covered, manifest.NewKey(manifest.ControllerRevision, key.Namespace, ""))
	}
	return lists.FlatMap(covered, func(key manifest.Key) []Right { return To(key, "list", "watch") })
}

// ToLock returns the rights that a release's lock needs.
func ToLock(namespace, release string) []Right {
	return To(lockKey(namespace, release), "create", "patch", "delete", "list", "watch")
}

// To returns the rights to do some things to an object.
func To(key manifest.Key, verbs ...string) []Right {
	return lists.Map(verbs, func(verb string) Right { return Right{verb, key} })
}
