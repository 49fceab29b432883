package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

const (
	web        = "examples/web"
	webService = "r-web"

	bad20, bad60                   = "bad release, 20 replicas", "bad release, 60 replicas"
	good20, surged20               = "good release, 20 replicas", "good release, with --surge"
	configMaps2000                 = "upgrade of 2,000 ConfigMaps"
	comparing                      = "comparing with old pods"
	unchanged100, unchanged1000    = "unchanged, 100 resources", "unchanged, 1,000 resources"
	twoBranches, waitingAndHolding = "two branches of layers", "waiting and soaking"
)

// work is one thing that the contenders are asked to do.
type work struct {
	name       string
	contenders []contender
	// prepare comes before each run, and is not timed.
	prepare func(ctx context.Context, l *lane) error
	measure func(ctx context.Context, l *lane) (sample, error)
}

// everyWork has the work with the most pods last: the nodes stay busy for a while after those have gone.
func everyWork() []work {
	return []work{
		goodRelease(good20), goodRelease(surged20, "--steps=preview", "--surge=100%"),
		badRelease(bad20, 20, ours, helm), comparisonCost(), branches(), waiting(), configMaps(),
		badRelease(bad60, 60, ours), unchanged(unchanged100, 100), unchanged(unchanged1000, 1000),
	}
}

// upgrade is how the lane's contender installs or upgrades the release, and waits for it.
func (l *lane) upgrade(chart string, flags ...string) command {
	if l.who == helm {
		return command{args: slices.Concat([]string{"upgrade", "r", chart, "--install", "--wait", "--timeout", patience.String()}, flags)}
	}
	return command{args: slices.Concat([]string{"deploy", "r", chart}, flags)}
}

// uninstall also keeps one contender's pods from slowing the other contender's run.
func uninstall(ctx context.Context, l *lane) error {
	_, _, err := l.timed(ctx, 0, "", command{args: []string{"uninstall", "r", "--ignore-not-found"}})
	return err
}

// install begins a new release at v1. Helm's wait gets slower with each old ReplicaSet that there is.
func install(chart string, pods int, flags ...string) func(context.Context, *lane) error {
	return func(ctx context.Context, l *lane) error {
		if err := uninstall(ctx, l); err != nil {
			return err
		}
		_, _, err := l.timed(ctx, pods, "v1", l.upgrade(chart, flags...))
		return err
	}
}

// timed runs commands, and waits until the cluster has so many pods of the version and no other.
func (l *lane) timed(ctx context.Context, pods int, version string, commands ...command) (sample, timeline, error) {
	start := time.Now()
	peak, err := l.run(ctx, commands...)
	took := time.Since(start)
	if err == nil {
		err = until(ctx, "the pods have settled", func() bool { return l.witness.has(pods, version) })
	}
	seen := l.witness.since(start)
	return sample{totalTime: took.Seconds(), apiRequests: float64(len(seen.requests)), peakMemory: float64(peak) / 1e6}, seen, err
}

// underTraffic is timed while users ask the Service of examples/web.
func (l *lane) underTraffic(ctx context.Context, pods int, version string, commands ...command) (sample, timeline, error) {
	api := l.client.CoreV1().Pods(l.namespace)
	answers, err := testcluster.SendTraffic(ctx, api, webService, patience)
	if err != nil {
		return nil, timeline{}, err
	}
	s, seen, err := l.timed(ctx, pods, version, commands...)
	good, failed, errAnswers := answers()
	if good == 0 && err == nil {
		err = errors.New("no request was answered")
	}
	s[failedRequests] = float64(failed)
	return s, seen, errors.Join(err, errAnswers, api.Delete(ctx, testcluster.TrafficPod, metav1.DeleteOptions{}))
}

func fleetOf(replicas int) string {
	return fmt.Sprintf("--set=replicas=%d,strategy.rollingUpdate.maxSurge=2,strategy.rollingUpdate.maxUnavailable=0", replicas)
}

// badRelease is one whose pods get ready and answer 404.
func badRelease(name string, replicas int, contenders ...contender) work {
	measure := func(ctx context.Context, l *lane) (sample, error) {
		commands := []command{l.upgrade(web, fleetOf(replicas), "--set=version=v2,fault=wrong-answer")}
		if l.who == helm {
			commands = append(commands, command{args: []string{"test", "r"}, exit: 1}, command{args: []string{"rollback", "r", "--wait", "--timeout", patience.String()}})
		} else {
			commands[0].exit = 1
		}
		s, seen, err := l.underTraffic(ctx, replicas, "v1", commands...)
		if err != nil {
			return nil, err
		}
		s[badPods], s[oldRestarted], s[untilRestored] = float64(len(seen.made("v2"))), float64(seen.restarted()), seen.restored("v2").Seconds()
		return s, uninstall(ctx, l)
	}
	return work{name, contenders, install(web, replicas, fleetOf(replicas)), measure}
}

