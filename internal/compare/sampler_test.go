package compare

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// program gives the status of a pod's nth request, from 1, at the pod's age.
type program func(n int, age time.Duration) int

// noWayIn is a program's status for a request that does not arrive.
const noWayIn = -1

func always(status int) program { return func(int, time.Duration) int { return status } }

// between gives a status in a span of seconds, and 200 outside.
func between(from, to float64, status int) program {
	return func(_ int, age time.Duration) int {
		return map[bool]int{true: status, false: 200}[age.Seconds() >= from && age.Seconds() < to]
	}
}

func oneIn(every int) program {
	return func(n int, _ time.Duration) int { return map[bool]int{true: 500, false: 200}[n%every == 0] }
}

func slow(takes time.Duration, status int) program {
	return func(int, time.Duration) int {
		time.Sleep(takes)
		return status
	}
}

// fleet is a new pod and two old ones. It counts each one's requests.
type fleet struct {
	Sampler

	mu    sync.Mutex
	asked map[string]int
}

func pod(name string) *corev1.Pod {
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(80)}}}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}, Spec: corev1.PodSpec{Containers: []corev1.Container{{ReadinessProbe: probe}}}}
}

func newFleet(fresh, old, other program) *fleet {
	f, start := &fleet{asked: map[string]int{}}, time.Now()
	programs := map[string]program{"new": fresh, "old": old, "other": other}
	f.Sampler = Sampler{ColdStart: ColdStart, Timeout: time.Minute, Progress: report.Silent().Progress}
	f.Look = func(context.Context) (Pods, error) {
		return Pods{pod("new"), []*corev1.Pod{pod("old"), pod("other")}}, nil
	}
	f.Get = func(_ context.Context, pod *corev1.Pod, _ plan.Port, _ plan.Request) (report.Answer, error) {
		f.mu.Lock()
		f.asked[pod.Name]++
		n := f.asked[pod.Name]
		f.mu.Unlock()
		status := programs[pod.Name](n, time.Since(start))
		if status == noWayIn {
			return report.Answer{}, errNoWayIn
		}
		return report.Answer{Status: status, Count: 1}, nil
	}
	return f
}

func TestWhatComesOfARequestAtAStep(t *testing.T) {
	good, check := always(200), plan.Request{Check: &plan.Check{}}
	for name, tc := range map[string]struct {
		request    plan.Request
		fresh, old program
		// want has the result, the new pod's requests, and the time taken.
		want string
	}{
		"a good pod":             {plan.Request{}, good, good, "passed 20 0s"},
		"a bad pod":              {plan.Request{}, always(500), good, "failed 40 10s"},
		"one error in four":      {plan.Request{}, oneIn(4), good, "failed 80 10s"},
		"as bad as the old pods": {plan.Request{}, oneIn(4), oneIn(4), "passed 20 0s"},
		"a rare error":           {plan.Request{}, func(n int, _ time.Duration) int { return map[bool]int{true: 500, false: 200}[n == 7] }, good, "warned 200 0s"},
		"a cold start":           {plan.Request{}, between(0, 9.9, 503), good, "warned 80 10s"},
		"a slow pod":             {plan.Request{}, slow(4*time.Second, 200), good, "passed 3 12s"},
		"a pod that hangs":       {plan.Request{}, slow(answerTime, 0), good, "failed 14 1m10s"},
		"one hang in four": {plan.Request{}, func(n int, age time.Duration) int {
			return []program{slow(answerTime, 0), good, good, good}[n%4](n, age)
		}, good, "failed 80 1m40s"},
		"a shared fault":           {plan.Request{}, always(500), always(500), "skipped 40 1s"},
		"no way in":                {plan.Request{}, always(noWayIn), good, "skipped 2 1s"},
		"no way in for a moment":   {plan.Request{}, between(0, 0.5, noWayIn), good, "passed 21 1s"},
		"a check ignores old pods": {check, always(500), always(500), "failed 40 10s"},
		"a check must always hold": {check, oneIn(19), good, "failed 40 10s"},
		"a check outlasts trouble": {check, between(0, 22, noWayIn), good, "passed 25 25s"},
		"an unsent check fails":    {check, always(noWayIn), good, "failed 13 1m0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, start := newFleet(tc.fresh, tc.old, tc.old), time.Now()
			var entry report.Request
			require.NoError(t, f.Judge(t.Context(), tc.request, &entry))
			assert.Equal(t, tc.want, fmt.Sprint(entry.Result, " ", f.asked["new"], " ", time.Since(start)), name)
			if !strings.HasPrefix(name, "no way in") {
				assert.Equal(t, map[bool]int{true: f.asked["new"]}[tc.request.Check == nil], f.asked["old"], "%s: each pod gets the same load", name)
			}
		})
	}
}

