package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// cache has the objects that one watch has seen. Unlike an informer's cache, it also takes
// our own writes, so that a wait never judges the object from before a write,
// and it remembers the last state of each deleted object.
type cache struct {
	mu      sync.RWMutex
	objects map[string]metav1.Object
	gone    map[string]metav1.Object
	// byParent has the names of the objects under the UID of their parent.
	byParent map[types.UID]map[string]bool
	// terminating has the pods that we deleted, until the watch shows their deletion.
	terminating map[types.UID]metav1.Time
	// seen is the resource version that the watch has reached.
	seen uint64
	err  error
}

// minDeletedKept is how many deleted objects a cache keeps at least.
const minDeletedKept = 1000

func newCache() *cache {
	return &cache{
		objects: map[string]metav1.Object{}, gone: map[string]metav1.Object{},
		byParent: map[types.UID]map[string]bool{}, terminating: map[types.UID]metav1.Time{},
	}
}

// parent returns the UID of an object's controller, or of an event's involved object.
func parent(o metav1.Object) types.UID {
	if event, ok := o.(*corev1.Event); ok {
		return event.InvolvedObject.UID
	}
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		return owner.UID
	}
	return ""
}

func (s *cache) add(o metav1.Object) {
	s.remove(o.GetName())
	delete(s.gone, o.GetName())
	s.objects[o.GetName()] = o
	if s.byParent[parent(o)] == nil {
		s.byParent[parent(o)] = map[string]bool{}
	}
	s.byParent[parent(o)][o.GetName()] = true
}

func (s *cache) remove(name string) {
	o, known := s.objects[name]
	if !known {
		return
	}
	s.gone[name] = o
	delete(s.objects, name)
	delete(s.byParent[parent(o)], name)
	if len(s.byParent[parent(o)]) == 0 {
		delete(s.byParent, parent(o))
	}
}

// forget drops the longest deleted objects, once there are many: a watch may run for days.
func (s *cache) forget() {
	if len(s.gone) < 2*minDeletedKept {
		return
	}
	oldestFirst := slices.SortedFunc(maps.Values(s.gone), func(a, b metav1.Object) int {
		return cmp.Compare(version(a.GetResourceVersion()), version(b.GetResourceVersion()))
	})
	for _, o := range oldestFirst[:len(oldestFirst)-minDeletedKept] {
		delete(s.gone, o.GetName())
	}
}

// version reads a resource version as a number. Within one kind they are ordered.
func version(resourceVersion string) uint64 {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return n
}

// replace takes a full list, and keeps only those of our writes that are newer than the list.
func (s *cache) replace(list *unstructured.UnstructuredList) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = version(list.GetResourceVersion())
	s.err = nil
	s.fill(list, labels.Everything())
}

// observe takes an event of the watch.
func (s *cache) observe(o *unstructured.Unstructured, deleted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = version(o.GetResourceVersion())
	if s.put(o) && deleted {
		s.remove(o.GetName())
		s.forget()
		delete(s.terminating, o.GetUID())
	}
}

// wrote takes the server's answer to a write, unless the watch has passed that version.
func (s *cache) wrote(o *unstructured.Unstructured) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version(o.GetResourceVersion()) > s.seen {
		s.put(o.DeepCopy())
	}
}

// refresh takes a list of the objects that a selector matches, which may be ahead of the watch or behind it.
func (s *cache) refresh(list *unstructured.UnstructuredList, selector labels.Selector) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version(list.GetResourceVersion()) > s.seen {
		s.fill(list, selector)
	}
}

// fill puts a list in the place of the objects that it covers, but for those that are newer.
func (s *cache) fill(list *unstructured.UnstructuredList, selector labels.Selector) {
	for name, o := range s.objects {
		if version(o.GetResourceVersion()) <= version(list.GetResourceVersion()) && selector.Matches(labels.Set(o.GetLabels())) {
			s.remove(name)
		}
	}
	for i := range list.Items {
		s.put(&list.Items[i])
	}
}

