package cluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// NodeOrdered reports whether a node autoscaler has said that it is making room for a pod. The
// reasons are those of Cluster Autoscaler and of Karpenter.
func (c *Client) NodeOrdered(ctx context.Context, pod *corev1.Pod) bool {
	ofPod := c.watchOptional(ctx, scope{kind: manifest.ClusterEvent, namespace: pod.Namespace, fields: "involvedObject.uid=" + string(pod.UID)})
	events, _ := under[*corev1.Event](ofPod, []types.UID{pod.UID})
	return slices.ContainsFunc(events, func(e *corev1.Event) bool { return e.Reason == "TriggeredScaleUp" || e.Reason == "Nominated" })
}
