package main

import (
	"fmt"
	"math"
)

// target is the most that something may come to.
type target struct {
	work, what  string
	value, most float64
}

// targets judges a ratio by its medians, and a count or a size by its worst run.
func (r results) targets() []target {
	median := func(work string, f figure) float64 { return r[work].spread(ours, f).median }
	worst := func(work string, f figure, most float64) target {
		return target{work, f.String() + ", in any run", r[work].spread(ours, f).greatest, most}
	}
	timeToHelms := func(work string, most float64) target {
		return target{work, totalTime.String() + ", to Helm's", median(work, totalTime) / r[work].spread(helm, totalTime).median, most}
	}
	growth := func(work, smaller string, f figure, most float64) target {
		return target{work, fmt.Sprintf("%s, to that of: %s", f, smaller), median(work, f) / median(smaller, f), most}
	}
	return []target{
		worst(bad20, failedRequests, 0),
		timeToHelms(bad20, 0.06),
		worst(bad60, badPods, 1),
		growth(bad60, bad20, totalTime, 1.2),
		timeToHelms(good20, 1),
		worst(surged20, failedRequests, 0),
		timeToHelms(surged20, 0.4),
		{comparing, addedToStep.String(), median(comparing, addedToStep), 1},
		{twoBranches, totalTime.String() + ", to the critical path", median(twoBranches, totalTime) / median(twoBranches, criticalPath), 1.25},
		timeToHelms(unchanged100, 1),
		timeToHelms(unchanged1000, 0.2),
		growth(unchanged1000, unchanged100, totalTime, 10),
		growth(unchanged1000, unchanged100, apiRequests, 10),
		growth(unchanged1000, unchanged100, peakMemory, 10),
		worst(unchanged1000, peakMemory, 200),
		timeToHelms(configMaps2000, 0.5),
		worst(waitingAndHolding, pollsWaiting, 0),
		worst(waitingAndHolding, pollsHolding, 0),
	}
}

// judge returns the targets in Markdown, and how many were missed. It leaves out those of work
// that was not done.
func (r results) judge() (table string, missed int) {
	rows := [][]string{{"work", "target", "at most", "measured", "met"}}
	for _, t := range r.targets() {
		if math.IsNaN(t.value) {
			continue
		}
		met := "yes"
		if t.value > t.most {
			met, missed = "**no**", missed+1
		}
		rows = append(rows, []string{t.work, t.what, fmt.Sprint(t.most), fmt.Sprintf("%.3g", t.value), met})
	}
	return markdown(rows), missed
}
