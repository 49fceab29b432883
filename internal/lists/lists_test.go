package lists

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAResultKeepsTheOrderAndIsNilIfEmpty(t *testing.T) {
	odd := func(n int) bool { return n%2 == 1 }
	given := []int{3, 2, 1}
	assert.Equal(t, []int{3, 1}, Filter(given, odd))
	assert.Equal(t, []string{"3", "2", "1"}, Map(given, strconv.Itoa))
	assert.Nil(t, Filter([]int{2}, odd))
	assert.Nil(t, Map([]int{}, strconv.Itoa))
	assert.Equal(t, []int{3, 1}, FlatMap([][]int{{3, 2}, {1}}, func(ns []int) []int { return Filter(ns, odd) }))
	assert.Nil(t, FlatMap(given, func(int) []int { return []int{} }))
}

func TestFindGivesTheFirstMatch(t *testing.T) {
	first, found := Find([]int{3, 2, 1}, func(n int) bool { return n < 3 })
	assert.Equal(t, []any{2, true}, []any{first, found})
	first, found = Find([]int{3}, func(n int) bool { return n < 3 })
	assert.Equal(t, []any{0, false}, []any{first, found})
}
