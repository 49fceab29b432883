package fakecluster

import (
	"cmp"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const reviewGroup = authorizationv1.GroupName

type permission struct{ verb, resource string }

// Deny takes from every user some of a Request's verbs on a resource, such as "pods", or on "*". Access reviews say so too.
func (c *Cluster) Deny(resource string, verbs ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, verb := range verbs {
		c.denied = append(c.denied, permission{verb, resource})
	}
}

// AllowAll undoes every Deny.
func (c *Cluster) AllowAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.denied = nil
}

func (c *Cluster) allows(verb, resource string) bool {
	return !slices.Contains(c.denied, permission{verb, resource}) && !slices.Contains(c.denied, permission{verb, "*"})
}

func (c *Cluster) authorize(r Request) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.kind.Group == reviewGroup || c.allows(r.Verb, r.kind.resource) {
		return nil
	}
	return apierrors.NewForbidden(r.kind.groupResource(), r.Name, fmt.Errorf("User %q cannot %s resource %q", r.User, r.Verb, r.kind.resource)) //nolint:staticcheck // the API server's words
}

// review lists no rules once anything is denied, so that the client has to ask for each permission.
func (c *Cluster) review(asked Object) Object {
	switch review := asked.(type) {
	case *authorizationv1.SelfSubjectAccessReview:
		attributes := review.Spec.ResourceAttributes
		review.Status.Allowed = c.allows(cmp.Or(attributes.Subresource, attributes.Verb), attributes.Resource)
	case *authorizationv1.SelfSubjectRulesReview:
		if everything := []string{"*"}; len(c.denied) == 0 {
			review.Status.ResourceRules = []authorizationv1.ResourceRule{{Verbs: everything, APIGroups: everything, Resources: everything}}
		}
	}
	return asked
}
