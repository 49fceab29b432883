package cluster

import (
	"cmp"
	"sync"
	"time"
)

const (
	// longestGap is the most time between two renewals of the lock that shows no outage.
	longestGap = renewEvery + 1500*time.Millisecond
	// answerCovers is the part of a longer gap that is not taken for an outage, so that
	// some time passes even on a cluster that is always slow.
	answerCovers = time.Second
)

// OutOfReach returns for how long, in all, the cluster has not answered since the lock was taken.
// The lock's renewals tell, so a wait needs no request of its own to find out.
func (c *Client) OutOfReach() time.Duration {
	if lock := c.transport.lock.Load(); lock != nil {
		return lock.silence.total(time.Now())
	}
	return 0
}

// silence adds up the long gaps between answers.
type silence struct {
	mu    sync.Mutex
	heard time.Time
	past  time.Duration
}

// hear notes an answer.
func (s *silence) hear(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.past, s.heard = s.past+outageIn(now.Sub(cmp.Or(s.heard, now))), now
}

// total includes a gap that has not ended yet.
func (s *silence) total(now time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.past + outageIn(now.Sub(s.heard))
}

func outageIn(gap time.Duration) time.Duration {
	if gap <= longestGap {
		return 0
	}
	return gap - answerCovers
}
