package bounded

import (
	"testing"

	"pgregory.net/rapid"
)

func TestHashesRememberWhatARecentDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keep := rapid.IntRange(1, 40).Draw(t, "keep")
		got, want := NewHashes[int](keep), NewRecent[uint64, int](keep)
		for i := range 500 {
			switch key := rapid.Uint64Range(0, 100).Draw(t, "key"); rapid.IntRange(0, 9).Draw(t, "action") {
			case 8:
				got.Delete(key)
				want.Delete(key)
			case 9:
				value, found := got.Get(key)
				if wanted, there := want.Get(key); value != wanted || found != there {
					t.Fatalf("key %d has %d, %v, want %d, %v", key, value, found, wanted, there)
				}
			default:
				got.Put(key, i)
				want.Put(key, i)
			}
		}
	})
}
