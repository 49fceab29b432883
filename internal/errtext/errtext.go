// Package errtext is the one place that classifies an error by its text. The API server and
// Helm give these errors no type or reason of their own, so their wording is all there is.
// A function that takes an error accepts nil, which is of no class. The others take a message
// that no error value carries: a response's body, a status or a log.
package errtext

import (
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func contains(err error, anyOf ...string) bool {
	return err != nil && slices.ContainsFunc(anyOf, func(words string) bool { return strings.Contains(err.Error(), words) })
}

// DeniedByRBAC tells a missing permission from an admission policy's refusal. Both are Forbidden.
func DeniedByRBAC(err error) bool { return apierrors.IsForbidden(err) && contains(err, `" cannot `) }

var denial = regexp.MustCompile(`is forbidden: |denied (the )?request`)

// Denied reports whether a role, a quota or an admission policy has refused a write. A policy
// chooses its own status: 422 is the default of a ValidatingAdmissionPolicy, and 400 of a webhook.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || err != nil && QuotesDenial(err.Error())
}

// QuotesDenial reports whether a message, such as a controller's event, has the words of such a refusal.
func QuotesDenial(message string) bool { return denial.MatchString(message) }

// OverQuota reports whether a ResourceQuota has no room for the object.
func OverQuota(err error) bool { return apierrors.IsForbidden(err) && contains(err, "exceeded quota") }

// MayPassLater reports whether a dry run failed only for lack of something that the release may
// be about to bring, such as a service account or some quota, or only because it was a dry run.
func MayPassLater(err error) bool {
	return contains(err, "not found", "was found", "quota", "does not support dry run")
}

// AlreadyAllocated reports whether another Service has the node port or the cluster IP.
func AlreadyAllocated(err error) bool { return contains(err, "already allocated") }

var immutable = regexp.MustCompile(`immutable|may not change|cannot change|Forbidden: `)

// Immutable reports whether a write was invalid because a field cannot be changed.
func Immutable(err error) bool { return apierrors.IsInvalid(err) && immutable.MatchString(err.Error()) }

var wantedType = regexp.MustCompile(` in body must be of type ([\w,-]+)`)

// WantedType returns the type that a CRD's schema asks of a field, if the message is about a value of another, or else "".
func WantedType(message string) string {
	if match := wantedType.FindStringSubmatch(message); match != nil {
		return strings.ReplaceAll(match[1], ",", " or ")
	}
	return ""
}

// PodSecurityViolation returns the refusal of Pod Security admission from "violates" on, or "".
func PodSecurityViolation(err error) string {
	const violates = "violates PodSecurity"
	if !apierrors.IsForbidden(err) || !contains(err, violates) {
		return ""
	}
	_, details, _ := strings.Cut(err.Error(), violates)
	return violates + details
}

// WebhookDown reports whether the API server could not call the admission or conversion webhook
// behind a Service.
func WebhookDown(err error, namespace, service string) bool {
	return contains(err, "failed calling webhook", "conversion webhook") && contains(err, "//"+service+"."+namespace+".svc")
}

// LookupFailed reports whether rendering failed in a template's call of lookup.
func LookupFailed(err error) bool { return contains(err, "error calling lookup") }

// TemplateFailed reports whether rendering failed while a template ran, which may be for lack of
// something in the cluster. Bad syntax, and values that break the schema, fail before any runs.
func TemplateFailed(err error) bool { return contains(err, "execution error at", ": executing ") }

// ChartTooLarge reports whether Helm's loader refused a chart, or one of its files, for its size.
func ChartTooLarge(err error) bool { return contains(err, "larger than the maximum") }

// UnknownHelpTopic reports whether the output of `helm help NAME` says that Helm has no such command.
func UnknownHelpTopic(output string) bool { return strings.Contains(output, "Unknown help topic") }

// CredentialPluginFailed reports whether a kubeconfig's exec plugin gave no credentials.
func CredentialPluginFailed(err error) bool {
	return err != nil && strings.HasPrefix(err.Error(), "getting credentials")
}

var etcdDown = regexp.MustCompile(`etcdserver: (request timed out|leader changed|no leader|too many requests)|rpc error: code = (Unavailable|DeadlineExceeded)`)

// EtcdDown reports whether the body of a 500 says that the API server's storage is away or busy.
func EtcdDown(body string) bool { return etcdDown.MatchString(body) }

// BlamesWebhook reports whether the body of a 500 names a webhook of any kind as its cause.
func BlamesWebhook(body string) bool { return strings.Contains(body, "webhook") }

// ConcurrentUpdate reports whether the body of a 409 says that the object, or a quota's count,
// changed under the write. The other 409 is for a name that is taken.
func ConcurrentUpdate(body string) bool {
	return strings.Contains(body, "Operation cannot be fulfilled")
}

var noRoom = regexp.MustCompile(`Insufficient |Too many pods|anti-affinity|free ports|topology spread|ReadWriteOncePod|exceeded quota`)

// NoRoom reports whether a message from the scheduler or the API server says
// that other pods are in the way, and not that the pod itself is wrong.
func NoRoom(message string) bool { return noRoom.MatchString(message) }

var connectionFailed = regexp.MustCompile(`(?i)unreachable|no route to host|connection (refused|reset)|ECONN|EHOSTUNREACH|` +
	`(can'?t|cannot|could ?n[o']t|failed to|unable to) connect|timed? ?out|\ATerminated\s*\z`)

// ConnectionFailed reports whether a test's log has the error of a client that reached no server.
func ConnectionFailed(log string) bool { return connectionFailed.MatchString(log) }

// ConnectionRefused reports whether a kubelet or the API server's proxy says that nothing listens on a pod's port.
func ConnectionRefused(message string) bool {
	return strings.Contains(strings.ToLower(message), "connection refused")
}

var connectionDropped = regexp.MustCompile(`(?i)connection reset|broken pipe|\bEOF\b|malformed HTTP`)

// ConnectionDropped reports whether they say that the pod took a connection, and gave no answer on it.
func ConnectionDropped(message string) bool { return connectionDropped.MatchString(message) }
