package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestWaitsThatMayNeverEnd(t *testing.T) {
	const (
		waits     = "initContainers: [{args: [await, job/setup]}]"
		published = "clusterIP: None, publishNotReadyAddresses: true"
		onDelete  = "updateStrategy: {type: OnDelete}"
		surgeOnly = "strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}"
	)
	pre, post := []manifest.Event{manifest.PreInstall, manifest.PreUpgrade}, []manifest.Event{manifest.PostInstall, manifest.PostUpgrade}
	for _, tc := range []struct {
		app    app
		events []manifest.Event
		// when is "install", "upgrade" or "offline".
		when, want string
	}{
		{app{pod: waits}, post, "upgrade", "an init container of Deployment/app names hook Pod/setup"},
		{app{pod: waits}, pre, "upgrade", ""},
		{app{pod: waits}, []manifest.Event{manifest.PostInstall, manifest.PreUpgrade}, "install", "an init container of Deployment/app names hook Pod/setup"},
		{app{pod: waits}, []manifest.Event{manifest.PostInstall, manifest.PreUpgrade}, "upgrade", ""},
		{app{pod: waits, annotations: "progressive-helm.io/wait: after-hooks"}, post, "upgrade", ""},
		{app{kind: "StatefulSet", service: published}, post, "install", "hook Pod/setup calls a pod of StatefulSet/app that need not be ready"},
		{app{kind: "StatefulSet", service: published}, post, "offline", "hook Pod/setup calls a pod of StatefulSet/app that need not be ready"},
		{app{kind: "StatefulSet", service: published}, post, "upgrade", ""},
		{app{kind: "StatefulSet", service: "clusterIP: None"}, post, "install", ""},
		{app{kind: "StatefulSet", spec: onDelete}, pre, "install", "a first install waits for the pods of StatefulSet/app"},
		{app{kind: "StatefulSet", spec: onDelete}, pre, "upgrade", ""},
		{app{pod: mountClaim, spec: surgeOnly}, pre, "upgrade", "may be unable to mount claim data"},
		{app{pod: mountClaim, spec: surgeOnly}, pre, "install", ""},
		{app{pod: mountClaim, spec: "strategy: {type: Recreate}"}, pre, "offline", ""},
		{app{pod: mountClaim}, pre, "upgrade", ""},
	} {
		in := input(t, "1", []app{tc.app}, claim)
		hook := testHook("setup", "args: [found --host=app-0.app:80]")
		hook.Events = tc.events
		switch tc.when {
		case "install":
			in.Install, in.Changes[1].Live, in.Changes[1].Fleet = true, nil, nil
		case "offline":
			assert.NoError(t, Assume(&in))
		}
		// As for an install, so that the hook is no risk in itself.
		risks := build(t, in).Risks([]manifest.Hook{hook}, true)
		if tc.want == "" {
			assert.Empty(t, risks, "%+v", tc)
		} else if assert.Len(t, risks, 1, "%+v", tc) {
			assert.Contains(t, risks[0], tc.want)
		}
	}
}

func TestSecretsThatChangeUnderRunningPods(t *testing.T) {
	const (
		password = "env: [{name: P, valueFrom: {secretKeyRef: {name: login, key: password}}}]"
		user     = "env: [{name: U, valueFrom: {secretKeyRef: {name: login, key: user}}}]"
		stale    = "Deployment/app keeps its pods, so a change to Secret/login reaches their variables only when they restart"
	)
	secret := func(password string) manifest.Resource {
		return fixture.Resource("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: me, password: " + password + "}}")
	}
	for _, tc := range []struct {
		pod, test string
		same      bool
		want      string
	}{
		{"initContainers: [{" + password + "}]", "", true, stale},
		{"initContainers: [{envFrom: [{secretRef: {name: login}}]}]", user, true, stale},
		{"initContainers: [{" + password + "}]", password, true, stale + "; test check gets the change at once, and may fail for that"},
		{"initContainers: [{" + password + "}]", "args: [curl app], " + password, false, ""},
		{"initContainers: [{" + user + "}]", password, true, ""},
		{"volumes: [{secret: {secretName: login}}]", "", true, "Deployment/app keeps its pods, so a change to Secret/login takes effect only when they restart, or reload their files"},
	} {
		in := input(t, "1", []app{{pod: tc.pod, same: tc.same}})
		in.Changes[1].Fleet.Spec.Template.Spec = in.Changes[1].Template().Spec
		in.Changes = append(in.Changes, Change{Resource: secret("new"), Live: secret("old").Unstructured, After: secret("new").Unstructured})
		in.Hooks = []manifest.Hook{testHook("check", tc.test)}
		assert.Equal(t, tc.want, strings.Join(build(t, in).Warnings, "\n"), tc.pod)
	}
}
