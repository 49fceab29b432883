package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

const (
	// tick is how often a wait looks at the clock. It makes no request.
	tick = 250 * time.Millisecond
	// batch lets a burst of events wake a wait once.
	batch = 10 * time.Millisecond
)

// scope is what one watch covers: a kind in a namespace, or one object.
type scope struct {
	kind            schema.GroupKind
	namespace, name string
}

// scopeOf returns the watch that covers an object. Most kinds are watched a
// namespace at a time; those that can be many and large are watched by name.
func scopeOf(key manifest.Key) scope {
	s := scope{kind: key.GroupKind(), namespace: key.Namespace}
	if key.Namespace == "" || key.Is(manifest.Secret, manifest.ConfigMap, manifest.Lease) {
		s.name = key.Name
	}
	return s
}

// watches starts each watch when it is first needed, and keeps it until the
// client is closed.
type watches struct {
	ctx  context.Context //nolint:containedctx // the watches outlive the calls that start them
	stop context.CancelFunc

	starting sync.Mutex
	mu       sync.Mutex
	stores   map[scope]*store
	running  map[scope]bool
	changed  chan struct{}
}

func newWatches(ctx context.Context) *watches {
	// A cancelled run still needs its watches to undo what it did.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	return &watches{ctx: ctx, stop: stop, stores: map[scope]*store{}, running: map[scope]bool{}, changed: make(chan struct{})}
}

func (w *watches) lookup(s scope) (st *store, running bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stores[s], w.running[s]
}

func (w *watches) wrote(o *unstructured.Unstructured) {
	if st, _ := w.lookup(scopeOf(manifest.KeyOf(o))); st != nil {
		st.wrote(o)
	}
}

func (w *watches) deleted(key manifest.Key, uid types.UID) {
	if st, _ := w.lookup(scopeOf(key)); st != nil {
		st.deleted(key.Name, uid)
	}
}

// next returns a channel that is closed at the next event of any watch.
func (w *watches) next() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changed
}

func (w *watches) announce() {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.changed)
	w.changed = make(chan struct{})
}

// watch returns the store of a scope, filled and kept up to date.
func (c *Client) watch(ctx context.Context, s scope) (*store, error) {
	w := c.watches
	if st, running := w.lookup(s); running {
		return st, nil
	}
	w.starting.Lock()
	defer w.starting.Unlock()
	if st, running := w.lookup(s); running {
		return st, nil
	}
	api, err := c.resource(s.kind, "", s.namespace)
	if err != nil {
		return nil, err
	}
	f := feed{api: api, store: newStore(), announce: w.announce}
	if s.name != "" {
		f.selector = fields.OneTermEqualSelector("metadata.name", s.name).String()
	}
	// The store takes writes from now on, so none falls between the list and the watch.
	w.mu.Lock()
	w.stores[s] = f.store
	w.mu.Unlock()
	from, err := f.list(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot watch %s objects: %w", s.kind.Kind, err)
	}
	w.mu.Lock()
	w.running[s] = true
	w.mu.Unlock()
	go f.run(w.ctx, from) //nolint:contextcheck // see watches.ctx
	return f.store, nil
}

// feed keeps a store in step with the cluster.
type feed struct {
	api      dynamic.ResourceInterface
	selector string
	store    *store
	announce func()
}

func (f feed) list(ctx context.Context) (resourceVersion string, err error) {
	list, err := f.api.List(ctx, metav1.ListOptions{FieldSelector: f.selector})
	if err != nil {
		return "", err
	}
	f.store.replace(list)
	f.announce()
	return list.GetResourceVersion(), nil
}

// run follows the watch, and lists again whenever it cannot be resumed.
func (f feed) run(ctx context.Context, from string) {
	for {
		err := f.follow(ctx, from)
		for {
			if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
				f.store.fail(err)
				f.announce()
			}
			if Sleep(ctx, time.Second) != nil {
				return
			}
			if from, err = f.list(ctx); err == nil {
				break
			}
		}
	}
}

func (f feed) follow(ctx context.Context, from string) error {
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, from, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = f.selector
			return f.api.Watch(ctx, options)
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
		f.store.observe(o, event.Type == watch.Deleted)
		f.announce()
	}
	return nil
}

// Until calls check whenever a watch has news or a little time has passed,
// until it returns true or an error, or the context ends.
func (c *Client) Until(ctx context.Context, check func() (bool, error)) error {
	for {
		changed := c.watches.next()
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(tick):
		case <-ctx.Done():
		}
		if err := Sleep(ctx, batch); err != nil {
			return err
		}
	}
}

// Sleep waits for d, or returns why the context ended first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
