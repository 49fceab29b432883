package main

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// Every pod of a chart's workload has this label, and so has a preview pod. No other has.
const versionLabel = "version"

// witness notes what happens in a namespace, and when.
type witness struct {
	mu   sync.Mutex
	seen timeline
	// present has the place in the timeline of each pod that has not gone.
	present map[types.UID]int
}

// startWitness watches a namespace until the context ends.
func startWitness(ctx context.Context, client kubernetes.Interface, namespace string) (*witness, error) {
	w := &witness{present: map[types.UID]int{}}
	pods := testcluster.Informer(client, namespace, "pods", &corev1.Pod{})
	secrets := testcluster.Informer(client, namespace, "secrets", &corev1.Secret{})
	_, errPods := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: w.sawPod, UpdateFunc: func(_, o any) { w.sawPod(o) }, DeleteFunc: w.lostPod,
	})
	_, errRecords := secrets.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: w.sawSecret, UpdateFunc: func(_, o any) { w.sawSecret(o) },
	})
	go pods.RunWithContext(ctx)
	go secrets.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), pods.HasSynced, secrets.HasSynced)
	return w, errors.Join(errPods, errRecords, ctx.Err())
}

func (w *witness) sawPod(o any) {
	pod, now := o.(*corev1.Pod), time.Now()
	if pod.Labels[versionLabel] == "" {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.present[pod.UID]; !known {
		w.present[pod.UID] = len(w.seen.pods)
		w.seen.pods = append(w.seen.pods, life{version: pod.Labels[versionLabel], branch: pod.Labels["branch"], made: now})
	}
	switch l := &w.seen.pods[w.present[pod.UID]]; {
	case l.ready.IsZero() && testcluster.Serving(pod):
		l.ready = now
	case l.deleted.IsZero() && pod.DeletionTimestamp != nil:
		l.deleted = now
	}
}

func (w *witness) lostPod(o any) {
	if missed, is := o.(cache.DeletedFinalStateUnknown); is {
		o = missed.Obj
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	uid := o.(*corev1.Pod).UID
	if i, known := w.present[uid]; known && w.seen.pods[i].deleted.IsZero() {
		w.seen.pods[i].deleted = time.Now()
	}
	delete(w.present, uid)
}

func (w *witness) sawSecret(o any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if labels := o.(*corev1.Secret).Labels; labels["owner"] == "helm" && labels["status"] == "deployed" {
		w.seen.deployed = time.Now()
	}
}

func (w *witness) asked(r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen.requests = append(w.seen.requests, request{at: time.Now(), ofLock: strings.Contains(r.URL.Path, "/leases")})
}

// has reports whether there are just so many pods, which all are of the version and serve.
func (w *witness) has(count int, version string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, i := range w.present {
		if l := w.seen.pods[i]; l.version != version || l.ready.IsZero() || !l.deleted.IsZero() {
			return false
		}
	}
	return len(w.present) == count
}

// since returns what has happened from a moment on.
func (w *witness) since(start time.Time) timeline {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen.since(start)
}
