package store

import (
	"iter"
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxBucketed is how many measurements MongoDB puts into one bucket.
const maxBucketed = 1000

// bucketing says which measurements of a time series MongoDB keeps together, and so expires together.
type bucketing struct {
	metaField string
	// A bucket starts at a multiple of rounding, and lasts for span. Both are in milliseconds, and 0 outside a time series.
	rounding, span int64
}

func readBucketing(series bsonx.Doc) bucketing {
	rounding, span := mongo.BucketSeconds(series)
	return bucketing{bsonx.Text(bsonx.Get(series, "metaField")), rounding * 1000, span * 1000}
}

// start is that of a bucket which a measurement opens.
func (b bucketing) start(date int64) int64 {
	if b.rounding == 0 || date < math.MinInt64+b.rounding {
		return date
	}
	return date - (date%b.rounding+b.rounding)%b.rounding
}

// later adds a time that is not negative to a date, without overflow.
func later(date, millis int64) int64 { return min(date, math.MaxInt64-millis) + millis }

// measurementExpiries gives the time at which each measurement's bucket expires. A measurement
// joins the latest bucket with its metaField if that has room and spans its time.
func (c *Collection) measurementExpiries() iter.Seq2[RecordID, int64] {
	type bucket struct {
		start int64
		count int
	}
	return func(yield func(RecordID, int64) bool) {
		latest := map[uint64]bucket{}
		for id, doc := range c.Documents() {
			date, dated := bsonx.Get(doc, c.TimeField).DateTimeOK()
			if !dated {
				continue
			}
			source := bsonx.Hash(bsonx.Get(doc, c.buckets.metaField))
			b, open := latest[source]
			if !open || b.count == maxBucketed || date < b.start || date >= later(b.start, c.buckets.span) {
				b = bucket{start: c.buckets.start(date)}
			}
			b.count++
			latest[source] = b
			if lifetime, expires := c.lifetimeOf(doc); expires && !yield(id, later(b.start, c.buckets.span+lifetime)) {
				return
			}
		}
	}
}

// lifetimeOf is the shortest that the time series itself or one of its TTL indexes gives a measurement.
func (c *Collection) lifetimeOf(doc bsonx.Doc) (lifetime int64, expires bool) {
	lifetime, expires = c.lifetime, c.expiresBy != ""
	for _, index := range c.indexes {
		// An earlier release took a TTL index on any field, whose lifetime says nothing about the time field.
		if path, _ := bsonx.First(index.Key); path != c.TimeField || !index.expires() || expires && index.TTL*1000 >= lifetime {
			continue
		}
		if keys, _, _ := index.Keys(doc); len(keys) > 0 {
			lifetime, expires = index.TTL*1000, true
		}
	}
	return lifetime, expires
}
