package cluster_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

const (
	settingsYAML = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: test}, data: {a: one, b: two}}`
	webYAML      = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: test}, spec: {replicas: 2, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: v1, env: [{name: PRINTS, value: the key is open-sesame}], envFrom: [{secretRef: {name: key}}]}]}}}}`
	widgetsYAML = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {group: example.com,
  scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, subresources: {status: {}}}]}}`
)

var (
	settingsKey = keyOf(manifest.ConfigMap, "settings")
	webKey      = keyOf(manifest.Deployment, "web")
)

func keyOf(kind schema.GroupKind, name string) manifest.Key {
	return manifest.NewKey(kind, fakecluster.Namespace, name)
}

func parsed(yaml string) *unstructured.Unstructured { return fixture.Resource(yaml).Unstructured }

// connected returns a fake cluster with some objects, and a client of that cluster.
func connected(t *testing.T, objects ...string) (*fakecluster.Cluster, *cluster.Client) {
	t.Parallel()
	fake := fakecluster.Start(t)
	for _, object := range objects {
		fake.Create(object)
	}
	return fake, connect(t, fake, report.Silent())
}

func connect(t *testing.T, fake *fakecluster.Cluster, recorder *report.Recorder) *cluster.Client {
	client, err := cluster.Connect(t.Context(), &rest.Config{Host: fake.URL("user")}, recorder)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// until is Client.Until with a limit that only a fault can reach.
func until(t *testing.T, client *cluster.Client, check func() (bool, error)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.NoError(t, client.Until(ctx, check))
}

// stallWatches keeps every watch from being answered, so that the client knows only its lists and its own writes.
func stallWatches(t *testing.T, fake *fakecluster.Cluster) {
	fake.Intercept(func(r fakecluster.Request) error {
		if r.Verb == "watch" {
			<-t.Context().Done()
		}
		return nil
	})
}

func codeOf(err error) report.Code {
	return report.CauseOf(cmp.Or(err, errors.New("no error")), "none").Code
}

func TestWhatIsAbsentIsNoError(t *testing.T) {
	_, client := connected(t)

	for _, key := range []manifest.Key{settingsKey, keyOf(schema.GroupKind{Group: "example.com", Kind: "Widget"}, "one")} {
		live, err := client.Get(t.Context(), key)
		assert.NoError(t, err)
		assert.Nil(t, live)
		assert.NoError(t, client.Delete(t.Context(), key))
	}
}

func TestACreationWhoseAnswerIsLostMakesOneObject(t *testing.T) {
	fake, client := connected(t)
	var lost atomic.Bool
	fake.Intercept(func(r fakecluster.Request) error {
		if r.Writes() && !lost.Swap(true) {
			return fakecluster.ErrLoseAnswer
		}
		return nil
	})

	created, err := client.Create(t.Context(), parsed(`{apiVersion: v1, kind: ConfigMap, metadata: {generateName: copy-, namespace: test}}`))

	require.NoError(t, err)
	stored := fakecluster.List[*corev1.ConfigMap](fake)
	require.Len(t, stored, 1)
	assert.Equal(t, stored[0].UID, created.GetUID())
}

func TestCreateNewNeverTakesAnExistingObjectForItsOwn(t *testing.T) {
	_, client := connected(t, settingsYAML)

	_, err := client.CreateNew(t.Context(), parsed(settingsYAML))

	assert.True(t, apierrors.IsAlreadyExists(err), err)
}

func TestADryRunIsAnsweredButNotStored(t *testing.T) {
	fake, client := connected(t, settingsYAML)

	created, err := client.DryRun().Create(t.Context(), parsed(webYAML))
	require.NoError(t, err)
	require.NoError(t, client.DryRun().Set(t.Context(), settingsKey, cluster.Fields{"/data/a": "changed"}))

	assert.Contains(t, created.Object["spec"], "strategy", "the answer has the server's defaults")
	assert.Empty(t, fake.Writes())
}

func TestSetReplacesPartsWholeInOneWrite(t *testing.T) {
	fake, client := connected(t, settingsYAML)

	require.NoError(t, client.Set(t.Context(), settingsKey, cluster.Fields{"/data/d": "four", "/data": map[string]string{"c": "three"}}))

	assert.Equal(t, map[string]string{"c": "three", "d": "four"}, fakecluster.Get[*corev1.ConfigMap](fake, "settings").Data)
	assert.Len(t, fake.Writes(), 1)
}

func TestALookShowsTheClientsOwnWritesBeforeTheWatchDoes(t *testing.T) {
	fake, client := connected(t, webYAML)
	stallWatches(t, fake)
	before, err := client.Fleet(t.Context(), webKey)
	require.NoError(t, err)
	require.Len(t, before.New, 2)

	require.NoError(t, client.Set(t.Context(), webKey, cluster.Fields{"/spec/replicas": 3}))
	require.NoError(t, client.DeletePod(t.Context(), before.New[0]))

	after, err := client.Fleet(t.Context(), webKey)
	require.NoError(t, err)
	assert.Equal(t, 3, after.Desired())
	assert.False(t, after.Observed())
	pod, err := client.Pod(t.Context(), before.New[0])
	assert.NoError(t, err)
	assert.Nil(t, pod)
}

func TestAFleetHasOnlyThePodsThatItsWorkloadControls(t *testing.T) {
	fake, client := connected(t, webYAML, `{apiVersion: v1, kind: Pod, metadata: {name: lookalike, labels: {app: web}}, spec: {containers: [{name: app, image: v1}]}}`)

	fleet, err := client.Fleet(t.Context(), webKey)
	require.NoError(t, err)
	assert.Len(t, fleet.Pods(), 2)

	fake.Delete("Deployment", "web")
	until(t, client, func() (bool, error) {
		_, err := client.Fleet(t.Context(), webKey)
		return codeOf(err) == report.ResourceFailed, nil
	})
}

func TestAWatchThatIsRefusedBeginsAgainWithAList(t *testing.T) {
	fake, client := connected(t, settingsYAML)
	fake.Intercept(func(r fakecluster.Request) error {
		if r.Verb == "watch" {
			return apierrors.NewUnauthorized("the token has expired")
		}
		return nil
	})
	_, err := client.Look(t.Context(), settingsKey)
	require.NoError(t, err)

	fake.Delete("ConfigMap", "settings")

	until(t, client, func() (bool, error) {
		s, _ := client.Look(t.Context(), settingsKey)
		return s.Deleted, nil
	})
}

func TestDeletePodSparesASuccessorOfTheSameName(t *testing.T) {
	const podYAML = `{apiVersion: v1, kind: Pod, metadata: {name: db-0}, spec: {containers: [{name: app, image: v1}]}}`
	fake, client := connected(t, podYAML)
	predecessor := fakecluster.Get[*corev1.Pod](fake, "db-0")
	fake.Delete("Pod", "db-0")
	fake.Create(podYAML)

	require.NoError(t, client.DeletePod(t.Context(), predecessor))
	why, err := client.Evict(t.Context(), predecessor)

	assert.NoError(t, err)
	assert.Empty(t, why)
	assert.Empty(t, fake.Writes())
}

func TestAnEvictionWaitsForItsBudget(t *testing.T) {
	fake, client := connected(t, webYAML, `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: quorum}, spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}}`)
	pod := fakecluster.List[*corev1.Pod](fake)[0]

	why, err := client.Evict(t.Context(), pod)
	require.NoError(t, err)
	assert.Contains(t, why, "quorum")
	assert.NotNil(t, fake.Find("Pod", pod.Name))

	fake.Patch("PodDisruptionBudget", "quorum", `spec: {minAvailable: 1}`)
	until(t, client, func() (bool, error) {
		why, err := client.Evict(t.Context(), pod)
		return why == "", err
	})
	assert.Nil(t, fake.Find("Pod", pod.Name))
}

func TestOnlyDeleteLeavingPodsLeavesWhatAnObjectOwns(t *testing.T) {
	fake, client := connected(t, webYAML)
	require.NoError(t, client.DeleteWithPods(t.Context(), webKey))
	assert.Empty(t, fakecluster.List[*corev1.Pod](fake))

	fake.Create(webYAML)
	require.NoError(t, client.DeleteLeavingPods(t.Context(), webKey))
	assert.Len(t, fakecluster.List[*corev1.Pod](fake), 2)
}

func TestAwaitGoneNamesTheFinalizerInTheWay(t *testing.T) {
	fake, client := connected(t, settingsYAML)
	fake.Patch("ConfigMap", "settings", `metadata: {finalizers: [example.com/clean]}`)
	require.NoError(t, client.Delete(t.Context(), settingsKey))

	err := client.AwaitGone(t.Context(), time.Millisecond, settingsKey)
	require.Equal(t, report.Timeout, codeOf(err))
	assert.Contains(t, report.CauseOf(err, "").Remedy, "example.com/clean")

	fake.Patch("ConfigMap", "settings", `metadata: {finalizers: null}`)
	assert.NoError(t, client.AwaitGone(t.Context(), time.Minute, settingsKey))
}

func TestANewKindIsKnownOnceItHasBeenAwaited(t *testing.T) {
	fake, client := connected(t)
	_, err := client.KindOf("widget")
	require.True(t, meta.IsNoMatchError(err), err)
	fake.Create(widgetsYAML)
	fake.Create(`{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}}`)

	require.NoError(t, client.AwaitKinds(t.Context(), []manifest.Resource{fixture.Resource(widgetsYAML)}))

	kind, err := client.KindOf("widgets")
	require.NoError(t, err)
	assert.Equal(t, []string{"v1"}, client.Versions(kind))
	s, err := client.Look(t.Context(), keyOf(kind, "one"))
	require.NoError(t, err)
	assert.True(t, s.DeclaresStatus)
}

func TestASweepTakesOnlyWhatHasTheReleasesTag(t *testing.T) {
	pod := func(name, label, value string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {%s: %s}}, spec: {containers: [{name: app, image: v1}]}}`, name, label, value)
	}
	fake, client := connected(t,
		pod("our-preview", manifest.TemporaryLabel, "ours"), pod("their-preview", manifest.TemporaryLabel, "theirs"),
		pod("our-target", manifest.TargetLabel, "ours-1"), pod("their-target", manifest.TargetLabel, "theirs-1"))
	fake.Deny("jobs", "list")

	deleted, err := client.Sweep(t.Context(), fakecluster.Namespace, "ours")

	require.NoError(t, err)
	assert.Equal(t, []manifest.Key{keyOf(manifest.Pod, "our-preview")}, deleted)
	assert.Equal(t, "[delete Pod/our-preview patch Pod/our-target]", fmt.Sprint(fake.Writes()))
	assert.Empty(t, fake.Find("Pod", "our-target").GetLabels())
}

