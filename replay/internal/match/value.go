package match

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"strconv"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// roundingError is how far apart, relatively, two computed doubles may lie.
// A sum depends on the order of its terms, which no request fixes.
const roundingError = 1e-14

// leniency says which differences between two values do not count. The order
// of a document's fields never does.
type leniency struct {
	// anyNumberType equates 1, 1.0 and a long 1, for numbers that are the server's own.
	anyNumberType bool
	// made names the fields that a pipeline computed. MongoDB's two engines give some of those different number types.
	made map[string]bool
	// rounding allows for roundingError.
	rounding bool
	// sets names the fields whose arrays have no fixed order.
	sets map[string]bool
}

// within returns the leniency for the value of a field.
func (l *leniency) within(name string) *leniency {
	if l.anyNumberType || !l.made[name] {
		return l
	}
	inner := *l
	inner.anyNumberType = true
	return &inner
}

// diff returns the first difference between two values, with a path relative to them.
func (l *leniency) diff(a, b bsonx.Value, isSet bool) *Difference {
	switch {
	case bsonx.Identical(a, b):
		return nil
	case a.Type == bsonx.TypeDocument && b.Type == a.Type:
		return l.diffDocuments(a.Data, b.Data)
	case a.Type == bsonx.TypeArray && b.Type == a.Type:
		return l.diffArrays(bsonx.Values(a.Data), bsonx.Values(b.Data), isSet)
	case bsonx.IsNumber(a) && bsonx.IsNumber(b) && l.sameNumber(a, b):
		return nil
	}
	return &Difference{Recorded: a, Replayed: b}
}

func (l *leniency) sameNumber(a, b bsonx.Value) bool {
	if a.Type != b.Type && !l.anyNumberType {
		return false
	}
	if l.rounding && a.Type == bsonx.TypeDouble && b.Type == a.Type {
		if x, y := a.Double(), b.Double(); !math.IsInf(x, 0) && math.Abs(x-y) <= roundingError*math.Abs(x) {
			return true
		}
	}
	return bsonx.Equal(a, b, nil)
}

type field struct {
	name  string
	value bsonx.Value
}

func fieldsOf(doc bsonx.Doc) (fields []field) {
	for name, value := range bsonx.Fields(doc) {
		fields = append(fields, field{name, value})
	}
	return fields
}

func (l *leniency) diffDocuments(a, b bsonx.Doc) *Difference {
	left, right := fieldsOf(a), fieldsOf(b)
	if !slices.EqualFunc(left, right, func(x, y field) bool { return x.name == y.name }) {
		byName := func(x, y field) int { return cmp.Compare(x.name, y.name) }
		slices.SortStableFunc(left, byName)
		slices.SortStableFunc(right, byName)
	}
	for ; len(left)+len(right) > 0; left, right = left[1:], right[1:] {
		if len(right) == 0 || len(left) > 0 && left[0].name < right[0].name {
			return &Difference{Path: left[0].name, Recorded: left[0].value}
		}
		if len(left) == 0 || left[0].name != right[0].name {
			return &Difference{Path: right[0].name, Replayed: right[0].value}
		}
		if d := l.within(left[0].name).diff(left[0].value, right[0].value, l.sets[left[0].name]); d != nil {
			return d.Under(left[0].name)
		}
	}
	return nil
}

func (l *leniency) diffArrays(a, b []bsonx.Value, isSet bool) *Difference {
	if isSet {
		b = l.align(a, b)
	}
	for i := range max(len(a), len(b)) {
		if d := l.diff(at(a, i), at(b, i), isSet); d != nil {
			return d.Under(strconv.Itoa(i))
		}
	}
	return nil
}

func at(values []bsonx.Value, i int) bsonx.Value {
	if i < len(values) {
		return values[i]
	}
	return bsonx.Value{}
}

// align rearranges b so that each of its elements that is also in a has the
// same position. The others fill the gaps.
func (l *leniency) align(a, b []bsonx.Value) []bsonx.Value {
	positions := map[uint64][]int{}
	for i, value := range a {
		h := hash(value)
		positions[h] = append(positions[h], i)
	}
	aligned := make([]bsonx.Value, max(len(a), len(b)))
	var spare []bsonx.Value
	for _, value := range b {
		h := hash(value)
		if i, ok := takeFirst(positions, h, func(i int) bool { return l.diff(a[i], value, true) == nil }); ok {
			aligned[i] = value
		} else {
			spare = append(spare, value)
		}
	}
	for i := range aligned {
		if aligned[i].Type == bsonx.TypeMissing && len(spare) > 0 {
			aligned[i], spare = spare[0], spare[1:]
		}
	}
	return aligned
}

// maxCandidates bounds the search among values that share a hash and yet differ.
const maxCandidates = 256

// takeFirst removes and returns the first position under a hash that suits.
func takeFirst(positions map[uint64][]int, h uint64, suits func(int) bool) (int, bool) {
	candidates := positions[h]
	k := slices.IndexFunc(candidates[:min(len(candidates), maxCandidates)], suits)
	if k < 0 {
		return 0, false
	}
	position := candidates[k]
	copy(candidates[1:], candidates[:k])
	positions[h] = candidates[1:]
	return position, true
}

// hash is the same for values that any leniency finds equal.
func hash(v bsonx.Value) uint64 {
	return bsonx.Hasher{Number: coarseHash, AnyArrayOrder: true}.Hash(v)
}

// coarseHash hides a number's rounding error, but keeps whole numbers, such as ids, apart.
func coarseHash(number bsonx.Value) uint64 {
	f, _ := bsonx.Float(number)
	if f != math.Trunc(f) || math.Abs(f) > 1e13 {
		f = float64(float32(f))
	}
	if f == 0 || math.IsNaN(f) {
		return 0
	}
	return maphash.Comparable(seed, f)
}

var seed = maphash.MakeSeed()
