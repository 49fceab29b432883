package errtext

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWaitsForOtherPods(t *testing.T) {
	for log, want := range map[string]bool{
		"waiting for the lock":                                   true,
		"httpd: bind: Address already in use":                    true,
		"Error: listen EADDRINUSE :::8080":                       true,
		"attempting to acquire leader lease default/operator...": true,
		"FATAL: sorry, too many clients already":                 true,
		"another instance is running":                            true,
		"fatal: bad build":                                       false,
		"panic: all goroutines are asleep - deadlock!":           false,
		"please set the block size for this release":             false,
		"write failed: connection reset by peer":                 false,
		"Could not find rack-3.1 in Gemfile.lock":                false,
		"Successfully acquired change log lock":                  false,
		"at java.util.concurrent.locks.LockSupport.park":         false,
		"GET /api/members 500":                                   false,
		"Acquiring lock...":                                      true,
		"fatal: the lock is held by web-0":                       true,
		"no quorum":                                              true,
		"":                                                       false,
	} {
		assert.Equal(t, want, WaitsForOtherPods(log), log)
	}
}