// deleted marks a pod as terminating before the watch says so.
func (s *cache) deleted(name string, uid types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pod, ok := s.objects[name].(*corev1.Pod); ok && pod.UID == uid && pod.DeletionTimestamp == nil {
		s.terminating[uid] = metav1.Now()
		pod = pod.DeepCopy()
		pod.DeletionTimestamp = new(s.terminating[uid])
		s.objects[name] = pod
	}
}

func (s *cache) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
}

func (s *cache) put(o *unstructured.Unstructured) bool {
	if known, ok := s.objects[o.GetName()]; ok && version(known.GetResourceVersion()) > version(o.GetResourceVersion()) {
		return false
	}
	// managedFields are large, and are needed only to tell whether a person has edited a workload.
	if manifest.KeyOf(o).IsWorkload() {
		o.SetManagedFields(slices.DeleteFunc(o.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return !manifest.ByHand(e) }))
	} else {
		o.SetManagedFields(nil)
	}
	if at, ok := s.terminating[o.GetUID()]; ok && o.GetDeletionTimestamp() == nil {
		o.SetDeletionTimestamp(&at)
	}
	typed, err := decode(o)
	if err != nil {
		s.err = err
		return false
	}
	s.add(typed)
	return true
}

// decode gives the kinds that we read closely their Go types.
func decode(o *unstructured.Unstructured) (metav1.Object, error) {
	switch manifest.KeyOf(o).GroupKind() {
	case manifest.Deployment, manifest.StatefulSet, manifest.DaemonSet:
		w, err := manifest.As[manifest.Workload](o)
		if err == nil {
			w.WholeStatus, _ = o.Object["status"].(map[string]any)
		}
		return w, err
	case manifest.ReplicaSet:
		return manifest.As[appsv1.ReplicaSet](o)
	case manifest.ControllerRevision:
		return manifest.As[appsv1.ControllerRevision](o)
	case manifest.Job:
		return manifest.As[batchv1.Job](o)
	case manifest.Pod:
		return manifest.As[corev1.Pod](o)
	case manifest.Service:
		return manifest.As[corev1.Service](o)
	case manifest.Claim:
		return manifest.As[corev1.PersistentVolumeClaim](o)
	case manifest.StorageClass:
		return manifest.As[storagev1.StorageClass](o)
	case manifest.ClusterEvent:
		return manifest.As[corev1.Event](o)
	case manifest.EndpointSlice:
		return manifest.As[discoveryv1.EndpointSlice](o)
	case manifest.Lease:
		return manifest.As[coordinationv1.Lease](o)
	}
	return o, nil
}

// get returns the named object, or its last state and true if it was deleted.
func (s *cache) get(name string) (o metav1.Object, deleted bool, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if o, ok := s.gone[name]; ok {
		return o, true, s.err
	}
	return s.objects[name], false, s.err
}

// deletedUnder returns the UIDs of the deleted objects that the owner controlled.
func (s *cache) deletedUnder(owner metav1.Object) (uids []types.UID) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, o := range s.gone {
		if metav1.IsControlledBy(o, owner) {
			uids = append(uids, o.GetUID())
		}
	}
	return uids
}

// resourceVersion returns a number that changes with every event of the watch.
func (s *cache) resourceVersion() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.seen
}

// under returns the objects that have one of the parents, in no order.
func under[T metav1.Object](s *cache, parents []types.UID) ([]T, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var found []T
	for _, uid := range parents {
		for name := range s.byParent[uid] {
			if typed, ok := s.objects[name].(T); ok {
				found = append(found, typed)
			}
		}
	}
	return found, s.err
}

// where returns the objects that pass the test, in no order.
func where[T metav1.Object](s *cache, test func(T) bool) ([]T, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var found []T
	for _, o := range s.objects {
		if typed, ok := o.(T); ok && test(typed) {
			found = append(found, typed)
		}
	}
	return found, s.err
}
