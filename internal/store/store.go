// Package store is a run's access to one release: the connection, the lock, Helm's records and
// the journal. It orders those writes so that a run which is killed at any point can be recovered.
package store

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/compare"
	"github.com/progressive-helm/progressive-helm/internal/gate"
	"github.com/progressive-helm/progressive-helm/internal/hooks"
	"github.com/progressive-helm/progressive-helm/internal/login"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
	"github.com/progressive-helm/progressive-helm/internal/state"
	"github.com/progressive-helm/progressive-helm/internal/tunnel"
)

// Target says which release a command works on, and how.
type Target struct {
	// Address may lack its namespace and its driver, which then come from the environment.
	state.Address
	state.RunOptions
	Env *release.Env
	// Holder describes this run to one that waits for the lock.
	Holder      string
	LockTimeout time.Duration
	// OnPending, if set, is told of each revision before the run writes it or rolls it back, so
	// that someone else can finish the work if the run dies.
	OnPending func(Pending)
	// Origin, if set, is stored with a pause, so that whoever ends the pause can tell GitHub.
	Origin *report.Origin
}

// Store is an open Target.
type Store struct {
	Target
	Report  *report.Recorder
	Cluster *cluster.Client
	Helm    *release.Release
	// Waited is set if another run had the lock first.
	Waited bool
	// TokenExpiry is when the run's token expires, if that cannot be renewed and says so.
	TokenExpiry time.Time

	lock *cluster.Lock
	// stop ends the run's context once the run may write no more.
	stop context.CancelCauseFunc
	// endWatch ends the watch over the pending revision.
	endWatch func()
	// endedPause is the pause that the run has ended, or nil.
	endedPause *report.Pause
}

// AddressOf returns the address of a release whose records are where HELM_DRIVER says.
func AddressOf(namespace, name string) state.Address {
	a := state.Address{Namespace: namespace, Release: name}
	if driver := os.Getenv("HELM_DRIVER"); driver == "configmap" || driver == "configmaps" || driver == "sql" {
		a.StorageDriver = driver
	}
	return a
}

// Open connects to the cluster, and takes no lock. The context that it returns ends with a
// cluster.Stop if the run may write no more. The caller must Close the store.
func Open(ctx context.Context, target Target, recorder *report.Recorder) (context.Context, *Store, error) {
	to := target.Env.Destination()
	recorder.Secrets.Add(to.Secrets...)
	if err := cmp.Or(to.Err, to.NoLogin); err != nil {
		return ctx, nil, err
	}
	client, err := cluster.Connect(ctx, to.Config, recorder)
	if apierrors.IsUnauthorized(err) && to.Login != nil {
		err = to.Login.TurnedDown()
	}
	if err != nil {
		return ctx, nil, cluster.CauseOf(ctx, err)
	}
	s, err := (&Store{Target: target, Report: recorder, Cluster: client}).At(cmp.Or(target.Namespace, target.Env.Namespace()), target.Release)
	if err != nil {
		client.Close()
		return ctx, nil, err
	}
	s.TokenExpiry = login.Expiry(to.Config)
	ctx, s.stop = context.WithCancelCause(ctx)
	return ctx, s, nil
}

// At returns a store for reading another release over the same connection. It is not to be closed.
func (s *Store) At(namespace, name string) (_ *Store, err error) {
	other := &Store{Target: s.Target, Report: s.Report, Cluster: s.Cluster, endWatch: func() {}}
	other.Address = AddressOf(namespace, name)
	other.Helm, err = s.Env.Open(s.Cluster, namespace, name, s.Report)
	return other, err
}

// Close releases the lock, and ends the connection.
func (s *Store) Close(ctx context.Context) {
	if s.HasLock() {
		if err := s.lock.Release(ctx); err != nil {
			s.Report.Warn("the lock was not released, so the next run waits until it expires: %v", err)
		}
	}
	s.stop(nil)
	s.Cluster.Close()
}

// Lock takes the release's lock. The error is NotFound if the namespace does not exist.
func (s *Store) Lock(ctx context.Context) (err error) {
	s.lock, err = s.Cluster.Lock(ctx, cluster.LockRequest{
		Namespace: s.Namespace, Release: s.Release, Holder: s.Holder, Timeout: s.LockTimeout, Lost: s.stop,
		Waiting: func(holder string) {
			s.Waited = true
			s.Report.Waiting("the release is locked by " + holder + "; if that run is dead, the lock soon expires")
		},
	})
	return s.Cluster.ExplainDenial(ctx, err, s.Helm.Rights())
}

// HasLock reports whether Lock has succeeded.
func (s *Store) HasLock() bool { return s.lock != nil }

// Tag marks the temporary objects of this release's runs.
func (s *Store) Tag() string { return manifest.Tag(s.Namespace, s.Release) }

// Rollouts returns the means to roll the release's workloads out and back.
func (s *Store) Rollouts() rollout.Driver {
	return rollout.Driver{Cluster: s.Cluster, Release: s.Helm, Report: s.Report, Timeout: s.Timeout, Tag: s.Tag()}
}

// Hooks returns the means to run a revision's hooks and tests.
func (s *Store) Hooks(revision *release.Revision) hooks.Runner {
	return hooks.Runner{Cluster: s.Cluster, Revision: revision, Report: s.Report, Timeout: s.Timeout, Retries: s.TestRetries, Tag: s.Tag()}
}

// OpenGate returns the means to ask a gate.
func (s *Store) OpenGate(config plan.Gate) (*gate.Gate, error) {
	return gate.Open(config, gate.Env{Report: s.Report, Getenv: os.Getenv, Namespace: s.Namespace, Timeout: s.Timeout, WayTo: s.wayTo})
}

func (s *Store) wayTo(service plan.ServiceAddress) http.RoundTripper {
	key := service.Key(s.Namespace)
	find := func(ctx context.Context) (tunnel.Endpoint, error) { return s.Cluster.Endpoint(ctx, key, service.Port) }
	return s.Cluster.Tunnels().ToService(key.Namespace, service.InProxy(), find)
}

// Requests returns the means to send GETs to pods. The caller must Close it.
func (s *Store) Requests() *compare.Client {
	return &compare.Client{API: s.Cluster.Tunnels(), Headers: s.HeadersOf}
}

// HeadersOf returns a request's headers, with a check's variables filled in.
func (s *Store) HeadersOf(r plan.Request) (http.Header, error) {
	return cmp.Or(r.Check, &plan.Check{}).Headers.Fill("the check of "+r.Path, os.Getenv, s.Report.Secrets)
}

// RunHooks runs the hooks of an event, unless --no-hooks is set, and returns those that it began.
func (s *Store) RunHooks(ctx context.Context, revision *release.Revision, event manifest.Event) ([]manifest.Hook, error) {
	if s.NoHooks {
		return nil, nil
	}
	return s.Hooks(revision).Run(ctx, event)
}
