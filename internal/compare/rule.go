// Package compare sends GETs to a new pod, and holds its answers against those of old pods, or against a check.
package compare

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// A series sends a request in rounds: once to each pod, at the same time. It has fewRounds, which
// miss one error in four 3 times in 1,000, and up to mostRounds while the verdict is in doubt. One that
// follows a failed series has roundsToClear. Slow pods get as many as fit in the times, of which
// the longer allows for the ten timeouts that make a verdict.
const (
	fewRounds, shortTime = 20, 10 * time.Second
	mostRounds, longTime = 200, 90 * time.Second
	roundsToClear        = 60
)

// A pod fails clearly more often than another if it does so at worseBy times the rate, and chance
// would make such a difference less often than oneSeries. A release fails only on two such series.
const (
	worseBy   = 1.5
	oneSeries = 1e-3
	twoSeries = oneSeries * oneSeries
)

// tally is what the pods have answered to one request.
type tally struct {
	new report.Answers
	// old has an entry for each old pod.
	old []report.Answers
}

// with adds a round. An old pod that has taken another's place goes on with that one's answers.
func (t tally) with(round tally) tally {
	sum := tally{new: t.new.With(round.new...), old: make([]report.Answers, max(len(t.old), len(round.old)))}
	copy(sum.old, t.old)
	for i, answers := range round.old {
		sum.old[i] = sum.old[i].With(answers...)
	}
	return sum
}

func (t tally) oldGave(status int) bool {
	return slices.ContainsFunc(slices.Concat(t.old...), func(a report.Answer) bool { return a.Status == status })
}

// verdict is the rule's word on a tally.
type verdict struct {
	// result is Pass, Warned, Fail, or Skip if nothing can be said.
	result report.Result
	note   string
	// inDoubt is set if more rounds may make the verdict a failure.
	inDoubt bool
	// old has the answers of the old pod that did worst.
	old report.Answers
}

// over reports whether a series has had enough rounds.
func (v verdict) over(rounds int, took time.Duration, afterFailure bool) bool {
	switch {
	case v.inDoubt:
		return rounds >= mostRounds || took >= longTime
	case afterFailure && v.result != report.Fail:
		return rounds >= roundsToClear || took >= shortTime
	}
	return rounds >= fewRounds || took >= shortTime
}

func judge(r plan.Request, t tally, chance float64) verdict {
	if r.Baseline != nil {
		t.old = []report.Answers{r.Baseline}
	}
	if r.Check != nil {
		if t.new.Count(breaks(r.Check)) > 0 {
			return verdict{result: report.Fail}
		}
		return verdict{result: report.Pass}
	}
	usual, why := specification(t.old)
	if why != "" {
		return verdict{result: report.Skip, note: why}
	}
	wrong := func(a report.Answer) bool {
		return isError(a) || r.Promised && a.Status == http.StatusNotFound && usual != http.StatusNotFound
	}
	v := verdict{result: report.Pass, old: slices.MaxFunc(t.old, func(a, b report.Answers) int { return cmp.Compare(share(a, wrong), share(b, wrong)) })}
	switch {
	case clearlyWorse(t.new, v.old, wrong, chance):
		v.result = report.Fail
	case share(t.new, wrong) > share(v.old, wrong):
		v.result, v.inDoubt, v.note = report.Warned, true, "the new pod failed more often than the old ones, but not clearly so"
	case len(t.new) > 1 && slices.ContainsFunc(t.new, func(a report.Answer) bool { return !t.oldGave(a.Status) }):
		// A pod that gives odd statuses now and then may have 5xx among them.
		v.result, v.inDoubt, v.note = report.Warned, true, "the new pod sometimes gives another status"
	case usualStatus(t.new) != usual:
		v.result, v.note = report.Warned, "the status has changed"
	}
	return v
}

func breaks(c *plan.Check) func(report.Answer) bool {
	return func(a report.Answer) bool { return !c.Accepts(a.Status) || a.LacksText }
}

const noOldPod = "no old pod is ready"

// specification returns the status that the old pods agree on, or why there is none.
func specification(old []report.Answers) (usual int, why string) {
	if len(old) == 0 {
		return 0, noOldPod
	}
	usual = usualStatus(old[0])
	for _, other := range old[1:] {
		if usualStatus(other) != usual || clearlyWorse(other, old[0], isError, oneSeries) || clearlyWorse(old[0], other, isError, oneSeries) {
			return 0, fmt.Sprintf("the old pods disagree: one gives %s, and another %s", old[0], other)
		}
	}
	if usual == 0 {
		return 0, fmt.Sprintf("the old pods give %s", old[0])
	}
	return usual, ""
}

// mayBeStarting reports whether a pod's answers are those of a program that is not up yet, and nothing says that it is.
// With no probe, or one that only connects, a pod is ready long before a slow program answers.
func mayBeStarting(pod *corev1.Pod, answers report.Answers) bool {
	up := func(a report.Answer) bool {
		return a.Status != 0 && a.Status != http.StatusBadGateway && a.Status != http.StatusServiceUnavailable
	}
	probed := func(c corev1.Container) bool { return c.ReadinessProbe != nil && c.ReadinessProbe.TCPSocket == nil }
	return answers.Count(up) == 0 && readiness.Restarts(pod) == 0 && !slices.ContainsFunc(pod.Spec.Containers, probed)
}

func isError(a report.Answer) bool {
	return a.Status == 0 || a.Status >= http.StatusInternalServerError
}

// usualStatus returns the commonest that is no error, or 0. Being turned away for asking too often counts only if nothing else has come.
func usualStatus(answers report.Answers) int {
	weight := func(a report.Answer) int {
		if a.Status == http.StatusTooManyRequests {
			return 0
		}
		return a.Count
	}
	good := lists.Filter(answers, func(a report.Answer) bool { return !isError(a) })
	if good == nil {
		return 0
	}
	return slices.MaxFunc(good, func(a, b report.Answer) int { return weight(a) - weight(b) }).Status
}

func share(answers report.Answers, wrong func(report.Answer) bool) float64 {
	return float64(answers.Count(wrong)) / float64(answers.Total())
}

func clearlyWorse(a, b report.Answers, wrong func(report.Answer) bool, chance float64) bool {
	return share(a, wrong) >= worseBy*share(b, wrong) && fisher(a.Count(wrong), a.Total(), b.Count(wrong), b.Total()) <= chance
}

// fisher is Fisher's exact test, one-sided: the chance that so many of two pods' errors, or more, fall on the first pod if the two are alike.
func fisher(errors, requests, otherErrors, otherRequests int) (chance float64) {
	all := errors + otherErrors
	for k := errors; k <= min(all, requests); k++ {
		chance += math.Exp(logChoose(requests, k) + logChoose(otherRequests, all-k) - logChoose(requests+otherRequests, all))
	}
	return chance
}

func logChoose(n, k int) float64 {
	logFactorial := func(n int) float64 {
		log, _ := math.Lgamma(float64(n + 1))
		return log
	}
	return logFactorial(n) - logFactorial(k) - logFactorial(n-k)
}
