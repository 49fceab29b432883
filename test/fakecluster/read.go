package fakecluster

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

func (c *Cluster) existing(r Request) (Object, error) {
	o := c.lookup(r.kind.Kind, r.Namespace, r.Name)
	if o == nil {
		return nil, apierrors.NewNotFound(r.kind.groupResource(), r.Name)
	}
	return o, nil
}

// selection returns the test of whether a list or a watch covers an object.
func selection(r Request) (func(Object) bool, error) {
	byLabel, errLabels := labels.Parse(r.query.Get("labelSelector"))
	byField, errFields := fields.ParseSelector(r.query.Get("fieldSelector"))
	return func(o Object) bool {
		inScope := kindName(o) == r.Kind && (r.Namespace == "" || r.Namespace == o.GetNamespace())
		return inScope && byLabel.Matches(labels.Set(o.GetLabels())) && byField.Matches(fieldsOf(o))
	}, errors.Join(errLabels, errFields)
}

func fieldsOf(o Object) fields.Set {
	set := fields.Set{"metadata.name": o.GetName()}
	if event, isEvent := o.(*corev1.Event); isEvent {
		set["type"] = event.Type
		set["involvedObject.kind"] = event.InvolvedObject.Kind
		set["involvedObject.uid"] = string(event.InvolvedObject.UID)
	}
	return set
}

type objectList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Object `json:"items"`
}

func (c *Cluster) list(r Request) (*objectList, error) {
	covers, err := selection(r)
	if err != nil {
		return nil, err
	}
	page := &objectList{
		TypeMeta: metav1.TypeMeta{APIVersion: r.kind.GroupVersion().String(), Kind: r.Kind + "List"},
		ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(c.history))},
		Items:    slices.DeleteFunc(c.sorted(r.Kind), func(o Object) bool { return !covers(o) }),
	}
	from, _ := strconv.Atoi(r.query.Get("continue"))
	page.Items = page.Items[min(from, len(page.Items)):]
	if limit, _ := strconv.Atoi(r.query.Get("limit")); limit > 0 && limit < len(page.Items) {
		page.Items, page.Continue = page.Items[:limit], strconv.Itoa(from+limit)
	}
	return page, nil
}

// watch sends the changes after a resource version. Unlike a real server, watch does not tell of
// an object that stops matching the selectors.
func (c *Cluster) watch(ctx context.Context, w http.ResponseWriter, r Request) {
	covers, err := selection(r)
	if err != nil {
		reply(w, nil, err)
		return
	}
	sent, _ := strconv.Atoi(r.query.Get("resourceVersion"))
	w.Header().Set("Content-Type", "application/json")
	for {
		c.mu.Lock()
		changes, news := c.history[sent:], c.news
		c.mu.Unlock()
		sent += len(changes)
		for _, change := range changes {
			if covers(change.Object) {
				_ = json.NewEncoder(w).Encode(map[string]any{"type": change.Type, "object": change.Object})
			}
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-news:
		case <-ctx.Done():
			return
		case <-c.t.Context().Done():
			return
		}
	}
}
