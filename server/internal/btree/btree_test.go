package btree

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

// version is a tree with the items that it must hold.
type version struct {
	tree Tree[int]
	want []int
}

func (v *version) check(t *testing.T, random *rand.Rand) {
	t.Helper()
	var (
		it        Iter[int]
		backwards []int
		bytes     int64
	)
	for ok := it.Last(&v.tree); ok; ok = it.Prev() {
		backwards = append(backwards, it.Item())
	}
	slices.Reverse(backwards)
	if got := slices.Collect(v.tree.All()); !slices.Equal(got, v.want) || !slices.Equal(backwards, v.want) || v.tree.Len() != len(v.want) {
		t.Fatalf("%d items forwards, %d backwards and %d counted, want %d", len(got), len(backwards), v.tree.Len(), len(v.want))
	}
	v.tree.Nodes(func(_ Epoch, size int64, items []int) {
		bytes += size
		if slices.ContainsFunc(items[len(items):cap(items)], func(item int) bool { return item != 0 }) {
			t.Fatal("a node keeps an item that has left it")
		}
	})
	if bytes != v.tree.Bytes() {
		t.Fatalf("the nodes take %d bytes, and the tree counts %d", bytes, v.tree.Bytes())
	}
	for range 20 {
		like := random.IntN(span)
		at, there := slices.BinarySearch(v.want, like)
		if _, found := v.tree.Get(like); found != there || !slices.Equal(slices.Collect(v.tree.From(like)), v.want[at:]) {
			t.Fatalf("wrong items from %d", like)
		}
		if ok := it.Before(&v.tree, like); ok != (at > 0) || ok && it.Item() != v.want[at-1] {
			t.Fatalf("wrong item before %d", like)
		}
	}
}

const span = 4000

// TestHistories grows and empties a tree in several orders. Copies must stay as
// they were, and all that was made must be in the tree or reported as retired.
func TestHistories(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	orders := []func(i int) int{
		func(i int) int { return i },
		func(i int) int { return span - i },
		func(int) int { return random.IntN(span) },
	}
	var retired int64
	w := &Writer{Retire: func(_ Epoch, bytes int64) { retired += bytes }}
	live := version{tree: New(By(cmp.Compare[int]))}
	var copies []version
	for round := range 2 * len(orders) * len(orders) {
		adding, order := round%2 == 0, orders[round/2%len(orders)]
		if !adding {
			order = orders[round/2/len(orders)]
		}
		for i := range span {
			item := 1 + order(i)
			at, there := slices.BinarySearch(live.want, item)
			if live.tree.Precedes(item) != (at == len(live.want)) {
				t.Fatalf("wrong about whether %d is past the end", item)
			}
			var found bool
			if adding == (random.IntN(20) > 0) {
				if _, found = live.tree.Set(w, item); !there {
					live.want = slices.Insert(live.want, at, item)
				}
			} else if _, found = live.tree.Delete(w, item); there {
				live.want = slices.Delete(live.want, at, at+1)
			}
			if found != there {
				t.Fatalf("%d was there: %v, want %v", item, found, there)
			}
			if random.IntN(500) == 0 {
				copies = append(copies, version{live.tree, slices.Clone(live.want)})
				w.Epoch++
			}
		}
		if live.check(t, random); w.Made-retired != live.tree.Bytes() {
			t.Fatalf("%d bytes made and %d retired, but the tree has %d", w.Made, retired, live.tree.Bytes())
		}
	}
	for _, v := range copies {
		v.check(t, random)
	}
	for _, item := range live.want {
		live.tree.Delete(w, item)
	}
	if live.tree.Bytes() != 0 {
		t.Errorf("an empty tree takes %d bytes", live.tree.Bytes())
	}
}
