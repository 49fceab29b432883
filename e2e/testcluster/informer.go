package testcluster

import (
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// Informer returns an informer for a resource of the core API group in a namespace. client-go's
// own factory would add minutes to a first build.
func Informer(client kubernetes.Interface, namespace, resource string, example runtime.Object) cache.SharedInformer {
	return cache.NewSharedInformer(cache.NewListWatchFromClient(client.CoreV1().RESTClient(), resource, namespace, fields.Everything()), example, 0)
}
