package restore

import (
	"math"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump/bucket"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
)

// survey is one pass over the documents of a side.
type survey struct {
	clock clock
	// now is the time against which documents are overdue.
	now     time.Time
	tallies map[string]*tally
	// documents has the fingerprints of those that are to be compared.
	documents prints
	// keys has those of the keys of the indexes in inspected, which it names by position.
	keys      prints
	inspected []*inspectedIndex
	untyped   bool
	gaps      []gap
	// maps is nil unless the result is to be redacted.
	maps *fieldname.Maps
}

// tally is what a survey found in one collection.
type tally struct {
	*collection
	expiry expiry
	share  share
	hashed bool
	// excess is what a capped collection has no room for. Its oldest documents make way.
	excess volume

	seen volume
	// expiring counts documents by the tick at which they expire.
	expiring map[int64]int64
	// pushedOut counts the documents that make way.
	pushedOut int64
	// ttls count the overdue documents under each TTL index that the collection has or should have.
	ttls []*ttl
	hash uint64
	inspection
	// done is set once the whole collection was read.
	done bool
}

type volume struct{ documents, bytes int64 }

func (c *checker) newSurvey(st *state, untyped bool) *survey {
	return &survey{clock: c.clock, now: st.now, tallies: map[string]*tally{}, untyped: untyped, maps: c.options.maps}
}

func (s *survey) close() {
	s.documents.file.Close()
	s.keys.file.Close()
}

func (s *survey) visit(t *tally, doc bsonx.Doc) error {
	if !t.share.owns(doc) {
		return nil
	}
	s.sample(t, doc)
	due := t.expiry.of(doc)
	if t.seen.documents < t.excess.documents || t.seen.bytes < t.excess.bytes {
		due = math.MinInt64
		t.pushedOut++
	}
	t.seen = volume{t.seen.documents + 1, t.seen.bytes + int64(len(doc))}
	if tick := s.clock.tick(due); tick < lastTick {
		t.expiring[tick]++
	}
	for _, ttl := range t.ttls {
		ttl.countIfOverdue(doc, s.now)
	}
	if err := s.inspect(t, doc); err != nil || !t.hashed {
		return err
	}
	f := fingerprint{namespace: t.namespace(), id: bsonx.Get(doc, "_id"), content: contentHash(bsonx.Document(doc), s.untyped), expiry: due}
	f.byContent = t.timeSeries() || !present(f.id)
	f.exact = f.content
	if !s.untyped && !f.byContent {
		f.exact = xxhash.Sum64(doc)
	}
	t.hash += f.content
	return s.documents.add(f)
}

func (s *survey) visitBucket(t *tally, doc bsonx.Doc) error {
	measurements, err := bucket.Measurements(doc, bsonx.Nested(t.option("timeseries")))
	for i := 0; i < len(measurements) && err == nil; i++ {
		err = s.visit(t, measurements[i])
	}
	return err
}

// live counts the documents that expire after a tick, or never.
func (t *tally) live(tick int64) int64 {
	n := t.seen.documents
	for due, documents := range t.expiring {
		if due <= tick {
			n -= documents
		}
	}
	return n
}

// overflow is by how much the documents exceed the collection's cap. A dump can,
// because it is taken while the collection rolls over, or just after the cap was lowered.
func (t *tally) overflow() (excess volume) {
	if !bsonx.Truthy(t.option("capped")) {
		return excess
	}
	if size, _ := bsonx.Int(t.option("size")); size > 0 {
		excess.bytes = max(0, t.seen.bytes-size)
	}
	if most, _ := bsonx.Int(t.option("max")); most > 0 {
		excess.documents = max(0, t.seen.documents-most)
	}
	return excess
}

func (s *survey) overflows() bool {
	for _, t := range s.tallies {
		if t.overflow() != (volume{}) {
			return true
		}
	}
	return false
}

// contentHash ignores the order of fields, and if untyped is set the types of numbers.
func contentHash(v bsonx.Value, untyped bool) uint64 {
	if untyped {
		return bsonx.Hasher{Number: bsonx.HashNumber}.Hash(v)
	}
	return bsonx.Hash(v)
}
