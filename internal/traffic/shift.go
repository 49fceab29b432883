package traffic

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/internal/report"
	"github.com/progressive-helm/progressive-helm/internal/rollout"
)

// Standing is how far a split has got, which is all that another process needs to go on. A pause stores it: add
// fields, but never change one.
type Standing struct {
	Workload manifest.Key `json:"workload"`
	// Old and New are the template hashes that the copies select. New is "" until the controller has given the template one.
	Old string `json:"old"`
	New string `json:"new"`
	// Given is the share that the steps so far have given the new pods. Traffic has more while the old pods are down.
	Given int `json:"given"`
	report.Traffic
}

// Shift takes one workload's routes through its traffic steps. It is not safe for concurrent use.
type Shift struct {
	split   *split
	rollout *rollout.Rollout
	// revision is the Header's value, or "".
	revision string
	// standing is nil unless the routes are split.
	standing *Standing
	// target is the share of the step that is under way, and written what this run has last given the routes.
	target  int
	written *weighting
}

// Shift prepares the traffic steps of a workload that has some, and writes nothing.
func (r *Router) Shift(workload *rollout.Rollout, revision int) *Shift {
	s := &Shift{split: r.split(*workload.Split), rollout: workload}
	if workload.Split.Header {
		s.revision = strconv.Itoa(revision)
	}
	return s
}

// Standing returns nil unless the routes are split. So does that of a nil Shift, for a workload with no traffic step.
func (s *Shift) Standing() *Standing {
	if s == nil {
		return nil
	}
	return s.standing
}

// Resume takes up a split that was made before a pause. It writes nothing.
func (s *Shift) Resume(at Standing) { s.standing, s.target = &at, at.Given }

// Aim comes before a traffic step adds pods. At the first, it has the routes lead to the old pods alone.
func (s *Shift) Aim(ctx context.Context, percent int) error {
	s.target = percent
	if s.standing != nil || s.rollout.Written() {
		return nil
	}
	old, err := s.rollout.OldPods(ctx)
	if err != nil {
		return err
	}
	routes, err := s.split.routesWhere(ctx, func(route *unstructured.Unstructured) bool { return Leads(route, s.rollout.Workload) })
	var why string
	switch {
	case err != nil:
		return err
	case old == nil:
		why = "it has no ready old pod to send the other requests to"
	case len(lists.Unique(old, s.hashOf)) > 1:
		why = "an earlier rollout has left old pods of several templates, and a Service can select only one"
	case routes == nil:
		why = "its routes lead to it only from a later layer on"
	default:
		names := lists.Map(routes, func(route *unstructured.Unstructured) string { return manifest.KeyOf(route).String() })
		return s.begin(ctx, Standing{Workload: s.split.Workload, Old: s.hashOf(old[0]), Traffic: report.Traffic{Routes: names}})
	}
	s.split.Report.Announce("%s takes its traffic steps by pod count, as %s", s.split.Workload, why)
	return nil
}

func (s *Shift) begin(ctx context.Context, at Standing) error {
	if err := s.split.awaitAccepted(ctx); err != nil {
		return err
	}
	s.standing = &at
	if err := s.await(ctx); err != nil {
		return err
	}
	s.split.Report.Good("requests through %s go only to the old pods of %s", report.Some(at.Routes), at.Workload)
	return nil
}

// Give follows the tests of a traffic step. It gives the new pods the step's share, and waits until they get it.
func (s *Shift) Give(ctx context.Context) error {
	at := s.standing
	if at == nil {
		return nil
	}
	at.Given, at.Percent = s.target, max(s.target, at.Percent)
	if err := s.await(ctx); err != nil {
		return err
	}
	s.split.Report.Good("%d%% of the requests for %s through %s go to the new pods", s.written.percent, at.Workload, report.Some(at.Routes))
	if s.revision != "" && at.Curl == "" {
		at.Curl = s.split.curl(ctx, s.revision)
		s.split.Report.Info("to try the new pods: %s", at.Curl)
	}
	return nil
}

// End gives any split routes back, and waits until requests go to the chart's Services.
func (s *Shift) End(ctx context.Context) error {
	if s.standing == nil {
		return nil
	}
	s.standing = nil
	if err := s.split.giveBack(ctx); err != nil {
		return err
	}
	return s.split.removeCopies(ctx, s.split.settle)
}

// await waits until requests go where the standing says.
func (s *Shift) await(ctx context.Context) error {
	if err := s.split.Await(ctx, []rollout.Goal{s.Goal()}); err != nil {
		return err
	}
	return s.split.settle(ctx)
}

