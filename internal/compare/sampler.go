package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

const (
	// ColdStart is the least time between the starts of the two series that a pod must fail.
	ColdStart = 10 * time.Second
	// tryAgainAfter is the wait after a series that gave no verdict.
	tryAgainAfter = time.Second
	// surveyTries is how often an old pod is asked before its errors count as its usual answer.
	surveyTries = 3
)

// Pods are those that a series asks. New is nil if there is none.
type Pods struct {
	New *corev1.Pod
	Old []*corev1.Pod
}

// Sampler sends one workload's requests. It is safe for concurrent use if Look and Get are.
type Sampler struct {
	// Look returns the same new pod for as long as that pod exists.
	Look func(context.Context) (Pods, error)
	// Get is Client.Get.
	Get func(context.Context, *corev1.Pod, plan.Port, plan.Request) (report.Answer, error)
	// ColdStart is how long the new pod may need, and Timeout how long its program may take to come up, or a check go without a way in.
	ColdStart, Timeout time.Duration
	// Progress is told why a verdict is late.
	Progress *report.Progress

	// soaking is set if the new pod has passed a step, and so is known to have come up.
	soaking bool
}

// Survey returns for each request why the old pods cannot be its specification, or "".
func (s Sampler) Survey(ctx context.Context, requests []plan.Request) (reasons []string, _ error) {
	pods, err := s.Look(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range requests {
		old := make([]report.Answers, len(pods.Old))
		if !errors.Is(err, errNoWayIn) { // or each request would wait as long
			err = cluster.Each(ctx, pods.Old, func(i int, pod *corev1.Pod) (err error) {
				old[i], err = s.untilAnswered(ctx, pod, r)
				return err
			})
		}
		_, why := specification(old)
		if err != nil {
			why = err.Error()
		}
		reasons = append(reasons, why)
	}
	return reasons, context.Cause(ctx)
}

func (s Sampler) untilAnswered(ctx context.Context, old *corev1.Pod, r plan.Request) (answers report.Answers, _ error) {
	for start := time.Now(); usualStatus(answers) == 0 && answers.Total() < surveyTries && time.Since(start) < answerTime; {
		answer, err := s.Get(ctx, old, r.Old, r)
		if err != nil {
			return nil, err
		}
		answers = answers.With(answer)
	}
	return answers, nil
}

// Judge completes the entry of a request. The request fails only if one pod fails two series in a row, the second after its cold start,
// or fails one and is lost with no other to ask.
func (s Sampler) Judge(ctx context.Context, r plan.Request, entry *report.Request) error {
	start := time.Now()
	defer func() { entry.Span = report.Since(start) }()
	var failed report.Request // the last series that has failed
	for skips := 0; ; {
		began := time.Now()
		pod, err := s.series(ctx, r, entry, failed.Pod != "")
		if err != nil {
			return err
		}
		wait, inTime := tryAgainAfter, time.Since(start) < s.Timeout
		switch {
		case entry.Result == report.Fail && inTime && !s.soaking && mayBeStarting(pod, entry.New):
			wait = max(wait, min(time.Since(start), s.ColdStart))
			s.Progress.Waiting(fmt.Sprintf("%s: pod %s does not answer GET %s yet, and has no probe that would say when it is up", entry.Resource, entry.Pod, r.Path))
		case entry.Result == report.Fail && failed.Pod != "" && (entry.Pod == failed.Pod || !inTime):
			return nil
		case entry.Result == report.Fail:
			failed, wait = *entry, time.Until(began.Add(s.ColdStart))
			s.Progress.Info("%s: %s; asking again within %s, in case the pod is still warming up", entry.Resource, entry.Answered(), s.ColdStart)
		case entry.Result == report.Pass && failed.Pod != "":
			entry.Result, entry.Note = report.Warned, fmt.Sprintf("pod %s has recovered, after it gave %s", failed.Pod, failed.New)
			return nil
		case entry.Result != report.Skip:
			return nil
		case pod == nil && failed.Pod != "":
			*entry = failed // to go on would take the loss of a pod for its recovery
			return nil
		case r.Check == nil || pod == nil:
			if skips++; skips == 2 {
				return nil
			}
		case !inTime:
			entry.Result = report.Fail // the user's claim must hold, and nobody knows whether it does
			return nil
		default:
			s.Progress.Waiting(fmt.Sprintf("%s: GET %s cannot be sent yet: %s", entry.Resource, r.Path, entry.Note))
			wait = 5 * tryAgainAfter
		}
		if err := cluster.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// series puts its verdict in the entry, and returns the new pod that it has asked, or nil.
func (s Sampler) series(ctx context.Context, r plan.Request, entry *report.Request, afterFailure bool) (*corev1.Pod, error) {
	pods, err := s.Look(ctx)
	if err != nil {
		return nil, err
	}
	var t tally
	var v verdict
	for start, rounds := time.Now(), 0; rounds == 0 || !v.over(rounds, time.Since(start), afterFailure); rounds++ {
		round, err := s.round(ctx, r, pods)
		if err != nil {
			v = verdict{result: report.Skip, note: err.Error()}
			break
		}
		t = t.with(round)
		v = judge(r, t, oneSeries)
	}
	// A pod that is being drained is not at fault for its silence.
	if now, err := s.Look(ctx); v.result == report.Fail && err == nil && (now.New == nil || now.New.UID != pods.New.UID) {
		v = verdict{result: report.Skip, note: fmt.Sprintf("pod %s has gone", pods.New.Name)}
	}
	entry.Pod, entry.Old, entry.New, entry.Result, entry.Note = cmp.Or(pods.New, &corev1.Pod{}).Name, v.old, t.new, v.result, v.note
	return pods.New, context.Cause(ctx)
}

// Baseline adds to an old pod's answers, until they are enough to judge a new pod by once the old ones have gone.
func (s Sampler) Baseline(ctx context.Context, r plan.Request, answers report.Answers) report.Answers {
	pods, err := s.Look(ctx)
	for start := time.Now(); err == nil && pods.Old != nil && answers.Total() < mostRounds && time.Since(start) < shortTime; {
		var answer report.Answer
		if answer, err = s.Get(ctx, pods.Old[0], r.Old, r); err == nil {
			answers = answers.With(answer)
		}
	}
	return answers
}

// round sends the request once to each pod, at the same time. So each gets the same load, and a rate limit treats them alike.
func (s Sampler) round(ctx context.Context, r plan.Request, pods Pods) (tally, error) {
	asked := []*corev1.Pod{pods.New}
	switch {
	case pods.New == nil:
		return tally{}, errors.New("no new pod is ready")
	case r.Check != nil || r.Baseline != nil:
	case len(pods.Old) == 0:
		return tally{}, errors.New(noOldPod)
	default:
		asked = append(asked, pods.Old...)
	}
	answers := make([]report.Answers, len(asked))
	err := cluster.Each(ctx, asked, func(i int, pod *corev1.Pod) error {
		port := r.Old
		if i == 0 {
			port = r.New
		}
		answer, err := s.Get(ctx, pod, port, r)
		answers[i] = report.Answers{answer}
		return err
	})
	return tally{new: answers[0], old: answers[1:]}, err
}
