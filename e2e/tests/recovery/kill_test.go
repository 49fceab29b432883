//go:build e2e

package recovery

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/charts"
	"github.com/progressive-helm/progressive-helm/e2e/harness"
	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// scenario is a run that is killed at each of its writes in turn.
type scenario struct {
	name string
	// installed lists the versions that are deployed before the run, and to is the version that the run aims at.
	installed []string
	to        string
	args      []string
	exit      int
	// paused is set if the run begins at a pause of the upgrade to v2.
	paused bool
}

var scenarios = []scenario{
	{"install", nil, "v1", []string{"deploy", "r", charts.Chaos}, 0, false},
	{"upgrade", []string{"v1"}, "v2", []string{"deploy", "r", charts.Chaos, charts.GoodV2, "--steps=preview,1,50%"}, 0, false},
	{"failed upgrade", []string{"v1"}, "v2", []string{"deploy", "r", charts.Chaos, charts.GoodV2, "--steps=50%", "--set=verdict=fail"}, 1, false},
	{"rollback", []string{"v1", "v2"}, "v1", []string{"rollback", "r"}, 0, false},
	{"pause", []string{"v1"}, "v2", []string{"deploy", "r", charts.Chaos, charts.GoodV2, charts.PauseAtOnePod, "--no-tests", "--no-hooks"}, 0, false},
	{"promote", []string{"v1"}, "v2", []string{"promote", "r"}, 0, true},
	{"abort of a pause", []string{"v1"}, "v2", []string{"abort", "r"}, 0, true},
}

// pause pauses the upgrade to v2 in the layer of the database, and then has a web server start with the new settings.
func pause(e *harness.Env) {
	e.Deploy(0, charts.Chaos, charts.GoodV2, charts.PauseAtOnePod, "--no-tests")
	before := e.Pods("app=web")
	started := slices.MaxFunc(e.Pods(""), func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }).CreationTimestamp
	e.Until("a new pod can be told from the others by its time", func() bool { return time.Now().Unix() > started.Unix() })
	e.Evict(before[0].Name)
	e.Until("the pod has a successor", func() bool {
		pods := lists.Filter(e.Pods("app=web"), func(pod corev1.Pod) bool { return testcluster.Serving(&pod) && pod.UID != before[0].UID })
		successor, found := lists.Find(pods, func(pod corev1.Pod) bool { return pod.CreationTimestamp.After(started.Time) })
		return found && len(pods) == len(before) && markMisconfigured(e, successor)
	})
}

// misconfigured selects the pod that pause has made. No recovery may leave it.
const misconfigured = "misconfigured"

func markMisconfigured(e *harness.Env, pod corev1.Pod) bool {
	pod.Labels[misconfigured] = "true"
	_, err := harness.Client.CoreV1().Pods(e.Namespace).Update(e.Context(), &pod, metav1.UpdateOptions{})
	return err == nil
}

// run kills the scenario's run once its nth write has landed, and before the run has the answer.
// It returns the writes that landed: fewer than n if the run came to its end.
func (s scenario) run(e *harness.Env, n int) (landed []apiWrite) {
	if s.paused {
		pause(e)
	}
	exit := e.RunUntilWrite(func(r *http.Request) bool {
		_, object, _ := strings.Cut(r.URL.Path, e.Namespace+"/")
		landed = append(landed, apiWrite{r.Method, object, []byte(harness.BodyOf(r))})
		return len(landed) == n
	}, s.args...)
	if len(landed) == n {
		e.Equal(-1, exit, "it was killed")
	} else {
		e.Equal(s.exit, exit)
	}
	return landed
}

