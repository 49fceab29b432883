package fakecluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Request is what a client has asked for.
type Request struct {
	User string
	// Verb is a role's word for the request, or "evict", "log", "portforward" or "proxy".
	Verb                  string
	Kind, Namespace, Name string
	DryRun                bool
	// Object is what a creation or an update sends. In the log of writes, Object is what was stored or deleted.
	Object Object
	// Path and Header are what the proxy passes on.
	Path   string
	Header http.Header

	kind      kind
	query     url.Values
	body      []byte
	patchType types.PatchType
	manager   string
}

// String is such as "patch Deployment/web".
func (r Request) String() string { return r.Verb + " " + r.Kind + "/" + r.Name }

// Writes reports whether the request would change an object.
func (r Request) Writes() bool {
	return !r.DryRun && r.kind.Group != reviewGroup && slices.Contains([]string{"create", "update", "patch", "delete", "evict"}, r.Verb)
}

// Interceptor sees a request before the cluster does. An interceptor may wait, and may use the
// cluster. If it returns an error, such as one of package apierrors, that is the answer.
type Interceptor func(Request) error

// ErrLoseAnswer makes the cluster carry a request out, and then drop the connection.
var ErrLoseAnswer = errors.New("the answer is lost")

// Intercept shows the interceptor every request but those of discovery, until stop is called.
func (c *Cluster) Intercept(interceptor Interceptor) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interceptors = append(c.interceptors, &interceptor)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.interceptors = slices.DeleteFunc(c.interceptors, func(other *Interceptor) bool { return other == &interceptor })
	}
}

func (c *Cluster) intercept(r Request) error {
	c.mu.Lock()
	interceptors := slices.Clone(c.interceptors)
	c.mu.Unlock()
	for _, interceptor := range interceptors {
		if err := (*interceptor)(r); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) serve(w http.ResponseWriter, raw *http.Request) {
	user, path, _ := strings.Cut(strings.Trim(raw.URL.Path, "/"), "/")
	if c.discover(w, path) {
		return
	}
	r, err := c.parse(raw, user, path)
	if err == nil {
		err = c.authorize(r)
	}
	if err == nil {
		err = c.intercept(r)
	}
	switch {
	case errors.Is(err, ErrLoseAnswer):
		_, _ = c.carryOut(r)
		panic(http.ErrAbortHandler)
	case err != nil:
		reply(w, nil, err)
	case r.Verb == "portforward":
		reply(w, nil, errors.New("this cluster has no port-forward"))
	case r.Verb == "proxy":
		c.proxy(w, r)
	case r.Verb == "watch":
		c.watch(raw.Context(), w, r)
	default:
		answer, err := c.carryOut(r)
		reply(w, answer, err)
	}
}

var resourcePath = regexp.MustCompile(`^(api/v1|apis/[^/]+/[^/]+)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/(eviction|log|portforward|proxy)(/.*)?)?$`)

func (c *Cluster) parse(raw *http.Request, user, path string) (r Request, err error) {
	c.mu.Lock()
	kinds := slices.Clone(c.kinds)
	c.mu.Unlock()
	parts := resourcePath.FindStringSubmatch(path)
	i := slices.IndexFunc(kinds, func(k kind) bool { return parts != nil && k.path() == parts[1] && k.resource == parts[3] })
	if i < 0 {
		return r, apierrors.NewNotFound(schema.GroupResource{}, path)
	}
	query := raw.URL.Query()
	r = Request{
		User: user, Kind: kinds[i].Kind, Namespace: parts[2], Name: parts[4], DryRun: query.Has("dryRun"),
		kind: kinds[i], query: query, patchType: types.PatchType(raw.Header.Get("Content-Type")), manager: query.Get("fieldManager"),
	}
	r.Verb, r.Path, r.Header = verbOf(raw.Method, parts[5], r), cmp.Or(parts[6], "/"), raw.Header
	r.body, err = io.ReadAll(raw.Body)
	if err != nil || r.Verb != "create" && r.Verb != "update" {
		return r, err
	}
	r.Object, err = decode(r.kind, r.body)
	if err == nil {
		r.Name = r.Object.GetName()
	}
	return r, err
}

func verbOf(method, subresource string, r Request) string {
	switch {
	case subresource == "eviction":
		return "evict"
	case subresource != "":
		return subresource
	case method == http.MethodPost:
		return "create"
	case method == http.MethodPut:
		return "update"
	case r.query.Has("watch"):
		return "watch"
	case method == http.MethodGet && r.Name == "":
		return "list"
	}
	return strings.ToLower(method)
}

func (c *Cluster) carryOut(r Request) (any, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case r.kind.Group == reviewGroup:
		return c.review(r.Object), nil
	case r.Verb == "list":
		return c.list(r)
	case r.Verb == "get":
		return c.existing(r)
	case r.Verb == "log":
		return c.log(r)
	}
	written, err := c.write(&r)
	if err != nil || r.DryRun {
		return written, err
	}
	r.Object = written
	c.writes = append(c.writes, r)
	c.settle()
	return written, nil
}

// reply writes an error as a Status, a string as it is, and any other answer as JSON.
func reply(w http.ResponseWriter, answer any, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		failure, known := errors.AsType[*apierrors.StatusError](err)
		if !known {
			failure = apierrors.NewBadRequest(err.Error())
		}
		status := failure.Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.WriteHeader(int(status.Code))
		answer = status
	}
	if text, isText := answer.(string); isText {
		_, _ = io.WriteString(w, text)
		return
	}
	_ = json.NewEncoder(w).Encode(answer)
}
