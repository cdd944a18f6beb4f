package bounded

import (
	"math/rand/v2"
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

func TestLogHasTheLatestValueOrNone(t *testing.T) {
	const keep, keys = 4, 23
	random := rand.New(rand.NewPCG(1, 2))
	log, putAt := NewLog[int, int](keep), map[int]int{}
	for n := 1; n < 5000; n++ {
		key := random.IntN(keys)
		log.Put(key, n)
		putAt[key] = n
		if random.IntN(3*keep) > 0 {
			continue
		}
		for key, want := range putAt {
			if got, ok := log.Get(key); ok && got != want || !ok && want > n-keep {
				t.Fatalf("after %d values, key %d has %d (%v), want %d", n, key, got, ok, want)
			}
		}
	}
}
