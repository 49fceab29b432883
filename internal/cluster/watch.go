package cluster

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const (
	// tick is how often a wait looks at the clock. It makes no request.
	tick = 250 * time.Millisecond
	// batch lets a burst of events wake a wait once.
	batch = 10 * time.Millisecond
	// optionalStartWait is how long a watch that is not needed may delay a run, and
	// optionalRetryAfter is when such a watch that could not be started is tried again.
	optionalStartWait  = 2 * time.Second
	optionalRetryAfter = 30 * time.Second
	// resumeLimit is how long a watch may take to be resumed.
	resumeLimit = 5 * time.Second
)

// scope is what one watch covers: a kind in a namespace, or those of its objects
// that match the selectors.
type scope struct {
	kind           schema.GroupKind
	namespace      string
	fields, labels string
	optional       bool
}

// scopeOf returns the watch that covers an object. Most kinds are watched a
// namespace at a time; those that can be many and large are watched by name.
func scopeOf(key manifest.Key) scope {
	s := scope{kind: key.GroupKind(), namespace: key.Namespace}
	if key.Namespace == "" || key.Is(manifest.Secret, manifest.ConfigMap, manifest.Lease) {
		s.fields = fields.OneTermEqualSelector("metadata.name", key.Name).String()
	}
	return s
}

// watches starts each watch when it is first needed, and keeps it until the
// client is closed.
type watches struct {
	ctx  context.Context //nolint:containedctx // the watches outlive the calls that start them
	stop context.CancelFunc

	mu         sync.Mutex
	reflectors map[scope]*reflector
	changed    chan struct{}
}

func newWatches(ctx context.Context) *watches {
	// A cancelled run still needs its watches to undo its writes.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	return &watches{ctx: ctx, stop: stop, reflectors: map[scope]*reflector{}, changed: make(chan struct{})}
}

// lookup returns the cache of a scope, or nil if nobody has asked for its watch.
func (w *watches) lookup(s scope) *cache {
	w.mu.Lock()
	defer w.mu.Unlock()
	if f := w.reflectors[s]; f != nil {
		return f.cache
	}
	return nil
}

// reflectorOf returns the reflector of a scope. Its cache takes writes from now on, so that
// no write falls between the list and the watch.
func (w *watches) reflectorOf(s scope) *reflector {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reflectors[s] == nil {
		w.reflectors[s] = &reflector{scope: s, cache: newCache(), announce: w.announce}
	}
	return w.reflectors[s]
}

// forget makes the next look at a kind start a new watch, as the old one may be of a
// version that is served no more.
func (w *watches) forget(kind schema.GroupKind) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.reflectors, func(s scope, _ *reflector) bool { return s.kind == kind })
}

func (w *watches) wrote(o *unstructured.Unstructured) {
	if objects := w.lookup(scopeOf(manifest.KeyOf(o))); objects != nil {
		objects.wrote(o)
	}
}

func (w *watches) deleted(key manifest.Key, uid types.UID) {
	if objects := w.lookup(scopeOf(key)); objects != nil {
		objects.deleted(key.Name, uid)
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

// watch returns the cache of a scope, filled and kept up to date.
func (c *Client) watch(ctx context.Context, s scope) (*cache, error) {
	f := c.watches.reflectorOf(s)
	f.starting.Lock()
	defer f.starting.Unlock()
	if f.running {
		return f.cache, nil
	}
	var from string
	var err error
	if f.api, err = c.resource(s.kind, "", s.namespace); err == nil {
		from, err = f.list(ctx)
	}
	if err != nil {
		return f.cache, fmt.Errorf("cannot watch %s objects: %w", s.kind.Kind, err)
	}
	f.running = true
	go f.run(c.watches.ctx, from) //nolint:contextcheck // see watches.ctx
	return f.cache, nil
}

// watchOptional is watch for objects that help but are not needed. While they cannot be watched, the
// cache is empty. Only the first call waits, and not for long.
func (c *Client) watchOptional(ctx context.Context, s scope) *cache {
	s.optional = true
	f := c.watches.reflectorOf(s)
	f.startOptional.Do(func() {
		first, tried := context.WithTimeout(ctx, optionalStartWait)
		defer tried()
		go func() {
			for {
				_, err := c.watch(c.watches.ctx, s)
				tried()
				if err == nil || apierrors.IsForbidden(err) || Sleep(c.watches.ctx, optionalRetryAfter) != nil {
					return
				}
			}
		}()
		<-first.Done()
	})
	return f.cache
}

// OutOfTouch returns an error while a watch has been waiting too long to be resumed.
// The caches may then be out of date.
func (c *Client) OutOfTouch() error {
	c.watches.mu.Lock()
	defer c.watches.mu.Unlock()
	for _, f := range c.watches.reflectors {
		if since := f.unanswered.Load(); since != nil && time.Since(*since) > resumeLimit && !f.optional {
			return report.Errorf(report.NoAccess, "the cluster does not answer").Try("check the network and the API server")
		}
	}
	return nil
}

// Until calls check whenever a watch has an event or a little time has passed,
// until it returns true or an error, or the context ends.
func (c *Client) Until(ctx context.Context, check func() (bool, error)) error {
	for {
		// While the lock cannot be renewed, the caches may be out of date too.
		if err := c.transport.awaitLock(ctx); err != nil {
			return err
		}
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

// Monitor calls check in the background whenever the cluster has news, and gives the first error
// to alarm. The function that it returns ends the monitor, and silences a check that is under
// way: that check may yet see what the run itself writes next.
func (c *Client) Monitor(ctx context.Context, alarm context.CancelCauseFunc, check func(context.Context) error) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		err := func() (err error) {
			defer report.Recover(&err)
			return c.Until(ctx, func() (bool, error) { return false, check(ctx) })
		}()
		if ctx.Err() == nil {
			alarm(err)
		}
	}()
	return cancel
}
