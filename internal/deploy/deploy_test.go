package deploy

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/fixture"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func pack(t *testing.T, data []byte) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(data)
	require.NoError(t, errors.Join(err, writer.Close()))
	return packed.String()
}

// Clusters hold journals of these formats. Never edit a fixture: add another.
func TestStoredJournalsOpenWhole(t *testing.T) {
	for _, name := range []string{"journal-v1.json", "journal-v1-last.json", "journal-v1-untouched.json", "journal-v2.json"} {
		stored, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		j, err := decodeJournal(pack(t, stored))
		require.NoError(t, err)
		packed, err := j.encode()
		require.NoError(t, err)
		j, err = decodeJournal(string(packed))
		require.NoError(t, err)
		again, err := json.Marshal(j)
		require.NoError(t, err)
		assert.JSONEq(t, string(stored), string(again))
	}
}

func TestJournalThatCannotBeReadIsRefused(t *testing.T) {
	_, err := decodeJournal(pack(t, []byte(`{"format": 3, "workloads": "of another shape"}`)))
	assert.ErrorContains(t, err, "stored in format 3")
	_, err = decodeJournal("not gzip")
	assert.ErrorContains(t, err, "damaged")
}

func TestOnlyACertainFailureRefusesARelease(t *testing.T) {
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
		assert.Equal(t, want, certain(err), "%v", err)
	}
}

func TestRefusalListsEveryProblem(t *testing.T) {
	service := func(name string) manifest.Resource {
		return fixture.Resource("{apiVersion: v0, kind: Service, metadata: {name: " + name + "}}")
	}
	served := func(schema.GroupKind) []string { return []string{"v1"} }
	assert.NoError(t, refusal([]problem{{service("a"), nil}}, served))

	problems := []problem{{service("a"), nil}, {service("b"), errors.New("one")}, {service("c"), &meta.NoKindMatchError{}}}
	cause := report.CauseOf(refusal(problems, served), report.Internal)
	assert.Equal(t, "2 objects cannot be written:\nService/b (chart/templates/test.yaml): one\n"+
		"Service/c (chart/templates/test.yaml): the cluster does not serve v0 for this kind, but v1", cause.Message)
	assert.Equal(t, "Service/b", cause.Resource)
	assert.Equal(t, "correct the chart or its values", cause.Remedy)
}
