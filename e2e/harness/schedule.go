//go:build e2e

package harness

// Each package of tests is a process, and all of them use one cluster. With locks on files in SharedDir,
// they keep the order that `go test` keeps within one package:
//
//  1. The serial phase: one package at a time runs its tests that are not parallel, and each of its
//     other tests as far as Parallel.
//  2. The parallel phase begins once every package has ended the first. Each test waits for one of
//     E2E_PARALLEL slots.
//
// A process that dies gives up its locks, so the others go on. Later rounds of -count do not wait for other packages.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	// startPatience bounds the wait for the other packages, which may still have to be linked.
	startPatience = 15 * time.Minute
	pollInterval  = 50 * time.Millisecond
)

// beginSerialPhase sets these.
var (
	slots int
	// endSerialPhase ends this package's turn, and returns once every package has had its turn.
	endSerialPhase func() error
)

// Parallel is t.Parallel across all packages. NewEnv calls it, so only a test that leaves
// the work to its subtests needs to.
func Parallel(t *testing.T) {
	t.Parallel()
	require.NoError(t, endSerialPhase())
}

// TakeSlot waits until fewer than E2E_PARALLEL tests are at work, and counts this one until its end.
// NewEnv calls it. A test with a slot must have no subtest that needs another.
func TakeSlot(t *testing.T) {
	// Only the head of the queue polls, so that no test is passed over for long.
	queue, err := lockFile("queue", syscall.LOCK_EX)
	require.NoError(t, err)
	defer queue.Close()
	for {
		for number := range slots {
			slot, err := lockFile(fmt.Sprint("slot-", number), syscall.LOCK_EX|syscall.LOCK_NB)
			if errors.Is(err, syscall.EWOULDBLOCK) {
				continue
			}
			require.NoError(t, err)
			t.Cleanup(func() { slot.Close() })
			return
		}
		time.Sleep(pollInterval)
	}
}

// beginSerialPhase returns once every package has started, and this one has its turn.
func beginSerialPhase() error {
	packages, err := countFromEnv("E2E_PACKAGES")
	if err != nil {
		return err
	}
	slots, err = countFromEnv("E2E_PARALLEL")
	if err != nil {
		return err
	}
	// Every package shares this lock until its turn is over.
	unfinished, err := lockFile("serial-phase", syscall.LOCK_SH)
	if err != nil {
		return err
	}
	if err := awaitPackages(packages); err != nil {
		return err
	}
	turn, err := lockFile("serial-turn", syscall.LOCK_EX)
	if err != nil {
		return err
	}
	endSerialPhase = sync.OnceValue(func() error {
		turn.Close()
		unfinished.Close()
		finished, err := lockFile("serial-phase", syscall.LOCK_EX)
		if err != nil {
			return err
		}
		return finished.Close()
	})
	return nil
}

// awaitPackages marks this package as started, and waits for the marks of the others.
func awaitPackages(packages int) error {
	if err := os.WriteFile(filepath.Join(SharedDir, fmt.Sprint("started-", os.Getpid())), nil, 0o600); err != nil {
		return err
	}
	for deadline := time.Now().Add(startPatience); time.Now().Before(deadline); time.Sleep(pollInterval) {
		started, err := filepath.Glob(filepath.Join(SharedDir, "started-*"))
		if err != nil || len(started) >= packages {
			return err
		}
	}
	return fmt.Errorf("not all %d packages of tests have started within %s; each needs a TestMain that calls harness.Main", packages, startPatience)
}

// lockFile takes a lock that lasts until the returned file is closed.
func lockFile(name string, how int) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(SharedDir, name+".lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		file.Close()
		return nil, fmt.Errorf("locking %s: %w", file.Name(), err)
	}
	return file, nil
}

func countFromEnv(name string) (int, error) {
	count, err := strconv.Atoi(os.Getenv(name))
	if err != nil || count < 1 {
		return 0, fmt.Errorf("%s must be a positive number, not %q", name, os.Getenv(name))
	}
	return count, nil
}
