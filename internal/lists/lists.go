// Package lists has the two functions that the standard library's slices lacks.
package lists

// Map returns the result of convert for each item. It returns nil for no items.
func Map[T, U any](items []T, convert func(T) U) []U {
	var results []U
	for _, item := range items {
		results = append(results, convert(item))
	}
	return results
}

// Filter returns a new list of the items that pass the test, or nil if none does.
func Filter[T any](items []T, test func(T) bool) []T {
	var passed []T
	for _, item := range items {
		if test(item) {
			passed = append(passed, item)
		}
	}
	return passed
}
