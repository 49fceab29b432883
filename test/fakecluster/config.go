package fakecluster

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
)

// ConfigEntry is the entry of a ConfigMap or Secret that a pod reads, once, as its container starts.
// If the value is Crashes or Lies, the pod has that Behaviour.
const ConfigEntry = "value"

// readConfig returns the entry of the first object that the pod has as a volume, or in its envFrom.
func (c *Cluster) readConfig(pod *corev1.Pod) (value string) {
	configMap := func(name string) {
		if o, exists := c.lookup("ConfigMap", pod.Namespace, name).(*corev1.ConfigMap); exists {
			value = cmp.Or(value, o.Data[ConfigEntry])
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.ConfigMap != nil {
			configMap(volume.ConfigMap.Name)
		}
	}
	for _, source := range pod.Spec.Containers[0].EnvFrom {
		if source.ConfigMapRef != nil {
			configMap(source.ConfigMapRef.Name)
		} else if o, exists := c.lookup("Secret", pod.Namespace, source.SecretRef.Name).(*corev1.Secret); exists {
			value = cmp.Or(value, string(o.Data[ConfigEntry]))
		}
	}
	return value
}

// ConfigOf returns what a pod has read as its container last started, even if the pod has gone.
func (c *Cluster) ConfigOf(pod *corev1.Pod) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.configs[pod.UID]
}

// RestartContainer has a pod's container start again, as after a crash.
func (c *Cluster) RestartContainer(name string) {
	c.act(func() {
		pod := clone(c.lookup("Pod", Namespace, name).(*corev1.Pod))
		pod.Status.StartTime = new(now())
		pod.Status.ContainerStatuses[0].RestartCount++
		c.configs[pod.UID] = c.readConfig(pod)
		c.update(pod)
	})
}
