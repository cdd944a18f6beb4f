package bounded

import (
	"slices"
	"testing"
)

func TestTableEvictsTheLeastRecentlyUsed(t *testing.T) {
	var evicted, kept []int
	table := New[int, int](4)
	table.Evicted = func(v int) { evicted = append(evicted, v) }
	for _, n := range []int{1, 2, 3, 4, 4} {
		table.Put(n, n)
	}
	if table.Get(1) != 1 || table.Peek(2) != 2 || table.Overflowed() {
		t.Error("a full table lost an entry")
	}
	table.Put(5, 5)
	table.Delete(4)
	table.Expire(func(v int) bool { return v >= 3 })
	for _, v := range table.All() {
		kept = append(kept, v)
	}
	if !slices.Equal(evicted, []int{2}) || !slices.Equal(kept, []int{1, 5}) || !table.Overflowed() {
		t.Errorf("evicted %v, kept %v", evicted, kept)
	}
}

func TestRecentKeepsTwoGenerations(t *testing.T) {
	recent := NewRecent[int, int](2)
	for n := range 5 {
		recent.Put(n, n)
	}
	for n, want := range []bool{false, false, true, true, true} {
		if _, ok := recent.Get(n); ok != want {
			t.Errorf("%d is kept: %v", n, ok)
		}
	}
}
