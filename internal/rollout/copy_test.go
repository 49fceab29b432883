package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

func TestAnEntryThatACopyLacksIsNotWaitedFor(t *testing.T) {
	r := Rollout{copies: manifest.Copies{manifest.NewKey(manifest.ConfigMap, "shop", "app"): "app-copy-x2b4c"}}
	other := readiness.Verdict{Late: true, Reason: `secret "login" not found`}
	assert.Equal(t, other, r.aboutOriginals(other))

	v := r.aboutOriginals(readiness.Verdict{Late: true, Reason: "couldn't find key a in ConfigMap shop/app-copy-x2b4c"})

	assert.False(t, v.Late)
	assert.Equal(t, "couldn't find key a in ConfigMap shop/app, as the release changes it", v.Reason)
}
