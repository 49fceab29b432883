package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const (
	leaseSeconds = 15
	renewEvery   = 3 * time.Second
	// trustedFor ends our writes before another run may take the lease.
	trustedFor = 12 * time.Second
	// ticketAnnotation tells a run whether a Lease is the one that its own request created.
	ticketAnnotation = "progressive-helm.io/ticket"
)

// Lock is a Lease that keeps two runs from working on one release.
type Lock struct {
	client *Client
	key    manifest.Key
	uid    types.UID
	// renewed is when the last renewal that worked was sent, and lost is why there will be no more renewals.
	renewed atomic.Pointer[time.Time]
	lost    atomic.Pointer[Stop]
	onLoss  context.CancelCauseFunc
	stop    context.CancelFunc
	silence silence
}

// LockRequest says who wants the lock of which release.
type LockRequest struct {
	Namespace, Release string
	Holder             string
	Timeout            time.Duration
	// Waiting is called with the Lease's holder while the request waits.
	Waiting func(holder string)
	// Lost is called with a Stop if the lock cannot be kept.
	Lost context.CancelCauseFunc
}

// Lock takes the release's lock, and keeps it until Release. A lease that is not
// renewed while we watch it for its whole duration belongs to a dead run; no
// two clocks are compared.
func (c *Client) Lock(ctx context.Context, r LockRequest) (*Lock, error) {
	l := &Lock{client: c, key: lockKey(r.Namespace, r.Release), onLoss: r.Lost}
	start := time.Now()
	taken, err := l.create(ctx, r.Holder)
	if err == nil && !taken {
		var seen string
		var seenAt time.Time
		err = c.Until(ctx, func() (bool, error) {
			s, err := c.Look(ctx, l.key)
			lease, exists := s.Object.(*coordinationv1.Lease)
			switch {
			case err != nil:
				return false, err
			case !exists || s.Deleted:
				return l.create(ctx, r.Holder)
			case lease.ResourceVersion != seen:
				seen, seenAt = lease.ResourceVersion, time.Now()
			case time.Since(seenAt) > leaseSeconds*time.Second:
				return false, c.deleteIf(ctx, l.key, metav1.Preconditions{ResourceVersion: &seen})
			}
			holder := *cmp.Or(lease.Spec.HolderIdentity, new("an unknown run"))
			if time.Since(start) >= r.Timeout {
				return false, report.Errorf(report.Locked, "release %s is locked by %s", r.Release, holder).
					Try("wait for that run to end, or raise --lock-timeout; a dead run's lock is taken over after %d s", leaseSeconds)
			}
			r.Waiting(holder)
			return false, nil
		})
	}
	if err != nil {
		return nil, err
	}
	// The lock must outlast a cancelled run's rollback.
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.transport.lock.Store(l)
	go l.renew(ctx)
	return l, nil
}

func lockKey(namespace, release string) manifest.Key {
	return manifest.NewKey(manifest.Lease, namespace, "progressive-helm."+release)
}

// Abandoned reports whether it is certain that no live run has a release's lock.
// It cannot wait to see a renewal, so it leaves room for the clocks to differ.
func (c *Client) Abandoned(ctx context.Context, namespace, release string) bool {
	const skew = time.Minute
	s, err := c.Look(ctx, lockKey(namespace, release))
	lease, exists := s.Object.(*coordinationv1.Lease)
	if !exists || s.Deleted {
		return err == nil
	}
	renewed := cmp.Or(lease.Spec.RenewTime, lease.Spec.AcquireTime, &metav1.MicroTime{})
	return time.Since(renewed.Time) > leaseSeconds*time.Second+skew
}

func (l *Lock) create(ctx context.Context, holder string) (bool, error) {
	sent := time.Now()
	ticket := rand.Text()
	lease, err := l.client.Create(ctx, manifest.From(&coordinationv1.Lease{
		TypeMeta:   metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{Namespace: l.key.Namespace, Name: l.key.Name, Annotations: map[string]string{ticketAnnotation: ticket}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &holder, LeaseDurationSeconds: new(int32(leaseSeconds)), AcquireTime: new(metav1.NewMicroTime(sent)),
		},
	}))
	switch {
	case apierrors.IsAlreadyExists(err):
		return false, nil
	case err != nil || lease.GetAnnotations()[ticketAnnotation] != ticket:
		return false, err
	}
	l.uid = lease.GetUID()
	l.noteRenewal(sent)
	return true, nil
}

func (l *Lock) renew(ctx context.Context) {
	for delay := renewEvery; Sleep(ctx, delay) == nil && l.lost.Load() == nil; {
		sent := time.Now()
		attempt, cancel := context.WithTimeout((&requestState{forLock: true}).in(ctx), trustedFor/2)
		// A UID cannot change, so the write fails on any lease but our own.
		err := l.client.Set(attempt, l.key, Fields{"/metadata/uid": l.uid, "/spec/renewTime": metav1.NowMicro()})
		cancel()
		delay = time.Second
		switch {
		case ctx.Err() != nil:
		case err == nil:
			delay = renewEvery
			l.noteRenewal(sent)
		case apierrors.IsNotFound(err), apierrors.IsConflict(err), apierrors.IsInvalid(err):
			l.lose(report.Errorf(report.Locked, "this run lost the release's lock, and stopped writing").
				Try("find out whether another run has taken the lock, or someone has deleted its Lease"))
		case apierrors.IsUnauthorized(err) && l.age() >= trustedFor:
			l.lose(Expired(err))
		case l.age() >= outageLimit:
			l.lose(report.Errorf(report.NoAccess, "the release's lock could not be renewed for %s: %v", outageLimit, err).
				Try("check the network, the API server and the permission to patch leases"))
		}
	}
}

func (l *Lock) noteRenewal(sent time.Time) {
	l.renewed.Store(&sent)
	l.silence.hear(time.Now())
}

// age is the time since the last renewal. Only the wall clock runs while a machine sleeps.
func (l *Lock) age() time.Duration {
	renewed := *l.renewed.Load()
	return max(time.Since(renewed), time.Since(renewed.Round(0)))
}

// lose ends the run's writes for good.
func (l *Lock) lose(why *report.Cause) {
	l.lost.Store(&Stop{why})
	l.onLoss(Stop{why})
}

// await returns once no other run can have the lock. A takeover makes a
// new Lease, so even a late renewal shows that there has been no takeover.
func (l *Lock) await(ctx context.Context) error {
	for {
		if lost := l.lost.Load(); lost != nil {
			return *lost
		}
		if l.age() < trustedFor {
			return nil
		}
		if err := Sleep(ctx, tick); err != nil {
			return err
		}
	}
}

// Release gives the lock up and deletes its Lease, even if ctx has ended. A lock that is lost is left to expire.
func (l *Lock) Release(ctx context.Context) error {
	// A renewal that is under way does no harm, and is not worth waiting for.
	l.stop()
	if l.lost.Load() != nil {
		return nil
	}
	limit := windDownTime
	if ctx.Err() != nil {
		limit = time.Second // the run has spent its wind-down
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	return l.client.deleteIf((&requestState{forLock: true}).in(ctx), l.key, metav1.Preconditions{UID: &l.uid})
}
