//go:build e2e && unproven

package e2e

import "testing"

func TestActionWithPodsThatRun(t *testing.T) {
	w := newWorld(t)
	w.job(with{"kubeconfig": string(w.kubeconfig()), "steps": "1"}).tenMegabytesOfLog()
}