func TestAPodWithNoProbeGetsTheTimeoutToComeUp(t *testing.T) {
	for want, fresh := range map[string]program{
		"passed 36s":   between(0, 30, 0),
		"passed 46s":   between(0, 45, 503),
		"failed 1m16s": always(0),
		"failed 10s":   always(500),
	} {
		synctest.Test(t, func(t *testing.T) {
			f, start := newFleet(fresh, always(200), always(200)), time.Now()
			look := f.Look
			f.Look = func(ctx context.Context) (Pods, error) {
				pods, err := look(ctx)
				pods.New.Spec.Containers[0].ReadinessProbe = nil
				return pods, err
			}
			var entry report.Request
			require.NoError(t, f.Judge(t.Context(), plan.Request{}, &entry))
			assert.Equal(t, want, fmt.Sprint(entry.Result, " ", time.Since(start)))
		})
	}
}

func TestAPodThatIsLostIsBlamedOnlyForAWholeSeries(t *testing.T) {
	for lostAfter, want := range map[time.Duration]report.Result{time.Second: report.Skip, 5 * time.Second: report.Fail} {
		synctest.Test(t, func(t *testing.T) {
			f, start := newFleet(slow(100*time.Millisecond, 0), always(200), always(200)), time.Now()
			look := f.Look
			f.Look = func(ctx context.Context) (Pods, error) {
				pods, err := look(ctx)
				if time.Since(start) > lostAfter {
					pods.New = nil
				}
				return pods, err
			}
			var entry report.Request
			require.NoError(t, f.Judge(t.Context(), plan.Request{}, &entry))
			assert.Equal(t, want, entry.Result)
		})
	}
}

func TestTheSurvey(t *testing.T) {
	for want, old := range map[string][2]program{
		"":                               {always(404), func(n int, _ time.Duration) int { return []int{500, 0, 404}[(n-1)%3] }},
		"the old pods give 502 (3 of 3)": {always(502), always(502)},
		"there is no way in":             {always(200), always(noWayIn)},
		"the old pods disagree: one gives 200 (1 of 1), and another 503 (3 of 3)": {always(200), always(503)},
	} {
		f := newFleet(nil, old[0], old[1])
		reasons, err := f.Survey(t.Context(), make([]plan.Request, 2))
		require.NoError(t, err)
		assert.Equal(t, []string{want, want}, reasons)
		assert.Equal(t, want == errNoWayIn.Error(), f.asked["other"] == 1, "a way that is shut is tried once")
	}
}

