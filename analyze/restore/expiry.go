package restore

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server"
)

// never is the expiry of a document that no TTL covers. Times here are Unix milliseconds.
const never = math.MaxInt64

// ttl is a TTL index, or with no index the expireAfterSeconds of a clustered collection or a time series.
type ttl struct {
	index
	field   string
	seconds int64
	// covers tests the filter of a partial index. It is nil for any other, and where the bundled server cannot.
	covers func(bsonx.Doc) (bool, error)
	// overdue counts the documents that a survey found past their expiry, and oldest is the earliest of their dates.
	overdue, oldest int64
}

// ttlsOf returns the TTL indexes of either collection, the first having the say on a name. Either may be nil.
func ttlsOf(collections ...*collection) []*ttl {
	var all []*ttl
	for _, c := range collections {
		if c == nil {
			continue
		}
		for _, ix := range c.indexes {
			seconds, expires := ix.Lifetime()
			if !expires || slices.ContainsFunc(all, func(t *ttl) bool { return t.Name == ix.Name }) {
				continue
			}
			t := &ttl{index: ix, seconds: seconds, oldest: never}
			t.field, _ = bsonx.First(ix.Key)
			if t.filter() != nil {
				t.covers, _ = server.CompileFilter(t.filter(), t.collation())
			}
			all = append(all, t)
		}
	}
	return all
}

func (t *ttl) unknown() bool { return t.filter() != nil && t.covers == nil }

// date returns the date from which a document's time runs.
func (t *ttl) date(doc bsonx.Doc) int64 {
	date := earliestDate(bsonx.Document(doc), t.field)
	if date >= never/2 || t.unknown() {
		return never
	}
	if t.covers != nil {
		if covered, _ := t.covers(doc); !covered {
			return never
		}
	}
	return date
}

func (t *ttl) countIfOverdue(doc bsonx.Doc, now time.Time) {
	if date := t.date(doc); date != never && date+t.seconds*1000 <= now.UnixMilli() {
		t.overdue++
		t.oldest = min(t.oldest, date)
	}
}

// earliestDate returns the earliest date at a path, looking into arrays as an index does.
func earliestDate(v bsonx.Value, path string) int64 {
	earliest := int64(never)
	if v.Type == bsonx.TypeDate && path == "" {
		return v.DateTime()
	}
	if name, rest, _ := strings.Cut(path, "."); path != "" && bsonx.Nested(v) != nil {
		earliest = earliestDate(bsonx.Get(v.Data, name), rest)
	}
	if v.Type == bsonx.TypeArray {
		for _, element := range bsonx.Fields(v.Data) {
			if element.Type != bsonx.TypeArray {
				earliest = min(earliest, earliestDate(element, path))
			}
		}
	}
	return earliest
}

// expiry says when the documents of a collection may be gone without a loss.
type expiry struct {
	ttls []*ttl
	// unknown is set when there is a further TTL, whose filter the bundled server cannot follow.
	unknown bool
}

// expiryOf goes by the expected collection, since a TTL that should not be there
// excuses no loss. Only what that does not say is taken from the actual one.
func expiryOf(want, got *collection) (e expiry) {
	if want == nil {
		return e
	}
	if want.allIndexes {
		got = nil
	}
	all := ttlsOf(want, got)
	e.unknown = slices.ContainsFunc(all, (*ttl).unknown)
	e.ttls = slices.DeleteFunc(all, (*ttl).unknown)
	if field, seconds, ok := mongo.OwnTTL(want.options); ok && field != "" && seconds >= 0 {
		e.ttls = append(e.ttls, &ttl{field: field, seconds: min(seconds, 1<<40)})
	}
	return e
}

// of returns when a document expires.
func (e expiry) of(doc bsonx.Doc) int64 {
	due := int64(never)
	for _, t := range e.ttls {
		if date := t.date(doc); date != never {
			due = min(due, date+t.seconds*1000)
		}
	}
	return due
}

// liveFilter matches the documents that expire after a time, or never.
func (e expiry) liveFilter(cutoff time.Time) bson.M {
	var clauses bson.A
	for _, t := range e.ttls {
		due := bson.M{"$lte": bson.DateTime(cutoff.UnixMilli() - t.seconds*1000)}
		if t.filter() == nil {
			clauses = append(clauses, bson.M{t.field: bson.M{"$not": due}})
		} else {
			clauses = append(clauses, bson.M{"$nor": bson.A{bson.M{"$and": bson.A{bson.M{t.field: due}, bson.Raw(t.filter())}}}})
		}
	}
	if clauses == nil {
		return bson.M{}
	}
	return bson.M{"$and": clauses}
}

// collations are those under which the filters of the partial indexes are read.
func (e expiry) collations() (distinct []bsonx.Doc) {
	for _, t := range e.ttls {
		collation := t.collation()
		if collation == nil {
			collation = simpleCollation
		}
		if t.filter() != nil && !slices.ContainsFunc(distinct, func(d bsonx.Doc) bool { return bytes.Equal(d, collation) }) {
			distinct = append(distinct, collation)
		}
	}
	return distinct
}

// countable reports whether one query can tell the live documents, as it has only one collation.
func (e expiry) countable() bool { return len(e.collations()) <= 1 }

// clock is the time of the server that is furthest ahead, since that one deletes first.
type clock struct {
	origin time.Time
	ahead  time.Duration
}

func newClock(states []*state) (c clock) {
	servers := slices.DeleteFunc(states, func(st *state) bool { return st == nil || st.count == nil })
	if len(servers) > 0 {
		c.ahead = slices.MaxFunc(servers, func(a, b *state) int { return cmp.Compare(a.ahead, b.ahead) }).ahead
	}
	c.origin = c.now().Truncate(time.Millisecond)
	return c
}

func (c clock) now() time.Time { return time.Now().Add(c.ahead) }

// lastTick is more seconds than a check takes.
const lastTick = 7 * 24 * 3600

// tick rounds a time up to the seconds since the origin by which expiries are
// tallied: each second at first, and then coarser, so that there are few.
func (c clock) tick(millis int64) int64 {
	origin := c.origin.UnixMilli()
	seconds := (min(max(millis, origin)-origin, 1000*lastTick) + 999) / 1000
	unit := int64(1)
	for unit*600 < seconds {
		unit *= 10
	}
	return (seconds + unit - 1) / unit * unit
}
