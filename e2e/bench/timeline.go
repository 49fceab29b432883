package main

import (
	"slices"
	"time"
)

// timeline is what a witness has seen.
type timeline struct {
	start    time.Time
	pods     []life
	requests []request
	// deployed is when a revision was last stored as deployed.
	deployed time.Time
}

// life is one pod's. What has not happened to it has the zero time.
type life struct {
	version, branch      string
	made, ready, deleted time.Time
}

type request struct {
	at     time.Time
	ofLock bool
}

// since returns a copy without the pods that were deleted before the start, and the requests.
func (t timeline) since(start time.Time) timeline {
	t.start = start
	t.pods = slices.DeleteFunc(slices.Clone(t.pods), func(l life) bool { return !l.deleted.IsZero() && l.deleted.Before(start) })
	t.requests = slices.DeleteFunc(slices.Clone(t.requests), func(r request) bool { return r.at.Before(start) })
	return t
}

// made returns the pods of a version that came into being.
func (t timeline) made(version string) []life {
	return slices.DeleteFunc(slices.Clone(t.pods), func(l life) bool { return l.version != version || l.made.Before(t.start) })
}

// restarted counts the pods that were there at the start, and were deleted.
func (t timeline) restarted() (n int) {
	for _, l := range t.pods {
		if l.made.Before(t.start) && !l.deleted.IsZero() {
			n++
		}
	}
	return n
}

// restored returns how long it took until every pod of the bad version had been deleted, the others
// were ready, and the records said so. It is for a timeline that has come to rest.
func (t timeline) restored(bad string) time.Duration {
	moments := []time.Time{t.deployed}
	for _, l := range t.pods {
		if l.version == bad {
			moments = append(moments, l.deleted)
		} else {
			moments = append(moments, l.ready)
		}
	}
	return slices.MaxFunc(moments, time.Time.Compare).Sub(t.start)
}

// rolledOut returns how long it took until the last pod of a version was ready.
func (t timeline) rolledOut(version string) (longest time.Duration) {
	for _, l := range t.made(version) {
		longest = max(longest, l.ready.Sub(t.start))
	}
	return longest
}

// aroundFirstPod returns the time until the second pod of a version was made, less the first pod's start.
func (t timeline) aroundFirstPod(version string) time.Duration {
	pods := t.made(version)
	return pods[1].made.Sub(t.start) - pods[0].ready.Sub(pods[0].made)
}

// criticalPath returns the most time that the pods of one branch took to get ready, added up.
func (t timeline) criticalPath(version string) (longest time.Duration) {
	paths := map[string]time.Duration{}
	for _, l := range t.made(version) {
		paths[l.branch] += l.ready.Sub(l.made)
		longest = max(longest, paths[l.branch])
	}
	return longest
}

// polls counts the requests between two moments, but for those of the lock.
func (t timeline) polls(from, to time.Time) (n int) {
	for _, r := range t.requests {
		if !r.ofLock && r.at.After(from) && r.at.Before(to) {
			n++
		}
	}
	return n
}
