package traffic

import (
	"context"
	"fmt"
	"slices"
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
	// Traffic has the share that the steps so far have given the new pods.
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

// weighting is what the routes send to the new pods: a share of all requests, and perhaps those with the Header.
type weighting struct {
	percent  int
	byHeader bool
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
func (s *Shift) Resume(at Standing) { s.standing, s.target = &at, at.Percent }

// Prepare comes before a step adds pods. For the first traffic step, it has the routes lead to the
// old pods alone. For a pod count, it ends the split.
func (s *Shift) Prepare(ctx context.Context, step plan.Step) error {
	switch {
	case !step.Splits() && s.standing != nil:
		s.standing = nil
		if err := s.split.giveBack(ctx); err != nil {
			return err
		}
		return s.split.removeCopies(ctx, s.split.settle)
	case !step.Splits():
		return nil
	}
	s.target = step.Amount
	if s.standing != nil || s.rollout.Written() {
		return nil
	}
	return s.begin(ctx)
}

func (s *Shift) begin(ctx context.Context) error {
	split := s.split
	old, err := s.rollout.OldPods(ctx)
	if err != nil {
		return err
	}
	routes, err := split.routesWhere(ctx, func(route *unstructured.Unstructured) bool {
		return slices.ContainsFunc(manifest.Routes(route), func(r manifest.Route) bool { return slices.Contains(split.Services, r.Service) })
	})
	const byPods = "%s takes its traffic steps by pod count, as %s"
	switch {
	case err != nil:
		return err
	case old == nil:
		split.Report.Announce(byPods, split.Workload, "it has no ready old pod to send the other requests to")
		return nil
	case routes == nil:
		split.Report.Announce(byPods, split.Workload, split.routeNames()+" does not lead to it until a later layer")
		return nil
	}
	if err := split.awaitAccepted(ctx); err != nil {
		return err
	}
	s.standing = &Standing{Workload: split.Workload, Old: commonest(lists.Map(old, s.hashOf))}
	for _, route := range routes {
		key := manifest.KeyOf(route)
		s.standing.Routes = append(s.standing.Routes, key.String())
		if route, _ = split.route(ctx, key); route != nil {
			split.before[key] = holding(route)
		}
	}
	if err := s.await(ctx); err != nil {
		return err
	}
	split.Report.Good("%s leads only to the old pods of %s", report.Some(s.standing.Routes), split.Workload)
	return nil
}

// Give follows the tests of a traffic step. It gives the new pods the step's share, and waits until they get it.
func (s *Shift) Give(ctx context.Context) error {
	if s.standing == nil {
		return nil
	}
	split := s.split
	s.standing.Percent = s.target
	if err := s.await(ctx); err != nil {
		return err
	}
	split.Report.Good("%s sends %d%% of its requests for %s to the new pods", report.Some(s.standing.Routes), s.written.percent, split.Workload)
	if s.revision != "" && s.standing.Curl == "" {
		s.standing.Curl = split.curl(ctx, s.revision)
		split.Report.Info("to try the new pods: %s", s.standing.Curl)
	}
	return nil
}

// await waits until requests go where the standing says.
func (s *Shift) await(ctx context.Context) error {
	if err := s.split.Await(ctx, []rollout.Goal{{Key: s.rollout.Key(), Source: s.rollout.Source, Check: s.check}}); err != nil {
		return err
	}
	return s.split.settle(ctx)
}

// Following adds to one of the workload's goals that the routes keep up with its pods meanwhile.
func (s *Shift) Following(goal rollout.Goal) rollout.Goal {
	check := goal.Check
	goal.Check = func(ctx context.Context, clock readiness.Clock) (readiness.Verdict, []rollout.Write, error) {
		v, writes, err := check(ctx, clock)
		if err != nil || s.standing == nil {
			return v, writes, err
		}
		routes, own, err := s.check(ctx, clock)
		if v.State == readiness.Ready && routes.State != readiness.Ready {
			v.State, v.Reason, v.Remedy = routes.State, routes.Reason, routes.Remedy
		}
		return v, append(own, writes...), err
	}
	return goal
}

// check is Ready if the routes have the weights that suit the pods. A route never leads to a copy before that has its endpoints.
func (s *Shift) check(ctx context.Context, _ readiness.Clock) (readiness.Verdict, []rollout.Write, error) {
	at := s.standing
	f, err := s.split.Cluster.Fleet(ctx, at.Workload)
	if err != nil {
		return readiness.Verdict{}, nil, err
	}
	if at.New == "" && s.rollout.Written() && f.Current() {
		at.New = f.Revision
	}
	serving := map[side]int{}
	for _, pods := range []side{oldPods, newPods} {
		hash := map[side]string{oldPods: at.Old, newPods: at.New}[pods]
		if hash == "" {
			continue
		}
		serving[pods] = readiness.Count(f.Pods(), func(pod *corev1.Pod) bool { return readiness.Serving(pod) && s.hashOf(pod) == hash })
		if v, writes, err := s.copied(ctx, pods, hash, serving[pods] > 0); v.State != readiness.Ready || err != nil {
			return v, writes, err
		}
	}
	_, spare := s.rollout.Budget(f.Desired())
	want := weighting{share(at.Percent, s.target, serving[oldPods], serving[newPods], f.Desired()-spare), s.revision != "" && serving[newPods] > 0}
	if s.written != nil && *s.written == want {
		return readiness.Verdict{State: readiness.Ready}, nil, nil
	}
	return readiness.Verdict{Reason: "its routes are being written"}, []rollout.Write{rollout.Do(func(ctx context.Context) error { return s.write(ctx, want) })}, nil
}

// share returns the percentage that the new pods are to have now. That is what the steps have given them, unless a side
// has no pod. And where a step has left fewer old pods than the chart needs, the share moves towards its target with the pods.
func share(given, target, oldReady, newReady, needed int) int {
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
	if want.percent > max(s.target, s.standing.Percent) {
		s.split.Report.Announce("the new pods of %s were sent all requests, as no old pod was ready", s.standing.Workload)
	}
	s.standing.Percent = max(s.standing.Percent, min(want.percent, s.target))
	revision := ""
	if want.byHeader {
		revision = s.revision
	}
	if err := s.split.point(ctx, want.percent, revision); err != nil {
		return err
	}
	s.written = &want
	return nil
}

// copied is Ready once the copies for one side exist, and have endpoints if that side has pods.
func (s *Shift) copied(ctx context.Context, pods side, hash string, hasPods bool) (readiness.Verdict, []rollout.Write, error) {
	split := s.split
	for _, service := range s.rollout.SplitServices() {
		key := copyKey(plan.ServiceKey(service), pods)
		if made, err := split.service(ctx, key); err != nil {
			return readiness.Verdict{}, nil, err
		} else if made == nil {
			write := rollout.Do(func(ctx context.Context) error { return s.copy(ctx, service, pods, hash) })
			return readiness.Verdict{Reason: key.String() + " is being made"}, []rollout.Write{write}, nil
		}
	}
	if listed, err := split.endpoints(ctx, pods); hasPods && listed == 0 || err != nil {
		return readiness.Verdict{
			Reason: fmt.Sprintf("%s has no ready endpoint yet", split.copyKeys(pods)[0]), Remedy: "check that the cluster's controller manager is running",
		}, nil, err
	}
	return readiness.Verdict{State: readiness.Ready}, nil, nil
}

// copy makes one copy of a Service. The old pods' is of the live Service, whose next form may not reach them.
func (s *Shift) copy(ctx context.Context, service *corev1.Service, pods side, hash string) error {
	split := s.split
	if live, _ := split.service(ctx, plan.ServiceKey(service)); live != nil && pods == oldPods {
		service = live
	}
	wanted, _ := copyOf(ctx, split.Cluster, service, s.rollout.Workload, pods, hash, split.Tag) // the write has the last word
	if _, err := split.Cluster.Create(ctx, wanted); err != nil {
		return fmt.Errorf("making a Service for its %s pods: %w", pods, err)
	}
	return nil
}

func (s *Shift) hashOf(pod *corev1.Pod) string { return pod.Labels[s.rollout.Next.RevisionLabel()] }

// commonest picks the old pods' template, of which there are several only if an earlier rollout has stopped half-way.
func commonest(hashes []string) string {
	count := func(hash string) int {
		return len(lists.Filter(hashes, func(other string) bool { return other == hash }))
	}
	return slices.MaxFunc(hashes, func(a, b string) int { return count(a) - count(b) })
}
