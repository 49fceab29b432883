package cluster

import (
	"cmp"
	"context"
	"errors"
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
	// giveUpAfter ends our writes before another run may take the lease.
	giveUpAfter = 12 * time.Second
)

// ErrLockLost is the cause with which a lock's context ends if the lock is lost.
var ErrLockLost = errors.New("this run lost the release's lock, and stopped writing")

// Lock is a Lease that keeps two runs from working on one release.
type Lock struct {
	client  *Client
	key     manifest.Key
	uid     types.UID
	stop    context.CancelFunc
	stopped chan struct{}
}

// LockRequest says who wants the lock of which release.
type LockRequest struct {
	Namespace, Release string
	Holder             string
	Timeout            time.Duration
	// Waiting is told who holds the lock meanwhile.
	Waiting func(holder string)
	// Lost is called with ErrLockLost if the lock cannot be kept.
	Lost context.CancelCauseFunc
}

// Lock takes the release's lock, and keeps it until Release. A lease that is not
// renewed while we watch it for its whole duration belongs to a dead run; no
// two clocks are compared.
func (c *Client) Lock(ctx context.Context, r LockRequest) (*Lock, error) {
	l := &Lock{client: c, key: lockKey(r.Namespace, r.Release), stopped: make(chan struct{})}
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
				return false, l.remove(ctx, seen)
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
	go l.keep(ctx, r)
	return l, nil
}

func lockKey(namespace, release string) manifest.Key {
	return manifest.NewKey(manifest.Lease, namespace, "progressive-helm."+release)
}

// Abandoned reports whether it is certain that no live run holds a release's lock.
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
	lease, err := manifest.From(&coordinationv1.Lease{
		TypeMeta:   metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{Namespace: l.key.Namespace, Name: l.key.Name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &holder, LeaseDurationSeconds: new(int32(leaseSeconds)), AcquireTime: new(metav1.NowMicro()),
		},
	})
	if err == nil {
		lease, err = l.client.Create(ctx, lease)
	}
	if apierrors.IsAlreadyExists(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	l.uid = lease.GetUID()
	return true, nil
}

// remove deletes the lease, unless it has changed since we saw that version.
func (l *Lock) remove(ctx context.Context, resourceVersion string) error {
	err := l.client.delete(ctx, l.key, *metav1.NewRVDeletionPrecondition(resourceVersion))
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}

func (l *Lock) keep(ctx context.Context, r LockRequest) {
	defer close(l.stopped)
	renewed := time.Now()
	for Sleep(ctx, renewEvery) == nil {
		attempt, cancel := context.WithDeadline(ctx, renewed.Add(giveUpAfter))
		sent := time.Now()
		// A UID cannot change, so the write fails on any lease but our own.
		err := l.client.Set(attempt, l.key, Fields{"/metadata/uid": l.uid, "/spec/renewTime": metav1.NowMicro()})
		cancel()
		switch {
		case err == nil:
			renewed = sent
		case apierrors.IsNotFound(err), apierrors.IsConflict(err), apierrors.IsInvalid(err), time.Since(renewed) >= giveUpAfter:
			r.Lost(ErrLockLost)
			return
		}
	}
}

// Release gives the lock up and deletes its Lease.
func (l *Lock) Release(ctx context.Context) error {
	l.stop()
	<-l.stopped
	err := l.client.delete(ctx, l.key, *metav1.NewPreconditionDeleteOptions(string(l.uid)))
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}
