// Package scenario runs command lines against a fake cluster, with charts that a test builds inline.
package scenario

import (
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"

	"github.com/progressive-helm/progressive-helm/internal/release"
	"github.com/progressive-helm/progressive-helm/test/fakecluster"
)

// Release is the name of the release that the commands work on.
const Release = "shop"

// patience bounds a wait that only a fault can exhaust.
const patience = 2 * time.Minute

// Scene is one test's cluster.
type Scene struct {
	*fakecluster.Cluster

	t    *testing.T
	runs atomic.Int32
}

func init() {
	klog.SetLogger(logr.Discard()) // as the program's entry point does
	// These variables could send a command to a real cluster.
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "HELM_") || name == "KUBECONFIG" {
			_ = os.Unsetenv(name)
		}
	}
	// Helm adds to client-go's global scheme when a release is first opened, which would race with a test under way.
	_, _ = release.NewEnv().Open(nil, fakecluster.Namespace, Release, nil)
}

// New starts an empty cluster, and makes the test a parallel one.
func New(t *testing.T) *Scene {
	t.Parallel()
	return Alone(t)
}

// Alone is New for a test that must not compete with others, as the command has only seconds for its work.
func Alone(t *testing.T) *Scene { return &Scene{Cluster: fakecluster.Start(t), t: t} }

// Installed is New followed by Install.
func Installed(t *testing.T, chart ...Part) *Scene {
	t.Helper()
	return New(t).Install(chart...)
}

// Install deploys the chart's revision 1, and makes that a minute old.
func (s *Scene) Install(chart ...Part) *Scene {
	s.t.Helper()
	s.Deploy(Chart(chart), "--no-tests").Succeeds()
	s.Backdate(time.Minute)
	return s
}

// Await waits for a condition.
func (s *Scene) Await(what string, condition func() bool) {
	s.t.Helper()
	require.Eventually(s.t, condition, patience, 20*time.Millisecond, "waiting until %s", what)
}

// Before does something once, just before the first write that begins like "patch Deployment/web".
// The test fails if no such write comes.
func (s *Scene) Before(write string, do func()) {
	s.Once(write, func() error {
		do()
		return nil
	})
}

// Once is Before for an action whose error, if any, is the answer to the write.
func (s *Scene) Once(write string, do func() error) {
	var seen atomic.Bool
	s.Intercept(func(r fakecluster.Request) error {
		if r.Writes() && strings.HasPrefix(r.String(), write) && !seen.Swap(true) {
			return do()
		}
		return nil
	})
	s.t.Cleanup(func() {
		if !seen.Load() {
			s.t.Errorf("no write began with %q", write)
		}
	})
}

// Fail answers with an error every write that begins like "patch Deployment/web". Dry runs still pass.
func (s *Scene) Fail(write string, err error) (stop func()) {
	return s.Intercept(func(r fakecluster.Request) error {
		if r.Writes() && strings.HasPrefix(r.String(), write) {
			return err
		}
		return nil
	})
}
