package topology

import (
	"cmp"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Proof is how the input shows that writes are gone.
type Proof uint8

// The proofs. The zero Proof is none.
const (
	// MovedBack is a member whose last write has become an earlier one.
	MovedBack Proof = iota + 1
	// Summarized is a rollback's summary in a log.
	Summarized
	// NotInherited is a new primary whose oplog lacks them where its term begins.
	NotInherited
	// Overtaken is an entry of a later term that is no later than they are.
	Overtaken
	// NotFound is a later read that lacks one. It is for those who follow the documents to find.
	NotFound
)

// Loss is what is known of the writes of a reign that the set has not kept.
type Loss struct {
	// Kept is the last write that another member is known to have held. Those after it are at risk.
	Kept mongo.Stamp
	// From is the first stamp that is sure to be gone, with all after it. It is 0 without a Proof.
	From  mongo.Stamp
	Proof Proof
	// Shown is where the proof is.
	Shown history.Sighting
	// Likely is set if the next primary lacked the writes at risk, and could not reach the member that had them, or if that has rolled back.
	Likely bool
}

// fate is what shows whether a reign's writes outlast it.
type fate struct {
	loss Loss
	// exact is set once the last write that was kept is known.
	exact bool
	// lacking is set if its successor was seen without some of them after its end, and
	// stranded if that could not have fetched them since.
	lacking, stranded bool
	// orderly is set if its member's log shows it hand over while in touch with the others, and so would show a rollback.
	orderly bool
	// returned is set if its member answered between its end and its successor's first write.
	returned bool
	// draining is its latest word between its election and its first write.
	draining word
	rejoin
}

// Loss says which writes may not have outlasted the reign. It reports false while that runs, and if none can be lost.
func (r *Reign) Loss() (Loss, bool) {
	loss, next := r.loss, r.Successor
	if r.exact {
		return loss, true
	}
	reelected := next != nil && next.isOf(r.server) && !r.restarted && (next.Term == r.Term+1 || r.Term == 0)
	if r.running() || reelected || r.orderly && !r.stranded && !r.lacking || r.set.voters == 1 {
		return Loss{}, false
	}
	loss.Kept = max(loss.Kept, r.Committed)
	if next != nil && next.Writable.Conn != nil {
		down := (r.Cause == ByCrash || r.Cause == BySilence) && !r.returned
		loss.Likely = (r.stranded || down) && (r.lacking || r.Cause == ByIsolation)
	}
	loss.Likely = loss.Likely || r.Undone.Conn != nil && r.Cause == ByIsolation
	return loss, true
}

// Commit takes a write that a majority has acknowledged.
func (r *Reign) Commit(stamp mongo.Stamp) { r.Committed = max(r.Committed, stamp) }

// compare holds a member's last write against the reigns.
func (t *Topology) compare(s *set, w word) {
	if r := s.inTerm(w.committed.Term); r != nil {
		r.Commit(w.committed.Stamp)
	}
	r := s.inTerm(w.lastWrite.Term)
	if r == nil {
		r = s.nameTerm(w)
	}
	switch {
	case r == nil:
	case r.isOf(w.server):
		r.Last = max(r.Last, w.lastWrite.Stamp)
	case !r.exact:
		r.loss.Kept = max(r.loss.Kept, w.lastWrite.Stamp)
		r.lacking = r.lacking || !r.running() && !w.writable
	}
	s.overtake(w.lastWrite, w.at)
	if own := s.reignOf(w.server); own != nil && !own.running() {
		t.watchRejoin(own, w)
		t.compareFormer(own, w)
	}
}

// nameTerm gives the term of a member's last write to the current reign, if only its writes were seen and they do not say.
func (s *set) nameTerm(w word) *Reign {
	r := s.reign
	if r == nil || r.Term != 0 || r.Last == 0 || r.Elected.Conn != nil || w.writable && !r.isOf(w.server) {
		return nil
	}
	r.Term = w.lastWrite.Term
	return r
}

// compareFormer takes the word of a member whose reign has ended.
func (t *Topology) compareFormer(r *Reign, w word) {
	const news = 2500 * time.Millisecond // A member that can reach a new primary has heard of it by then.
	next := r.Successor
	if next == nil || next.Writable.Conn == nil {
		r.returned = true
	}
	if w.lastWrite.Term > r.Term || next == nil {
		return
	}
	if next.Writable.Conn != nil && w.at.Time.Sub(next.Writable.Time) > news && (w.leaderless || w.writable) {
		r.stranded = true
	}
	// A restart loses what was not in the journal, but the member may fetch that again.
	back := w.lastWrite.Stamp < r.Last && w.lastWrite.Stamp >= r.Committed
	if back && !w.writable && w.term == 0 && r.admitted && !r.restarted && r.Cause != ByCrash {
		r.cut(w.lastWrite.Stamp, MovedBack, w.at)
		t.undo(r, w.at)
	}
}

// cut takes the last write of the reign that the set has kept.
func (r *Reign) cut(kept mongo.Stamp, proof Proof, at history.Sighting) {
	if !r.exact || proof < r.loss.Proof || proof == Summarized {
		r.loss, r.exact = Loss{Kept: kept, From: kept + 1, Proof: proof, Shown: at}, true
	}
}

// inherit takes a hello of a primary that takes writes. A new primary changes state twice in quick
// succession once it has caught up, so the hello just before shows all that it has of the term before.
func (r *Reign) inherit(w word) {
	before := r.draining
	if before.version == 0 || w.version != before.version+1 || w.at.Time.Sub(before.at.Time) > time.Second {
		return
	}
	r.draining = word{}
	if former := r.set.inTerm(before.lastWrite.Term); former != nil && former.Successor == r {
		former.cut(before.lastWrite.Stamp, NotInherited, before.at)
	}
}

// overtake takes an entry of a term. Stamps grow along an oplog, so none that holds it has a later one of an earlier term.
func (s *set) overtake(entry mongo.OpTime, at history.Sighting) {
	for _, r := range s.reigns {
		if r.Successor != nil && r.Term != 0 && r.Term < entry.Term && !r.exact && (r.loss.From == 0 || entry.Stamp < r.loss.From) {
			r.loss.From, r.loss.Proof, r.loss.Shown = entry.Stamp, Overtaken, at
		}
	}
}

// readOplog takes a batch that a member reads from another's oplog. One that is about
// to roll back reads it backwards, and so shows the last entry that the set has of its term.
func (t *Topology) readOplog(op *history.Op) {
	s := t.setOf(op.Conn().Server())
	if len(s.reigns) < 2 || op.Awaited() || op.Query().Tailable {
		return
	}
	later := s.scanned
	if op.Command().Name != "getMore" {
		later = scan{}
		if bsonx.Filled(bsonx.Nested(bsonx.Get(op.Request().Body, "filter"))) {
			return
		}
	} else if later.conn != op.Conn() {
		return
	}
	for _, value := range bsonx.Fields(op.Batch().Documents) {
		entry := mongo.ReadOpTime(bsonx.Nested(value))
		if r := s.inTerm(entry.Term); r != nil && entry.Term < later.term && r.Successor != nil {
			r.cut(entry.Stamp, NotInherited, op.Replied())
		}
		later = scan{op.Conn(), entry.Term}
	}
	s.scanned = later
}

// scan is how far a reading of a whole oplog has come.
type scan struct {
	conn *history.Conn
	term int64
}

// rollingBack takes a member in the state ROLLBACK.
func (t *Topology) rollingBack(server *history.Server, at history.Sighting) {
	if r := t.setOf(server).reignOf(server); r != nil && !r.running() {
		r.stranded = true
		t.undo(r, at)
		return
	}
	t.record(Incident{Kind: RolledBack, At: at, server: server})
}

func (t *Topology) undo(r *Reign, at history.Sighting) {
	if r.Undone.Conn == nil {
		r.Undone = at
		t.record(Incident{Kind: RolledBack, At: at, server: r.server})
	}
}

// loggedRollback takes a summary. The member need not be the primary that wrote the entries.
func (t *Topology) loggedRollback(s *set, e history.Event) {
	server, at, summary := e.Conn.Server(), e.Conn.Seen(e.At), e.Notice.Rollback
	last := s.inTerm(summary.Last.Term)
	if own := s.reignOf(server); last == nil && own != nil && own.Term == 0 {
		last, own.Term = own, summary.Last.Term
	}
	if last == nil {
		last = s.add(&Reign{server: server, Term: summary.Last.Term})
	}
	last.Ended = cmp.Or(last.Ended, at)
	for _, r := range s.reigns {
		if r == last || r.Term != 0 && summary.Common.Term <= r.Term && r.Term < last.Term && r.isOf(last.server) {
			r.cut(summary.Common.Stamp, Summarized, at)
		}
	}
	if last.Rollback == nil || last.isOf(server) {
		last.Rollback, last.Summary = summary, at
	}
	t.record(Incident{Kind: RolledBack, At: at, server: server})
	last.Undone = cmp.Or(last.Undone, at)
	for _, handle := range t.onRollback {
		handle(last)
	}
}

// OnRollback subscribes to the reigns of which a log gives a rollback's summary.
func (t *Topology) OnRollback(handle func(*Reign)) { t.onRollback = append(t.onRollback, handle) }
