//go:build e2e

package steps

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// gradualEnv is an Env in which the gradual chart is installed as v1.
type gradualEnv struct {
	*harness.Env

	// kubeconfigFlag is the flag that leads to the cluster.
	kubeconfigFlag string
}

// newGradualEnv returns a gradualEnv whose pods run. Each deploy gets the flags.
func newGradualEnv(t *testing.T, flags ...string) *gradualEnv {
	e := &gradualEnv{Env: harness.NewEnv(t), kubeconfigFlag: "--kubeconfig=" + harness.Cluster.Kubeconfig}
	return e.install(append(flags, "--set=fakeKubelet=false")...)
}

// newFakeGradualEnv returns a gradualEnv whose pods are the fake kubelet's.
func newFakeGradualEnv(t *testing.T, flags ...string) *gradualEnv {
	e := &gradualEnv{Env: harness.NewEnv(t)}
	e.kubeconfigFlag = "--kubeconfig=" + e.WriteFile("fake-kubelet", e.StartFakeKubelet(func(*http.Request) {}))
	return e.install(flags...)
}

func (e *gradualEnv) install(flags ...string) *gradualEnv {
	e.Flags = append([]string{e.kubeconfigFlag}, flags...)
	e.Deploy(0, charts.Gradual, "--no-tests")
	return e
}

// runElsewhere runs a command on the release from an empty folder, with a home of its own.
func (e *gradualEnv) runElsewhere(exit int, command string, args ...string) harness.Result {
	e.Helper()
	p := e.Command(harness.Program, append([]string{command, "r", "-o", "json", e.kubeconfigFlag}, args...)...)
	p.Dir = e.TempDir()
	p.Env = append(p.Env, "HOME="+p.Dir, "HELM_CACHE_HOME="+p.Dir, "HELM_CONFIG_HOME="+p.Dir, "HELM_DATA_HOME="+p.Dir)
	e.NoError(p.Start())
	return p.ExpectReport(exit)
}

// losePod deletes one of the web server's pods of a version, and waits until the controller has made it up.
func (e *gradualEnv) losePod(version string) {
	before := e.Pods("app=web")
	pod := e.Pods("app=web,version=" + version)[0]
	e.NoError(harness.Client.CoreV1().Pods(e.Namespace).Delete(e.Context(), pod.Name, metav1.DeleteOptions{}))
	e.Until("the pod has been replaced", func() bool {
		now := e.Pods("app=web")
		return len(now) == len(before) && !slices.ContainsFunc(now, func(p corev1.Pod) bool { return p.UID == pod.UID || !testcluster.Serving(&p) })
	})
}

// stallDeletion deletes a pod, which then stays until the function is called.
func (e *gradualEnv) stallDeletion(name string) (letGo func()) {
	pods := harness.Client.CoreV1().Pods(e.Namespace)
	finalizers := func(list string) error {
		_, err := pods.Patch(context.Background(), name, types.MergePatchType, []byte(`{"metadata": {"finalizers": `+list+`}}`), metav1.PatchOptions{})
		return err
	}
	e.NoError(finalizers(`["example.com/slow"]`))
	e.NoError(pods.Delete(e.Context(), name, metav1.DeleteOptions{}))
	return func() { e.NoError(finalizers("null")) }
}

// scale resizes a Deployment, and waits until its controller has nothing more to do.
func (e *gradualEnv) scale(name string, replicas int) {
	e.patchDeployment(name, fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas))
}

func (e *gradualEnv) patchDeployment(name, patch string) {
	_, err := harness.Client.AppsV1().Deployments(e.Namespace).Patch(e.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "kubectl"})
	e.NoError(err)
	e.Until("its controller is at rest", func() bool {
		d, pods := e.Deployment(name), e.Pods("app="+name)
		sets, err := harness.Client.AppsV1().ReplicaSets(e.Namespace).List(e.Context(), metav1.ListOptions{LabelSelector: "app=" + name})
		e.NoError(err)
		var wanted int32
		for _, set := range sets.Items {
			wanted += *set.Spec.Replicas
		}
		return d.Status.ObservedGeneration == d.Generation && wanted >= *d.Spec.Replicas && d.Status.ReadyReplicas == wanted && len(pods) == int(wanted)
	})
}
