package destructivewrite

import (
	"slices"
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// leastHarmed is the fewest operations that show harm, and leastBaseline the fewest that show what was usual.
	leastHarmed   = 5
	leastBaseline = 3
	// factor is how many times more often a query must come back empty, or how many times as long it must take.
	factor = 5
	// leastSlowdown is the least that a scan which matters adds to a query.
	leastSlowdown = 3 * time.Millisecond
	// maxVictims bounds the clients that a deed names, and maxMissed the _ids that it lists.
	maxVictims = 6
	maxMissed  = 1_000
)

// effect is how one kind of query has fared since a deed began.
type effect struct {
	before baseline
	// seen counts its operations, and spanned those up to the last that suffered.
	seen, spanned int64
	harm
}

// harm sums up the operations that suffered: they found nothing, were slow, or failed.
type harm struct {
	operations, failed int64
	failures           []mongo.Code
	first              history.Sighting
	last               time.Time
	// took is the sum of the latencies of those that did not fail, and usual what one took before.
	took, usual time.Duration
	victims     []*history.Conn
	missed      []missed
}

type missed struct {
	at history.Sighting
	id captured.Value
}

// feel compares a query with those of its kind before a deed.
func (c *checker) feel(d *deed, q *query, before *baseline) {
	if !d.concerns(q) {
		return
	}
	i := slices.IndexFunc(d.effects, func(e *effect) bool { return e.before.kind == q.kind })
	if i < 0 {
		if len(d.effects) == maxQueries {
			return
		}
		i, d.effects = len(d.effects), append(d.effects, &effect{before: *before})
	}
	e := d.effects[i]
	e.seen++
	if !d.hurts(q, &e.before) {
		return
	}
	e.spanned, e.last = e.seen, q.op.Reply().At.Time
	if e.operations == 0 {
		e.first = q.op.Asked()
	}
	e.operations++
	if q.failure != 0 {
		e.failed++
		e.addFailure(q.failure)
	} else {
		e.took += q.took
	}
	e.addVictim(q.op.Conn())
	if id := mongo.IDIn(q.filter); id.Type != bsonx.TypeMissing && len(e.missed) < min(maxMissed, c.Settings().Evidence) {
		value := captured.Of(id)
		if !slices.ContainsFunc(e.missed, func(m missed) bool { return m.id == value }) {
			e.missed = append(e.missed, missed{q.op.Asked(), value})
		}
	}
}

func (h *harm) addFailure(code mongo.Code) {
	if !slices.Contains(h.failures, code) {
		h.failures = append(h.failures, code)
	}
}

// addVictim keeps one connection of each client, with a name if any has one.
func (h *harm) addVictim(conn *history.Conn) {
	i := slices.IndexFunc(h.victims, func(known *history.Conn) bool { return known.Client().Same(conn.Client()) })
	switch {
	case i < 0 && len(h.victims) < maxVictims:
		h.victims = append(h.victims, conn)
	case i >= 0 && h.victims[i].Nameless():
		h.victims[i] = conn
	}
}

// concerns reports whether a deed can change what a query finds, or how it finds it.
func (d *deed) concerns(q *query) bool {
	switch {
	case (d.own || d.resets) && sameProgram(d.at.Conn.Client(), q.op.Conn().Client()):
		return false
	case d.kind.onIndex():
		field, _ := bsonx.First(d.key)
		return !d.redone && !d.ended.IsZero() && q.op.Request().At.Time.After(d.ended) && !bsonx.Has(q.filter, "_id") &&
			(d.key == nil || field == "_fts" || mongo.IndexSpec{Key: d.key}.Kind() != "" || bsonx.HasAnywhere(q.op.Request().Body, field))
	case d.kind == overwrites:
		// An update that asks for the field which it changes moves documents on, as from one state of a queue to the next.
		return d.changed == nil || slices.ContainsFunc(d.changed, func(field string) bool { return tests(q.filter, field) && !tests(d.filter, field) })
	}
	return !disjoint(d.filter, q.filter)
}

// tests reports whether a filter has a condition on a top-level field, or inside it.
func tests(filter bsonx.Doc, field string) bool {
	for path, value := range bsonx.Fields(filter) {
		top, _, _ := strings.Cut(path, ".")
		if top == field || strings.HasPrefix(path, "$") && bsonx.HasAnywhere(bsonx.Nested(value), field) {
			return true
		}
	}
	return false
}

// disjoint reports whether two filters ask for different plain values of one field.
func disjoint(a, b bsonx.Doc) bool {
	plain := func(v bsonx.Value) bool {
		return v.Type != bsonx.TypeMissing && v.Type != bsonx.TypeRegex && bsonx.Nested(v) == nil
	}
	for field, value := range bsonx.Fields(a) {
		if other := bsonx.Get(b, field); plain(value) && plain(other) && !bsonx.Equal(value, other, nil) {
			return true
		}
	}
	return false
}

func (d *deed) hurts(q *query, before *baseline) bool {
	if !d.kind.onIndex() {
		return q.empty
	}
	switch q.failure {
	case 0:
		return before.answered >= leastBaseline && q.took >= max(factor*before.usual(), before.usual()+leastSlowdown)
	case mongo.MaxTimeMSExpired, mongo.NoQueryExecutionPlans, mongo.IndexNotFound:
		return true
	}
	return q.failure == mongo.BadValue && bsonx.HasAnywhere(q.op.Request().Body, "hint")
}

// shows reports whether more operations suffered than chance explains.
func (e *effect) shows(d *deed) bool {
	if e.operations < leastHarmed {
		return false
	}
	b, share := e.before, float32(e.operations)/float32(e.spanned)
	if d.kind.onIndex() {
		return share >= 0.5 && b.failed*factor <= b.answered
	}
	usual := (b.empty + 0.5) / (b.answered + 1)
	return b.answered >= leastBaseline && (share >= usual+0.5 || share >= factor*usual && !d.expiry)
}

// harm is zero unless some kind of query has suffered.
func (d *deed) harm() (h harm) {
	for _, e := range d.effects {
		if !e.shows(d) {
			continue
		}
		if h.operations == 0 || e.first.Time.Before(h.first.Time) {
			h.first = e.first
		}
		if e.last.After(h.last) {
			h.last = e.last
		}
		for _, code := range e.failures {
			h.addFailure(code)
		}
		if e.failed < e.operations && e.before.answered > 0 {
			h.usual = max(h.usual, e.before.usual())
		}
		h.operations, h.failed, h.took = h.operations+e.operations, h.failed+e.failed, h.took+e.took
		h.missed = append(h.missed, e.missed...)
		for _, conn := range e.victims {
			h.addVictim(conn)
		}
	}
	return h
}
