package cluster

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/tunnel"
)

type warningFunc func(text string)

func (f warningFunc) HandleWarningHeader(_ int, _, text string) { f(text) }

// Connect checks that the cluster answers. The recorder gets the API server's warnings, and
// the secrets that the client comes across. The caller must Close the client.
func Connect(ctx context.Context, given *rest.Config, recorder *report.Recorder) (*Client, error) {
	life, end := WindDown(ctx)
	c := &Client{hide: recorder.Secrets.Add, refusals: &sync.Map{}, transport: &transport{life: life}, watches: newWatches(ctx), close: end}
	served, err := c.dial(given, recorder)
	if err == nil {
		err = served.RESTClient().Get().AbsPath("/api").Timeout(30 * time.Second).Do(ctx).Error()
	}
	switch noToken, ofLogin := errors.AsType[*report.Cause](err); {
	case err == nil:
		return c, nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case ofLogin:
		err = noToken
	case apierrors.IsUnauthorized(err): // the caller may know why
	default:
		err = report.Errorf(report.NoAccess, "cannot use the cluster at %s: %v", given.Host, err).
			Try("check --kubeconfig or KUBECONFIG, --kube-context, and that the credentials have not expired")
	}
	c.Close()
	return nil, err
}

func (c *Client) dial(given *rest.Config, recorder *report.Recorder) (served *discovery.DiscoveryClient, err error) {
	inner := rest.CopyConfig(given)
	inner.WrapTransport = func(next http.RoundTripper) http.RoundTripper {
		return &tokenRedactor{next: next, hide: c.hide}
	}
	inner.Wrap(given.WrapTransport) // a login's, whose tokens the redactor must see
	// Our transport wraps the one that adds the credentials, so that they can be renewed between two tries.
	if c.transport.next, err = rest.TransportFor(inner); err != nil {
		return nil, err
	}
	host, _, err := rest.DefaultServerUrlFor(given)
	if err != nil {
		return nil, err
	}
	c.tunnels = tunnel.API{Server: strings.TrimSuffix(host.String(), "/"), Config: inner, Transport: c.transport.next, Done: c.transport.life.Done()}
	c.config = &rest.Config{
		Host: host.String(), Transport: c.transport, UserAgent: given.UserAgent, QPS: given.QPS, Burst: given.Burst,
		WarningHandler: warningFunc(func(text string) { recorder.Warn("the API server warns: %s", text) }),
	}
	if given.QPS == 0 {
		c.config.QPS = -1 // callers bound their own concurrency, and the server has its own limits
	}
	client := &http.Client{Transport: c.transport}
	var errs [4]error
	c.dynamic, errs[0] = dynamic.NewForConfigAndClient(c.config, client)
	c.core, errs[1] = corev1client.NewForConfigAndClient(c.config, client)
	c.reviews, errs[2] = authorizationclient.NewForConfigAndClient(c.config, client)
	served, errs[3] = discovery.NewDiscoveryClientForConfigAndClient(c.config, client)
	c.Discovery = memory.NewMemCacheClient(served)
	c.mapper = restmapper.NewDeferredDiscoveryRESTMapper(c.Discovery)
	return served, errors.Join(errs[:]...)
}

// Expired is the cause for credentials that the cluster does not take.
func Expired(err error) *report.Cause {
	return report.Errorf(report.NoAccess, "the credentials for the cluster have expired, or are not valid: %v", err).
		Try("renew them, or mend the kubeconfig's plugin if that has failed; this says nothing about the release")
}

// Config returns a configuration for another client, with this one's retries and lock.
func (c *Client) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Tunnels returns the means to send requests to pods and Services. Those bypass the client's transport: a
// pod's answer says nothing about the cluster, so it must not be retried as an outage.
func (c *Client) Tunnels() tunnel.API { return c.tunnels }

// Close ends every watch and request.
func (c *Client) Close() {
	c.watches.stop()
	c.close()
}

// tokenRedactor marks each token that is sent as a secret, whatever its source.
type tokenRedactor struct {
	next http.RoundTripper
	hide func(...string)
	seen atomic.Value
}

func (s *tokenRedactor) RoundTrip(request *http.Request) (*http.Response, error) {
	if _, token, found := strings.Cut(request.Header.Get("Authorization"), " "); found && s.seen.Swap(token) != token {
		s.hide(token)
	}
	return s.next.RoundTrip(request)
}
