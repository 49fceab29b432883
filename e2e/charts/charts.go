//go:build e2e

// Package charts names the charts that the end-to-end tests share, and flags for them.
package charts

// The charts that several topics deploy. Their paths start at the folder e2e.
const (
	// Web is the example of one web server, whose test fails unless every request reaches the new version.
	Web = "../examples/web"
	// Fleet makes any workloads, tests and other objects that its values describe.
	Fleet = "testdata/fleet"
	// Echo writes its values to a ConfigMap, and has no pod.
	Echo = "testdata/echo"
	// Chaos has a database and a web server in two layers, for the tests of kills, faults and
	// concurrent runs. Its pods need the fake kubelet.
	Chaos = "testdata/chaos"
	// Gradual has a web server of any kind and a worker after it, for soaks, pauses and gates.
	Gradual = "testdata/gradual"
	// Scripted has a cache and a web server in two layers, and a test whose verdict and log are values.
	Scripted = "testdata/scripted"
)

// Flags for those charts.
const (
	// QuickStart makes the pods start with no delay.
	QuickStart = "--set=startupSeconds=0"
	// GoodV2 asks for a second version that works.
	GoodV2 = "--set=version=v2"
	// BadV2 asks for a second version that gets ready, but fails its test.
	BadV2 = "--set=version=v2,fault=wrong-answer"
	// PauseAtOnePod pauses a rollout at its first new pod.
	PauseAtOnePod = "--steps=1,pause"
	// SoakAtOnePod soaks the first new pod for so long that a test can act in mid-run.
	SoakAtOnePod = "--steps=1,4m"
)

// Unschedulable is a part of a pod's spec that no node satisfies.
const Unschedulable = "nodeSelector: {pool: absent}"
