package report

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Code classifies a failure. The values are stable: scripts may rely on them.
type Code string

// The codes.
const (
	InvalidInput     Code = "invalid-input"
	NoAccess         Code = "no-access"
	Locked           Code = "locked"
	PausedRollout    Code = "paused"
	Conflict         Code = "conflict"
	Rejected         Code = "rejected"
	NoTests          Code = "no-tests"
	TestFailed       Code = "test-failed"
	HookFailed       Code = "hook-failed"
	GateFailed       Code = "gate-failed"
	ComparisonFailed Code = "comparison-failed"
	CheckFailed      Code = "check-failed"
	PodFailed        Code = "pod-failed"
	ResourceFailed   Code = "resource-failed"
	NotReady         Code = "not-ready"
	Timeout          Code = "timeout"
	Deadline         Code = "deadline"
	Cancelled        Code = "cancelled"
	Killed           Code = "killed"
	APIError         Code = "api-error"
	Internal         Code = "internal"
)

// Cause is why a command failed, with the evidence. It is also the error that
// carries those facts up to the report.
type Cause struct {
	Code     Code   `json:"code"`
	Message  string `json:"message"`
	Resource string `json:"resource"`
	// Source is the template that the resource came from.
	Source string   `json:"source,omitempty"`
	Remedy string   `json:"remedy,omitempty"`
	Events []string `json:"events,omitempty"`
	Log    string   `json:"log,omitempty"`
	// Also lists the other troubles that there were at the same time.
	Also []*Cause `json:"also,omitempty"`
	// Gist, if set, stands for Message where there is room for only a few words.
	Gist string `json:"-"`
	// Plain is set if the resource has failed for a reason that no order of the release's resources explains.
	Plain bool `json:"-"`
}

// Errorf returns a cause that concerns no one resource.
func Errorf(code Code, format string, args ...any) *Cause {
	return &Cause{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Try adds to what the user can do about it.
func (c *Cause) Try(format string, args ...any) *Cause {
	if c.Remedy != "" {
		c.Remedy += "; "
	}
	c.Remedy += fmt.Sprintf(format, args...)
	return c
}

// All returns the cause, which may be nil, and those beside it.
func (c *Cause) All() []*Cause {
	if c == nil {
		return nil
	}
	return append([]*Cause{c}, c.Also...)
}

func (c *Cause) Error() string { return c.Message }

// CauseOf returns the cause in err's chain, or makes one with the given code.
func CauseOf(err error, code Code) *Cause {
	if cause, ok := errors.AsType[*Cause](err); ok {
		return cause
	}
	return &Cause{Code: code, Message: err.Error()}
}

// Recover turns a panic into a cause, if deferred. Left alone, a panic would end
// the process with exit code 2, which says that nothing was touched.
func Recover(err *error) {
	if problem := recover(); problem != nil {
		cause := Errorf(Internal, "progressive-helm crashed: %v", problem).Try("report the bug, with this log")
		cause.Log = string(debug.Stack())
		*err = cause
	}
}

// TimeoutSetting names what sets a resource's timeout, for a remedy.
func TimeoutSetting(annotated bool) string {
	if annotated {
		return "its timeout annotation"
	}
	return "--timeout"
}