// Goal is that the split routes have the weights that suit the pods. A route never leads to a copy before that has its endpoints.
func (s *Shift) Goal() rollout.Goal { return rollout.Goal{Key: s.split.Routes[0], Check: s.check} }

func (s *Shift) check(ctx context.Context, _ readiness.Clock) (readiness.Verdict, []rollout.Write, error) {
	at := s.standing
	f, err := s.split.Cluster.Fleet(ctx, at.Workload)
	if err != nil {
		return readiness.Verdict{}, nil, err
	}
	if at.New == "" && s.rollout.Written() && f.Current() {
		at.New = f.Revision
	}
	serving := func(hash string) int {
		return readiness.Count(f.Pods(), func(pod *corev1.Pod) bool { return readiness.Serving(pod) && s.hashOf(pod) == hash })
	}
	oldReady, newReady := serving(at.Old), serving(at.New)
	v, writes, err := s.copied(ctx, oldPods, at.Old, oldReady)
	if v.State == readiness.Ready && at.New != "" {
		v, writes, err = s.copied(ctx, newPods, at.New, newReady)
	}
	if v.State != readiness.Ready {
		return v, writes, err
	}
	_, spare := s.rollout.Budget(f.Desired())
	want := weighting{percent: percentNow(at.Given, s.target, oldReady, newReady, f.Desired()-spare)}
	if newReady > 0 {
		want.revision = s.revision
	}
	if s.written == nil || *s.written != want {
		return readiness.Verdict{Reason: "its weights are being changed"}, []rollout.Write{rollout.Do(func(ctx context.Context) error { return s.write(ctx, want) })}, nil
	}
	return v, nil, nil
}

// percentNow returns the share that the new pods are to have. That is what the steps have given them, unless a side has no
// pod. And where a step has left fewer old pods than the chart needs, the share moves towards its target with the pods.
func percentNow(given, target, oldReady, newReady, needed int) int {
	switch {
	case newReady == 0:
		return 0
	case oldReady == 0:
		return whole
	case oldReady < needed:
		return max(given, min(target, whole*newReady/(oldReady+newReady)))
	}
	return given
}

func (s *Shift) write(ctx context.Context, want weighting) error {
	at := s.standing
	if want.percent > max(s.target, at.Given) {
		s.split.Report.Announce("the new pods of %s were sent all requests, as no old pod was ready", at.Workload)
	} else {
		at.Given = max(at.Given, want.percent)
	}
	at.Percent = max(at.Given, want.percent)
	if err := s.split.point(ctx, want); err != nil {
		return err
	}
	s.written = &want
	return nil
}

// copied is Ready once the copies for one side exist, and have endpoints if that side has ready pods.
func (s *Shift) copied(ctx context.Context, pods side, hash string, ready int) (readiness.Verdict, []rollout.Write, error) {
	for _, service := range s.rollout.SplitServices() {
		key := copyKey(plan.ServiceKey(service), pods)
		if made, err := s.split.service(ctx, key); err != nil {
			return readiness.Verdict{}, nil, err
		} else if made == nil {
			write := rollout.Do(func(ctx context.Context) error { return s.copy(ctx, service, pods, hash) })
			return readiness.Verdict{Reason: key.String() + " is being made"}, []rollout.Write{write}, nil
		}
	}
	if listed, err := s.split.endpoints(ctx, pods); ready > 0 && listed == 0 || err != nil {
		return readiness.Verdict{
			Reason: fmt.Sprintf("a Service for the %s pods of %s has no ready endpoint yet", pods, s.split.Workload),
			Remedy: "check that the chart's Services select those pods, and that the cluster's controller manager is running",
		}, nil, err
	}
	return readiness.Verdict{State: readiness.Ready}, nil, nil
}

// copy makes one copy of a Service. The old pods' is of the live Service, whose next form may not reach them.
func (s *Shift) copy(ctx context.Context, service *corev1.Service, pods side, hash string) error {
	if pods == oldPods {
		live, _ := s.split.service(ctx, plan.ServiceKey(service))
		service = cmp.Or(live, service).DeepCopy()
		service.Spec.Ports = s.rollout.OldPorts(service)
	}
	wanted, _ := copyOf(ctx, s.split.Cluster, service, s.rollout.Workload, pods, hash, s.split.Tag) // the write has the last word
	if _, err := s.split.Cluster.Create(ctx, wanted); err != nil {
		return fmt.Errorf("making a Service for the %s pods of %s: %w", pods, s.split.Workload, err)
	}
	return nil
}

func (s *Shift) hashOf(pod *corev1.Pod) string { return pod.Labels[s.rollout.Next.RevisionLabel()] }
