package githubtest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"
)

// Trouble handles a request in the server's place, and may pass it on.
type Trouble = func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Hanging never answers.
func Hanging(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body) // only then does the server see the client go
	<-r.Context().Done()
}

// Failing answers every request with a 500.
func Failing(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	Answer(w, http.StatusInternalServerError, "Server Error")
}

// LosingAnswers carries out the first write to each path, but answers it with a 500.
func LosingAnswers() Trouble {
	var seen sync.Map
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, again := seen.LoadOrStore(r.Method+r.URL.Path, true); again || r.Method == http.MethodGet {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		Failing(w, r, nil)
	}
}

// Limiting answers with a 429 for some seconds from the first request on. The test fails if
// any path is asked again before they are over.
func Limiting(t testing.TB, seconds int) Trouble {
	until := sync.OnceValue(func() time.Time { return time.Now().Add(time.Duration(seconds) * time.Second) })
	var told sync.Map
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if time.Now().After(until()) {
			next.ServeHTTP(w, r)
			return
		}
		if _, again := told.LoadOrStore(r.URL.Path, true); again {
			t.Errorf("%s %s did not wait for Retry-After", r.Method, r.URL.Path)
		}
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
		Answer(w, http.StatusTooManyRequests, "You have exceeded a secondary rate limit")
	}
}
