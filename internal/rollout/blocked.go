package rollout

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/cluster"
	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

// Obstacle is what is known of why a new pod does not get ready, where an old pod may be the reason.
type Obstacle int

// The obstacles.
const (
	none        Obstacle = iota // nothing is known yet, and the pod is given more time
	Unexplained                 // the pod runs or crashes, and its log does not point to other pods
	Contention                  // its log speaks of a lock, a port or peers; or to the last, other pods have kept it off the nodes
	NoRoom                      // other pods fill the nodes or the quota, and no node is coming
)

func (o Obstacle) String() string {
	return [...]string{Unexplained: "did not get ready", Contention: "seemed to wait for other pods", NoRoom: "had no room"}[o]
}

// Yield gives up something that Helm would not have kept, so that a new pod may get past an
// obstacle. It reports whether there was anything left to give up.
type Yield func(context.Context, Obstacle) (bool, error)

// OrYielding returns the goal, with one more thing to give up once its own have not helped.
func (g Goal) OrYielding(next Yield) Goal {
	first := g.Yield
	g.Yield = func(ctx context.Context, o Obstacle) (bool, error) {
		if first != nil {
			if yielded, err := first(ctx, o); yielded || err != nil {
				return yielded, err
			}
		}
		return next(ctx, o)
	}
	return g
}

// How long a trouble must have lasted before a wait that is not over yet looks into it.
const (
	// roomPatience is for pods that are stopping, and for a node autoscaler, which looks every 10 s.
	roomPatience = 15 * time.Second
	// startPatience is for a program that takes a lock, or finds its peers, as it starts.
	startPatience = 30 * time.Second
)

// obstacles follows the goals of one wait, and has them yield to their pods' obstacles.
type obstacles struct {
	cluster *cluster.Client
	// since has, for each goal in trouble, when that trouble began or was last looked into.
	since map[manifest.Key]time.Time
}

// clear has at most one goal yield, and reports whether one did. If the wait is about to fail,
// there is no more patience with any trouble.
func (o obstacles) clear(ctx context.Context, goals []Goal, verdicts []readiness.Verdict, failing bool, now time.Time) (bool, error) {
	for i, goal := range goals {
		v, patience := verdicts[i], startPatience
		crowded := errtext.NoRoom(v.Reason)
		if crowded {
			patience = roomPatience
		}
		// With no container to name, the pod has not run, as when its image is missing.
		mayBeBlocked := (crowded || v.Container != "") && (v.State == readiness.Progressing || v.Mendable)
		if goal.Yield == nil || !mayBeBlocked {
			delete(o.since, goal.Key)
			continue
		}
		o.since[goal.Key] = cmp.Or(o.since[goal.Key], now)
		if !failing && now.Sub(o.since[goal.Key]) < patience {
			continue
		}
		o.since[goal.Key] = now
		if obstacle := o.find(ctx, goal.Key.Namespace, v, failing); obstacle != none {
			if yielded, err := goal.Yield(ctx, obstacle); yielded || err != nil {
				return yielded, err
			}
		}
	}
	return false, nil
}

func (o obstacles) find(ctx context.Context, namespace string, v readiness.Verdict, failing bool) Obstacle {
	const lastLines = 5
	key := manifest.NewKey(manifest.Pod, namespace, v.Pod)
	s, _ := o.cluster.Look(ctx, key) // the check has had any error of this watch already
	pod, exists := s.Object.(*corev1.Pod)
	switch crowded := errtext.NoRoom(v.Reason); {
	case crowded && failing && errtext.KeptOut(v.Reason):
		return Contention
	case crowded && !failing && exists && o.cluster.NodeOrdered(ctx, pod):
		return none
	case crowded:
		return NoRoom
	case !exists || !failing && readiness.Restarts(pod) > 0:
		return none // the log may be from before the last yield, and the next crash will tell
	case errtext.WaitsForOtherPods(o.cluster.Log(ctx, key, v.Container, lastLines)):
		return Contention
	case failing:
		return Unexplained
	}
	return none
}
