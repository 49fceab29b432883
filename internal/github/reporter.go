package github

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	gh "github.com/google/go-github/v60/github"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// Options says what GitHub is to be told.
type Options struct {
	Token                  string
	Comment, Status, Check bool
	// Environment, if set, asks for a deployment to it.
	Environment string
	// Name, if set, is that of the status and the check run.
	Name string
	// Timeout is the most that Finish takes.
	Timeout time.Duration
}

// Subject is the step that is reported on.
type Subject struct {
	// ID tells it from every other step, and is the same in its post step.
	ID                          string
	Command, Release, Namespace string
	// Cluster tells the cluster from others, and is never shown. ClusterName, if set, is.
	Cluster, ClusterName string
	// AboutPause is set if it may be meant for a pause that has ended, or for none.
	AboutPause bool
}

// Result is how the step has ended.
type Result struct {
	report.Report

	Annotations []Annotation
}

// Reporter tells GitHub of one step. It remembers nothing that it cannot look up, so
// another process can finish what it has begun.
type Reporter struct {
	run     Run
	options Options
	subject Subject
	api     *client

	channels []*channel
	// standIn is the topic of the status that may stand in for the check run, or "" if none may.
	standIn Topic
	// ending stops the retries of what Begin has started.
	ending context.CancelFunc
}

// Topic names a thing on GitHub that a step writes. If two steps have one in common, the
// later overwrites the earlier.
type Topic string

func topicOf(permission, about string) Topic { return Topic(permission + "-" + digest(about)) }

// channel is one of the things that GitHub is told.
type channel struct {
	name, permission string
	topic            Topic
	// begin is nil if it has no pending state.
	begin  func(context.Context) error
	finish func(context.Context, Result) error

	begun chan struct{}
	// unanswered is set if GitHub may yet act on begin's request, and so undo the finish.
	unanswered bool
}

// The permissions, by which the channels also go.
const (
	statuses     = "statuses"
	checks       = "checks"
	pullRequests = "pull-requests"
	deployments  = "deployments"
)

// unlessIdle is for a name that the deploy has too: a step that does nothing must leave its verdict.
func (c channel) unlessIdle() channel {
	finish := c.finish
	c.begin, c.finish = nil, func(ctx context.Context, result Result) error {
		if result.Outcome == report.NothingToDo || result.Outcome == report.Refused {
			return nil
		}
		return finish(ctx, result)
	}
	return c
}

// NewReporter prepares to report. Without a token or a repository, it will send nothing.
func NewReporter(run Run, options Options, subject Subject) (*Reporter, error) {
	r := &Reporter{run: run, options: options, subject: subject, ending: func() {}}
	if options.Token == "" || run.Repository == "" || run.Commit == "" {
		return r, nil
	}
	var err error
	if r.api, err = newClient(run.API, options.Token, min(options.Timeout/3, 10*time.Second)); err != nil {
		return r, err
	}
	r.addChannels()
	return r, nil
}

func (r *Reporter) addChannels() {
	run, options, subject := r.run, r.options, r.subject
	add := func(wanted bool, about string, c channel) {
		if options.Name != "" && subject.AboutPause && (c.permission == statuses || c.permission == checks) {
			c = c.unlessIdle()
		}
		c.topic = topicOf(c.permission, about)
		if wanted {
			r.channels = append(r.channels, &c)
		}
	}
	status := run.Commit + strings.ToLower(r.name())
	if options.Check && !options.Status {
		r.standIn = topicOf(statuses, status)
	}
	add(options.Status, status,
		channel{name: "the commit status", permission: statuses, begin: r.beginStatus, finish: r.finishStatus})
	add(options.Comment && subject.Release != "", subject.marker(),
		channel{name: "the pull request's comment", permission: pullRequests, finish: r.comment})
	add(options.Check, subject.ID,
		channel{name: "the check run", permission: checks, begin: r.beginCheck, finish: r.finishCheck})
	deployment := channel{name: "the deployment", permission: deployments, begin: r.beginDeployment, finish: r.finishDeployment}
	add(options.Environment != "" && (subject.Command == "deploy" || subject.Command == "rollback"), subject.ID, deployment)
	deployment.begin, deployment.finish = nil, r.retireDeployment
	add(options.Environment != "" && subject.Command == "uninstall", r.task(), deployment)
}

