package cluster_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
)

const leaseName = "progressive-helm.shop"

func lockRequest(holder string, timeout time.Duration) cluster.LockRequest {
	return cluster.LockRequest{Namespace: fakecluster.Namespace, Release: "shop", Holder: holder, Timeout: timeout, Waiting: func(string) {}, Lost: func(error) {}}
}

// lock takes the lock until the test's end.
func lock(t *testing.T, client *cluster.Client, request cluster.LockRequest) *cluster.Lock {
	t.Helper()
	taken, err := client.Lock(t.Context(), request)
	require.NoError(t, err)
	t.Cleanup(func() { _ = taken.Release(t.Context()) })
	return taken
}

func TestOneRunAtATimeHasTheLock(t *testing.T) {
	fake, first := connected(t)
	second := connect(t, fake, report.Silent())
	taken := lock(t, first, lockRequest("the first run", 0))

	_, err := second.Lock(t.Context(), lockRequest("the second run", 0))
	assert.Equal(t, report.Locked, codeOf(err))
	assert.ErrorContains(t, err, "the first run")
	assert.False(t, second.Abandoned(t.Context(), fakecluster.Namespace, "shop"))

	patient := lockRequest("the second run", time.Minute)
	patient.Waiting = func(string) { assert.NoError(t, taken.Release(t.Context())) }
	lock(t, second, patient)
	assert.Equal(t, "the second run", holderOf(fake))
}

func TestTheLockIsReleasedThroughABusyServer(t *testing.T) {
	fake, client := connected(t)
	taken := lock(t, client, lockRequest("the run", 0))
	var tries atomic.Int32
	fake.Intercept(func(r fakecluster.Request) error {
		if r.Verb == "delete" && tries.Add(1) <= 6 { // the delays between these come to over 1.5 s
			return apierrors.NewServiceUnavailable("busy")
		}
		return nil
	})

	assert.NoError(t, taken.Release(t.Context()))
	assert.Nil(t, fake.Find("Lease", leaseName))
}

func TestACancelledRunReleasesItsLock(t *testing.T) {
	fake, client := connected(t)
	taken := lock(t, client, lockRequest("the run", 0))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()

	assert.NoError(t, taken.Release(cancelled))
	assert.Nil(t, fake.Find("Lease", leaseName))
}

func holderOf(fake *fakecluster.Cluster) string {
	return *fakecluster.Get[*coordinationv1.Lease](fake, leaseName).Spec.HolderIdentity
}

func TestADeadRunsLockIsTakenOver(t *testing.T) {
	fake, client := connected(t, `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: progressive-helm.shop},
  spec: {holderIdentity: a dead run, renewTime: "2020-01-01T00:00:00.000000Z"}}`)
	assert.True(t, client.Abandoned(t.Context(), fakecluster.Namespace, "shop"))

	_, err := client.Lock(t.Context(), lockRequest("a hasty run", 0))
	assert.Equal(t, report.Locked, codeOf(err), "an old timestamp alone is no proof")

	lock(t, client, lockRequest("a patient run", 2*time.Minute))
	assert.Equal(t, "a patient run", holderOf(fake))
}

func TestNoWriteFollowsTheLossOfTheLock(t *testing.T) {
	fake, client := connected(t, settingsYAML)
	running, lost := context.WithCancelCause(t.Context())
	defer lost(nil)
	request := lockRequest("the run", 0)
	request.Lost = lost
	taken := lock(t, client, request)

	fake.Delete("Lease", leaseName)
	fake.Create(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: progressive-helm.shop}, spec: {holderIdentity: another run}}`)
	require.Eventually(t, func() bool { return running.Err() != nil }, time.Minute, 20*time.Millisecond)

	assert.True(t, cluster.Stopped(context.Cause(running)))
	assert.True(t, cluster.Stopped(client.Delete(t.Context(), settingsKey)))
	assert.NotNil(t, fake.Find("ConfigMap", "settings"))
	assert.NoError(t, taken.Release(t.Context()))
	assert.Equal(t, "another run", holderOf(fake))
}

func TestTheCheckAfterAnOutageCanStopTheNextWrite(t *testing.T) {
	fake, client := connected(t, settingsYAML)
	overtaken := errors.New("someone else has gone ahead")
	client.AfterOutage(func() error { return overtaken })
	require.NoError(t, client.Label(t.Context(), settingsKey, "before", new("outage")))
	var failed atomic.Bool
	fake.Intercept(func(fakecluster.Request) error {
		if !failed.Swap(true) {
			return apierrors.NewServiceUnavailable("away")
		}
		return nil
	})

	assert.ErrorIs(t, client.Delete(t.Context(), settingsKey), overtaken)

	client.AfterOutage(nil)
	assert.NoError(t, client.Delete(t.Context(), settingsKey))
}
