package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

// contender is who does the work.
type contender string

const (
	ours contender = "progressive-helm"
	helm contender = "Helm"
)

// lane is one contender's namespace, with a watch on it and a proxy that notes each request.
type lane struct {
	*bench

	who       contender
	namespace string
	// home contains its kubeconfig and its caches.
	home    string
	proxy   *httptest.Server
	witness *witness
	unwatch context.CancelFunc
}

// newLane may return a lane beside an error. The caller must close that too.
func (b *bench) newLane(ctx context.Context, who contender) (*lane, error) {
	namespace, err := b.client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	l := &lane{bench: b, who: who, namespace: namespace.Name}
	watching, unwatch := context.WithCancel(ctx)
	l.unwatch = unwatch
	if l.witness, err = startWitness(watching, b.client, l.namespace); err != nil {
		return l, err
	}
	return l, errors.Join(l.openProxy(), until(ctx, "the namespace has its service account", func() bool {
		_, err := b.client.CoreV1().ServiceAccounts(l.namespace).Get(ctx, "default", metav1.GetOptions{})
		return err == nil
	}))
}

func (l *lane) openProxy() (err error) {
	var kubeconfig string
	l.proxy, kubeconfig, err = testcluster.Proxy(l.config, func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		l.witness.asked(r)
		cluster.ServeHTTP(rw, r)
	})
	if err == nil {
		l.home, err = os.MkdirTemp("", "progressive-helm-bench-")
	}
	if err != nil {
		return err
	}
	return os.WriteFile(l.kubeconfig(), []byte(kubeconfig), 0o600)
}

func (l *lane) kubeconfig() string { return filepath.Join(l.home, "kubeconfig") }

// close waits until the namespace has gone, so that its going slows no later work.
func (l *lane) close(ctx context.Context) error {
	defer l.unwatch()
	if l.proxy != nil {
		l.proxy.Close()
	}
	namespaces := l.client.CoreV1().Namespaces()
	if err := errors.Join(os.RemoveAll(l.home), namespaces.Delete(ctx, l.namespace, metav1.DeleteOptions{})); err != nil {
		return err
	}
	return until(ctx, "the namespace has gone", func() bool {
		_, err := namespaces.Get(ctx, l.namespace, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}
