package errtext

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var classes = map[string]func(error) bool{
	"DeniedByRBAC":     DeniedByRBAC,
	"OverQuota":        OverQuota,
	"MayPassLater":     MayPassLater,
	"AlreadyAllocated": AlreadyAllocated,
	"Immutable":        Immutable,
	"PodSecurity":      func(err error) bool { return PodSecurityViolation(err) != "" },
	"WebhookDown":      func(err error) bool { return WebhookDown(err, "shop", "hook") },
	"LookupFailed":     LookupFailed,
	"TemplateFailed":   TemplateFailed,
	"ChartTooLarge":    ChartTooLarge,
	"PluginFailed":     CredentialPluginFailed,
}

func forbidden(why string) error {
	return apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "web", errors.New(why))
}

func invalid(problem *field.Error) error {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, "web", field.ErrorList{problem})
}

func TestEachErrorIsOfJustItsClasses(t *testing.T) {
	spec := field.NewPath("spec")
	for _, tc := range []struct {
		err  error
		want []string
	}{
		{nil, nil},
		{forbidden(`User "ci" cannot create resource "pods" in API group "" in the namespace "shop"`), []string{"DeniedByRBAC"}},
		{forbidden(`ValidatingAdmissionPolicy 'labels' denied request: a pod cannot lack a team`), nil},
		{errors.New(`chart "web" cannot be read`), nil},
		{forbidden("exceeded quota: pods, requested: pods=1, used: pods=4, limited: pods=4"), []string{"OverQuota", "MayPassLater"}},
		{forbidden("failed quota: compute: must specify limits.cpu"), []string{"MayPassLater"}},
		{forbidden(`error looking up service account shop/app: serviceaccount "app" not found`), []string{"MayPassLater"}},
		{forbidden("no PriorityClass with name high was found"), []string{"MayPassLater"}},
		{apierrors.NewBadRequest(`admission webhook "x" does not support dry run`), []string{"MayPassLater"}},
		{invalid(field.Invalid(spec, 30080, "provided port is already allocated")), []string{"AlreadyAllocated"}},
		{invalid(field.Invalid(spec, "x", "field is immutable")), []string{"Immutable"}},
		{invalid(field.Invalid(spec, "None", "may not change once set")), []string{"Immutable"}},
		{invalid(field.Forbidden(spec, "updates to statefulset spec are forbidden")), []string{"Immutable"}},
		{invalid(field.Required(spec, "")), nil},
		{forbidden(`violates PodSecurity "restricted:latest": runAsNonRoot != true`), []string{"PodSecurity"}},
		{errors.New(`failed calling webhook "v.example.com": Post "https://hook.shop.svc:443/v": connection refused`), []string{"WebhookDown"}},
		{errors.New(`conversion webhook for example.com/v1, Kind=Widget failed: Post "https://hook.shop.svc:443/c": EOF`), []string{"WebhookDown"}},
		{errors.New(`failed calling webhook "v.example.com": Post "https://other-hook.shop.svc:443/v": connection refused`), nil},
		{errors.New(`admission webhook "v.example.com" denied the request: see https://hook.shop.svc/rules`), nil},
		{errors.New(`template: c/templates/a.yaml:1:3: executing "c/templates/a.yaml" at <lookup "x/v1" "Y" "" "">: error calling lookup: no API`),
			[]string{"LookupFailed", "TemplateFailed"}},
		{errors.New("execution error at (c/templates/a.yaml:1:3): install the operator first"), []string{"TemplateFailed"}},
		{errors.New(`parse error at (c/templates/a.yaml:1): function "x" not defined`), nil},
		{errors.New("decompressed chart is larger than the maximum file size 104857600"), []string{"ChartTooLarge"}},
		{errors.New(`chart file "dump.sql" is larger than the maximum file size 5242880`), []string{"ChartTooLarge"}},
		{errors.New("Chart.yaml file is missing"), nil},
		{errors.New("getting credentials: exec: executable aws failed with exit code 255"), []string{"PluginFailed"}},
		{errors.New(`admission webhook "vault" denied the request: getting credentials failed`), nil},
	} {
		var got []string
		for name, is := range classes {
			if is(tc.err) {
				got = append(got, name)
			}
		}
		assert.ElementsMatch(t, tc.want, got, "%v", tc.err)
	}
}

var messageClasses = map[string]func(string) bool{
	"EtcdDown":         EtcdDown,
	"BlamesWebhook":    BlamesWebhook,
	"ConcurrentUpdate": ConcurrentUpdate,
	"NoRoom":           NoRoom,
	"ConnectionFailed": ConnectionFailed,
}

func TestEachMessageIsOfJustItsClasses(t *testing.T) {
	const unscheduled = "0/3 nodes are available: 3 "
	for message, want := range map[string][]string{
		"":                              nil,
		"etcdserver: leader changed":    {"EtcdDown"},
		"etcdserver: request timed out": {"EtcdDown", "ConnectionFailed"},
		"rpc error: code = Unavailable desc = error reading from server: EOF":                                        {"EtcdDown"},
		"etcdserver: request is too large":                                                                           nil,
		`Internal error occurred: failed calling webhook "v.example.com": no endpoints available for service "hook"`: {"BlamesWebhook"},
		`Operation cannot be fulfilled on resourcequotas "pods": the object has been modified`:                       {"ConcurrentUpdate"},
		`pods "web" already exists`:                                                                       nil,
		unscheduled + "Insufficient cpu.":                                                                 {"NoRoom"},
		unscheduled + "Too many pods.":                                                                    {"NoRoom"},
		unscheduled + "node(s) didn't match pod anti-affinity rules.":                                     {"NoRoom"},
		unscheduled + "node(s) didn't have free ports for the requested pod ports.":                       {"NoRoom"},
		unscheduled + "node(s) didn't match pod topology spread constraints.":                             {"NoRoom"},
		unscheduled + "node(s) didn't match Pod's node affinity/selector.":                                nil,
		`pods "web" is forbidden: exceeded quota: pods, requested: pods=1, used: pods=4, limited: pods=4`: {"NoRoom"},
		"wget: can't connect to remote host (10.96.0.7): Connection refused":                              {"ConnectionFailed"},
		"curl: (7) Failed to connect to web port 80 after 2 ms":                                           {"ConnectionFailed"},
		"Terminated\n": {"ConnectionFailed"},
		"wget: server returned error: HTTP/1.1 404 Not Found": nil,
	} {
		var got []string
		for name, is := range messageClasses {
			if is(message) {
				got = append(got, name)
			}
		}
		assert.ElementsMatch(t, want, got, message)
	}
}

func TestAPodSecurityViolationLeavesOutThePodsName(t *testing.T) {
	const violation = `violates PodSecurity "baseline:latest": privileged`
	assert.Equal(t, violation, PodSecurityViolation(forbidden(violation)))
}
