package fakecluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

// decode reads JSON, or the protobuf that typed clients send.
func decode(k kind, data []byte) (Object, error) {
	if k.Kind == definitionKind || !scheme.Scheme.Recognizes(k.GroupVersionKind) {
		custom := &unstructured.Unstructured{}
		return custom, custom.UnmarshalJSON(data)
	}
	o, _, err := scheme.Codecs.UniversalDeserializer().Decode(data, &k.GroupVersionKind, nil)
	if err != nil {
		return nil, err
	}
	o.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	return o.(Object), nil
}

// write returns the object that was stored or deleted, or that would have been but for a dry run.
func (c *Cluster) write(r *Request) (Object, error) {
	if r.Verb == "create" {
		return c.create(r)
	}
	live, err := c.existing(*r)
	if err != nil {
		return nil, err
	}
	switch r.Verb {
	case "delete":
		return live, c.delete(r, live)
	case "evict":
		return live, c.evict(r, live.(*corev1.Pod))
	case "patch":
		r.body, err = patched(live, r.patchType, r.body)
	}
	if err != nil {
		return nil, err
	}
	return c.replace(r, live)
}

func (c *Cluster) create(r *Request) (Object, error) {
	o, err := decode(r.kind, r.body)
	if err != nil {
		return nil, err
	}
	if !r.kind.global && c.lookup("Namespace", "", r.Namespace) == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("namespaces"), r.Namespace)
	}
	o.SetNamespace(r.Namespace)
	c.christen(o)
	if err := c.admit(o, nil); err != nil {
		return nil, err
	}
	if c.lookup(r.kind.Kind, r.Namespace, o.GetName()) != nil {
		return nil, apierrors.NewAlreadyExists(r.kind.groupResource(), o.GetName())
	}
	if !r.DryRun {
		c.commit(watch.Added, o)
	}
	return o, nil
}

func patched(live Object, how types.PatchType, patch []byte) ([]byte, error) {
	before, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	switch how {
	case types.MergePatchType:
		return jsonpatch.MergePatch(before, patch)
	case types.StrategicMergePatchType:
		return strategicpatch.StrategicMergePatch(before, patch, live)
	case types.JSONPatchType:
		operations, err := jsonpatch.DecodePatch(patch)
		if err != nil {
			return nil, err
		}
		return operations.Apply(before)
	}
	return nil, fmt.Errorf("a patch of type %s is not supported", how)
}

func (c *Cluster) replace(r *Request, live Object) (Object, error) {
	o, err := decode(r.kind, r.body)
	if err != nil {
		return nil, err
	}
	if differs(o.GetResourceVersion(), live.GetResourceVersion()) || differs(o.GetUID(), live.GetUID()) {
		return nil, conflict(r)
	}
	o.SetNamespace(live.GetNamespace())
	o.SetUID(live.GetUID())
	o.SetResourceVersion(live.GetResourceVersion())
	o.SetCreationTimestamp(live.GetCreationTimestamp())
	o.SetDeletionTimestamp(live.GetDeletionTimestamp())
	o.SetGeneration(live.GetGeneration())
	if err := c.admit(o, live); err != nil {
		return nil, err
	}
	if !equality.Semantic.DeepEqual(content(o)["spec"], content(live)["spec"]) {
		o.SetGeneration(live.GetGeneration() + 1)
	}
	if err := noteManager(o, live, r.manager); err != nil {
		return nil, err
	}
	if !r.DryRun {
		c.update(o)
	}
	return o, nil
}

// differs reports whether a client has given a value, and the live object has another.
func differs[T ~string](given, live T) bool { return given != "" && given != live }

func conflict(r *Request) error {
	return apierrors.NewConflict(r.kind.groupResource(), r.Name, errors.New("the object has been modified"))
}

func content(o Object) map[string]any {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(o) // every stored type converts
	return fields
}

func (c *Cluster) delete(r *Request, live Object) error {
	var options metav1.DeleteOptions
	if len(r.body) > 0 {
		if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(r.body, nil, &options); err != nil {
			return err
		}
	}
	if !meets(live, options.Preconditions) {
		return conflict(r)
	}
	if policy := options.PropagationPolicy; policy != nil && *policy == metav1.DeletePropagationOrphan {
		c.orphan(live)
	}
	c.remove(live)
	return nil
}

func meets(live Object, p *metav1.Preconditions) bool {
	return p == nil || (p.UID == nil || *p.UID == live.GetUID()) && (p.ResourceVersion == nil || *p.ResourceVersion == live.GetResourceVersion())
}

func (c *Cluster) orphan(owner Object) {
	for _, o := range c.everything() {
		if metav1.IsControlledBy(o, owner) {
			o = clone(o)
			o.SetOwnerReferences(nil)
			c.update(o)
		}
	}
}

// evict honours the minAvailable of a PodDisruptionBudget, as a count.
func (c *Cluster) evict(r *Request, pod *corev1.Pod) error {
	eviction, err := decode(kindsOf("policy/v1", "Eviction")[0], r.body)
	if err != nil {
		return err
	}
	if options := eviction.(*policyv1.Eviction).DeleteOptions; options != nil && !meets(pod, options.Preconditions) {
		return conflict(r)
	}
	for _, budget := range all[*policyv1.PodDisruptionBudget](c) {
		covered := c.selected(budget.Namespace, budget.Spec.Selector.MatchLabels)
		if slices.Contains(covered, pod) && ready(pod) && count(covered, ready) <= int32(budget.Spec.MinAvailable.IntValue()) {
			refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
			refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget " + budget.Name + " needs more healthy pods"}}
			return refusal
		}
	}
	if !r.DryRun {
		c.remove(pod)
	}
	return nil
}
