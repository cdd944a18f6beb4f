package accumulate

import (
	"bytes"
	"math"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// Several holds the reductions to at most n values, by operator.
var Several = map[string]func(n int64, c bsonx.Collator) State{
	"$firstN": func(n int64, _ bsonx.Collator) State { return &end{n: n} },
	"$lastN":  func(n int64, _ bsonx.Collator) State { return &end{n: n, slides: true} },
	"$minN":   func(n int64, c bsonx.Collator) State { return &extremes{Ranking{N: n}, c} },
	"$maxN":   func(n int64, c bsonx.Collator) State { return &extremes{Ranking{N: n, Greatest: true}, c} },
}

// Count reads the n of such a reduction.
func Count(v bsonx.Value) (int64, error) {
	n, whole := bsonx.ExactInt(v)
	switch {
	case !bsonx.IsNumber(v):
		return 0, errs.New(5787902, "Value for 'n' must be of integral type, but found %s", bsonx.TypeName(v.Type))
	case !whole:
		return 0, errs.New(5787903, "Value for 'n' must be of integral type")
	case n <= 0:
		return 0, errs.New(5787908, "'n' must be greater than 0, found %d", n)
	}
	return n, nil
}

// end keeps the first n values or, if it slides, the last.
type end struct {
	push
	n      int64
	slides bool
}

func (e *end) Add(v bsonx.Value) error {
	if int64(len(e.values)) == e.n {
		if !e.slides {
			return nil
		}
		e.values, e.size = e.values[1:], e.size-len(e.values[0].Data)-overhead
	}
	return e.push.Add(bsonx.OrNull(v))
}

type extremes struct {
	Ranking
	collator bsonx.Collator
}

func (e *extremes) Add(v bsonx.Value) error {
	if !bsonx.IsNullish(v) {
		e.Offer(bsonx.AppendKey(nil, v, e.collator), v)
	}
	return nil
}

func (e *extremes) Result() bsonx.Value {
	values := e.Values()
	if e.Greatest {
		slices.Reverse(values)
	}
	return bsonx.Array(values...)
}

// Ranking keeps the N values with the least keys, or with the greatest. Of
// equal keys it keeps the first offered. It never holds more than 2N values.
type Ranking struct {
	N        int64
	Greatest bool

	entries []ranked
	size    int
}

type ranked struct {
	key   []byte
	value bsonx.Value
}

// Offer adds a value, and keeps its key.
func (r *Ranking) Offer(key []byte, v bsonx.Value) {
	r.entries, r.size = append(r.entries, ranked{key, v}), r.size+len(key)+len(v.Data)+overhead
	if int64(len(r.entries))/2 >= r.N {
		r.prune()
	}
}

// prune sorts the best first, and drops all but N.
func (r *Ranking) prune() {
	slices.SortStableFunc(r.entries, func(a, b ranked) int {
		if r.Greatest {
			a, b = b, a
		}
		return bytes.Compare(a.key, b.key)
	})
	keep := min(r.N, int64(len(r.entries)))
	for _, dropped := range r.entries[keep:] {
		r.size -= len(dropped.key) + len(dropped.value.Data) + overhead
	}
	r.entries = slices.Delete(r.entries, int(keep), len(r.entries))
}

// Values returns the values kept, in ascending order of key and then of offering.
func (r *Ranking) Values() []bsonx.Value {
	r.prune()
	entries := r.entries
	if r.Greatest {
		entries = slices.Clone(entries)
		slices.SortStableFunc(entries, func(a, b ranked) int { return bytes.Compare(a.key, b.key) })
	}
	values := make([]bsonx.Value, len(entries))
	for i, entry := range entries {
		values[i] = entry.value
	}
	return values
}

// Size is roughly the bytes kept.
func (r *Ranking) Size() int { return r.size }

// Percentiles returns the state of $percentile or, with no ranks, of $median.
// It is exact where MongoDB estimates, which is beyond some hundreds of values.
func Percentiles(ranks []float64) State { return &percentiles{ranks: ranks} }

type percentiles struct{ ranks, values []float64 }

func (p *percentiles) Add(v bsonx.Value) error {
	if f, ok := bsonx.Float(v); ok && !math.IsNaN(f) {
		p.values = append(p.values, f)
	}
	return nil
}

func (p *percentiles) Result() bsonx.Value {
	slices.Sort(p.values)
	if p.ranks == nil {
		return p.at(0.5)
	}
	var out bsonx.Builder
	for _, rank := range p.ranks {
		out.Push(p.at(rank))
	}
	return out.Array()
}

func (p *percentiles) at(rank float64) bsonx.Value {
	if len(p.values) == 0 {
		return bsonx.Null
	}
	return bsonx.Double(p.values[max(0, int(math.Ceil(rank*float64(len(p.values))))-1)])
}

func (p *percentiles) Size() int { return 8 * len(p.values) }
