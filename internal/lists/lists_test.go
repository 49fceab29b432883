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
}
