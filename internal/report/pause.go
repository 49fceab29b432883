package report

import "time"

// Pause is a rollout that waits for `promote` or `abort`, with no process running.
type Pause struct {
	Revision int `json:"revision"`
	// Number counts the revision's pauses, from 1.
	Number int       `json:"number"`
	Since  time.Time `json:"since"`
	// Workloads lists the stepped ones of the layers that have paused.
	Workloads []Workload `json:"workloads"`
	Origin    *Origin    `json:"origin,omitempty"`
}

// Origin is the step on GitHub that began a rollout, whose reports are pending until that ends.
type Origin struct {
	Repository  string `json:"repository"`
	Commit      string `json:"commit"`
	PullRequest int    `json:"pullRequest,omitempty"`
	Step        string `json:"step"`
}

// Share says how far the rollout has got.
func (p Pause) Share() string { return "with " + Pods(p.Workloads...) }

// Account is the part of a paused run's report that goes on in that of `promote`.
type Account struct {
	Warnings []string  `json:"warnings,omitempty"`
	Layers   []Layer   `json:"layers"`
	Tests    []Test    `json:"tests,omitempty"`
	Gates    []Gate    `json:"gates,omitempty"`
	Requests []Request `json:"requests,omitempty"`
	Configs  []Config  `json:"configs,omitempty"`
}
