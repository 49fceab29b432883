package cluster

import (
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
)

const (
	// outageLimit is how long a cluster that has answered before may be away.
	outageLimit = time.Minute
	// quickTries is how many tries any fault gets, within quickTriesTime. Their delays come to under 2 s.
	quickTries     = 7
	quickTriesTime = 10 * time.Second
	firstBackoff   = 25 * time.Millisecond
	maxBackoff     = 2 * time.Second
)

// fault classifies a failed request by whether, and for how long, a retry may help.
type fault int

const (
	noFault fault = iota
	// webhookFault is a webhook that has not answered. Another of its pods may answer, but a rollback cannot wait long.
	webhookFault
	// transientFault may pass, or may be a lasting refusal, such as expired credentials.
	transientFault
	// outage is a server that is away or too busy.
	outage
)

// faultOf classifies the result of one try. The answer is nil if there is an error.
func faultOf(request *http.Request, answer *http.Response, err error) fault {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return noFault
	}
	if apierrors.IsUnauthorized(err) {
		return transientFault
	} else if err != nil {
		return outage
	}
	body, _ := answer.Body.(wholeBody)
	evicts := strings.HasSuffix(request.URL.Path, "/eviction")
	switch answer.StatusCode {
	case http.StatusUnauthorized:
		return transientFault
	case http.StatusInternalServerError:
		if errtext.EtcdDown(string(body.text)) {
			return outage
		}
		if errtext.BlamesWebhook(string(body.text)) {
			return webhookFault
		}
		return transientFault
	case http.StatusConflict:
		// A deletion, an eviction or a conditional patch conflicts only if its own precondition fails, and that lasts.
		if request.Method != http.MethodDelete && !evicts && !requestStateOf(request.Context()).conditional && errtext.ConcurrentUpdate(string(body.text)) {
			return transientFault
		}
	case http.StatusTooManyRequests:
		if evicts {
			return noFault // that is how a PodDisruptionBudget says no
		}
		return outage
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		if isDiscovery(request.URL.Path) {
			return transientFault // many a cluster has an APIService that is down for good
		}
		return outage
	}
	return noFault
}

// isDiscovery reports whether a path ends in /apis/GROUP/VERSION.
func isDiscovery(path string) bool {
	_, rest, found := strings.Cut(path, "/apis/")
	return found && strings.Count(rest, "/") == 1
}

// backoffAfter returns how long to wait after the nth try, which may have had no answer.
func backoffAfter(try int, answer *http.Response) time.Duration {
	delay := min(firstBackoff<<min(try-1, 10), maxBackoff)
	if answer != nil {
		seconds, _ := strconv.Atoi(answer.Header.Get("Retry-After"))
		delay = max(delay, time.Duration(min(seconds, 10))*time.Second)
	}
	return delay + rand.N(delay/4)
}

// Unreached reports whether an error is about reaching the cluster, and says nothing about the request itself.
func Unreached(err error) bool {
	_, lost := errors.AsType[*url.Error](err)
	return lost || apierrors.IsUnauthorized(err) || apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err)
}
