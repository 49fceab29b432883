package manifest

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Workload is a Deployment, a StatefulSet or a DaemonSet, reduced to the fields
// that a rollout reads. It is for reading only: written back, it would lose the
// other fields.
type Workload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   WorkloadSpec   `json:"spec"`
	Status WorkloadStatus `json:"status"`
	// WholeStatus is the status as the cluster gave it, for a chart's own checks.
	WholeStatus map[string]any `json:"-"`
}

// WorkloadSpec is the union of the three kinds' specs.
type WorkloadSpec struct {
	Replicas                int                    `json:"replicas"`
	Template                corev1.PodTemplateSpec `json:"template"`
	MinReadySeconds         int                    `json:"minReadySeconds"`
	ProgressDeadlineSeconds int                    `json:"progressDeadlineSeconds"`
	Paused                  bool                   `json:"paused"`
	PodManagementPolicy     string                 `json:"podManagementPolicy"`
	Ordinals                Ordinals               `json:"ordinals"`
	Strategy                Strategy               `json:"strategy"`
	UpdateStrategy          Strategy               `json:"updateStrategy"`
}

// Ordinals numbers a StatefulSet's pods.
type Ordinals struct {
	Start int `json:"start"`
}

// Strategy is how a workload replaces its pods.
type Strategy struct {
	Type          string        `json:"type"`
	RollingUpdate RollingUpdate `json:"rollingUpdate"`
}

// The values of Strategy.Type.
const (
	Rolling  = "RollingUpdate"
	Recreate = "Recreate"
	OnDelete = "OnDelete"
)

// RollingUpdate is the union of the three kinds' rolling update settings.
type RollingUpdate struct {
	MaxSurge       intstr.IntOrString `json:"maxSurge"`
	MaxUnavailable intstr.IntOrString `json:"maxUnavailable"`
	Partition      int                `json:"partition"`
}

// WorkloadStatus is the union of the three kinds' statuses.
type WorkloadStatus struct {
	ObservedGeneration int64  `json:"observedGeneration"`
	Replicas           int    `json:"replicas"`
	UpdatedReplicas    int    `json:"updatedReplicas"`
	ReadyReplicas      int    `json:"readyReplicas"`
	AvailableReplicas  int    `json:"availableReplicas"`
	UpdateRevision     string `json:"updateRevision"`

	DesiredNumberScheduled int `json:"desiredNumberScheduled"`
	UpdatedNumberScheduled int `json:"updatedNumberScheduled"`
	NumberReady            int `json:"numberReady"`
	NumberAvailable        int `json:"numberAvailable"`
	NumberMisscheduled     int `json:"numberMisscheduled"`
}

// Key returns the workload's identity.
func (w *Workload) Key() Key { return NewKey(w.GroupVersionKind().GroupKind(), w.Namespace, w.Name) }

// Strategy returns the update strategy, whichever field the kind keeps it in.
func (w *Workload) Strategy() Strategy {
	if w.Key().Is(Deployment) {
		return w.Spec.Strategy
	}
	return w.Spec.UpdateStrategy
}

// Desired returns how many pods the workload should have.
func (w *Workload) Desired() int {
	if w.Key().Is(DaemonSet) {
		return w.Status.DesiredNumberScheduled
	}
	return w.Spec.Replicas
}

// RevisionLabel is the label in which its pods have their template's hash.
func (w *Workload) RevisionLabel() string {
	if w.Key().Is(Deployment) {
		return appsv1.DefaultDeploymentUniqueLabelKey
	}
	return appsv1.ControllerRevisionHashLabelKey
}

// Ordered reports whether one unready pod stops the controller from touching
// any other.
func (w *Workload) Ordered() bool { return w.Spec.PodManagementPolicy == "OrderedReady" }

// Budget returns how many pods a rollout at this size may add, and how many it
// may take out of service, rounded as the kind's controller rounds them.
func (w *Workload) Budget(replicas int) (surge, unavailable int) {
	rolling := w.Strategy().RollingUpdate
	// The API server has validated both values.
	surge, _ = intstr.GetScaledValueFromIntOrPercent(&rolling.MaxSurge, replicas, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(&rolling.MaxUnavailable, replicas, w.Key().Is(DaemonSet))
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	return surge, unavailable
}

// Claims returns the names of the claims that its pods mount.
func (w *Workload) Claims() []string { return Claims(w.Spec.Template.Spec) }

// Claims returns the names of the claims that a pod mounts.
func Claims(pod corev1.PodSpec) (names []string) {
	for _, volume := range pod.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

// SharesClaim reports whether the other's pods mount one of the same claims.
func (w *Workload) SharesClaim(other *Workload) bool {
	theirs := other.Claims()
	return w.Namespace == other.Namespace && slices.ContainsFunc(w.Claims(), func(claim string) bool { return slices.Contains(theirs, claim) })
}

// Workloads returns the workloads among the resources, less any that is malformed.
func Workloads(resources []Resource) (workloads []*Workload) {
	for _, r := range resources {
		if !r.Key().IsWorkload() {
			continue
		}
		if w, err := As[Workload](r.Unstructured); err == nil {
			workloads = append(workloads, w)
		}
	}
	return workloads
}

// ScaleTarget returns the workload that an autoscaler runs.
func ScaleTarget(autoscaler *unstructured.Unstructured) Key {
	kind, _, _ := unstructured.NestedString(autoscaler.Object, "spec", "scaleTargetRef", "kind")
	name, _, _ := unstructured.NestedString(autoscaler.Object, "spec", "scaleTargetRef", "name")
	return Key{Group: Deployment.Group, Kind: kind, Namespace: autoscaler.GetNamespace(), Name: name}
}

// SpecField returns a field of an object's spec. An absent one is nil, which the API server takes for its default.
func SpecField(o *unstructured.Unstructured, field string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", field)
	return value
}
