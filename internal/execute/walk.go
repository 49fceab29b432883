package execute

import (
	"cmp"
	"context"
	"sync"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/order"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// walk calls do with the index of each layer, as soon as do has succeeded for the layers that it
// needs. A layer that pauses keeps only those that need it from beginning. The first error calls
// the other layers off, and is returned once they have all stopped.
func walk(ctx context.Context, layers order.Order, do func(ctx context.Context, i int) (paused bool, err error)) error {
	going, callOff := context.WithCancelCause(ctx)
	defer callOff(nil)
	ended, ready := map[string]chan struct{}{}, map[string]*bool{}
	for _, layer := range layers {
		ended[layer.Name], ready[layer.Name] = make(chan struct{}), new(false)
	}
	one := func(i int) (err error) {
		defer report.Recover(&err)
		for _, name := range layers[i].After {
			<-ended[name]
			if !*ready[name] {
				return nil
			}
		}
		if going.Err() != nil {
			return nil
		}
		paused, err := do(going, i)
		*ready[layers[i].Name] = !paused && err == nil
		return err
	}
	var first error
	var failed sync.Once
	var all sync.WaitGroup
	for i, layer := range layers {
		all.Go(func() {
			defer close(ended[layer.Name])
			if err := one(i); err != nil {
				failed.Do(func() { first = err })
				callOff(cluster.ErrLayerFailed)
			}
		})
	}
	all.Wait()
	return cmp.Or(first, context.Cause(ctx))
}
