package writeappliedtwice

import (
	"math"
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/documents"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	maxCounters = 3_500
	// maxPaths bounds the counted fields of one namespace, and maxCounted the namespaces.
	maxPaths   = 4
	maxCounted = 200
)

// ledger finds out from later reads whether an attempt that got no reply was applied. It
// looks for the _id of an insert, and keeps the books of numbers and of the lengths of arrays.
type ledger struct {
	// paths holds the fields that $inc or $push change.
	paths    *bounded.Recent[mongo.Namespace, []string]
	counters *bounded.Recent[uint64, counter]
	// doubts holds the open suspects, by counter or by inserted document.
	doubts map[uint64]*suspect
	// unsettled is set once a read could have settled a doubt, had its number been no pseudonym.
	unsettled bool
}

// counter is a field's last value that was read, plus the writes that are known to have been applied since.
type counter struct {
	expected float64
	// erratic is set once it has changed in a way that the input does not explain.
	erratic bool
}

func newLedger(docs *documents.Documents) *ledger {
	l := &ledger{
		paths: bounded.NewRecent[mongo.Namespace, []string](maxCounted), counters: bounded.NewRecent[uint64, counter](maxCounters),
		doubts: map[uint64]*suspect{},
	}
	docs.OnRead(l.wanted, l.read)
	return l
}

// stepOf returns the first field to which an update adds, and how much.
func stepOf(st *mongo.Statement) (path string, step float64) {
	if st.Action != mongo.Update {
		return "", 0
	}
	path, operand := bsonx.First(bsonx.Nested(bsonx.Get(st.Document, "$inc")))
	if step, ok := bsonx.Float(operand); ok {
		return path, step
	}
	path, operand = bsonx.First(bsonx.Nested(bsonx.Get(st.Document, "$push")))
	if each := bsonx.Nested(bsonx.Get(bsonx.Nested(operand), "$each")); each != nil {
		return path, float64(bsonx.Len(each))
	}
	return path, 1
}

func counterOf(doc documents.Key, path string) uint64 {
	return bsonx.Mix(uint64(doc), bsonx.HashText(path))
}

func (l *ledger) wrote(op *history.Op, st *mongo.Statement, a *attempt) {
	path, step := stepOf(st)
	if path == "" || a.document == 0 || !a.applied() || len(path) > bounded.MaxName {
		return
	}
	if paths, _ := l.paths.Get(st.Namespace); len(paths) < maxPaths && !slices.Contains(paths, path) {
		l.paths.Put(st.Namespace, append(paths, bounded.Clip(path)))
	}
	key := counterOf(a.document, path)
	var returned bsonx.Value
	if op.Command().Name == "findAndModify" {
		returned = bsonx.Path(bsonx.Nested(bsonx.Get(op.Answer(), "value")), path)
	}
	if value, ok := l.measure(op, key, returned); ok {
		if bsonx.Truthy(bsonx.Get(op.Request().Body, "new")) {
			value -= step
		}
		l.observe(key, value)
	}
	if c, known := l.counters.Get(key); known {
		c.expected += step
		l.counters.Put(key, c)
	}
}

// measure reads a counter's value in the reply to an operation.
func (l *ledger) measure(op *history.Op, key uint64, v bsonx.Value) (float64, bool) {
	if v.Type == bsonx.TypeArray {
		return float64(bsonx.Len(v.Data)), true
	}
	if bsonx.IsNumber(v) && op.Conn().Wire().Redacted != wire.NotRedacted {
		s := l.doubts[key]
		l.unsettled = l.unsettled || s != nil && s.outcome().unknown > 0
		return 0, false
	}
	return bsonx.Float(v)
}

func (l *ledger) doubt(s *suspect, st *mongo.Statement) {
	doc := s.last().document
	if doc == 0 {
		return
	}
	if st.Action == mongo.Insert {
		l.doubts[uint64(doc)] = s
		return
	}
	if path, step := stepOf(st); path != "" && step != 0 && s.counter == 0 {
		s.counter, s.step = counterOf(doc, path), step
		l.doubts[s.counter] = s
	}
}

func (l *ledger) forget(s *suspect) {
	drop := func(key uint64) {
		if l.doubts[key] == s {
			delete(l.doubts, key)
		}
	}
	drop(s.counter)
	for _, a := range s.attempts {
		drop(uint64(a.document))
	}
}

// wanted leaves out secondaries, whose values may be out of date.
func (l *ledger) wanted(op *history.Op) bool {
	_, counted := l.paths.Get(op.Namespace())
	return (counted || len(l.doubts) > 0) && !op.SeeksSecondary() && !op.InTransaction()
}

func (l *ledger) read(r documents.Read) {
	doc := r.Key()
	if s := l.doubts[uint64(doc)]; s != nil {
		s.resolve(!r.Absent(), func(a *sent) bool { return a.document == doc })
	}
	paths, _ := l.paths.Get(r.Op.Namespace())
	for _, path := range paths {
		key := counterOf(doc, path)
		if value, ok := l.measure(r.Op, key, bsonx.Path(r.Document, path)); ok {
			l.observe(key, value)
		}
	}
}

func (l *ledger) observe(key uint64, value float64) {
	const rounding = 1e-6
	c, known := l.counters.Get(key)
	surplus := value - c.expected
	explained := !known || math.Abs(surplus) < rounding
	if s := l.doubts[key]; s != nil && known && !c.erratic {
		all := math.Abs(surplus-s.step*float64(s.outcome().unknown)) < rounding
		if all || explained {
			s.resolve(all, func(*sent) bool { return true })
		}
		explained = explained || all
	}
	l.counters.Put(key, counter{value, c.erratic || !explained})
}

// resolve gives a fate to the chosen attempts that have none. One that has not shown may still be waiting on the server.
func (s *suspect) resolve(applied bool, chosen func(*sent) bool) {
	for i := range s.attempts {
		switch a := &s.attempts[i]; {
		case a.fate != unknown || !chosen(a):
		case applied:
			a.fate = inferred
		default:
			a.unseen = true
		}
	}
}
