package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/progressive-helm/progressive-helm/internal/errtext"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// StopOf returns why the run may write no more, or nil if it may.
func StopOf(ctx context.Context) *report.Cause {
	stop, _ := errors.AsType[Stop](context.Cause(ctx))
	return stop.Cause
}

// CauseOf classifies the error with which some work under ctx has ended.
func CauseOf(ctx context.Context, err error) *report.Cause {
	// Whatever has failed since a Stop has failed because of the Stop.
	if stop := StopOf(ctx); stop != nil {
		return stop
	}
	if cause, known := errors.AsType[*report.Cause](err); known {
		return cause
	}
	switch {
	case ctx.Err() != nil:
		return report.CauseOf(fmt.Errorf("the run was cancelled: %w", context.Cause(ctx)), report.Cancelled)
	case apierrors.IsUnauthorized(err):
		return Expired(err)
	case errtext.OverQuota(err):
		return report.CauseOf(err, report.NoAccess).Try("raise the namespace's quota, or ask for less")
	case apierrors.IsForbidden(err):
		return report.CauseOf(err, report.NoAccess).Try("grant the permission, or lift the policy, that the message names")
	case meta.IsNoMatchError(err):
		return report.CauseOf(err, report.APIError).Try("the cluster does not serve that kind, so first install its CRD, or the operator that brings the CRD")
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return report.CauseOf(err, report.Rejected)
	}
	return report.CauseOf(err, report.APIError)
}

// WriteError names the resource behind the error of a write. It returns nil for nil.
func WriteError(ctx context.Context, resource manifest.Resource, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	cause := *CauseOf(ctx, err)
	cause.Message = fmt.Sprintf("writing %s: %s", resource.Key(), cause.Message)
	cause.Resource, cause.Source = resource.Key().String(), resource.Source
	return &cause
}

// ExplainDenial adds to a Forbidden error all that the user lacks of some rights.
func (c *Client) ExplainDenial(ctx context.Context, err error, rights []Right) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	lacks := c.Lacks(ctx, rights)
	if len(lacks) == 0 {
		return err
	}
	cause := NoAccess(lacks)
	cause.Message = err.Error() + "\n" + cause.Message
	return cause
}

// NoAccess is the cause for permissions that are missing.
func NoAccess(lacks []Lack) *report.Cause {
	return report.Errorf(report.NoAccess, "these permissions are missing:\n%s", DescribeLacks(lacks, "\n")).
		Try("grant them; the built-in edit role has all that a chart within one namespace needs, but for custom resources")
}

// DescribeLacks lists the missing verbs for each resource in each namespace.
func DescribeLacks(lacks []Lack, separator string) string {
	var places []string
	verbs := map[string][]string{}
	for _, lack := range lacks {
		place := strings.TrimSuffix(lack.Resource+" in "+lack.Namespace, " in ")
		if verbs[place] == nil {
			places = append(places, place)
		}
		verbs[place] = append(verbs[place], lack.Verb)
	}
	for i, place := range places {
		places[i] = strings.Join(verbs[place], ", ") + " " + place
	}
	return strings.Join(places, separator)
}
