package traffic

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// answered makes a route at generation 2 with the parents a and b. Each answer is like "a Accepted True 2".
func answered(t *testing.T, answers ...string) *unstructured.Unstructured {
	var parents []string
	for _, answer := range answers {
		words := strings.Fields(answer)
		parents = append(parents, fmt.Sprintf(`{parentRef: {name: %s}, conditions: [{type: %s, status: %q, observedGeneration: %s}]}`, words[0], words[1], words[2], words[3]))
	}
	return object(t, "HTTPRoute", `spec: {parentRefs: [{name: a}, {name: b, namespace: prod}]}, status: {parents: [`+strings.Join(parents, ",")+`]}`)
}

func TestJudge(t *testing.T) {
	before := holding(answered(t, "a Accepted True 2", "a ResolvedRefs True 2", "b ResolvedRefs False 2"))
	for name, tc := range map[string]struct {
		answers []string
		want    readiness.State
	}{
		"no status":                             {nil, readiness.Progressing},
		"accepted":                              {[]string{"a Accepted True 2"}, readiness.Ready},
		"accepted, with no generation":          {[]string{"a Accepted True 0"}, readiness.Ready},
		"accepted before the change":            {[]string{"a Accepted True 1"}, readiness.Progressing},
		"one of two gateways is behind":         {[]string{"a Accepted True 2", "b Accepted True 1"}, readiness.Progressing},
		"a former parent":                       {[]string{"a Accepted True 2", "gone Accepted True 1"}, readiness.Ready},
		"a former controller":                   {[]string{"a Accepted True 1", "a Accepted True 2"}, readiness.Ready},
		"a parent that never accepted it":       {[]string{"a Accepted True 2", "b Accepted False 2"}, readiness.Ready},
		"a backend that was broken before":      {[]string{"b Accepted True 2", "b ResolvedRefs False 2"}, readiness.Ready},
		"a backend that the change has broken":  {[]string{"a Accepted True 2", "a ResolvedRefs False 2"}, readiness.Failed},
		"a parent that the change has put off":  {[]string{"a Accepted False 2", "b Accepted True 2"}, readiness.Failed},
		"its only answer is a refusal":          {[]string{"b Accepted False 2"}, readiness.Failed},
		"a refusal of an earlier generation":    {[]string{"a Accepted False 1"}, readiness.Progressing},
		"resolved, but by no one who serves it": {[]string{"a ResolvedRefs True 2"}, readiness.Progressing},
	} {
		assert.Equal(t, tc.want, judge(answered(t, tc.answers...), before).State, name)
	}
}