func TestLacksNamesEachMissingPermissionOnce(t *testing.T) {
	fake, client := connected(t)
	rights := slices.Concat(
		cluster.ToWatch(webKey), cluster.ToWatch(keyOf(manifest.DaemonSet, "agent")), cluster.ToLock(fakecluster.Namespace, "shop"),
		cluster.To(keyOf(schema.GroupKind{Group: "example.com", Kind: "ToCome"}, "one"), "watch"))
	assert.Empty(t, client.Lacks(t.Context(), rights))

	fake.Deny("pods", "watch")
	fake.Deny("controllerrevisions", "list")
	fake.Deny("leases", "patch")

	assert.Equal(t, []cluster.Lack{
		{Verb: "watch", Resource: "pods", Namespace: "test"},
		{Verb: "list", Resource: "controllerrevisions.apps", Namespace: "test"},
		{Verb: "patch", Resource: "leases.coordination.k8s.io", Namespace: "test"},
	}, client.Lacks(t.Context(), rights))
}

func TestAFailureComesWithItsEvidenceAndItsPodsSecretsAreHidden(t *testing.T) {
	fake, _ := connected(t, webYAML, `{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: open-sesame}}`)
	fake.Treat("v1", fakecluster.Crashes)
	recorder := report.Silent()
	client := connect(t, fake, recorder)
	s, err := client.LookBatched(t.Context(), webKey)
	require.NoError(t, err)
	finding := cluster.Finding{Key: webKey, Verdict: readiness.Glance(s, readiness.Policy{}, time.Now())}

	cause := client.Explain(t.Context(), finding)

	assert.Equal(t, report.PodFailed, cause.Code)
	require.Len(t, cause.Events, 1)
	assert.Contains(t, cause.Events[0], "BackOff")
	assert.Equal(t, "started v1\nthe key is "+report.Redacted+"\n", recorder.Secrets.Redact(cause.Log))

	late, cancel := context.WithCancelCause(t.Context())
	cancel(report.Errorf(report.Deadline, "time is up"))
	overdue := report.CauseOf(client.Overdue(late, finding), "")
	assert.Equal(t, report.Deadline, overdue.Code)
	assert.Equal(t, "Deployment/web", overdue.Resource)
}

func TestAnUnboundClaimIsSeenWithItsClassAndItsPods(t *testing.T) {
	fake, client := connected(t,
		`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late}, volumeBindingMode: WaitForFirstConsumer}`,
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: late}, status: {phase: Pending}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {containers: [{name: app, image: v1}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}`)
	fake.Create(webYAML)

	until(t, client, func() (bool, error) {
		s, err := client.Look(t.Context(), keyOf(manifest.Claim, "data"))
		assert.Equal(t, []string{"user"}, fixture.Names(s.Pods...))
		return s.BindsLate, err
	})
}
