//go:build e2e

package e2e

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
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// victim is a run that is killed at each of its writes in turn.
type victim struct {
	name string
	// installed holds the versions that are deployed before it, and to is the one that it is for.
	installed []string
	to        string
	args      []string
	exit      int
	// paused is set if it begins at a pause of the upgrade to v2.
	paused bool
}

var victims = []victim{
	{"install", nil, "v1", []string{"deploy", "r", chaos}, 0, false},
	{"upgrade", []string{"v1"}, "v2", []string{"deploy", "r", chaos, good, "--steps=preview,1,50%"}, 0, false},
	{"failed upgrade", []string{"v1"}, "v2", []string{"deploy", "r", chaos, good, "--steps=50%", "--set=verdict=fail"}, 1, false},
	{"rollback", []string{"v1", "v2"}, "v1", []string{"rollback", "r"}, 0, false},
	{"pause", []string{"v1"}, "v2", []string{"deploy", "r", chaos, good, pausing, "--no-tests", "--no-hooks"}, 0, false},
	{"promote", []string{"v1"}, "v2", []string{"promote", "r"}, 0, true},
	{"abort of a pause", []string{"v1"}, "v2", []string{"abort", "r"}, 0, true},
}

// run kills the victim once its nth write has landed, and before it has the answer. It
// returns the writes that landed: fewer than n if it came to its end.
func (v victim) run(w *world, n int) (landed []apiWrite) {
	if v.paused {
		w.deploy(0, chaos, good, pausing, "--no-tests")
	}
	var mu sync.Mutex
	var p *process
	way := w.through(func(rw http.ResponseWriter, r *http.Request, cluster http.Handler) {
		if renews := ofLock(r) && r.Method == http.MethodPatch; !writes(r) || renews {
			cluster.ServeHTTP(rw, r)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if len(landed) == n {
			return
		}
		_, object, _ := strings.Cut(r.URL.Path, w.namespace+"/")
		landed = append(landed, apiWrite{r.Method, object, []byte(bodyOf(r))})
		if len(landed) < n {
			cluster.ServeHTTP(rw, r)
			return
		}
		land(r, cluster)
		_ = p.Process.Kill() // its exit code tells
	})
	mu.Lock()
	p = w.start(program, append(v.args, way)...)
	mu.Unlock()
	exit := p.wait()
	mu.Lock()
	defer mu.Unlock()
	if len(landed) == n {
		w.Equal(-1, exit, "it was killed")
	} else {
		w.Equal(v.exit, exit)
	}
	return landed
}

// With CHAOS=all each run is killed at every write, and cleared in each way. Otherwise
// CHAOS is the seed of a sample.
func TestKilledAtAnyWrite(t *testing.T) {
	t.Parallel()
	charts := map[string]map[string]string{}
	for _, version := range []string{"v1", "v2", "v3"} {
		charts[version] = asHelmHasIt(t, version)
	}
	for number, v := range victims {
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			var all []apiWrite
			t.Run("spared", func(t *testing.T) {
				all = v.run(anotherStage(t, v.installed...), math.MaxInt)
				requireGoldenWrites(t, v.name, all)
			})
			require.NotEmpty(t, all)
			var kills atomic.Int32
			t.Cleanup(func() { t.Logf("%s: %d writes, %d kills", v.name, len(all), kills.Load()) })
			for _, point := range pickPoints(t, len(all), v.cures(), uint64(number)) {
				t.Run(fmt.Sprintf("%d then %s", point.write, point.cure), func(t *testing.T) {
					w := staged(t, v.installed...)
					budget := w.keepsBudget()
					if landed := v.run(w, point.write); len(landed) == point.write {
						t.Log("killed at", landed[point.write-1])
						kills.Add(1)
					}
					v.cure(w, point.cure, charts)
					if v.installed != nil {
						budget()
					}
				})
			}
		})
	}
}

type killPoint struct {
	write int
	cure  string
}

func pickPoints(t *testing.T, writes int, cures []string, stream uint64) []killPoint {
	var points []killPoint
	for n := range writes {
		for _, cure := range cures {
			points = append(points, killPoint{n + 1, cure})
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

func (v victim) cures() []string {
	if v.paused || slices.Contains(v.args, pausing) {
		return []string{"abort", "deploy", "promote"}
	}
	return []string{"abort", "deploy"}
}

// cure clears up after the victim, and checks that just what Helm makes of the chart is there.
func (v victim) cure(w *world, how string, charts map[string]map[string]string) {
	if how == "promote" {
		// Either the pause is whole and goes through, or there is none and `abort` has the rest.
		status := w.start(program, "status", "r")
		status.wait()
		p := w.start(program, append([]string{"promote", "r", "--pause=1"}, w.standing...)...)
		w.Contains([]int{0, 2}, p.wait())
		w.Equal(strings.Contains(status.stdout.String(), "r is paused"), strings.Contains(p.stdout.String(), "Deployed r as revision 2"))
	}
	version := "v3"
	if how == "deploy" {
		w.deploy(0, chaos, "--set=version=v3", "--steps=1", "--supersede")
	} else {
		// A revision that was stored as deployed stays.
		got := w.start(helm3, "status", "r")
		stored := got.wait() == 0 && strings.Contains(got.stdout.String(), fmt.Sprintf("STATUS: deployed\nREVISION: %d\n", len(v.installed)+1))
		w.abort(0, w.standing...)
		if version = v.to; !stored {
			version = append([]string{""}, v.installed...)[len(v.installed)]
		}
	}

	// Undoing deletes no claim, and a later revision does not know of it.
	mayStay := func(name, _ string) bool { return name == scratchClaim && v.to == "v1" && version != "v1" }
	untilDroppedClaimIsGone(w)
	has := w.charted()
	maps.DeleteFunc(has, mayStay)
	if version != "" {
		w.Equal(charts[version], has)
		w.isAt(version)
		return
	}
	w.Empty(has)
	w.Empty(w.objects(sideKinds...))
}

// scratchClaim is the claim that only v1 of the chaos chart has.
const scratchClaim = "PersistentVolumeClaim/scratch"

// untilDroppedClaimIsGone waits for the claim's finalizer, if the claim has been deleted.
func untilDroppedClaimIsGone(w *world) {
	w.until("the deleted claim has gone", func() bool {
		return !strings.Contains(w.charted()[scratchClaim], "deletionTimestamp")
	})
}
