package fakecluster

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// settle runs the controllers until none has anything to do.
func (c *Cluster) settle() {
	for range 1000 {
		before := len(c.history)
		c.collectGarbage()
		c.serveDefinitions()
		c.acceptRoutes()
		each(c, c.syncEndpoints)
		each(c, c.runPod)
		each(c, c.syncReplicaSet) // before the Deployments, which go by the status of their ReplicaSets
		each(c, c.syncDeployment)
		each(c, c.syncStatefulSet)
		each(c, c.syncDaemonSet)
		each(c, c.syncJob)
		if len(c.history) == before {
			return
		}
	}
	c.t.Error("the fake cluster's controllers do not come to rest")
}

// each gives a controller a copy of each object of its kind, and stores what the controller has made of the copy.
func each[T Object](c *Cluster, sync func(T)) {
	for _, o := range all[T](c) {
		o = clone(o)
		sync(o)
		c.update(o)
	}
}

// collectGarbage removes what has lost its owner, its namespace or its last finalizer.
func (c *Cluster) collectGarbage() {
	objects := c.everything()
	exists := map[types.UID]bool{}
	for _, o := range objects {
		exists[o.GetUID()] = true
	}
	for _, o := range objects {
		ownerless := slices.ContainsFunc(o.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return !exists[owner.UID] })
		homeless := o.GetNamespace() != "" && c.lookup("Namespace", "", o.GetNamespace()) == nil
		if ownerless || homeless || o.GetDeletionTimestamp() != nil {
			c.remove(o)
		}
	}
}

// syncJob makes one pod, whose end is the Job's.
func (c *Cluster) syncJob(job *batchv1.Job) {
	pods := owned[*corev1.Pod](c, job)
	switch {
	case len(job.Status.Conditions) > 0:
	case len(pods) == 0:
		c.add(podOf(job, job.Spec.Template, nil))
	case pods[0].Status.Phase == corev1.PodSucceeded:
		job.Status.Succeeded = 1
		job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
	case pods[0].Status.Phase == corev1.PodFailed:
		job.Status.Failed = 1
		job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue, Reason: "BackoffLimitExceeded"}}
	}
}

// childOf returns the metadata of an object that the owner controls.
func childOf(owner Object, labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: owner.GetNamespace(), GenerateName: owner.GetName() + "-", Labels: labels,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())},
	}
}

func podOf(owner Object, template corev1.PodTemplateSpec, more labels.Set) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: childOf(owner, labels.Merge(template.Labels, more)), Spec: template.Spec}
	pod.Annotations = template.Annotations
	return pod
}

func hashOf(template corev1.PodTemplateSpec) string {
	data, _ := json.Marshal(template) // the template came as JSON
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(data))
}

const revisionLabel = appsv1.ControllerRevisionHashLabelKey

// savedSpec is the data of a ControllerRevision.
type savedSpec struct {
	Spec struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

// revise returns the name of a template's ControllerRevision, and makes the revision if it is missing.
func (c *Cluster) revise(owner Object, template corev1.PodTemplateSpec) string {
	name := owner.GetName() + "-" + hashOf(template)
	if c.lookup("ControllerRevision", owner.GetNamespace(), name) == nil {
		var saved savedSpec
		saved.Spec.Template = template
		data, _ := json.Marshal(saved) // the template came as JSON
		revision := &appsv1.ControllerRevision{ObjectMeta: childOf(owner, labels.Set{revisionLabel: name}), Data: runtime.RawExtension{Raw: data}}
		revision.Name = name
		c.add(revision)
	}
	return name
}

func (c *Cluster) podOfRevision(owner Object, name string) *corev1.Pod {
	var saved savedSpec
	revision := c.lookup("ControllerRevision", owner.GetNamespace(), name).(*appsv1.ControllerRevision)
	_ = json.Unmarshal(revision.Data.Raw, &saved) // revise has written the data
	return podOf(owner, saved.Spec.Template, revision.Labels)
}

func ofRevision(name string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Labels[revisionLabel] == name }
}

func ready(pod *corev1.Pod) bool { return availableAfter(0)(pod) }

func availableAfter(minReadySeconds int32) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			lasted := time.Since(c.LastTransitionTime.Time) >= time.Duration(minReadySeconds)*time.Second
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && lasted
		})
	}
}

func count(pods []*corev1.Pod, test func(*corev1.Pod) bool) (n int32) {
	for _, pod := range pods {
		if test(pod) {
			n++
		}
	}
	return n
}

func scaled(amount *intstr.IntOrString, total int32, roundUp bool) int32 {
	n, _ := intstr.GetScaledValueFromIntOrPercent(amount, int(total), roundUp)
	return int32(n)
}
