package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/tunnel"
)

// Unserved is the reason why a Service's port leads nowhere.
type Unserved struct{ error }

// Endpoint finds a ready pod behind a Service's port, which is a name or a number.
func (c *Client) Endpoint(ctx context.Context, key manifest.Key, port string) (tunnel.Endpoint, error) {
	var none tunnel.Endpoint
	service, err := c.core.Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if absent(err) {
		return none, Unserved{errors.New("it does not exist")}
	} else if err != nil {
		return none, err
	}
	wanted, found := lists.Find(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == port || strconv.Itoa(int(p.Port)) == port })
	if !found {
		return none, Unserved{fmt.Errorf("it has no port %s", port)}
	}
	all, err := c.List(ctx, manifest.EndpointSlice, key.Namespace, discoveryv1.LabelServiceName+"="+key.Name)
	if err != nil {
		return none, err
	}
	err = Unserved{errors.New("it has no ready pod")}
	for _, o := range all {
		slice, bad := manifest.As[discoveryv1.EndpointSlice](o)
		if bad != nil {
			return none, bad
		}
		target, _ := lists.Find(slice.Ports, func(p discoveryv1.EndpointPort) bool { return p.Name != nil && *p.Name == wanted.Name })
		for _, e := range slice.Endpoints {
			switch {
			case e.Conditions.Ready != nil && !*e.Conditions.Ready:
			case e.TargetRef == nil || e.TargetRef.Kind != manifest.Pod.Kind || target.Port == nil:
				err = errors.New("its endpoints are not pods")
			default:
				return tunnel.Endpoint{Namespace: key.Namespace, Pod: e.TargetRef.Name, Port: strconv.Itoa(int(*target.Port))}, nil
			}
		}
	}
	return none, err
}
