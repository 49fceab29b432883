package rollout

import "context"

// Repark is the reverse of Unpark.
func (r *Rollout) Repark(ctx context.Context) error {
	if r.paused == nil || r.paused.Parked == nil {
		return nil
	}
	return r.driver.set(ctx, r.Key(), spec{"template": r.paused.Template})
}
