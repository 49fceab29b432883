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
	// patience is how long a cluster that has answered before may be away.
	patience = time.Minute
	// fewTries is what any fault gets, within fewTriesTime. Their pauses come to under 2 s.
	fewTries     = 7
	fewTriesTime = 10 * time.Second
	firstPause   = 25 * time.Millisecond
	maxPause     = 2 * time.Second
)

// fault is what is wrong with an answer, as far as asking again may mend it.
type fault int

const (
	noFault fault = iota
	// blip is a webhook that has not answered. Another of its pods may, but a rollback cannot wait for it.
	blip
	// hiccup may as well be a lasting no, such as expired credentials.
	hiccup
	// outage is a server that is away or too busy.
	outage
)

// faultOf only decides. The answer is nil if there is an error.
func faultOf(request *http.Request, answer *http.Response, err error) fault {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return noFault
	}
	if apierrors.IsUnauthorized(err) {
		return hiccup
	} else if err != nil {
		return outage
	}
	body, _ := answer.Body.(wholeBody)
	evicts := strings.HasSuffix(request.URL.Path, "/eviction")
	switch answer.StatusCode {
	case http.StatusUnauthorized:
		return hiccup
	case http.StatusInternalServerError:
		if errtext.EtcdDown(string(body.text)) {
			return outage
		}
		if errtext.BlamesWebhook(string(body.text)) {
			return blip
		}
		return hiccup
	case http.StatusConflict:
		// A deletion or an eviction conflicts only if its own precondition fails, and that lasts.
		if request.Method != http.MethodDelete && !evicts && errtext.ConcurrentUpdate(string(body.text)) {
			return hiccup
		}
	case http.StatusTooManyRequests:
		if evicts {
			return noFault // that is how a PodDisruptionBudget says no
		}
		return outage
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		if asksForKinds(request.URL.Path) {
			return hiccup // many a cluster has an APIService that is down for good
		}
		return outage
	}
	return noFault
}

// asksForKinds reports whether a path ends in /apis/GROUP/VERSION.
func asksForKinds(path string) bool {
	_, rest, found := strings.Cut(path, "/apis/")
	return found && strings.Count(rest, "/") == 1
}

// pauseAfter returns how long to wait after the nth try, which may have had no answer.
func pauseAfter(try int, answer *http.Response) time.Duration {
	pause := min(firstPause<<min(try-1, 10), maxPause)
	if answer != nil {
		seconds, _ := strconv.Atoi(answer.Header.Get("Retry-After"))
		pause = max(pause, time.Duration(min(seconds, 10))*time.Second)
	}
	return pause + rand.N(pause/4)
}

// Unreached reports whether an error is about the way to the cluster, and says nothing of what was asked.
func Unreached(err error) bool {
	_, lost := errors.AsType[*url.Error](err)
	return lost || apierrors.IsUnauthorized(err) || apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err)
}
