package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

// In a rollback, N stands for a pod that the rollback made, O for one that was
// there all along, and B for one of the failed release.
func found(ready int) Snapshot {
	return Snapshot{Ready: ready, Revisions: []string{"old"}, Newest: fixture.Now.Add(-time.Hour)}
}

func TestFailedReplicaSetIsShrunkOnlyWhenItsControllerIsStuck(t *testing.T) {
	for _, tc := range []struct {
		name, pods       string
		ready, good, bad int
		want             map[string]int
	}{
		{"as ready as it was found", "OOOoB", 3, 4, 1, map[string]int{"bad": 0}},
		{"an old pod has failed since", "OOOoB", 4, 4, 1, map[string]int{"bad": 0}},
		{"stuck half-way", "OoBBB", 4, 2, 3, map[string]int{"bad": 2}},
		{"a restored pod is starting", "OonBB", 4, 3, 2, nil},
		{"a restored pod is not in sight yet", "OoBB", 4, 3, 2, nil},
		{"the controller is about to go on", "OONBB", 4, 3, 2, nil},
	} {
		f := fleet("Deployment", "replicas: 4", tc.pods, fixture.ReplicaSet("new", 0), fixture.ReplicaSet("old", tc.good), fixture.ReplicaSet("bad", tc.bad))
		assert.Equal(t, tc.want, found(tc.ready).recovery(f, fixture.Now).shrink(), tc.name)
	}
}

func TestFailedPodIsDeletedOnlyWhenItsControllerWillNot(t *testing.T) {
	for _, tc := range []struct {
		pods  string
		ready int
		want  []string
	}{
		{"OOb", 3, []string{"app-2"}},
		{"Ob.", 3, []string{"app-1"}},
		{"oOB", 2, []string{"app-2"}},
		{"nBB", 0, []string{"app-2"}},
		{"OOB", 3, nil},
		{"Obn", 3, nil},
		{"oB.", 2, nil},
	} {
		victim := found(tc.ready).recovery(fleet("StatefulSet", "replicas: 3", tc.pods), fixture.Now).victim()
		assert.Equal(t, tc.want, fixture.Names(victim), tc.pods)
	}
}

func TestRollbackEndsWithNoFailedPodAndNoFewerReady(t *testing.T) {
	for _, tc := range []struct {
		pods       string
		ready, bad int
		want       readiness.State
	}{
		{"ON", 2, 0, readiness.Ready},
		{"Oo", 1, 0, readiness.Ready},
		{"OO", 5, 0, readiness.Ready}, // it has been scaled down
		{"Oo", 2, 0, readiness.Progressing},
		{"OOb", 2, 0, readiness.Progressing},
		{"OO", 2, 1, readiness.Progressing},
	} {
		f := fleet("Deployment", "replicas: 2", tc.pods, fixture.ReplicaSet("new", 0), fixture.ReplicaSet("bad", tc.bad))
		assert.Equal(t, tc.want, found(tc.ready).recovery(f, fixture.Now).judge(2, readiness.Clock{Now: fixture.Now}).State, "%+v", tc)
	}
}

func TestOldPodThatHasLongBeenCrashingDoesNotEndARollback(t *testing.T) {
	for pods, want := range map[string]readiness.State{"on": readiness.Progressing, "oB": readiness.Progressing, "nn": readiness.Failed} {
		f := fleet("StatefulSet", "replicas: 2", pods)
		for _, pod := range f.Pods() {
			if pod.Name == "app-0" {
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 9, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}}
			}
		}
		assert.Equal(t, want, found(1).recovery(f, fixture.Now).judge(2, readiness.Clock{Now: fixture.Now}).State, pods)
	}
}

func TestPodsThatAlreadyHaveTheNewTemplateAreNotWhatWasFound(t *testing.T) {
	f := fleet("StatefulSet", "replicas: 3", "OoN")
	assert.Equal(t, []string{"old"}, TakeSnapshot(f, f.Workload).Revisions)
	assert.Equal(t, Snapshot{Key: f.Key(), Ready: 2, Revisions: []string{"new", "old"}, Newest: fixture.Now.Add(-time.Minute)}, TakeSnapshot(f, nil))
}
