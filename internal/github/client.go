package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	gh "github.com/google/go-github/v60/github"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
)

const (
	maxAttempts = 4
	// maxPages bounds a listing. GitHub closes a pull request to comments at half of that.
	maxPages = 50
	pageSize = 100
)

// client is GitHub's API, with the patience that its rate limits ask for.
type client struct {
	*gh.Client

	// backoff is the wait after the first fault, which then doubles.
	backoff time.Duration

	mu sync.Mutex
	// notBefore is when the last rate limit ends, for every request.
	notBefore time.Time
}

// newClient returns a client on which one request may take the given time.
func newClient(api, token string, patience time.Duration) (*client, error) {
	base, err := url.Parse(strings.TrimSuffix(api, "/") + "/")
	if err != nil {
		return nil, fmt.Errorf("GITHUB_API_URL is not a URL: %w", err)
	}
	transport := &http.Client{Timeout: patience, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// The token goes with every request, so none may leave GitHub.
		if next.URL.Host != base.Host || next.URL.Scheme != base.Scheme || len(via) > 3 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	c := &client{Client: gh.NewClient(transport).WithAuthToken(token), backoff: patience / 10}
	c.BaseURL, c.UserAgent = base, "progressive-helm"
	return c, nil
}

// try repeats an attempt while its failure may pass and ctx leaves time to wait. The
// attempt must be safe to repeat after a write whose answer was lost.
func (c *client) try(ctx context.Context, attempt func(context.Context) error) (err error) {
	var pause time.Duration
	for n := range maxAttempts {
		c.mu.Lock()
		limited := time.Until(c.notBefore)
		c.mu.Unlock()
		if deadline, has := ctx.Deadline(); has && limited > 0 && limited > time.Until(deadline) {
			return fmt.Errorf("its rate limit lasts another %s", limited.Round(time.Second))
		}
		if wait := max(pause, limited); wait > 0 && cluster.Sleep(ctx, wait) != nil {
			return errors.Join(err, ctx.Err())
		}

		if err = attempt(ctx); !retryable(err) {
			return err
		}
		pause = c.backoff << n
		if wait, isLimit := rateLimit(err); isLimit {
			c.mu.Lock()
			c.notBefore = time.Now().Add(max(wait, time.Until(c.notBefore)))
			c.mu.Unlock()
		}
	}
	return err
}

// statusOf returns the status of an answer that was an error, or 0.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*gh.ErrorResponse](err); ok {
		return answer.Response.StatusCode
	}
	return 0
}

// retryable reports whether a later try may fare better.
func retryable(err error) bool {
	_, isLimit := rateLimit(err)
	status := statusOf(err)
	return err != nil && (isLimit || status == 0 || status >= http.StatusInternalServerError)
}

// rateLimit returns how long GitHub has asked us to wait, if it has.
func rateLimit(err error) (wait time.Duration, is bool) {
	const unstated = time.Minute
	if primary, ok := errors.AsType[*gh.RateLimitError](err); ok {
		return time.Until(primary.Rate.Reset.Time), true
	}
	if secondary, ok := errors.AsType[*gh.AbuseRateLimitError](err); ok {
		if secondary.RetryAfter == nil {
			return unstated, true
		}
		return *secondary.RetryAfter, true
	}
	// The library knows neither a 429, nor a 403 whose body it does not recognise.
	answer, ok := errors.AsType[*gh.ErrorResponse](err)
	if !ok {
		return 0, false
	}
	header := answer.Response.Header
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); err == nil && header.Get("X-Ratelimit-Remaining") == "0" {
		return time.Until(time.Unix(reset, 0)), statusOf(answer) == http.StatusTooManyRequests
	}
	return unstated, statusOf(answer) == http.StatusTooManyRequests
}

// find returns the first item of a listing that fits, or nil.
func find[T any](list func(gh.ListOptions) ([]*T, *gh.Response, error), fits func(*T) bool) (*T, error) {
	page := gh.ListOptions{PerPage: pageSize}
	for range maxPages {
		items, response, err := list(page)
		if err != nil {
			return nil, err
		}
		if item, found := lists.Find(items, fits); found {
			return item, nil
		}
		if page.Page = response.NextPage; page.Page == 0 {
			break
		}
	}
	return nil, nil
}
