package errtext

import (
	"regexp"
)

var waitsForOthers = regexp.MustCompile(`(?i)\b(f?lock(s|ed|file)?|leases?|leader(ship|election)?|mutex|semaphore|slots?|quorum|peers?|members?|in use|EADDRINUSE|` +
	`already (running|active|held|bound|taken|connected)|(another|other|old|previous) (instance|process|pod|version|replica)s?|predecessor|` +
	`too many (connections|clients)|resource (busy|temporarily unavailable))\b`)

// WaitsForOtherPods reports whether the end of a container's log speaks of something that another
// pod may have, such as a lock or a port, or of the peers that the container is to join.
func WaitsForOtherPods(log string) bool { return waitsForOthers.MatchString(log) }
