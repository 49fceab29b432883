package fakecluster

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// admit gives an object its defaults, and checks a few of the API's rules. Live is nil for a new object.
func (c *Cluster) admit(o, live Object) error {
	c.setDefaults(o, live)
	faults := metavalidation.ValidateLabels(o.GetLabels(), field.NewPath("metadata", "labels"))
	if d, isDeployment := o.(*appsv1.Deployment); isDeployment {
		faults = append(faults, checkDeployment(d.Spec)...)
	}
	if kindName(o) == routeKind {
		faults = append(faults, admitRoute(o.(*unstructured.Unstructured))...)
	}
	if live != nil {
		faults = append(faults, checkUpdate(o, live)...)
	}
	if len(faults) > 0 {
		return apierrors.NewInvalid(o.GetObjectKind().GroupVersionKind().GroupKind(), o.GetName(), faults)
	}
	return nil
}

func (c *Cluster) setDefaults(o, live Object) {
	switch o := o.(type) {
	case *appsv1.Deployment:
		defaultDeployment(&o.Spec)
	case *appsv1.StatefulSet:
		defaultStatefulSet(&o.Spec)
	case *appsv1.DaemonSet:
		defaultDaemonSet(&o.Spec)
	case *corev1.Service:
		if before, exists := live.(*corev1.Service); exists {
			o.Spec.ClusterIP = cmp.Or(o.Spec.ClusterIP, before.Spec.ClusterIP)
		}
		o.Spec.ClusterIP = cmp.Or(o.Spec.ClusterIP, c.address())
		o.Spec.Type = cmp.Or(o.Spec.Type, corev1.ServiceTypeClusterIP)
	case *corev1.PersistentVolumeClaim:
		o.Status.Phase = cmp.Or(o.Status.Phase, corev1.ClaimBound)
	case *corev1.Secret:
		if o.Data == nil {
			o.Data = map[string][]byte{}
		}
		for key, value := range o.StringData {
			o.Data[key] = []byte(value)
		}
		o.StringData = nil
	}
}

// address returns a new one from a range that is reserved for benchmarks. Nothing connects to it.
func (c *Cluster) address() string {
	n := c.next()
	return fmt.Sprintf("198.18.%d.%d", n/256, n%256)
}

func defaultDeployment(spec *appsv1.DeploymentSpec) {
	spec.Replicas = cmp.Or(spec.Replicas, new(int32(1)))
	spec.ProgressDeadlineSeconds = cmp.Or(spec.ProgressDeadlineSeconds, new(int32(600)))
	spec.Strategy.Type = cmp.Or(spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		rolling := cmp.Or(spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
		rolling.MaxSurge = cmp.Or(rolling.MaxSurge, new(intstr.FromString("25%")))
		rolling.MaxUnavailable = cmp.Or(rolling.MaxUnavailable, new(intstr.FromString("25%")))
		spec.Strategy.RollingUpdate = rolling
	}
}

func defaultStatefulSet(spec *appsv1.StatefulSetSpec) {
	spec.Replicas = cmp.Or(spec.Replicas, new(int32(1)))
	spec.PodManagementPolicy = cmp.Or(spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	if spec.UpdateStrategy.Type == "" {
		spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		spec.UpdateStrategy.RollingUpdate = cmp.Or(spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if rolling := spec.UpdateStrategy.RollingUpdate; rolling != nil {
		rolling.Partition = cmp.Or(rolling.Partition, new(int32(0)))
	}
}

func defaultDaemonSet(spec *appsv1.DaemonSetSpec) {
	spec.UpdateStrategy.Type = cmp.Or(spec.UpdateStrategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		rolling := cmp.Or(spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{})
		rolling.MaxUnavailable = cmp.Or(rolling.MaxUnavailable, new(intstr.FromInt(1)))
		spec.UpdateStrategy.RollingUpdate = rolling
	}
}

// checkDeployment has the rules that a hold could break.
func checkDeployment(spec appsv1.DeploymentSpec) (faults field.ErrorList) {
	if *spec.ProgressDeadlineSeconds <= spec.MinReadySeconds {
		faults = append(faults, field.Invalid(field.NewPath("spec", "progressDeadlineSeconds"), *spec.ProgressDeadlineSeconds, "must be greater than minReadySeconds"))
	}
	if rolling := spec.Strategy.RollingUpdate; rolling != nil && scaled(rolling.MaxSurge, 100, true)+scaled(rolling.MaxUnavailable, 100, true) == 0 {
		faults = append(faults, field.Invalid(field.NewPath("spec", "strategy"), rolling, "maxUnavailable may not be 0 when maxSurge is 0"))
	}
	return faults
}

func checkUpdate(o, live Object) (faults field.ErrorList) {
	var immutable []string
	switch o := o.(type) {
	case *appsv1.Deployment, *appsv1.DaemonSet:
		immutable = []string{"selector"}
	case *appsv1.StatefulSet:
		immutable = []string{"selector", "serviceName", "volumeClaimTemplates"}
	case *batchv1.Job:
		immutable = []string{"template"}
	case *corev1.PersistentVolumeClaim:
		if o.Spec.Resources.Requests.Storage().Cmp(*live.(*corev1.PersistentVolumeClaim).Spec.Resources.Requests.Storage()) < 0 {
			faults = append(faults, field.Forbidden(field.NewPath("spec", "resources"), "field can not be less than previous value"))
		}
	}
	for _, name := range immutable {
		before, _, _ := unstructured.NestedFieldNoCopy(content(live), "spec", name)
		after, _, _ := unstructured.NestedFieldNoCopy(content(o), "spec", name)
		if !equality.Semantic.DeepEqual(before, after) {
			faults = append(faults, field.Invalid(field.NewPath("spec", name), "", "field is immutable"))
		}
	}
	return faults
}
