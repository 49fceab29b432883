package cluster

import "context"

// mayWrite returns once the lock is certainly this run's, and any check that is due after an outage has passed.
func (t *transport) mayWrite(ctx context.Context) error {
	if err := t.awaitLock(ctx); err != nil {
		return err
	}
	t.afterOutageMu.Lock()
	defer t.afterOutageMu.Unlock()
	if check := t.afterOutage.Load(); check != nil && *check != nil && t.watchesMayLag.Swap(false) {
		if err := (*check)(); err != nil {
			t.watchesMayLag.Store(true)
			return err
		}
	}
	return nil
}

func (t *transport) awaitLock(ctx context.Context) error {
	lock := t.lock.Load()
	if lock == nil {
		return nil
	}
	if lock.age() >= trustedFor {
		t.watchesMayLag.Store(true)
	}
	return lock.await(ctx)
}

// AfterOutage sets a check, which may be nil, that must pass before the first write after
// the client was out of touch. The check may only read.
func (c *Client) AfterOutage(check func() error) { c.transport.afterOutage.Store(&check) }
