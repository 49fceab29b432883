package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// RequestKind says what a request's answers are held against.
type RequestKind string

// The kinds of request.
const (
	Comparison RequestKind = "comparison" // the old pods' answers
	Check      RequestKind = "check"      // the user's claim
)

// Request is the sending of one GET, many times, at one step. One with no path stands for a workload that cannot be compared.
type Request struct {
	Kind     RequestKind `json:"kind"`
	Resource string      `json:"resource"`
	Layer    string      `json:"layer,omitempty"`
	Step     string      `json:"step"`
	Path     string      `json:"path,omitempty"`
	// Host is "" if the request has gone through the proxy, which passes on none.
	Host   string `json:"host,omitempty"`
	Port   int32  `json:"port,omitempty"`
	Scheme string `json:"scheme,omitempty"`
	// Expected is what a check wants.
	Expected string `json:"expected,omitempty"`
	// Pod is the new pod that was asked. Old has the answers of the old pod that did worst.
	Pod    string  `json:"pod,omitempty"`
	Old    Answers `json:"old,omitempty"`
	New    Answers `json:"new,omitempty"`
	Result Result  `json:"result"`
	Note   string  `json:"note,omitempty"`
	Span
}

// Answer is one way in which a pod has answered.
type Answer struct {
	// Status is 0 for no answer, and Silence then says "refused", "timed out" or "dropped".
	Status  int    `json:"status"`
	Silence string `json:"silence,omitempty"`
	// LacksText is set if the body did not have a check's text.
	LacksText bool `json:"lacksText,omitempty"`
	Count     int  `json:"count"`
}

// Answers has each way once.
type Answers []Answer

// With returns the answers and some more.
func (a Answers) With(more ...Answer) Answers {
	a = slices.Clone(a)
	for _, answer := range more {
		if i := slices.IndexFunc(a, func(b Answer) bool { return Answer{answer.Status, answer.Silence, answer.LacksText, b.Count} == b }); i >= 0 {
			a[i].Count += answer.Count
		} else {
			a = append(a, answer)
		}
	}
	return a
}

// Count counts the answers that pass the test.
func (a Answers) Count(test func(Answer) bool) (n int) {
	for _, answer := range lists.Filter(a, test) {
		n += answer.Count
	}
	return n
}

// Total counts the requests.
func (a Answers) Total() int { return a.Count(func(Answer) bool { return true }) }

// String is such as "500 (5 of 20) and 200 (15 of 20)", with the worst first.
func (a Answers) String() string {
	const none = 1000
	sorted := slices.SortedStableFunc(slices.Values(a), func(x, y Answer) int { return cmp.Or(y.Status, none) - cmp.Or(x.Status, none) })
	return strings.Join(lists.Map(sorted, func(answer Answer) string {
		share := fmt.Sprintf("%d of %d", answer.Count, a.Total())
		switch {
		case answer.Status == 0:
			return fmt.Sprintf("no answer (%s)", strings.TrimSpace(share+" "+answer.Silence))
		case answer.LacksText:
			return fmt.Sprintf("%d without the text (%s)", answer.Status, share)
		}
		return fmt.Sprintf("%d (%s)", answer.Status, share)
	}), " and ")
}

// Answered is such as "GET /cart: old 200 (20 of 20), new 500 (20 of 20)".
func (r Request) Answered() string {
	var parts []string
	if r.Expected != "" {
		parts = append(parts, "expected "+r.Expected)
	}
	if r.Old != nil {
		parts = append(parts, "old "+r.Old.String())
	}
	if r.New != nil {
		parts = append(parts, "new "+r.New.String())
	}
	if r.Path == "" {
		return "no request"
	}
	return strings.TrimSuffix("GET "+r.Path+": "+strings.Join(parts, ", "), ": ")
}

// Line is Answered with any host that users would know.
func (r Request) Line() string {
	if strings.Contains(r.Host, ".") {
		return r.Answered() + ", at " + r.Host
	}
	return r.Answered()
}

// Address says how a pod was addressed.
func (r Request) Address() string {
	switch {
	case r.Path == "":
		return ""
	case r.Host == "":
		return fmt.Sprintf("%s, port %d, through the API server's proxy", r.Scheme, r.Port)
	}
	return fmt.Sprintf("%s, port %d, Host %s", r.Scheme, r.Port, r.Host)
}

// Says gives the result. A request that was not judged has not passed, though the rollout may have gone on.
func (r Request) Says() string {
	switch {
	case r.Result != Skip:
		return string(r.Result)
	case r.Kind == Check:
		return "not checked"
	}
	return "not compared"
}

// foreseenRequests tells of each request in one line, however often it is sent.
func foreseenRequests(runs []Request) []string {
	what := func(r Request) string {
		if r.Path == "" {
			return fmt.Sprintf("%s is not compared, as %s", r.Resource, r.Note)
		}
		purpose := "to compare with the old pods"
		if r.Kind == Check {
			purpose = "expecting " + r.Expected
		}
		return fmt.Sprintf("GET %s to %s (%s), %s", r.Path, r.Resource, r.Address(), purpose)
	}
	return lists.Map(lists.Unique(runs, what), func(first Request) string {
		if first.Path == "" {
			return what(first)
		}
		same := lists.Filter(runs, func(r Request) bool { return what(r) == what(first) })
		return what(first) + ", at " + strings.Join(lists.Map(same, func(r Request) string { return r.Step }), ", ")
	})
}

// requestTally says what has come of the requests of a kind, such as "; 2 comparisons passed, 1 gave a warning".
func requestTally(requests []Request, kind RequestKind) string {
	var parts []string
	words := map[Result]string{Pass: "passed", Warned: "gave a warning", Skip: "could not be made"}
	for _, result := range []Result{Pass, Warned, Skip} {
		switch n := len(lists.Filter(requests, func(r Request) bool { return r.Kind == kind && r.Result == result && r.Path != "" })); {
		case n > 0 && parts == nil:
			parts = append(parts, "; "+Count(n, string(kind))+" "+words[result])
		case n > 0:
			parts = append(parts, fmt.Sprint(n, " ", words[result]))
		}
	}
	return strings.Join(parts, ", ")
}

// NewErrors has lines that look like errors, of kinds that a workload's new pods log and its old ones do not. They are not judged.
type NewErrors struct {
	Resource string   `json:"resource"`
	Lines    []string `json:"lines"`
}

func (e NewErrors) title() string {
	return fmt.Sprintf("Errors that only the new pods of %s log (not judged)", e.Resource)
}
