package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// maxCauses is how many different troubles get their evidence.
const maxCauses = 5

// Finding is a resource that is not ready.
type Finding struct {
	readiness.Verdict

	Key    manifest.Key
	Source string
	// Headline, if set, comes before the reason in place of the resource and its state.
	Headline string
	// Log is the resource's log, if already read.
	Log string
}

// Explain makes a cause of the first finding, with its evidence, and adds the
// other findings to that cause. Findings with the same trouble are reported once.
func (c *Client) Explain(ctx context.Context, findings ...Finding) *report.Cause {
	distinct, causes := groupFindings(findings)
	_ = Each(ctx, distinct, func(i int, f Finding) error {
		c.addEvidence(ctx, causes[i], f.Key, f.Verdict)
		causes[i].Remedy = pointToLog(causes[i].Log, f.Remedy)
		return nil
	})
	causes[0].Also = causes[1:]
	return causes[0]
}

// pointToLog begins a remedy with the advice to read the log, if there is one to read.
func pointToLog(log, remedy string) string {
	if strings.TrimSpace(log) == "" || strings.HasPrefix(log, UnreadLog) {
		return remedy
	}
	return strings.TrimSuffix("read the log, and "+remedy, ", and ")
}

// groupFindings returns the findings that are worth their evidence, each with its cause, and
// a last cause that names any others.
func groupFindings(findings []Finding) (distinct []Finding, causes []*report.Cause) {
	var all []Finding
	for _, f := range findings {
		all = append(all, f)
		for _, other := range f.Others {
			all = append(all, Finding{Verdict: other, Key: f.Key, Source: f.Source})
		}
	}
	var untold []string
	alike := map[int][]string{}
	for _, f := range all {
		// Containers that end in the same way may still have different logs.
		i := slices.IndexFunc(distinct, func(told Finding) bool {
			return f.Container == "" && (f.Fault != "" && told.Fault == f.Fault || told.Reason == f.Reason && told.Key.Kind == f.Key.Kind)
		})
		switch {
		case i >= 0:
			alike[i] = append(alike[i], f.Key.String())
		case len(distinct) < maxCauses:
			distinct = append(distinct, f)
			causes = append(causes, f.cause())
		default:
			untold = append(untold, f.Key.String())
		}
	}
	for i, names := range alike {
		causes[i].Message += "\nThe same goes for " + report.Some(names)
	}
	if untold != nil {
		causes = append(causes, report.Errorf(report.NotReady, "there is more trouble with %s", report.Some(slices.Compact(untold))))
	}
	return distinct, causes
}

func (f Finding) cause() *report.Cause {
	code, state := report.NotReady, "is not ready"
	if f.State == readiness.Failed {
		code, state = report.ResourceFailed, "failed"
		if f.Pod != "" {
			code = report.PodFailed
		}
	}
	return &report.Cause{
		Code: code, Message: cmp.Or(f.Headline, f.Key.String()+" "+state) + ": " + f.Reason,
		Resource: f.Key.String(), Source: f.Source, Remedy: f.Remedy, Log: f.Log,
		Gist:  f.Key.String() + ": " + cmp.Or(f.Gist, f.Reason),
		Plain: strings.HasPrefix(f.Fault, "pull ") && !f.Late, // a pull secret may come from a hook
	}
}

// Overdue returns why the context has ended. If the cause is the run's deadline, it adds
// the findings that the run was waiting on.
func (c *Client) Overdue(ctx context.Context, findings ...Finding) error {
	deadline, ok := errors.AsType[*report.Cause](context.Cause(ctx))
	if !ok || deadline.Code != report.Deadline || len(findings) == 0 {
		return context.Cause(ctx)
	}
	cause := c.Explain(context.WithoutCancel(ctx), findings...)
	cause.Code, cause.Message = deadline.Code, deadline.Message+"; "+cause.Message
	cause.Gist = deadline.Message
	return cause.Try("if %s is only slow, %s", cause.Resource, deadline.Remedy)
}

// Brief describes the first of some findings, and counts the others.
func Brief(findings []Finding) string {
	text := fmt.Sprintf("%s: %s", findings[0].Key, findings[0].Reason)
	if len(findings) > 1 {
		text += fmt.Sprintf(" (and %d more)", len(findings)-1)
	}
	return text
}
