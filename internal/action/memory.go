package action

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/progressive-helm/progressive-helm/internal/github"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/store"
)

// memory is what the main step leaves for its post step. It has no secrets. GITHUB_STATE
// only names it: the runner reads that once, and a container may outlive the reading.
type memory struct {
	// Pending is the last revision that the step has set out to write.
	Pending *store.Pending `json:"claim"`
	// Ended is the pause that it has set out to end.
	Ended *report.Pause `json:"ended,omitempty"`
	// Report is nil until the command has ended.
	Report *report.Report `json:"report"`
	// Owed lists what GitHub may still lack of that report.
	Owed []github.Topic `json:"owed"`
	// PID is the main step's process in the host action, whose post step can signal it. Otherwise it is 0.
	PID int `json:"pid,omitempty"`

	id string
	// lock stays locked for as long as the main step lives.
	lock *flock.Flock
}

// stateKey is the entry that names a step's memory. The host action sets its variable itself.
const stateKey = "step"

func memoryOf(id string) *memory {
	m := &memory{id: filepath.Base(id)}
	m.lock = flock.New(m.path(".lock"), flock.SetPermissions(0o644))
	return m
}

// newMemory is that of a main step.
func newMemory() *memory {
	id := os.Getenv("STATE_" + stateKey)
	if id == "" {
		return memoryOf(strings.ToLower(rand.Text()[:12]))
	}
	m := memoryOf(id)
	m.PID = os.Getpid()
	return m
}

func (m *memory) path(extension string) string { return jobFile(m.id + extension) }

// jobFile is in a folder that all the job's containers have. Older runners share only the home.
func jobFile(name string) string {
	dir := os.Getenv("RUNNER_TEMP")
	if _, err := os.Stat(dir); err != nil {
		dir = os.Getenv("HOME")
	}
	return filepath.Join(dir, "progressive-helm-"+name)
}

// save never leaves half a file.
func (m *memory) save() error {
	data, err := json.Marshal(m)
	if err == nil {
		err = os.WriteFile(m.path(".new"), data, 0o644)
	}
	if err == nil {
		err = os.Rename(m.path(".new"), m.path(".json"))
	}
	return err
}

// recall waits a while for the main step to end, and reads what it has left. If that lives
// on, the release's lock keeps the two apart.
func (m *memory) recall(ctx context.Context) error {
	// In a job with `container:`, a cancel ends only `docker exec`, and the main step gets no signal.
	running := memoryOf(m.id)
	if ended, err := m.lock.TryLock(); err == nil && !ended && running.load() == nil && running.PID > 0 {
		_ = syscall.Kill(running.PID, syscall.SIGINT) // it may have ended just now
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	_, _ = m.lock.TryLockContext(ctx, 100*time.Millisecond)
	return m.load()
}

func (m *memory) load() error {
	data, err := os.ReadFile(m.path(".json"))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, m)
}

func (m *memory) forget() error {
	return errors.Join(m.lock.Close(), os.Remove(m.path(".lock")), os.Remove(m.path(".json")))
}

// take marks the step as the job's last to write the topics. Post steps run when all the
// main steps have, and in reverse, so without this an old result could have the last word.
func (m *memory) take(topics []github.Topic) (err error) {
	for _, topic := range topics {
		// Another user's file can be removed from our folder, but not written.
		_ = os.Remove(jobFile(string(topic)))
		err = errors.Join(err, os.WriteFile(jobFile(string(topic)), []byte(m.id), 0o644))
	}
	return err
}

// has reports whether no later step has taken a topic.
func (m *memory) has(topic github.Topic) bool {
	last, err := os.ReadFile(jobFile(string(topic)))
	return err != nil || string(last) == m.id
}
