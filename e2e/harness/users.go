//go:build e2e

package harness

import (
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AsEditor returns the flag that acts as a user who has only the built-in edit role
// in the namespace.
func (e *Env) AsEditor() string { return e.AsUser("editor", "ClusterRole", "edit") }

// AsUser binds a role to a user in the namespace, and returns the flag that acts as that user.
func (e *Env) AsUser(user, roleKind, role string) string {
	_, err := Client.RbacV1().RoleBindings(e.Namespace).Create(e.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: user},
		RoleRef:    rbacv1.RoleRef{Kind: roleKind, Name: role},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: user}},
	}, metav1.CreateOptions{})
	e.NoError(err)
	e.Until("the role is in force", func() bool {
		review, err := Client.AuthorizationV1().SubjectAccessReviews().Create(e.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: e.Namespace, Verb: "list", Resource: "pods"},
			},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	})
	return "--kube-as-user=" + user
}