func TestWhatComesOfARequestInASoak(t *testing.T) {
	good, check := always(200), plan.Request{Check: &plan.Check{}}
	for name, tc := range map[string]struct {
		request    plan.Request
		fresh, old program
		// want has the result, and when it came.
		want string
	}{
		"a good pod":             {plan.Request{}, good, good, "passed 10m0s"},
		"a pod that turns bad":   {plan.Request{}, between(60, 1e6, 500), good, "failed 1m10s"},
		"a bad moment":           {plan.Request{}, between(60, 65, 500), good, "warned 10m0s"},
		"a shared bad minute":    {plan.Request{}, between(60, 120, 500), between(60, 120, 500), "passed 10m0s"},
		"a rare, steady error":   {plan.Request{}, oneIn(22), good, "failed 10m0s"},
		"as bad as the old pods": {plan.Request{}, oneIn(4), oneIn(4), "passed 10m0s"},
		"an outage of the way":   {plan.Request{}, between(60, 300, noWayIn), good, "passed 10m0s"},
		"no way in":              {plan.Request{}, always(noWayIn), good, "skipped 10m0s"},
		"a check that breaks":    {check, between(60, 1e6, 404), good, "failed 1m10s"},
		"a check's bad moment":   {check, between(60, 65, 404), good, "warned 10m0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			const length = 10 * time.Minute
			f, start, over := newFleet(tc.fresh, tc.old, tc.old), time.Now(), make(chan struct{})
			defer time.AfterFunc(length+time.Millisecond, func() { close(over) }).Stop()
			entries := make([]report.Request, 1)
			require.NoError(t, f.Soak(t.Context(), []plan.Request{tc.request}, entries, over))
			assert.Equal(t, tc.want, fmt.Sprint(entries[0].Result, " ", time.Since(start).Truncate(time.Second)), name)
			assert.LessOrEqual(t, f.asked["new"], int(length/soakPace)+1+2*mostRounds*int(length/soakRest), "%s: the stated ceiling", name)
		})
	}
}

// erring draws the answer of a pod that gives one of some statuses at a rate, and else 200.
func erring(random *rand.Rand, rate float64, statuses ...int) func() report.Answers {
	return func() report.Answers {
		if random.Float64() < rate {
			return report.Answers{{Status: statuses[random.IntN(len(statuses))], Count: 1}}
		}
		return report.Answers{{Status: 200, Count: 1}}
	}
}

// fails reports whether a series ends in a failure. It is the loop of Sampler.series, without the goroutines
// that would make a million rounds slow.
func fails(afterFailure bool, fresh func() report.Answers, old ...func() report.Answers) bool {
	var t tally
	for rounds := 1; ; rounds++ {
		if t = t.with(tally{fresh(), lists.Map(old, func(draw func() report.Answers) report.Answers { return draw() })}); rounds < fewRounds {
			continue
		}
		if v := judge(plan.Request{}, t, oneSeries); v.over(rounds, 0, afterFailure) {
			return v.result == report.Fail
		}
	}
}

// A release needs two failed series, so a bound of 1 in 200 for one is a bound of 1 in 40,000 for a false alarm.
func TestPodsThatFailEquallyOftenRaiseNoAlarm(t *testing.T) {
	const seriesEach = 20
	var series int
	failed := map[bool]int{}
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), uint64(series)))
		pod := erring(random, 0.02+0.9*random.Float64(), []int{500, 0, 429}[:rapid.IntRange(1, 3).Draw(t, "kinds of error")]...)
		old := []func() report.Answers{pod, pod}[:rapid.IntRange(1, 2).Draw(t, "old pods")]
		for range seriesEach {
			series++
			for _, afterFailure := range []bool{false, true} {
				if fails(afterFailure, pod, old...) {
					failed[afterFailure]++
				}
			}
		}
	})
	assert.LessOrEqual(t, max(failed[false], failed[true]), series/200, "of %d series", series)
}

func TestAPodThatFailsNowAndThenIsCaught(t *testing.T) {
	const releases = 300
	random := rand.New(rand.NewPCG(1, 2))
	good := erring(random, 0)
	for name, bad := range map[string]func() report.Answers{
		"one 500 in four": erring(random, 0.25, 500),
		"as podinfo does, with a 500 in one of nine": erring(random, 1.0/3, 400, 409, 500),
	} {
		missed := 0
		for range releases {
			if !fails(false, bad, good, good) || !fails(true, bad, good, good) {
				missed++
			}
		}
		assert.LessOrEqual(t, missed, releases/100, name)
	}
}
