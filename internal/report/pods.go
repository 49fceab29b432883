package report

import "fmt"

// Pods says which pods some workloads have, such as "1 new pod and 3 old".
func Pods(workloads ...Workload) string { return describePods(workloads, "and") }

// onPods says on how many pods a release has failed, such as "on 1 new pod beside 3 old".
func onPods(workloads ...Workload) string {
	if sum := sumPods(workloads); sum.OldPods != nil && *sum.OldPods == 0 {
		return "on " + Count(sum.NewPods, "new pod") + routedShare(workloads)
	}
	return "on " + describePods(workloads, "beside")
}

func describePods(workloads []Workload, link string) string {
	sum := sumPods(workloads)
	text := Count(sum.NewPods, "new pod") + routedShare(workloads)
	if sum.OldPods == nil {
		return text
	}
	return fmt.Sprintf("%s %s %d old", text, link, *sum.OldPods)
}

// sumPods adds up the counts. The old pods are known only if those of every workload are.
func sumPods(workloads []Workload) Workload {
	sum := Workload{OldPods: new(0)}
	for _, w := range workloads {
		sum.NewPods, sum.Replicas = sum.NewPods+w.NewPods, sum.Replicas+w.Replicas
		sum.SurgedTo += max(w.SurgedTo, w.NewPods)
		if w.OldPods == nil || sum.OldPods == nil {
			sum.OldPods = nil
		} else {
			*sum.OldPods += *w.OldPods
		}
	}
	return sum
}
