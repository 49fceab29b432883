//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// gradual is the chart for holds, pauses and gates.
const gradual = "testdata/gradual"

// scene is a world in which that is installed as v1.
type scene struct {
	*world

	// way is the flag that leads to the cluster.
	way string
}

// runningScene returns a scene whose pods run. Each deploy gets the flags.
func runningScene(t *testing.T, flags ...string) *scene {
	s := &scene{world: newWorld(t), way: "--kubeconfig=" + cluster.Kubeconfig}
	return s.install(append(flags, "--set=understudy=false")...)
}

// playedScene returns a scene whose pods the understudy plays.
func playedScene(t *testing.T, flags ...string) *scene {
	w := newWorld(t)
	s := &scene{world: w, way: "--kubeconfig=" + w.file("understudy", w.understudy(func(*http.Request) {}))}
	return s.install(flags...)
}

func (s *scene) install(flags ...string) *scene {
	s.standing = append([]string{s.way}, flags...)
	s.deploy(0, gradual, "--no-tests")
	return s
}

// elsewhere runs a command on the release from an empty folder, with a home of its own.
func (s *scene) elsewhere(exit int, command string, args ...string) result {
	s.Helper()
	p := s.command(program, append([]string{command, "r", "-o", "json", s.way}, args...)...)
	p.Dir = s.TempDir()
	p.Env = append(p.Env, "HOME="+p.Dir, "HELM_CACHE_HOME="+p.Dir, "HELM_CONFIG_HOME="+p.Dir, "HELM_DATA_HOME="+p.Dir)
	s.NoError(p.Start())
	return p.expect(exit)
}

// lose deletes one of the web server's pods of a version, and waits until the controller has made it up.
func (s *scene) lose(version string) {
	before := s.pods("app=web")
	pod := s.pods("app=web,version=" + version)[0]
	s.NoError(client.CoreV1().Pods(s.namespace).Delete(s.Context(), pod.Name, metav1.DeleteOptions{}))
	s.until("the pod has been replaced", func() bool {
		now := s.pods("app=web")
		return len(now) == len(before) && !slices.ContainsFunc(now, func(p corev1.Pod) bool { return p.UID == pod.UID || !testcluster.Serving(&p) })
	})
}

// stall deletes a pod, which then stays until the function is called.
func (s *scene) stall(name string) (letGo func()) {
	pods := client.CoreV1().Pods(s.namespace)
	finalizers := func(list string) error {
		_, err := pods.Patch(context.Background(), name, types.MergePatchType, []byte(`{"metadata": {"finalizers": `+list+`}}`), metav1.PatchOptions{})
		return err
	}
	s.NoError(finalizers(`["example.com/slow"]`))
	s.NoError(pods.Delete(s.Context(), name, metav1.DeleteOptions{}))
	return func() { s.NoError(finalizers("null")) }
}

// scale resizes a Deployment, and waits until its controller has nothing more to do.
func (s *scene) scale(name string, replicas int) {
	s.patchDeployment(name, fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas))
}

func (s *scene) patchDeployment(name, patch string) {
	_, err := client.AppsV1().Deployments(s.namespace).Patch(s.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "kubectl"})
	s.NoError(err)
	s.until("its controller is at rest", func() bool {
		d, pods := s.deployment(name), s.pods("app="+name)
		sets, err := client.AppsV1().ReplicaSets(s.namespace).List(s.Context(), metav1.ListOptions{LabelSelector: "app=" + name})
		s.NoError(err)
		var wanted int32
		for _, set := range sets.Items {
			wanted += *set.Spec.Replicas
		}
		return d.Status.ObservedGeneration == d.Generation && wanted >= *d.Spec.Replicas && d.Status.ReadyReplicas == wanted && len(pods) == int(wanted)
	})
}

// steps lists the steps of the report's layers as "step result".
func (r result) steps() (steps []string) {
	for _, layer := range r.Layers {
		for _, step := range layer.Steps {
			steps = append(steps, step.Step+" "+string(step.Result))
		}
	}
	return steps
}
