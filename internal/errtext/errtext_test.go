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

func TestAPodSecurityViolationLeavesOutThePodsName(t *testing.T) {
	const violation = `violates PodSecurity "baseline:latest": privileged`
	assert.Equal(t, violation, PodSecurityViolation(forbidden(violation)))
}
