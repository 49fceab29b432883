// Package lists has the few functions that the standard library's slices lacks.
package lists

import "slices"

// Map returns the result of convert for each item. It returns nil for no items.
func Map[T, U any](items []T, convert func(T) U) (results []U) {
	for _, item := range items {
		results = append(results, convert(item))
	}
	return results
}

// Filter returns a new list of the items that pass the test, or nil if none does.
func Filter[T any](items []T, test func(T) bool) (passed []T) {
	for _, item := range items {
		if test(item) {
			passed = append(passed, item)
		}
	}
	return passed
}

// FlatMap joins the results of expand for each item. It returns nil if they are all empty.
func FlatMap[T, U any](items []T, expand func(T) []U) []U {
	return slices.Concat(Map(items, expand)...)
}

// Find returns the first item that passes the test, or the zero value and false.
func Find[T any](items []T, test func(T) bool) (first T, found bool) {
	if i := slices.IndexFunc(items, test); i >= 0 {
		return items[i], true
	}
	return first, false
}

// Each calls do for one item after another, and returns the first error.
func Each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}

// Index finds items by a key. Of several with one key, it has the last.
func Index[T any, K comparable](items []T, keyOf func(T) K) map[K]T {
	index := make(map[K]T, len(items))
	for _, item := range items {
		index[keyOf(item)] = item
	}
	return index
}

// Unique returns the first item with each key, in their order.
func Unique[T any, K comparable](items []T, keyOf func(T) K) []T {
	seen := map[K]bool{}
	return Filter(items, func(item T) bool {
		again := seen[keyOf(item)]
		seen[keyOf(item)] = true
		return !again
	})
}
