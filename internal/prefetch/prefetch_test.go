package prefetch

import (
	"slices"
	"testing"
)

func TestFetchingChangesAndAllocatesNothing(t *testing.T) {
	allocations := testing.AllocsPerRun(1, func() {
		numbers := [3]int{1, 2, 3}
		Value(&numbers)
		Value(&struct{}{})
		Value[int](nil)
		Slice(numbers[:])
		Slice(numbers[3:])
		if !slices.Equal(numbers[:], []int{1, 2, 3}) {
			t.Error("the numbers have changed")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
