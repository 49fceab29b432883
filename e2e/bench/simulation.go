package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/e2e/understudy"
)

// lag is what a kubelet adds to a pod's start, and to its end. On the native cluster that is about a second.
const lag = time.Second

// simulation plays the kubelet and the network on a control plane that has no nodes. The
// scheduler and the controllers are real, but no container runs and no request is sent.
type simulation struct {
	client    kubernetes.Interface
	node      *paperNode
	networks  map[string]*network
	addresses atomic.Uint32
}

func simulate(ctx context.Context, client kubernetes.Interface) (*simulation, error) {
	node, err := newPaperNode(ctx, client)
	return &simulation{client: client, node: node, networks: map[string]*network{}}, err
}

func (*simulation) String() string                    { return "simulated pods and traffic" }
func (s *simulation) close(ctx context.Context) error { return s.node.remove(ctx) }

func (s *simulation) attend(ctx context.Context, namespace string, watches informers.SharedInformerFactory) error {
	n := newNetwork(namespace, watches)
	s.networks[namespace] = n
	changed := func(before, pod *corev1.Pod) {
		if before.Spec.NodeName == "" && pod.Spec.NodeName != "" {
			time.AfterFunc(lag, func() { s.start(ctx, pod, n) })
		}
		if before.DeletionTimestamp == nil && pod.DeletionTimestamp != nil {
			s.stop(ctx, pod)
		}
	}
	_, err := watches.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(o any) { changed(&corev1.Pod{}, o.(*corev1.Pod)) },
		UpdateFunc: func(before, o any) { changed(before.(*corev1.Pod), o.(*corev1.Pod)) },
	})
	return err
}

// start ends a test at once, and makes any other pod ready once its script has slept.
func (s *simulation) start(ctx context.Context, pod *corev1.Pod, n *network) {
	number := s.addresses.Add(1)
	state := understudy.State{Phase: corev1.PodRunning, Address: fmt.Sprintf("198.18.%d.%d", number/250%250, number%250+1), Since: time.Now()}
	if pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		if state.Phase = corev1.PodFailed; n.passes(pod) {
			state.Phase = corev1.PodSucceeded
		}
	}
	if understudy.Set(ctx, s.client, pod, state); state.Phase == corev1.PodRunning {
		time.AfterFunc(time.Until(state.Since.Add(understudy.Sleep(pod))), func() {
			understudy.Set(ctx, s.client, pod, understudy.State{Phase: corev1.PodRunning, Ready: true, Since: time.Now()})
		})
	}
}

// stop takes the whole grace period, as the charts' server ignores SIGTERM.
func (s *simulation) stop(ctx context.Context, pod *corev1.Pod) {
	time.AfterFunc(time.Duration(*pod.DeletionGracePeriodSeconds)*time.Second+lag, func() {
		gone := metav1.NewPreconditionDeleteOptions(string(pod.UID))
		gone.GracePeriodSeconds = new(int64(0))
		_ = s.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *gone) // one that had ended has gone already
	})
}

func (*simulation) withLogs(cluster http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/log") {
			fmt.Fprintln(rw, "this pod is simulated")
		} else {
			cluster.ServeHTTP(rw, r)
		}
	})
}

func (s *simulation) traffic(ctx context.Context, namespace, service string) (testcluster.Answers, func() error, error) {
	ctx, stop := context.WithTimeout(ctx, patience)
	var good, failed atomic.Int64
	n := s.networks[namespace]
	go func() {
		for range time.Tick(50 * time.Millisecond) {
			switch {
			case ctx.Err() != nil:
				return
			case answer(n.pick(n.endpoints(service))) != "":
				good.Add(1)
			default:
				failed.Add(1)
			}
		}
	}()
	answers := func() (int, int, error) { return int(good.Load()), int(failed.Load()), nil }
	return answers, func() error { stop(); return nil }, nil
}
