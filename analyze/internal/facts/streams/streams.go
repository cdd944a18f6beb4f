// Package streams follows change streams, and the acknowledged writes that each has yet to deliver.
package streams

import (
	"iter"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Fact is the change streams so far.
var Fact = &rule.Fact[*Streams]{Name: "streams", Start: start}

const (
	// Max is how many streams are followed.
	Max = 20_000
	// maxPerScope bounds the streams on one collection, against all of which each write is matched.
	maxPerScope = 256
	// memory is how long writes are matched against a stream after it was last read.
	memory = 5 * time.Minute
)

// Streams is the state of [Fact].
type Streams struct {
	pass     *rule.Pass
	byCursor *bounded.Table[*history.Cursor, *Stream]
	// byScope holds streams, oldest first, by what they watch: a collection, a database, or the zero namespace for everything.
	byScope *bounded.Table[mongo.Namespace, []*Stream]
	// dropped is set once a stream in use was forgotten for lack of room, and older once one has shown that predates the input.
	dropped, older bool
	// event is room for the change event of one statement.
	event []byte
}

func start(p *rule.Pass) *Streams {
	ss := &Streams{pass: p, byCursor: bounded.New[*history.Cursor, *Stream](Max), byScope: bounded.New[mongo.Namespace, []*Stream](Max)}
	ss.byCursor.Evicted = ss.forgotten
	rule.On(p, rule.Began, ss.began)
	rule.On(p, rule.Ended, ss.ended)
	rule.On(p, rule.Closing, ss.closing)
	rule.On(p, rule.CursorClosed, ss.cursorClosed)
	rule.On(p, rule.CursorForgotten, func(cursor *history.Cursor) { ss.forgotten(ss.Of(cursor)) })
	rule.On(p, rule.Tick, ss.tick)
	return ss
}

// Of returns the stream that a cursor reads. It returns nil for any other cursor, and for nil.
func (ss *Streams) Of(cursor *history.Cursor) *Stream {
	if cursor == nil {
		return nil
	}
	return ss.byCursor.Peek(cursor)
}

// Siblings iterates over the recent streams that watch what s does, oldest first.
func (ss *Streams) Siblings(s *Stream) iter.Seq[*Stream] {
	return slices.Values(ss.byScope.Peek(s.filter.scope))
}

// Gap says why some streams could not be followed, if any.
func (ss *Streams) Gap() rule.Gap {
	switch {
	case ss.dropped || ss.byScope.Overflowed():
		return rule.Overflow()
	case ss.older:
		return rule.Partial("A change stream is older than the capture, so what it watches is not known.", "Record while the application starts.")
	}
	return rule.Gap{}
}

func (ss *Streams) began(call *history.Call) {
	if s := ss.Of(call.Cursor()); s != nil && !s.cursor.Killed() {
		s.end = End{} // A cursor can outlive its connection.
	}
	for cursor := range call.Killed() {
		ss.Of(cursor).finish(call.Asked(), Killed)
	}
}

func (ss *Streams) ended(op *history.Op) {
	switch cursor := op.Cursor(); {
	case op.Conn().Logged() || op.Conn().Internal():
	case op.Command().Has(mongo.HasStatements):
		ss.expect(op)
	case cursor == nil:
		ss.older = ss.older || op.Reply().Tailing && op.Outcome() == history.OK && op.Command().Name == "getMore" && ss.pass.Selected(op)
	case !cursor.Query().ChangeStream:
	case op.OpensCursor():
		ss.open(op)
	case op.Answer() != nil && !op.Unheard():
		ss.byCursor.Get(cursor).read(op)
	}
}

func (ss *Streams) closing(conn *history.Conn) {
	if call := conn.InFlight(); call != nil {
		ss.Of(call.Cursor()).finish(conn.Seen(conn.Close().At), Disconnected)
	}
}

// cursorClosed keeps a stream whose last getMore is still to be answered.
func (ss *Streams) cursorClosed(cursor *history.Cursor) {
	if !cursor.Reading() {
		ss.byCursor.Delete(cursor)
	}
}

func (ss *Streams) forgotten(s *Stream) {
	ss.dropped = ss.dropped || s != nil && !s.Ended() && ss.pass.Since(s.cursor.LastUsed()) <= memory
}

func (ss *Streams) open(op *history.Op) {
	s := newStream(op)
	ss.byCursor.Put(s.cursor, s)
	siblings := ss.byScope.Peek(s.filter.scope)
	if len(siblings) == maxPerScope {
		ended := slices.IndexFunc(siblings, (*Stream).Ended)
		ss.dropped = ss.dropped || ended < 0
		siblings = slices.Delete(siblings, max(ended, 0), max(ended, 0)+1)
	}
	ss.byScope.Put(s.filter.scope, append(siblings, s))
}

func (ss *Streams) tick(history.Event) {
	for scope, siblings := range ss.byScope.All() {
		siblings = slices.DeleteFunc(siblings, func(s *Stream) bool { return ss.pass.Since(s.cursor.LastUsed()) > memory })
		if len(siblings) == 0 {
			ss.byScope.Delete(scope)
		} else {
			ss.byScope.Put(scope, siblings)
		}
	}
}

// expect notes each acknowledged write against the streams that must deliver it.
func (ss *Streams) expect(op *history.Op) {
	if ss.byScope.Len() == 0 || op.InTransaction() {
		return
	}
	for i, st := range op.Statements() {
		operation := operationOf(op, i)
		if operation == "" || st.Namespace.Reserved() {
			continue
		}
		ss.event = ss.event[:0]
		for _, scope := range [...]mongo.Namespace{st.Namespace, {DB: st.Namespace.DB}, {}} {
			for _, s := range ss.byScope.Peek(scope) {
				if s.awaits(op) && s.filter.passes(&ss.event, operation, &st) {
					s.owe(op)
				}
			}
		}
	}
}
