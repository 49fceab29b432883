package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const simulatedLabel = "example.com/simulated"

// paperNode is a Node object with nothing behind it. Only a pod that has been given a node
// takes time to go when it is deleted.
type paperNode struct {
	nodes corev1client.NodeInterface
	name  string
	stop  context.CancelFunc
}

func newPaperNode(ctx context.Context, client kubernetes.Interface) (*paperNode, error) {
	p := &paperNode{nodes: client.CoreV1().Nodes()}
	node, err := p.nodes.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "simulated-", Labels: map[string]string{simulatedLabel: "true"}},
		Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1000")}},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("storing a node for the simulation: %w", err)
	}
	p.name = node.Name
	// Its pods must still go after the benchmark has been interrupted.
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	go wait.UntilWithContext(ctx, p.beat, 10*time.Second)
	return p, nil
}

// beat keeps the controllers from taking the node for lost. They allow for several misses.
func (p *paperNode) beat(ctx context.Context) {
	patch := fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": %q}]}}`, time.Now().Format(time.RFC3339))
	_, _ = p.nodes.Patch(ctx, p.name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
}

func (p *paperNode) remove(ctx context.Context) error {
	p.stop()
	return p.nodes.Delete(ctx, p.name, metav1.DeleteOptions{})
}
