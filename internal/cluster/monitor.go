package cluster

import (
	"context"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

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
