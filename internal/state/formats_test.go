package state

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

func fixtures(t *testing.T, glob string) []string {
	names, err := filepath.Glob("testdata/" + glob)
	require.NoError(t, err)
	require.NotEmpty(t, names)
	return names
}

func pack(t *testing.T, data []byte) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(data)
	require.NoError(t, errors.Join(err, writer.Close()))
	return packed.String()
}

// Clusters have journals of these formats. Never edit a fixture: add another.
func TestStoredJournalsOpenWhole(t *testing.T) {
	for _, name := range fixtures(t, "journal-*.json") {
		stored, err := os.ReadFile(name)
		require.NoError(t, err)
		j, err := DecodeJournal(pack(t, stored))
		require.NoError(t, err)
		packed, err := j.Encode()
		require.NoError(t, err)
		j, err = DecodeJournal(string(packed))
		require.NoError(t, err)
		again, err := json.Marshal(j)
		require.NoError(t, err)
		assert.JSONEq(t, string(stored), string(again))
	}
}

func TestJournalThatCannotBeReadIsRefused(t *testing.T) {
	_, err := DecodeJournal(pack(t, []byte(`{"format": 4, "workloads": "of another shape"}`)))
	assert.ErrorContains(t, err, "stored in format 4")
	_, err = DecodeJournal("not gzip")
	assert.ErrorContains(t, err, "damaged")
}

// Clusters have memos of this format. Never edit the fixture: add another.
func TestMemoOfFormat1OpensWhole(t *testing.T) {
	for _, name := range fixtures(t, "memo-*.json") {
		stored, err := os.ReadFile(name)
		require.NoError(t, err)
		m, err := decodeMemo(stored)
		require.NoError(t, err)
		again, err := json.Marshal(m)
		require.NoError(t, err)
		assert.JSONEq(t, string(stored), string(again))
	}

	_, err := decodeMemo([]byte(`{"format": 2, "layers": "of another shape"}`))
	assert.ErrorContains(t, err, "format 2")
}

func TestAJournalThatWouldNotFitInASecretIsRefused(t *testing.T) {
	noise := make([]byte, 2*corev1.MaxSecretSize)
	_, err := rand.NewChaCha8([32]byte{}).Read(noise)
	require.NoError(t, err)
	_, err = (&Journal{Manifest: fmt.Sprintf("%x", noise)}).Encode()
	assert.ErrorContains(t, err, "at most 1 MiB")
}

func TestAPromotionsJournalHasTheLastWordOnWhatIsUnwritten(t *testing.T) {
	key := func(name string) manifest.Key { return manifest.NewKey(manifest.Deployment, "shop", name) }
	written, unwritten, dropped, added := key("written"), key("unwritten"), key("dropped"), key("added")
	paused := &Journal{
		Pause:     &Pause{Unwritten: []manifest.Key{unwritten, added}},
		Created:   []manifest.Key{key("made"), added},
		Workloads: []rollout.Snapshot{{Key: written, Ready: 1}, {Key: unwritten, Ready: 1}, {Key: dropped, Ready: 1}},
		Kept:      []KeptWorkload{{Key: written}, {Key: unwritten}},
		Untouched: []manifest.Key{unwritten},
	}
	both := paused.ContinuedBy(&Journal{Workloads: []rollout.Snapshot{{Key: unwritten, Ready: 2}, {Key: dropped, Ready: 2}}})
	assert.Equal(t, []rollout.Snapshot{{Key: written, Ready: 1}, {Key: unwritten, Ready: 2}, {Key: dropped, Ready: 2}}, both.Workloads)
	assert.Equal(t, []manifest.Key{key("made")}, both.Created, "someone else has made the added object during the pause")
	assert.Equal(t, []KeptWorkload{{Key: written}}, both.Kept)
	assert.Empty(t, both.Untouched)
	assert.Len(t, paused.Created, 2, "the paused journal stays as it was")
}
