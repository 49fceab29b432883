package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// patience bounds every command and every wait.
const patience = 20 * time.Minute

// bench is what all of the work shares.
type bench struct {
	options

	config *rest.Config
	client kubernetes.Interface
}

// compare has the contenders do the work in turn, each in a namespace of its own.
func (b *bench) compare(ctx context.Context, w work) (c comparison, err error) {
	var lanes []*lane
	defer func() {
		for _, l := range lanes {
			err = errors.Join(err, l.close(context.WithoutCancel(ctx)))
		}
	}()
	for _, who := range w.contenders {
		l, err := b.newLane(ctx, who)
		if l != nil {
			lanes = append(lanes, l)
		}
		if err != nil {
			return nil, err
		}
	}

	c = comparison{}
	for round := range b.runs {
		for i := range lanes {
			l := lanes[(round+i)%len(lanes)] // neither always goes first
			fmt.Fprintf(os.Stderr, "%s: %s, run %d of %d\n", w.name, l.who, round+1, b.runs)
			if err := w.prepare(ctx, l); err != nil {
				return nil, err
			}
			s, err := w.measure(ctx, l)
			if err != nil {
				return nil, err
			}
			c[l.who] = append(c[l.who], s)
		}
	}
	return c, nil
}

func until(ctx context.Context, what string, condition func() bool) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, func(context.Context) (bool, error) { return condition(), nil })
	if err != nil {
		return fmt.Errorf("waiting until %s: %w", what, err)
	}
	return nil
}