// goodRelease gives the flags to progressive-helm alone.
func goodRelease(name string, flags ...string) work {
	const replicas = 20
	measure := func(ctx context.Context, l *lane) (sample, error) {
		commands := []command{l.upgrade(web, fleetOf(replicas), "--set=version=v2")}
		if l.who == helm {
			commands = append(commands, command{args: []string{"test", "r"}, mayFail: true}) // it may meet an old pod
		} else {
			commands[0].args = append(commands[0].args, flags...)
		}
		s, seen, err := l.underTraffic(ctx, replicas, "v2", commands...)
		if err != nil {
			return nil, err
		}
		s[untilAllNew] = seen.rolledOut("v2").Seconds()
		return s, uninstall(ctx, l)
	}
	return work{name, []contender{ours, helm}, install(web, replicas, fleetOf(replicas)), measure}
}

// comparisonCost makes an upgrade in one step with the comparison, and one without.
func comparisonCost() work {
	const pods = 4
	flags := []string{"--no-tests", "--steps=1", fleetOf(pods)}
	return work{comparing, []contender{ours}, install(web, pods, flags...), func(ctx context.Context, l *lane) (sample, error) {
		var took [2]time.Duration
		for i, version := range []string{"v2", "v3"} {
			_, seen, err := l.underTraffic(ctx, pods, version, l.upgrade(web, append(flags, "--set=version="+version, fmt.Sprint("--no-compare=", i == 1))...))
			if err != nil {
				return nil, err
			}
			took[i] = seen.aroundFirstPod(version)
		}
		return sample{addedToStep: (took[0] - took[1]).Seconds()}, nil
	}}
}

func unchanged(name string, resources int) work {
	const chart = "e2e/bench/charts/many"
	apps := resources / 10
	size := fmt.Sprint("--set=apps=", apps)
	once := func(ctx context.Context, l *lane) error {
		if l.witness.has(apps, "v1") {
			return nil
		}
		return install(chart, apps, size)(ctx, l)
	}
	return work{name, []contender{ours, helm}, once, func(ctx context.Context, l *lane) (sample, error) {
		s, _, err := l.timed(ctx, apps, "v1", l.upgrade(chart, size))
		return s, err
	}}
}

// configMaps changes every object of the release in each run.
func configMaps() work {
	const chart = "e2e/bench/charts/configmaps"
	upgrades := map[contender]int{}
	upgrade := func(ctx context.Context, l *lane) (sample, error) {
		upgrades[l.who]++
		s, _, err := l.timed(ctx, 0, "", l.upgrade(chart, fmt.Sprint("--set=version=v", upgrades[l.who])))
		return s, err
	}
	once := func(ctx context.Context, l *lane) (err error) {
		if upgrades[l.who] == 0 {
			_, err = upgrade(ctx, l)
		}
		return err
	}
	return work{configMaps2000, []contender{ours, helm}, once, upgrade}
}

// branches is a first install. Helm takes no part, as it keeps no order.
func branches() work {
	const chart, pods = "e2e/bench/charts/branches", 4
	return work{twoBranches, []contender{ours}, uninstall, func(ctx context.Context, l *lane) (sample, error) {
		s, seen, err := l.timed(ctx, pods, "v1", l.upgrade(chart))
		s[criticalPath] = seen.criticalPath("v1").Seconds()
		return s, err
	}}
}

// waiting has a pod that is slow to start, and then soaks it. What each of the two begins
// and ends with falls in the margins.
func waiting() work {
	const pods, each, margin = 2, 20 * time.Second, 2 * time.Second
	flags := []string{"--no-tests", fmt.Sprint("--steps=1,", each), fleetOf(pods)}
	return work{waitingAndHolding, []contender{ours}, install(web, pods, flags...), func(ctx context.Context, l *lane) (sample, error) {
		slow := fmt.Sprintf("--set=startupSeconds=%g,version=v2", each.Seconds())
		s, seen, err := l.timed(ctx, pods, "v2", l.upgrade(web, append(flags, slow)...))
		if err != nil {
			return nil, err
		}
		first := seen.made("v2")[0]
		s[pollsWaiting] = float64(seen.polls(first.made.Add(margin), first.ready.Add(-margin)))
		s[pollsHolding] = float64(seen.polls(first.ready.Add(margin), first.ready.Add(each-margin)))
		return s, nil
	}}
}
