package fakecluster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// Everything in this file needs the cluster's lock. A stored object is never changed, only replaced.

// now is as coarse as a timestamp of the API.
func now() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

func clone[T Object](o T) T { return o.DeepCopyObject().(T) }

func kindName(o Object) string { return o.GetObjectKind().GroupVersionKind().Kind }

func (c *Cluster) next() int {
	c.serial++
	return c.serial
}

func (c *Cluster) lookup(kind, namespace, name string) Object {
	return c.objects[kind][types.NamespacedName{Namespace: namespace, Name: name}]
}

func (c *Cluster) sorted(kind string) []Object {
	return slices.SortedFunc(maps.Values(c.objects[kind]), func(a, b Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

func (c *Cluster) everything() []Object {
	var objects []Object
	for _, kind := range slices.Sorted(maps.Keys(c.objects)) {
		objects = append(objects, c.sorted(kind)...)
	}
	return objects
}

func all[T Object](c *Cluster) []T {
	var objects []T
	for _, o := range c.sorted(kindOf[T]()) {
		objects = append(objects, o.(T))
	}
	return objects
}

func owned[T Object](c *Cluster, owner Object) []T {
	return slices.DeleteFunc(all[T](c), func(o T) bool { return !metav1.IsControlledBy(o, owner) })
}

// christen gives a new object what only the server can.
func (c *Cluster) christen(o Object) {
	if kindName(o) == "" {
		o.GetObjectKind().SetGroupVersionKind(c.kindNamed(reflect.TypeOf(o).Elem().Name()).GroupVersionKind)
	}
	if o.GetName() == "" {
		o.SetName(fmt.Sprintf("%s%05d", o.GetGenerateName(), c.next()))
	}
	o.SetUID(types.UID(fmt.Sprint("uid-", c.next())))
	o.SetCreationTimestamp(now())
	o.SetGeneration(1)
}

// add stores a controller's new object.
func (c *Cluster) add(o Object) {
	c.christen(o)
	c.commit(watch.Added, o)
}

// update stores an object's next form, unless nothing has changed.
func (c *Cluster) update(o Object) {
	if !bytes.Equal(encoded(o), encoded(c.lookup(kindName(o), o.GetNamespace(), o.GetName()))) {
		c.commit(watch.Modified, o)
	}
}

// encoded prefers protobuf, which is many times quicker to compare than the objects are by reflection.
func encoded(o Object) (data []byte) {
	if builtIn, is := o.(interface{ Marshal() ([]byte, error) }); is {
		data, _ = builtIn.Marshal()
	} else {
		data, _ = json.Marshal(o)
	}
	return data
}

// remove deletes an object, or only marks the object if it has a finalizer.
func (c *Cluster) remove(o Object) {
	o = clone(o)
	switch {
	case len(o.GetFinalizers()) == 0:
		c.commit(watch.Deleted, o)
	case o.GetDeletionTimestamp() == nil:
		o.SetDeletionTimestamp(new(now()))
		c.commit(watch.Modified, o)
	}
}

func (c *Cluster) commit(event watch.EventType, o Object) {
	o.SetResourceVersion(strconv.Itoa(len(c.history) + 1))
	kind, name := kindName(o), types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
	if c.objects[kind] == nil {
		c.objects[kind] = map[types.NamespacedName]Object{}
	}
	c.objects[kind][name] = o
	if event == watch.Deleted {
		delete(c.objects[kind], name)
	}
	c.history = append(c.history, Change{Type: event, Object: o})
	close(c.news)
	c.news = make(chan struct{})
}
