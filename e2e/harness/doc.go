//go:build e2e

// Package harness is what the end-to-end tests in e2e/tests share. They run the built program against
// a real cluster, and judge it by what the cluster shows. CONTRIBUTING.md says how to run them.
//
// A test begins with [NewEnv], which gives it a namespace of its own:
//
//	func TestBadReleaseIsRolledBack(t *testing.T) {
//		e := harness.NewEnv(t)
//		e.Deploy(0, charts.Web)
//		r := e.Deploy(1, charts.Web, charts.BadV2)
//		e.Equal(report.RolledBack, r.Outcome)
//		e.RequirePods(4, "v1")
//		e.RequireClean()
//	}
//
// The methods of [Env] are in a file for each job:
//
//   - process.go and result.go run the program and read its report; helm.go runs stock Helm.
//   - pods.go and objects.go look at the cluster.
//   - proxy.go sees or alters the program's requests; users.go limits its permissions.
//   - fakekubelet.go gives pods a status without running them; chaos.go installs the chaos chart that way.
//   - repository.go serves charts; docker.go builds images for pods.
//
// Each package of tests calls [Main] from its TestMain. The packages run at the same time, and take
// turns by the rules in schedule.go, so a test calls [Parallel] and never t.Parallel.
package harness
