package release_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
)

// stage is release shop in a fake cluster.
type stage struct {
	*release.Release

	t    *testing.T
	fake *fakecluster.Cluster
	env  *release.Env
}

// newStage does not make its test parallel: Helm's first use adds to a global scheme.
func newStage(t *testing.T) stage {
	t.Setenv("HELM_DRIVER", "")
	s := stage{t: t, fake: fakecluster.Start(t), env: isolated(t, "")}
	client, err := cluster.Connect(t.Context(), &rest.Config{Host: s.fake.URL("user")}, report.Silent())
	require.NoError(t, err)
	t.Cleanup(client.Close)
	s.Release, err = s.env.Open(client, fakecluster.Namespace, "shop", io.Discard)
	require.NoError(t, err)
	return s
}

func (s stage) history() release.History {
	history, err := s.History()
	require.NoError(s.t, err)
	return history
}

// next renders the next revision, of a ConfigMap with this data.
func (s stage) next(data string) *release.Revision {
	files := map[string]string{"templates/one.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: " + data}
	revision, err := s.Render(s.t.Context(), load(s.t, s.env, release.Source{Chart: folder(s.t, files)}), s.history(), nil, release.RenderOptions{})
	require.NoError(s.t, err)
	return revision
}

func (s stage) begun(data string) *release.Revision {
	revision := s.next(data)
	require.NoError(s.t, s.Begin(revision, release.ToUpgrade, 0))
	return revision
}

func (s stage) deployed(data string) *release.Revision {
	before := s.history()
	revision := s.begun(data)
	require.NoError(s.t, s.Succeed(revision, "complete"))
	require.NoError(s.t, s.Supersede(before))
	return revision
}

func (s stage) statuses() (statuses []string) {
	for _, secret := range fakecluster.List[*corev1.Secret](s.fake) {
		statuses = append(statuses, secret.Labels["status"])
	}
	return statuses
}

func TestAPendingRecordShowsTheHoldsAndAnEndedOneTheChart(t *testing.T) {
	s := newStage(t)
	s.deployed("{a: one}")
	revision := s.begun("{a: two}")

	require.NoError(t, s.SaveManifest(revision, s.history().Base.Resources))
	pending := s.history()
	assert.True(t, pending.Latest.Ours())
	assert.Contains(t, pending.Latest.Manifest, "a: one")

	require.NoError(t, s.Fail(revision, strings.Repeat("why ", 1000)))
	failed := s.history()
	assert.Contains(t, failed.Latest.Manifest, "a: two")
	assert.Less(t, len(failed.Latest.Description()), 1100)
	assert.Equal(t, 1, failed.Base.Number)
}

func TestOnlyARevisionsOwnRunMayBeginOrEndIt(t *testing.T) {
	s := newStage(t)
	rival := s.next("{a: theirs}")
	own := s.begun("{a: ours}")

	assert.NoError(t, s.Begin(own, release.ToInstall, 0), "a second try finds the first one's record")
	assert.NoError(t, s.CheckLatest(own))
	assert.Equal(t, report.Conflict, report.CauseOf(s.Begin(rival, release.ToInstall, 0), "").Code)
	assert.True(t, cluster.Stopped(s.CheckLatest(rival)))

	require.NoError(t, s.Forget(own))
	assert.True(t, cluster.Stopped(s.CheckLatest(own)))

	require.NoError(t, s.Begin(own, release.ToInstall, 0))
	require.NoError(t, s.Begin(release.Rollback(own, own), release.ToRollBack, 0))
	assert.True(t, cluster.Stopped(s.CheckLatest(own)))
}

func TestARollbackIsDeployedOnlyIfItIsWhole(t *testing.T) {
	s := newStage(t)
	first := s.deployed("{a: one}")
	s.deployed("{a: two}")
	_, err := s.RollbackTarget(s.history(), 3)
	require.Error(t, err)
	target, err := s.RollbackTarget(s.history(), 0)
	require.NoError(t, err)
	assert.Equal(t, first.Manifest, target.Manifest)

	require.NoError(t, s.Restored(release.Rollback(s.history().Base, s.history().Latest), false, 0))
	require.NoError(t, s.Restored(release.Rollback(s.history().Base, s.history().Latest), true, 0))

	assert.Equal(t, []string{"superseded", "deployed", "failed", "deployed"}, s.statuses())
}

func TestAnUninstallRemembersThatItsRevisionHadFailed(t *testing.T) {
	s := newStage(t)
	s.deployed("{a: one}")
	require.NoError(t, s.Fail(s.begun("{a: two}"), "a test failed"))
	history := s.history()

	require.NoError(t, s.BeginUninstall(history.Latest))
	assert.True(t, s.history().Latest.Uninstalling())
	require.NoError(t, s.EndUninstall(history, "gone"))
	assert.Equal(t, []string{"superseded", "uninstalled"}, s.statuses())
	assert.True(t, s.history().Latest.Failed())
	assert.Nil(t, s.history().Base)

	require.NoError(t, s.Purge(s.history()))
	assert.Empty(t, s.statuses())
}

func TestApplyKeepsWhatOthersHaveAddedAndWritesOnlyAChange(t *testing.T) {
	s := newStage(t)
	first, second := s.next("{a: one, b: one}").Resources[0].Unstructured, s.next("{a: two}").Resources[0].Unstructured
	require.NoError(t, s.Apply(t.Context(), nil, first))
	s.fake.Patch("ConfigMap", "settings", `data: {c: theirs}`)

	require.NoError(t, s.Apply(t.Context(), first, second))
	require.NoError(t, s.Apply(t.Context(), second, second))

	live := fakecluster.Get[*corev1.ConfigMap](s.fake, "settings")
	assert.Equal(t, map[string]string{"a": "two", "c": "theirs"}, live.Data)
	assert.NoError(t, s.CheckAdoption(live))
	assert.Equal(t, "[create ConfigMap/settings patch ConfigMap/settings]", fmt.Sprint(s.fake.Writes()))
}

func TestARecordThatWouldNotFitIsRefused(t *testing.T) {
	s := newStage(t)
	revision := s.next("{a: one}")
	assert.NoError(t, s.CheckSize(revision, revision.Resources))

	noise := make([]byte, 800<<10)
	_, _ = rand.Read(noise)
	revision.SetChartFile("noise", noise)

	assert.Equal(t, report.Rejected, report.CauseOf(s.CheckSize(revision, nil), "").Code)
}
