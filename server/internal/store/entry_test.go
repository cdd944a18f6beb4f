package store

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestKeysOrderAsTheirBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// A shared start and few byte values make for ties around the end of the head.
		some := func(most int) []byte {
			return rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 0xff}), 0, most).Draw(t, "bytes")
		}
		start := make([]byte, rapid.IntRange(0, headSize+2).Draw(t, "start"))
		a, b := slices.Concat(start, some(4)), slices.Concat(start, some(4))
		x, y := keyOf(a), keyOf(b)
		if order := bytes.Compare(a, b); x.less(&y) != (order < 0) || x.equal(&y) != (order == 0) || !bytes.Equal(x.bytes(), a) {
			t.Fatalf("%x and %x became %v and %v", a, b, x, y)
		}
	})
}

func TestRecordsAreFoundHoweverTheirIDsAreSpread(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOfNDistinct(rapid.Uint64Range(1, 200), 0, 30, rapid.ID).Draw(t, "ids")
		slices.Sort(ids)
		records := make([]record, len(ids))
		for i, id := range ids {
			records[i].id = RecordID(id)
		}
		for id := range uint64(202) {
			at, found := findRecord(records, record{id: RecordID(id)})
			if want, there := slices.BinarySearch(ids, id); at != want || found != there {
				t.Fatalf("%d is at %d, %v in %v", id, at, found, ids)
			}
		}
	})
}