// With CHAOS=all each run is killed at every write, and recovered from in each way. Otherwise
// CHAOS is the seed of a sample.
func TestKilledAtAnyWrite(t *testing.T) {
	harness.Parallel(t)
	// helmObjects has the objects that stock Helm makes of each version.
	helmObjects := map[string]map[string]string{}
	for _, version := range []string{"v1", "v2", "v3"} {
		helmObjects[version] = objectsByHelm(t, version)
	}
	for number, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			harness.Parallel(t)
			var all []apiWrite
			t.Run("spared", func(t *testing.T) {
				harness.TakeSlot(t)
				all = s.run(harness.NewExtraChaosEnv(t, s.installed...), math.MaxInt)
				requireGoldenWrites(t, s.name, all)
			})
			require.NotEmpty(t, all)
			var kills atomic.Int32
			t.Cleanup(func() { t.Logf("%s: %d writes, %d kills", s.name, len(all), kills.Load()) })
			for _, point := range pickPoints(t, len(all), s.recoveries(), uint64(number)) {
				t.Run(fmt.Sprintf("%d then %s", point.write, point.recovery), func(t *testing.T) {
					e := harness.NewChaosEnv(t, s.installed...)
					budget := watchBudget(e)
					if landed := s.run(e, point.write); len(landed) == point.write {
						t.Log("killed at", landed[point.write-1])
						kills.Add(1)
					}
					s.recoverBy(e, point.recovery, helmObjects)
					if s.installed != nil {
						budget()
					}
				})
			}
		})
	}
}

type killPoint struct {
	write    int
	recovery string
}

func pickPoints(t *testing.T, writes int, recoveries []string, stream uint64) []killPoint {
	var points []killPoint
	for n := range writes {
		for _, recovery := range recoveries {
			points = append(points, killPoint{n + 1, recovery})
		}
	}
	if os.Getenv("CHAOS") == "all" {
		return points
	}
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("CHAOS"), "1"), 10, 64)
	require.NoError(t, err, "CHAOS is all, or a seed")
	rand.New(rand.NewPCG(seed, stream)).Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
	return points[:2]
}

func (s scenario) recoveries() []string {
	if s.paused || slices.Contains(s.args, charts.PauseAtOnePod) {
		return []string{"abort", "deploy", "promote"}
	}
	return []string{"abort", "deploy"}
}

// recoverBy runs a command after the kill, and checks that the objects are just those that Helm makes of the chart.
func (s scenario) recoverBy(e *harness.Env, how string, helmObjects map[string]map[string]string) {
	if how == "promote" {
		// Either the pause is whole and goes through, or there is none and `abort` has the rest.
		status := e.StartCommand(harness.Program, "status", "r")
		status.WaitForExit()
		p := e.StartCommand(harness.Program, append([]string{"promote", "r", "--pause=1"}, e.Flags...)...)
		e.Contains([]int{0, 2}, p.WaitForExit())
		e.Equal(strings.Contains(status.StdoutText.String(), "r is paused"), strings.Contains(p.StdoutText.String(), "Deployed r as revision 2"))
	}
	version := "v3"
	if how == "deploy" {
		e.Deploy(0, charts.Chaos, "--set=version=v3", "--steps=1", "--supersede")
	} else {
		// A revision that was stored as deployed stays.
		got := e.StartCommand(harness.Helm3, "status", "r")
		stored := got.WaitForExit() == 0 && strings.Contains(got.StdoutText.String(), fmt.Sprintf("STATUS: deployed\nREVISION: %d\n", len(s.installed)+1))
		e.Abort(0, e.Flags...)
		version = s.to
		if !stored {
			version = append([]string{""}, s.installed...)[len(s.installed)]
		}
	}

	// Undoing deletes no claim, and a later revision does not know of the claim.
	mayStay := func(name, _ string) bool { return name == scratchClaim && s.to == "v1" && version != "v1" }
	untilDroppedClaimIsGone(e)
	e.Empty(e.Pods(misconfigured))
	has := e.ChartObjects()
	maps.DeleteFunc(has, mayStay)
	if version != "" {
		e.Equal(helmObjects[version], has)
		e.RequireChaosAt(version)
		return
	}
	e.Empty(has)
	e.Empty(e.Objects(harness.SideKinds...))
}
