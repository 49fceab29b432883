package cluster

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestTheSameTroubleOfManyResourcesIsToldOnce(t *testing.T) {
	finding := func(name, fault, container string, others ...readiness.Verdict) Finding {
		return Finding{
			Key:     manifest.NewKey(manifest.Deployment, "shop", name),
			Verdict: readiness.Verdict{Fault: fault, Reason: fault + " in " + name, Container: container, Others: others},
		}
	}
	findings := []Finding{
		finding("a", "no image", "", finding("a2", "no room", "").Verdict), finding("b", "no image", ""),
		finding("c", "exit 1", "app"), finding("d", "exit 1", "app"),
	}
	for i := range 3 {
		findings = append(findings, finding(fmt.Sprint("e", i), fmt.Sprint("odd ", i), ""))
	}
	distinct, causes := groupFindings(findings)
	var messages []string
	for _, cause := range causes {
		messages = append(messages, cause.Message)
	}
	assert.Len(t, distinct, maxCauses)
	assert.Equal(t, []string{
		"Deployment/a is not ready: no image in a\nThe same goes for Deployment/b",
		"Deployment/a is not ready: no room in a2",
		"Deployment/c is not ready: exit 1 in c",
		"Deployment/d is not ready: exit 1 in d",
		"Deployment/e0 is not ready: odd 0 in e0",
		"there is more trouble with Deployment/e1, Deployment/e2",
	}, messages)
}

func TestAMissingImageGetsNoAdviceAboutOrder(t *testing.T) {
	for want, v := range map[string]readiness.Verdict{"": {Fault: "pull x"}, "secret": {Fault: "pull x", Late: true}, "crash": {Fault: "c exit code 1"}} {
		cause := Finding{Verdict: v, Key: manifest.NewKey(manifest.Deployment, "shop", "cache")}.cause()
		report.Advise(cause, "%s", cmp.Or(want, "image"))
		assert.Equal(t, want, cause.Remedy)
	}
}

func TestARemedyNamesTheLogOnlyIfThereIsOne(t *testing.T) {
	for _, tc := range [][3]string{
		{"fatal\n", "fix the image", "read the log, and fix the image"},
		{"fatal\n", "", "read the log"},
		{"\n", "fix the image", "fix the image"},
		{UnreadLog + "forbidden)", "fix the image", "fix the image"},
	} {
		assert.Equal(t, tc[2], pointToLog(tc[0], tc[1]))
	}
}