// Topics lists what the step may write.
func (r *Reporter) Topics() []Topic {
	return lists.FlatMap(r.channels, r.topicsOf)
}

func (r *Reporter) topicsOf(c *channel) []Topic {
	if c.permission == checks && r.standIn != "" {
		return []Topic{c.topic, r.standIn}
	}
	return []Topic{c.topic}
}

// Only limits the step to the topics that pass the test.
func (r *Reporter) Only(test func(Topic) bool) {
	r.channels = slices.DeleteFunc(r.channels, func(c *channel) bool { return !test(c.topic) })
	if r.standIn != "" && !test(r.standIn) {
		r.standIn = ""
	}
}

// Begin marks the step as pending, in the background. What fails here, Finish makes good.
func (r *Reporter) Begin(ctx context.Context) {
	ctx, r.ending = context.WithCancel(ctx)
	for _, c := range r.channels {
		if c.begin == nil {
			continue
		}
		c.begun = make(chan struct{})
		go func() {
			defer close(c.begun)
			_ = r.api.try(ctx, func(ctx context.Context) error {
				// A request that is under way is awaited, or it could land after the result.
				err := c.begin(context.WithoutCancel(ctx))
				c.unanswered = c.unanswered || timedOut(err)
				return err
			})
		}()
	}
}

// Finish sends the result, and returns a warning for each thing that GitHub was not told.
// It also returns the topics for which a later try may do better.
func (r *Reporter) Finish(ctx context.Context, result Result) (warnings []string, owed []Topic) {
	r.ending()
	ctx, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	var all sync.WaitGroup
	errs, doubts := make([]error, len(r.channels)), make([]bool, len(r.channels))
	for i, c := range r.channels {
		all.Go(func() {
			defer report.Recover(&errs[i])
			if c.begun != nil {
				select {
				case <-c.begun:
					doubts[i] = c.unanswered
				case <-ctx.Done():
				}
			}
			errs[i] = r.api.try(ctx, func(ctx context.Context) error { return c.finish(ctx, result) })
		})
	}
	all.Wait()
	for i, c := range r.channels {
		if doubts[i] || retryable(errs[i]) {
			owed = append(owed, r.topicsOf(c)...)
		}
		if errs[i] != nil {
			warnings = append(warnings, fmt.Sprintf("GitHub was not given %s: %s", c.name, r.explain(errs[i], c.permission)))
		}
	}
	return warnings, owed
}

func timedOut(err error) bool {
	failed, ok := errors.AsType[*url.Error](err)
	return ok && failed.Timeout() || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// explain gives the cause of a failure, and the remedy if there is one.
func (r *Reporter) explain(err error, permission string) string {
	answer, answered := errors.AsType[*gh.ErrorResponse](err)
	switch {
	case !answered && timedOut(err):
		return "it did not answer in time"
	case !answered:
		return err.Error()
	}
	text := fmt.Sprintf("it answered %d %s", statusOf(err), cmp.Or(answer.Message, http.StatusText(statusOf(err))))
	switch status := statusOf(err); {
	case retryable(err):
		return text
	case status == http.StatusUnauthorized:
		return text + "; check the token input"
	case status == http.StatusForbidden && r.run.Fork && !r.run.Privileged():
		return text + "; a fork's pull request gets a token that cannot write, so see the step's summary"
	case status == http.StatusForbidden:
		return fmt.Sprintf("%s; give the job the permission `%s: write`", text, permission)
	}
	for _, detail := range answer.Errors {
		text += "; " + cmp.Or(detail.Message, detail.Error())
	}
	return text
}

// name is that of the status and the check run. Each command has its own, so that a plan
// cannot pass for a deploy where that is required.
func (r *Reporter) name() string {
	s := r.subject
	name := fmt.Sprintf("progressive-helm: %s %s in %s", s.Command, s.Release, s.Namespace)
	if s.ClusterName != "" {
		name += " on " + s.ClusterName
	}
	return plain(cmp.Or(r.options.Name, name), maxName)
}

// link returns the run's page, or nil.
func (r *Reporter) link() *string { return optional(r.run.URL) }

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
