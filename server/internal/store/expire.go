package store

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/btree"
)

// visit is the next time that the TTL monitor must look at a collection.
type visit struct {
	// due is in Unix milliseconds. Zero stands for the next pass.
	due int64
	ns  mongo.Namespace
}

func (v visit) compare(other visit) int {
	return cmp.Or(cmp.Compare(v.due, other.due), v.ns.Compare(other.ns))
}

// Expire deletes the documents whose time was up at now, as one pass of the
// TTL monitor. Those that a transaction has claimed are left for a later pass.
// It looks only at the collections that have a document due, or a new one.
func (s *Store) Expire(now time.Time) (deleted int64) {
	var names []mongo.Namespace
	for v := range s.live.visits.All() {
		if v.due > max(now.UnixMilli(), 0) {
			break
		}
		names = append(names, v.ns)
	}
	slices.SortFunc(names, mongo.Namespace.Compare)
	for _, name := range names {
		coll := s.live.Collection(name)
		for i, id := range coll.Expired(now) {
			// A write may have copied the collection, but the other documents are the same in both.
			if s.direct.Delete(coll.NS, id, coll.Record(id)) == nil {
				deleted++
			}
			if i%maxKeptChanges == maxKeptChanges-1 {
				s.direct.Commit()
			}
		}
		s.direct.Commit()
		coll = s.live.writable(s.live.Collection(coll.NS))
		s.live.reschedule(coll, coll.nextExpiry())
	}
	return deleted
}

// reschedule moves the visit to a writable collection that has a TTL.
func (c *Catalog) reschedule(coll *Collection, due int64) {
	if coll.due != due {
		c.visits.Delete(&c.writer, visit{coll.due, coll.NS})
		c.visits.Set(&c.writer, visit{due, coll.NS})
		coll.due = due
	}
}

// Expired lists the documents whose time is up, in natural order. A TTL index spares it reading the others.
func (c *Collection) Expired(now time.Time) []RecordID {
	var ids []RecordID
	for id, expiry := range c.unindexedExpiries() {
		if expiry <= now.UnixMilli() {
			ids = append(ids, id)
		}
	}
	for _, index := range c.indexes {
		if index.expires() && c.TimeField == "" {
			for e := range index.datedUpTo(now.UnixMilli() - index.TTL*1000) {
				ids = append(ids, e.record)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// unindexedExpiries gives the times that are up for a clustered collection or a time series, in Unix milliseconds.
func (c *Collection) unindexedExpiries() iter.Seq2[RecordID, int64] {
	if c.TimeField != "" && c.expires() {
		return c.measurementExpiries()
	}
	return func(yield func(RecordID, int64) bool) {
		if c.expiresBy != "" {
			c.Documents()(func(id RecordID, doc bsonx.Doc) bool { return yield(id, c.expiry(doc)) })
		}
	}
}

// nextExpiry is when the first document's time is up, in Unix milliseconds.
func (c *Collection) nextExpiry() int64 {
	next := int64(math.MaxInt64)
	for _, expiry := range c.unindexedExpiries() {
		next = min(next, expiry)
	}
	for _, index := range c.indexes {
		if !index.expires() || c.TimeField != "" {
			continue
		}
		for e := range index.datedUpTo(math.MaxInt64 - index.TTL*1000) {
			_, value := bsonx.First(index.KeyValue(c.Record(e.record), e.bytes()))
			date, _ := value.DateTimeOK()
			next = min(next, date+index.TTL*1000)
			break
		}
	}
	return next
}

// datedUpTo iterates over the entries of a TTL index that are dates no later than last, oldest first.
func (x *Index) datedUpTo(last int64) iter.Seq[entry] {
	low, high := bsonx.AppendKey(nil, bsonx.Date(math.MinInt64), nil), bsonx.AppendKey(nil, bsonx.Date(last), nil)
	_, direction := bsonx.First(x.Key)
	descending := bsonx.Compare(direction, bsonx.Int32(0), nil) < 0
	if descending {
		bsonx.Invert(low)
		bsonx.Invert(high)
	}
	from, to := keyOf(low), keyOf(high)
	return func(yield func(entry) bool) {
		if !descending {
			x.tree.From(entry{key: from})(func(e entry) bool { return !to.less(&e.key) && yield(e) })
			return
		}
		var it btree.Iter[entry]
		start := entry{key: from, record: math.MaxUint64}
		ok, equal := it.Seek(&x.tree, start)
		if !equal {
			ok = it.Before(&x.tree, start)
		}
		for ok && !new(it.Item()).less(&to) && yield(it.Item()) {
			ok = it.Prev()
		}
	}
}

func (c *Collection) expires() bool {
	return c.expiresBy != "" || slices.ContainsFunc(c.indexes, (*Index).expires)
}

// expires reports whether this is a TTL index. The option has no effect on a special kind.
func (x *Index) expires() bool { return x.Expires && x.Kind == "" }
