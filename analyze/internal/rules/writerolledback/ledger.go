package writerolledback

import (
	"iter"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/documents"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// A page is full with pageWrites writes, or with pageIDs bytes of _ids.
	pageWrites = 1000
	pageIDs    = 32 << 10
	// maxID is the size past which an _id is not kept.
	maxID = 1 << 10
)

// origin is what many writes have in common.
type origin struct {
	conn      *history.Conn
	file      string
	namespace mongo.Namespace
	action    mongo.Action
	// w is the number of members that the write concern asks for, or 0 for the default.
	w int64
}

// write is a statement that its client was told had succeeded.
type write struct {
	*origin
	stamp       mongo.Stamp
	nano, frame int64
	// idEnd is where its _id ends among those of its page.
	idEnd  uint32
	idType bsonx.Type
}

func (w *write) asked() history.Sighting {
	return w.conn.Seen(wire.Position{Time: time.Unix(0, w.nano), File: w.file, Frame: w.frame})
}

// page holds writes in the order of their replies, without an allocation for each.
type page struct {
	writes []write
	ids    []byte
	// last is the latest stamp.
	last mongo.Stamp
}

func (p *page) full() bool { return len(p.writes) >= pageWrites || len(p.ids) >= pageIDs }

func (p *page) clear() {
	clear(p.writes)
	p.writes, p.ids, p.last = p.writes[:0], p.ids[:0], 0
}

func (p *page) add(w write, id bsonx.Value) {
	if len(id.Data) > maxID {
		id = bsonx.Value{}
	}
	p.ids = append(p.ids, id.Data...)
	w.idEnd, w.idType = uint32(len(p.ids)), id.Type
	p.writes, p.last = append(p.writes, w), max(p.last, w.stamp)
}

// all iterates over the writes and their _ids.
func (p *page) all(yield func(*write, bsonx.Value) bool) {
	var start uint32
	for i := range p.writes {
		w := &p.writes[i]
		if !yield(w, bsonx.Value{Type: w.idType, Data: p.ids[start:w.idEnd]}) {
			return
		}
		start = w.idEnd
	}
}

// ledger holds the writes of one reign that no majority is known to have.
type ledger struct {
	reign *topology.Reign
	pages []*page
	// forgotten is the latest stamp of those that had to make room.
	forgotten mongo.Stamp
	// safe is set once a write has waited for a majority, and unsafe once one has not.
	safe, unsafe bool
	// inserts has the stamps of the documents at risk that nothing has written since. It is nil while the reign runs.
	inserts map[documents.Key]mongo.Stamp
	// found is the latest of those that a read on the next primary has returned, and missed the earliest that one has lacked, at missedAt.
	found, missed mongo.Stamp
	missedAt      history.Sighting
}

// after iterates over the writes that are later than a stamp.
func (l *ledger) after(kept mongo.Stamp) iter.Seq2[*write, bsonx.Value] {
	return func(yield func(*write, bsonx.Value) bool) {
		for _, p := range l.pages {
			if p.last <= kept {
				continue
			}
			for w, id := range p.all {
				if w.stamp > kept && !yield(w, id) {
					return
				}
			}
		}
	}
}

// release gives up the pages that a majority holds.
func (l *ledger) release(free func(*page)) {
	l.pages = slices.DeleteFunc(l.pages, func(p *page) bool {
		if p.last > l.reign.Committed {
			return false
		}
		free(p)
		return true
	})
}

// index lists the inserts at risk, for later reads to settle.
func (l *ledger) index() {
	l.inserts = map[documents.Key]mongo.Stamp{}
	loss, _ := l.reign.Loss()
	for w, id := range l.after(loss.Kept) {
		switch key := documents.KeyOf(w.namespace, id); {
		case id.Type == bsonx.TypeMissing:
		case w.action != mongo.Insert:
			delete(l.inserts, key)
		case len(l.inserts) < maxIndexed:
			l.inserts[key] = w.stamp
		}
	}
}

// loss adds what later reads have shown to what the members have.
func (l *ledger) loss() (topology.Loss, bool) {
	loss, possible := l.reign.Loss()
	if loss.Proof != 0 && loss.From == loss.Kept+1 {
		return loss, possible
	}
	loss.Kept = max(loss.Kept, l.found)
	if l.missed > loss.Kept && (loss.From == 0 || l.missed < loss.From) {
		loss.From, loss.Proof, loss.Shown = l.missed, topology.NotFound, l.missedAt
	}
	return loss, possible
}

func (w *write) gone(loss topology.Loss) bool { return loss.From != 0 && w.stamp >= loss.From }

// damaged reports whether the reign has lost a write, or may have.
func (l *ledger) damaged() bool {
	loss, possible := l.loss()
	if !possible {
		return false
	}
	for w := range l.after(loss.Kept) {
		if w.gone(loss) || !l.reign.Suffices(w.w) {
			return true
		}
	}
	return l.reign.Rollback != nil
}
