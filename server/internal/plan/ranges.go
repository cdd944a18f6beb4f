package plan

import (
	"bytes"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Range is the index entries from Low up to, but without, High. An entry is a
// key followed by any suffix.
type Range struct{ Low, High []byte }

// interval is a Range over the ascending keys of one field.
type interval struct {
	Range
	// point says that Low is a whole key, and the only one inside.
	point bool
}

// intervals are sorted and do not overlap.
type intervals []interval

var (
	everything = ofRanks(bsonx.TypeMinKey, bsonx.TypeMaxKey)
	nullKey    = bsonx.AppendKey(nil, bsonx.Null, nil)
)

// successor returns the least bytes above all that start with prefix.
func successor(prefix []byte) []byte { return appendSuccessor(nil, prefix) }

func appendSuccessor(dst, prefix []byte) []byte {
	end := len(prefix)
	for prefix[end-1] == 0xff {
		end--
	}
	dst = append(dst, prefix[:end]...)
	dst[len(dst)-1]++
	return dst
}

func pointAt(v bsonx.Value, c bsonx.Collator) interval {
	// Both ends share one allocation, unless the key is long.
	key := bsonx.AppendKey(make([]byte, 0, 32), v, c)
	return interval{Range: Range{slices.Clip(key), appendSuccessor(key[len(key):], key)}, point: true}
}

// ofRanks holds all values of the types from first to last.
func ofRanks(first, last bsonx.Type) interval {
	return interval{Range: Range{[]byte{bsonx.Rank(first)}, []byte{bsonx.Rank(last) + 1}}}
}

func (r Range) isEmpty() bool { return bytes.Compare(r.Low, r.High) >= 0 }

// union puts any list of intervals in order.
func union(list ...interval) intervals {
	if len(list) == 1 && list[0].point {
		return list
	}
	slices.SortFunc(list, func(a, b interval) int { return bytes.Compare(a.Low, b.Low) })
	merged := list[:0]
	for _, next := range list {
		switch last := len(merged) - 1; {
		case next.isEmpty():
		case last < 0 || bytes.Compare(next.Low, merged[last].High) >= 0:
			merged = append(merged, next)
		case bytes.Compare(next.High, merged[last].High) > 0:
			merged[last].High, merged[last].point = next.High, false
		}
	}
	return merged
}

func (s intervals) intersect(t intervals) intervals {
	var common intervals
	for len(s) > 0 && len(t) > 0 {
		if bytes.Compare(s[0].High, t[0].High) > 0 {
			s, t = t, s
		}
		both := s[0]
		if bytes.Compare(t[0].Low, both.Low) >= 0 {
			both.Low, both.point = t[0].Low, t[0].point || both.point && bytes.Equal(t[0].Low, both.Low)
		}
		if !both.isEmpty() {
			common = append(common, both)
		}
		s = s[1:]
	}
	return common
}

func (s intervals) complement() intervals {
	gaps, low := make([]interval, 0, len(s)+1), everything.Low
	for _, in := range s {
		gaps, low = append(gaps, interval{Range: Range{low, in.Low}}), in.High
	}
	return union(append(gaps, interval{Range: Range{low, everything.High}})...)
}

func (s intervals) has(key []byte) bool {
	return slices.ContainsFunc(s, func(in interval) bool {
		return bytes.Compare(in.Low, key) <= 0 && bytes.Compare(key, in.High) < 0
	})
}

func (s intervals) allPoints() bool {
	return !slices.ContainsFunc(s, func(in interval) bool { return !in.point })
}

// descending returns the same values as they lie in a descending field.
func (s intervals) descending() intervals {
	inverted := func(key []byte) []byte {
		key = bytes.Clone(key)
		bsonx.Invert(key)
		return key
	}
	flipped := make(intervals, len(s))
	for i, in := range s {
		low := inverted(in.Low)
		out := interval{Range: Range{low, successor(low)}, point: in.point}
		if !in.point {
			out.Low = successor(inverted(in.High))
		}
		flipped[len(s)-1-i] = out
	}
	return flipped
}

// within returns the ranges of a field that follows each of the given whole keys.
func (s intervals) within(prefixes []Range) []Range {
	ranges := make([]Range, 0, len(s)*len(prefixes))
	for _, prefix := range prefixes {
		for _, in := range s {
			if len(prefix.Low) > 0 {
				in.Range = Range{slices.Concat(prefix.Low, in.Low), slices.Concat(prefix.Low, in.High)}
			}
			ranges = append(ranges, in.Range)
		}
	}
	return ranges
}
