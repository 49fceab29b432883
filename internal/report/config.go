package report

import (
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// Config is a ConfigMap or Secret whose content changes.
type Config struct {
	Member

	// TriedFirst is set if a preview pod reads a copy before the object is written. TriedBy names the
	// workloads of those pods, and Why says why there is none.
	TriedFirst bool     `json:"triedFirst"`
	TriedBy    []string `json:"triedBy,omitempty"`
	Why        string   `json:"why,omitempty"`
	// Written is set once the live object has been given the new content, even if a rollback follows.
	Written bool `json:"written"`
	// UnreadBy names the pods that refer to what has changed, and have not started since.
	UnreadBy []string `json:"unreadBy,omitempty"`
	// Untried is set if only such pods refer to it, and no preview pod has read it either.
	Untried bool `json:"untried,omitempty"`
}

// Same reports whether two entries are about one object.
func (c Config) Same(other Config) bool { return c.Member == other.Member }

func (c Config) says(planned bool) string {
	text := "not tried first, as " + c.Why
	if c.TriedFirst {
		text = "tried first, as a copy, by the preview of " + Some(c.TriedBy)
	}
	switch {
	case planned:
	case !c.Written:
		text += "; the live object was not touched"
	case c.UnreadBy != nil:
		text += "; these pods have not started since it changed: " + Some(c.UnreadBy)
	}
	return text
}

// configLines tells of the changed ConfigMaps and Secrets, in one line for those that have fared alike.
func (r Report) configLines() []string {
	says := func(c Config) string { return c.says(r.Plan != nil) }
	lines := lists.Map(lists.Unique(r.Configs, says), func(first Config) string {
		alike := lists.Filter(r.Configs, func(c Config) bool { return says(c) == says(first) })
		return Some(lists.Map(alike, func(c Config) string { return c.Resource })) + ": " + says(first)
	})
	if slices.ContainsFunc(r.Configs, func(c Config) bool { return c.TriedFirst }) {
		lines = append(lines, "note: a preview tries only what its own program reads from volumes and variables; the Kubernetes API gives the live object, and not the copy")
	}
	if r.unreadBy() > 0 {
		lines = append(lines, "unless those pods reload their files, they get the change when they restart; next time, --restart-on-config rolls them in steps, in the deploy that makes the change")
	}
	if r.Misconfigured != nil {
		lines = append(lines, "replaced, as they had started with the configuration that was rolled back: "+Some(r.Misconfigured))
	}
	return lines
}

// configCaveats says how little of the changed configuration is known to work.
func (r Report) configCaveats() (text string) {
	if n := r.unreadBy(); n > 0 {
		text = "; " + Count(n, "pod") + " started before the configuration changed"
	}
	if untried := lists.Filter(r.Configs, func(c Config) bool { return c.Untried }); untried != nil {
		text += ", and no pod has tried " + Some(lists.Map(untried, func(c Config) string { return c.Resource }))
	}
	return text
}

// unreadBy counts the pods that have not started since some of their configuration changed.
func (r Report) unreadBy() int {
	pods := lists.FlatMap(r.Configs, func(c Config) []string {
		return lists.Map(c.UnreadBy, func(pod string) string { return c.Namespace + "/" + pod })
	})
	return len(lists.Unique(pods, strings.Clone))
}
