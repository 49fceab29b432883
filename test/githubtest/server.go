// Package githubtest stands in for GitHub in tests: its API, with the documented limits
// and paging, and its runner.
package githubtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	gh "github.com/google/go-github/v60/github"
)

// What the server knows of.
const (
	Repository  = "example/shop"
	Token       = "ghs_token-of-the-job"
	PullRequest = 7
	// Head is the pull request's commit, and Merge GitHub's trial merge of it. Queued is the
	// merge queue's commit, and Main the tip of the default branch.
	Head   = "1111111111111111111111111111111111111111"
	Merge  = "2222222222222222222222222222222222222222"
	Queued = "3333333333333333333333333333333333333333"
	Main   = "4444444444444444444444444444444444444444"
)

// The authors of comments.
var (
	Bot        = &gh.User{ID: new(int64(1)), Login: new("github-actions[bot]"), Type: new("Bot")}
	Owner      = &gh.User{ID: new(int64(2)), Login: new("owner"), Type: new("User")}
	OtherOwner = &gh.User{ID: new(int64(3)), Login: new("stranger"), Type: new("User")}
)

// State is all that the server has.
type State struct {
	// User is whose the token is: the Bot by default. ReadOnly names the permissions that it lacks.
	// If the repository is Private, it cannot read without them either.
	User     *gh.User
	ReadOnly []string
	Private  bool
	// Pulls are those that contain any commit.
	Pulls []*gh.PullRequest

	// Comments are those of PullRequest, and Statuses are by commit. All are oldest first.
	Comments    []*gh.IssueComment
	Statuses    map[string][]*gh.RepoStatus
	Checks      []*Check
	Deployments []*Deployment

	// Trouble is nil while all is well.
	Trouble Trouble
	// Requests has the method and the path of each.
	Requests []string
}

// Server is GitHub's API on loopback. A request that it does not know fails the test.
type Server struct {
	URL string

	mu    sync.Mutex
	state State
}

// NewServer starts one until the test ends.
func NewServer(t testing.TB) *Server {
	s := &Server{state: State{User: Bot, Statuses: map[string][]*gh.RepoStatus{}}}
	mux := http.NewServeMux()
	for pattern, route := range routes {
		method, path, _ := strings.Cut(pattern, " ")
		mux.Handle(method+" /api/v3"+strings.Replace(path, "REPO", "repos/"+Repository, 1), s.serve(route))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("GitHub has no %s %s", r.Method, r.URL)
		Answer(w, http.StatusNotFound, "Not Found")
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Change(func(state *State) { state.Requests = append(state.Requests, r.Method+" "+r.URL.Path) })
		if trouble := s.State().Trouble; trouble != nil {
			trouble(w, r, mux)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL + "/api/v3"
	return s
}

// Change edits the state.
func (s *Server) Change(change func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}

// State returns the state, whose parts are not to be read while requests arrive.
func (s *Server) State() (now State) {
	s.Change(func(state *State) { now = *state })
	return now
}

// States returns those of a commit's statuses, oldest first.
func (s *Server) States(commit string) (states []string) {
	s.Change(func(state *State) {
		for _, status := range state.Statuses[commit] {
			states = append(states, status.GetState())
		}
	})
	return states
}

// Answer writes an error as GitHub does.
func Answer(w http.ResponseWriter, status int, message string) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"message": message})
}

// route is one endpoint. Its handler returns what to send, or a refusal.
type route struct {
	permission string
	handle     func(*State, request) any
}

type refusal struct {
	status  int
	message string
}

func invalid(message string) refusal { return refusal{http.StatusUnprocessableEntity, message} }

var forbidden = refusal{http.StatusForbidden, "Resource not accessible by integration"}

type request struct {
	*http.Request

	header http.Header
}

func (s *Server) serve(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		var answer any
		switch commit := r.PathValue("commit"); {
		case r.Header.Get("Authorization") != "Bearer "+Token:
			answer = refusal{http.StatusUnauthorized, "Bad credentials"}
		case (r.Method != http.MethodGet || s.state.Private) && slices.Contains(s.state.ReadOnly, route.permission):
			answer = forbidden
		case commit != "" && !isCommit(commit):
			answer = invalid("No commit found for SHA: " + commit)
		default:
			answer = route.handle(&s.state, request{r, w.Header()})
		}
		if refused, is := answer.(refusal); is {
			Answer(w, refused.status, refused.message)
			return
		}
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusCreated)
		}
		_ = json.NewEncoder(w).Encode(answer)
	})
}

func isCommit(sha string) bool { return slices.Contains([]string{Head, Merge, Queued, Main}, sha) }

// with reads the request's body for a handler.
func with[T any](handle func(*State, request, *T) any) func(*State, request) any {
	return func(s *State, r request) any {
		var body T
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if decoder.Decode(&body) != nil {
			return refusal{http.StatusBadRequest, "Problems parsing JSON"}
		}
		return handle(s, r, &body)
	}
}

// numbered returns the item whose ID, which counts from 1, is in the path.
func numbered[T any](r request, items []*T) *T {
	if id, _ := strconv.Atoi(r.PathValue("id")); id >= 1 && id <= len(items) {
		return items[id-1]
	}
	return nil
}

// page returns the part of a list that was asked for, and links to the next.
func page[T any](r request, items []T) []T {
	query := r.URL.Query()
	size, _ := strconv.Atoi(query.Get("per_page"))
	number, _ := strconv.Atoi(query.Get("page"))
	size, number = min(cmp.Or(size, 30), 100), max(number, 1)
	if number*size < len(items) {
		query.Set("page", strconv.Itoa(number+1))
		r.header.Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, r.Host, r.URL.Path, query.Encode()))
	}
	return append([]T{}, items[min((number-1)*size, len(items)):min(number*size, len(items))]...)
}
