package release

import (
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// Permanent reports whether a write's error would come again at a later try. Many would not: the
// object may need a namespace, a service account, a webhook or some quota that is about to come.
func Permanent(err error) bool {
	if meta.IsNoMatchError(err) || errors.Is(err, ErrMalformed) || apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return true
	}
	return (apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)) && !errtext.MayPassLater(err)
}

// WebhookDown reports whether a write has failed because the API server could not reach one of
// the revision's own webhooks.
func (v *Revision) WebhookDown(err error) bool {
	return err != nil && slices.ContainsFunc(v.Resources, func(r manifest.Resource) bool {
		services, _ := r.Backends()
		return slices.ContainsFunc(services, func(s manifest.Key) bool { return errtext.WebhookDown(err, s.Namespace, s.Name) })
	})
}
