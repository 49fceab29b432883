// The benchmark runs progressive-helm and stock Helm 4 in turn on one cluster, and judges both by
// what the cluster shows. `make bench` runs it, and docs/benchmark.md has its method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"k8s.io/client-go/kubernetes"

	"github.com/progressive-helm/progressive-helm/e2e/testcluster"
)

type options struct {
	runs int
	only *regexp.Regexp
	// program and helm are the paths of the contenders.
	program, helm string
	chart         string
	qps           float64
	verbose       bool
}

func main() {
	o := options{only: regexp.MustCompile("")}
	flag.IntVar(&o.runs, "runs", 3, "how often each contender does each piece of work")
	flag.TextVar(o.only, "only", regexp.MustCompile(""), "do only the work whose name matches this `regexp`")
	flag.StringVar(&o.program, "program", "bin/progressive-helm", "the `path` of progressive-helm")
	flag.StringVar(&o.helm, "helm", "helm", "the `path` of Helm 4")
	flag.StringVar(&o.chart, "chart", "", "also draw the results in this SVG `file`")
	flag.Float64Var(&o.qps, "qps", 0, "the `number` of requests a second that each contender may make; 0 leaves its default")
	flag.BoolVar(&o.verbose, "v", false, "show what the contenders print")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	chosen, err := o.choose()
	if err != nil {
		return err
	}
	cluster, err := testcluster.Find()
	if err != nil {
		return err
	}
	b := &bench{options: o, config: cluster.Config, client: kubernetes.NewForConfigOrDie(cluster.Config)}
	version, err := b.client.Discovery().ServerVersion()
	if err != nil {
		return err
	}

	fmt.Printf("On kind, with Kubernetes %s. Each figure is the median of %d, with the least and the greatest.\n", version, o.runs)
	all := results{}
	for _, w := range chosen {
		if all[w.name], err = b.compare(ctx, w); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		fmt.Print("\n", all[w.name].table(w.name))
	}
	table, missed := all.judge()
	fmt.Print("\n", table)
	if o.chart != "" {
		err = os.WriteFile(o.chart, []byte(all.draw()), 0o644)
	}
	if missed > 0 {
		err = errors.Join(err, fmt.Errorf("targets missed: %d", missed))
	}
	return err
}

func (o options) choose() (chosen []work, err error) {
	if o.runs < 1 {
		return nil, fmt.Errorf("-runs is %d; give 1 or more", o.runs)
	}
	var names []string
	for _, w := range everyWork() {
		if names = append(names, w.name); o.only.MatchString(w.name) {
			chosen = append(chosen, w)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-only matches none of %q", names)
	}
	return chosen, nil
}
