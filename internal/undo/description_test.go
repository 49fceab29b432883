package undo

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestADescriptionIsOneShortLine(t *testing.T) {
	for why, want := range map[string]string{
		"no room":                "no room",
		"no room\nnor time":      "no room",
		strings.Repeat("é", 600): strings.Repeat("é", longestWhy-1) + "…",
	} {
		assert.Equal(t, `Upgrade "r" failed: `+want, describeFailure("Upgrade", "r", why))
	}
}
