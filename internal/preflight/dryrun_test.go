package preflight

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestRefusalListsEveryProblem(t *testing.T) {
	service := func(name string) manifest.Resource {
		return fixture.Resource("{apiVersion: v0, kind: Service, metadata: {name: " + name + "}}")
	}
	served := func(schema.GroupKind) []string { return []string{"v1"} }
	assert.NoError(t, refusal([]dryRun{{Resource: service("a")}}, served))

	problems := []dryRun{{Resource: service("a")}, {Resource: service("b"), err: errors.New("one")}, {Resource: service("c"), err: &meta.NoKindMatchError{}}}
	cause := report.CauseOf(refusal(problems, served), report.Internal)
	assert.Equal(t, "2 objects cannot be written:\nService/b (chart/templates/test.yaml): one\n"+
		"Service/c (chart/templates/test.yaml): the cluster does not serve v0 for this kind, but v1", cause.Message)
	assert.Equal(t, "Service/b", cause.Resource)
	assert.Equal(t, "correct the chart or its values", cause.Remedy)
}
