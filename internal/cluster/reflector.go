package cluster

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// reflector keeps a cache in step with the cluster.
type reflector struct {
	scope

	api      dynamic.ResourceInterface
	cache    *cache
	announce func()

	starting      sync.Mutex
	running       bool
	startOptional sync.Once
	// unanswered is when the requests to resume the watch began to go unanswered, or nil.
	unanswered atomic.Pointer[time.Time]
}

func (f *reflector) list(ctx context.Context) (resourceVersion string, err error) {
	list, err := f.api.List(ctx, metav1.ListOptions{FieldSelector: f.fields, LabelSelector: f.labels})
	if err != nil {
		return "", err
	}
	f.cache.replace(list)
	f.announce()
	return list.GetResourceVersion(), nil
}

// run follows the watch, and lists again whenever the watch cannot be resumed.
func (f *reflector) run(ctx context.Context, from string) {
	for {
		err := f.follow(ctx, from)
		for {
			if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
				f.cache.fail(err)
				f.announce()
			}
			delay := time.Second
			if apierrors.IsForbidden(err) {
				delay *= 10 // a user may have list without watch
			}
			if Sleep(ctx, delay) != nil {
				return
			}
			answered := f.ask()
			from, err = f.list(ctx)
			answered(err)
			if err == nil {
				break
			}
		}
	}
}

func (f *reflector) follow(ctx context.Context, from string) error {
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, from, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector, options.LabelSelector = f.fields, f.labels
			answered := f.ask()
			watcher, err := f.api.Watch(ctx, options)
			// The client gives an empty watch, and no error, for a timeout or a closed connection.
			if reflect.TypeOf(watcher) != reflect.TypeOf(watch.NewEmptyWatch()) {
				answered(err)
			}
			return watcher, err
		},
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		o, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		f.cache.observe(o, event.Type == watch.Deleted)
		f.announce()
	}
	return nil
}

// ask notes that a request begins, and returns the function to call with its result.
// A refusal is an answer too.
func (f *reflector) ask() func(error) {
	f.unanswered.CompareAndSwap(nil, new(time.Now()))
	return func(err error) {
		if err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			f.unanswered.Store(nil)
		}
	}
}
