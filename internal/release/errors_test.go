package release

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

func TestWhichErrorsOfAWriteArePermanent(t *testing.T) {
	forbidden := func(why string) error { return apierrors.NewForbidden(schema.GroupResource{}, "x", errors.New(why)) }
	for err, want := range map[error]bool{
		apierrors.NewInvalid(manifest.Service, "x", nil):                     true,
		&meta.NoKindMatchError{}:                                             true,
		forbidden(`violates PodSecurity "restricted:latest"`):                true,
		forbidden(`User "ci" cannot patch resource`):                         true,
		forbidden(`serviceaccount "app" not found`):                          false,
		forbidden("no PriorityClass with name high was found"):               false,
		forbidden("exceeded quota: pods"):                                    false,
		apierrors.NewBadRequest(`webhook "x" does not support dry run`):      false,
		apierrors.NewNotFound(schema.GroupResource{}, "shop"):                false,
		apierrors.NewAlreadyExists(schema.GroupResource{}, "x"):              false,
		apierrors.NewInternalError(errors.New("failed calling its webhook")): false,
	} {
		assert.Equal(t, want, Permanent(err), "%v", err)
	}
}
