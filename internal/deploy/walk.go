package deploy

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// errPaused is how a layer says that it has stopped at a pause.
var errPaused = errors.New("paused")

// walk calls do with the position of each layer, as soon as it has succeeded for those
// that the layer needs. One that pauses holds back only what needs it. The first other
// error calls the rest off, and is returned once they have all stopped.
func walk(ctx context.Context, o order.Order, do func(ctx context.Context, i int) error) error {
	going, callOff := context.WithCancelCause(ctx)
	defer callOff(nil)
	ready, heldBack := map[string]chan struct{}{}, map[string]chan struct{}{}
	for _, layer := range o {
		ready[layer.Name], heldBack[layer.Name] = make(chan struct{}), make(chan struct{})
	}
	one := func(i int) (err error) {
		defer report.Recover(&err)
		for _, name := range o[i].After {
			select {
			case <-ready[name]:
			case <-heldBack[name]:
				return errPaused
			case <-going.Done():
			}
		}
		if going.Err() != nil {
			return nil
		}
		if err = do(going, i); err == nil {
			close(ready[o[i].Name])
		}
		return err
	}

	var first error
	var failed sync.Once
	var all sync.WaitGroup
	for i := range o {
		all.Go(func() {
			if err := one(i); errors.Is(err, errPaused) {
				close(heldBack[o[i].Name])
			} else if err != nil {
				failed.Do(func() { first = err })
				callOff(cluster.ErrCalledOff)
			}
		})
	}
	all.Wait()
	return cmp.Or(first, context.Cause(ctx))
}
