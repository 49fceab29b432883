package cluster

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

func TestALongLineLosesOnlyItsMiddle(t *testing.T) {
	for _, length := range []int{maxLogKept, maxLogKept + 1, 100 * maxLogKept} {
		for _, after := range []string{"", "\n", "\n\n", "\nlast\n"} {
			log, err := readTail(strings.NewReader("why\nstart"+strings.Repeat("x", length)+"end"+after), maxLogKept)
			require.NoError(t, err)
			assert.LessOrEqual(t, len(log), maxLogKept)
			assert.Equal(t, "why\nstart"+report.Gap+"end"+after, strings.ReplaceAll(log, "x", ""))
		}
	}
}

func TestNoPartOfASecretIsLeftBesideAGap(t *testing.T) {
	const secret = "ABCDEFGHIJKLMNOPQRSTUVWXYZABCDEF0123456789"
	var secrets report.Secrets
	secrets.Add(secret)
	for shift := range secret {
		margin := strings.Repeat("x", maxLogKept/4-shift)
		log, err := readTail(strings.NewReader(margin+secret+margin+secret+margin), maxLogKept)
		require.NoError(t, err)
		assert.Equal(t, "[redacted](cut)[redacted]", strings.ReplaceAll(secrets.Redact(secrets.Redact(log)), "x", ""))
	}
}
