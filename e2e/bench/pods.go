package main

import (
	"context"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// pods is what stands behind the cluster's Pod objects: its nodes, or else a simulation.
type pods interface {
	fmt.Stringer
	// attend takes on a namespace, whose informers have not been started.
	attend(ctx context.Context, namespace string, watches informers.SharedInformerFactory) error
	// withLogs returns the way to the cluster, with an answer to each request for a log.
	withLogs(cluster http.Handler) http.Handler
	// traffic asks a Service again and again, until stop is called.
	traffic(ctx context.Context, namespace, service string) (answers testcluster.Answers, stop func() error, err error)
	close(ctx context.Context) error
}

type realPods struct{ client kubernetes.Interface }

func (realPods) String() string                                                        { return "real pods and traffic" }
func (realPods) attend(context.Context, string, informers.SharedInformerFactory) error { return nil }
func (realPods) withLogs(cluster http.Handler) http.Handler                            { return cluster }
func (realPods) close(context.Context) error                                           { return nil }

func (r realPods) traffic(ctx context.Context, namespace, service string) (testcluster.Answers, func() error, error) {
	pods := r.client.CoreV1().Pods(namespace)
	answers, err := testcluster.SendTraffic(ctx, pods, service, patience)
	return answers, func() error { return pods.Delete(ctx, testcluster.TrafficPod, metav1.DeleteOptions{}) }, err
}
