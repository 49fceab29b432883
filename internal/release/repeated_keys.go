package release

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

// fields is an object, or a mapping within one.
type fields = map[string]any

// standIns has the merge keys that were replaced, by the text that stands in for each.
//
// A strategic merge takes items with one merge key for one item. But a list may repeat a key: a port
// for TCP and for UDP, a variable that is set twice. With a stand-in each, such items merge as any others do.
type standIns map[string]any

// forms has one mapping as the previous revision, the next one and the cluster have it. Each may be nil.
type forms struct{ previous, next, live fields }

// assign replaces the repeated merge keys within the forms. An item gets the same stand-in in all three.
func (s standIns) assign(f forms, schema strategicpatch.LookupPatchMeta) {
	for name, value := range f.next {
		switch value.(type) {
		case fields:
			if inner, _, err := schema.LookupPatchMetadataForStruct(name); err == nil {
				s.assign(forms{asFields(f.previous[name]), asFields(value), asFields(f.live[name])}, inner)
			}
		case []any:
			if inner, meta, err := schema.LookupPatchMetadataForSlice(name); err == nil && meta.GetPatchMergeKey() != "" {
				s.assignInList(f, name, meta.GetPatchMergeKey(), inner)
			}
		}
	}
}

func (s standIns) assignInList(f forms, list, mergeKey string, schema strategicpatch.LookupPatchMeta) {
	previous, next, live := byKey(f.previous[list], mergeKey), byKey(f.next[list], mergeKey), byKey(f.live[list], mergeKey)
	keys := map[any]bool{}
	for _, groups := range []map[any][]fields{previous, next, live} {
		for key := range groups {
			keys[key] = true
		}
	}
	repeated := slices.ContainsFunc(slices.Collect(maps.Values(previous)), func(group []fields) bool { return len(group) > 1 })
	for key := range keys {
		if repeated && mixedUp(previous[key], live[key]) {
			previous[key] = disentangle(f.previous, list, previous[key], live[key])
		}
		items := match(previous[key], next[key], live[key])
		for _, item := range items {
			s.assign(item, schema)
			// Helm may have left a port with the protocol of another that once had its number.
			if item.next != nil && item.next["protocol"] == nil && item.live["protocol"] != nil && item.live["protocol"] != "TCP" {
				item.next["protocol"] = "TCP"
			}
			if len(items) == 1 {
				continue
			}
			standIn := fmt.Sprint("\x00", len(s))
			s[standIn] = key
			for _, form := range []fields{item.previous, item.next, item.live} {
				if form != nil {
					form[mergeKey] = standIn
				}
			}
		}
	}
}

// restore puts the merge keys back within a part, and returns the part.
func (s standIns) restore(part any) any {
	switch part := part.(type) {
	case fields:
		for name, value := range part {
			part[name] = s.restore(value)
		}
	case []any:
		for i, item := range part {
			part[i] = s.restore(item)
		}
	case string:
		if key, stands := s[part]; stands {
			return key
		}
	}
	return part
}

func asFields(part any) fields {
	mapping, _ := part.(fields)
	return mapping
}

// byKey groups a list's items by their merge key. It leaves out the malformed ones.
func byKey(list any, mergeKey string) map[any][]fields {
	groups := map[any][]fields{}
	items, _ := list.([]any)
	for _, item := range lists.Map(items, asFields) {
		switch key := item[mergeKey]; key.(type) {
		case string, int64:
			groups[key] = append(groups[key], item)
		}
	}
	return groups
}

// mixedUp reports whether the live items with one of the chart's merge keys are not as it has written them.
// In a list that repeats any key, Helm's own patch copies items, and moves fields from one to another.
func mixedUp(previous, live []fields) bool {
	return len(previous) > 0 && slices.ContainsFunc(match(previous, nil, live), func(item forms) bool {
		return item.previous == nil || likeness(item.previous, item.live) < len(item.previous)
	})
}

// disentangle takes all of the live items for the chart's, with whichever fields it has set in any of
// them. It puts those in the previous items' place in a list, and returns them.
func disentangle(parent fields, list string, previous, live []fields) (written []fields) {
	items, _ := parent[list].([]any)
	items = slices.DeleteFunc(items, func(item any) bool {
		return slices.ContainsFunc(previous, func(p fields) bool { return reflect.DeepEqual(p, item) })
	})
	for _, item := range live {
		item = maps.Clone(item)
		maps.DeleteFunc(item, func(name string, _ any) bool {
			return !slices.ContainsFunc(previous, func(p fields) bool { return p[name] != nil })
		})
		items, written = append(items, item), append(written, item)
	}
	parent[list] = items
	return written
}

// match finds out which of the items that share a merge key are forms of one item.
func match(previous, next, live []fields) []forms {
	items := lists.Map(live, func(item fields) forms { return forms{live: item} })
	items = pair(items, previous, func(f *forms) *fields { return &f.previous })
	return pair(items, next, func(f *forms) *fields { return &f.next })
}

// pair gives each newcomer a place in one of the items, the most alike first, or else in a new item.
func pair(items []forms, newcomers []fields, place func(*forms) *fields) []forms {
	for newcomers = slices.Clone(newcomers); len(newcomers) > 0; {
		newcomer, item, best := 0, len(items), -1
		for n := range newcomers {
			for i := range items {
				if score := likeness(newcomers[n], items[i].live); *place(&items[i]) == nil && score > best {
					newcomer, item, best = n, i, score
				}
			}
		}
		if item == len(items) {
			items = append(items, forms{})
		}
		*place(&items[item]) = newcomers[newcomer]
		newcomers = slices.Delete(newcomers, newcomer, newcomer+1)
	}
	return items
}

// likeness counts the fields that two items have in common.
func likeness(a, b fields) (n int) {
	for name, value := range a {
		if reflect.DeepEqual(value, b[name]) {
			n++
		}
	}
	return n
}
