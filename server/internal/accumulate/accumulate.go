// Package accumulate reduces a sequence of values to one. Groups, windows and
// the array forms of $sum, $max and the like share these reductions.
package accumulate

import (
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/number"
)

// State is a reduction in progress.
type State interface {
	// Add takes the next value, which may be missing, and may keep it.
	Add(v bsonx.Value) error
	// Result is the reduction so far. More values may be added afterwards.
	Result() bsonx.Value
	// Size is roughly the bytes that the state keeps.
	Size() int
}

// Plain holds the reductions that have no parameter, by operator.
var Plain = map[string]func(bsonx.Collator) State{
	"$sum":          func(bsonx.Collator) State { return &sum{} },
	"$avg":          func(bsonx.Collator) State { return &average{} },
	"$stdDevPop":    func(bsonx.Collator) State { return &deviation{} },
	"$stdDevSamp":   func(bsonx.Collator) State { return &deviation{lostDegrees: 1} },
	"$min":          func(c bsonx.Collator) State { return &extreme{collator: c, sign: -1} },
	"$max":          func(c bsonx.Collator) State { return &extreme{collator: c, sign: 1} },
	"$first":        func(bsonx.Collator) State { return &first{} },
	"$last":         func(bsonx.Collator) State { return &last{} },
	"$push":         func(bsonx.Collator) State { return &push{} },
	"$addToSet":     func(c bsonx.Collator) State { return &distinct{seen: NewSet(c)} },
	"$mergeObjects": func(bsonx.Collator) State { return &merge{} },
}

// Keeps reports whether a state may hold on to the values that it is given.
func Keeps(s State) bool {
	switch s.(type) {
	case *sum, *average, *deviation, *percentiles:
		return false
	}
	return true
}

// Settled reports whether no further value can change a state. MongoDB then
// stops evaluating its input, and so meets none of that input's errors.
func Settled(s State) bool {
	f, ok := s.(*first)
	return ok && f.done
}

// overhead is the bytes charged for keeping a value, besides its data.
const overhead = 48

// fixedSize is for states that do not grow.
type fixedSize struct{}

func (fixedSize) Size() int { return 0 }

type sum struct {
	fixedSize
	total number.Sum
	count int64
}

func (s *sum) Add(v bsonx.Value) error {
	if n, ok := number.Of(v); ok {
		s.total.Add(n)
		s.count++
	}
	return nil
}

func (s *sum) Result() bsonx.Value { return s.total.Total().Value() }

type average struct{ sum }

func (a *average) Result() bsonx.Value {
	if a.count == 0 {
		return bsonx.Null
	}
	return a.total.Mean(a.count).Value()
}

// deviation is Welford's running variance.
type deviation struct {
	fixedSize
	lostDegrees          float64
	count, mean, squares float64
}

func (d *deviation) Add(v bsonx.Value) error {
	if n, ok := number.Of(v); ok {
		d.count++
		if delta := n.Float() - d.mean; delta != 0 {
			d.mean += delta / d.count
			d.squares += float64(delta * (n.Float() - d.mean))
		}
	}
	return nil
}

func (d *deviation) Result() bsonx.Value {
	if d.count <= d.lostDegrees {
		return bsonx.Null
	}
	return bsonx.Double(math.Sqrt(d.squares / (d.count - d.lostDegrees)))
}

// kept is for states that keep one value.
type kept struct{ value bsonx.Value }

func (k *kept) Size() int { return len(k.value.Data) }

func (k *kept) Result() bsonx.Value { return bsonx.OrNull(k.value) }

type extreme struct {
	kept
	collator bsonx.Collator
	sign     int
}

func (e *extreme) Add(v bsonx.Value) error {
	if !bsonx.IsNullish(v) && (e.value.Type == bsonx.TypeMissing || bsonx.Compare(v, e.value, e.collator) == e.sign) {
		e.value = v
	}
	return nil
}

type first struct {
	kept
	done bool
}

func (f *first) Add(v bsonx.Value) error {
	if !f.done {
		f.value, f.done = v, true
	}
	return nil
}

type last struct{ kept }

func (l *last) Add(v bsonx.Value) error {
	l.value = v
	return nil
}

type push struct {
	values []bsonx.Value
	size   int
}

func (p *push) Add(v bsonx.Value) error {
	if v.Type != bsonx.TypeMissing {
		p.values, p.size = append(p.values, v), p.size+len(v.Data)+overhead
	}
	return nil
}

func (p *push) Result() bsonx.Value { return bsonx.Array(p.values...) }
func (p *push) Size() int           { return p.size }

type distinct struct {
	push
	seen *Set
}

func (d *distinct) Add(v bsonx.Value) error {
	if v.Type == bsonx.TypeMissing || !d.seen.Add(v) {
		return nil
	}
	return d.push.Add(v)
}

// merge keeps each field where it first appeared, with its last value.
type merge struct {
	names  []string
	values map[string]bsonx.Value
	size   int
}

func (m *merge) Add(v bsonx.Value) error {
	if bsonx.IsNullish(v) {
		return nil
	}
	if v.Type != bsonx.TypeDocument {
		return errs.New(40400, "$mergeObjects requires object inputs, but an input is of type %s", bsonx.TypeName(v.Type))
	}
	if m.values == nil {
		m.values = map[string]bsonx.Value{}
	}
	for name, field := range bsonx.Fields(v.Data) {
		old, known := m.values[name]
		if !known {
			m.names, m.size = append(m.names, name), m.size+len(name)+overhead
		}
		m.values[name], m.size = field, m.size+len(field.Data)-len(old.Data)
	}
	return nil
}

func (m *merge) Result() bsonx.Value {
	var out bsonx.Builder
	for _, name := range m.names {
		out.Add(name, m.values[name])
	}
	return out.Document()
}

func (m *merge) Size() int { return m.size }

// Set is a set of values under MongoDB's equality.
type Set struct {
	collator bsonx.Collator
	keys     map[string]struct{}
	scratch  []byte
}

// NewSet returns the set of these values.
func NewSet(c bsonx.Collator, values ...bsonx.Value) *Set {
	s := &Set{collator: c, keys: make(map[string]struct{}, len(values))}
	for _, v := range values {
		s.Add(v)
	}
	return s
}

// Len counts the values.
func (s *Set) Len() int { return len(s.keys) }

// Has reports whether an equal value is in the set.
func (s *Set) Has(v bsonx.Value) bool {
	s.scratch = bsonx.AppendKey(s.scratch[:0], v, s.collator)
	_, ok := s.keys[string(s.scratch)]
	return ok
}

// Add adds a value, and reports whether it is new.
func (s *Set) Add(v bsonx.Value) bool {
	if s.Has(v) {
		return false
	}
	s.keys[string(s.scratch)] = struct{}{}
	return true
}
