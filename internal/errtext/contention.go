package errtext

import (
	"regexp"
)

const (
	// A lock or a peer counts only in a complaint, and not as part of a path or a name, as in Gemfile.lock.
	complaint = `(wait\w*|cannot|can't|could ?n[o']t|unable|fail\w*|attempt\w*|acquiring|trying|retry\w*|timed? ?out|no|not)\b(.{0,40}[^./\w\n-]| )`
	wanted    = `((f?lock(file)?|lease|leader\w*|mutex|semaphore|slot|quorum|member)s?|peers)\b([^./-]|\.*$|\.+ )`
	taken     = `(lock(file)?|lease|slots?)\b.{0,30}\b(taken|held|owned|exists|active|busy)\b|(holds|has|owns) the (lock|lease)\b`
	occupied  = `(is locked|locked by|in use|EADDRINUSE|already (running|active|held|bound|taken|connected|locked)|too many (connections|clients)|resource (busy|temporarily unavailable))\b`
	rival     = `((another|other|old|previous) (instance|process|pod|version|replica)s?|predecessor)\b`
)

var waitsForOthers = regexp.MustCompile(`(?im)\b(` + complaint + wanted + `|` + taken + `|` + occupied + `|` + rival + `)`)

var keptOut = regexp.MustCompile(`free ports|anti-affinity|topology spread|ReadWriteOncePod|Too many pods|requested: (count/)?pods=`)

// KeptOut reports whether a lack of room comes from other pods being there at all, whatever they request.
func KeptOut(message string) bool { return keptOut.MatchString(message) }

// WaitsForOtherPods reports whether the end of a container's log speaks of something that another
// pod may have, such as a lock or a port, or of the peers that the container is to join.
func WaitsForOtherPods(log string) bool { return waitsForOthers.MatchString(log) }
