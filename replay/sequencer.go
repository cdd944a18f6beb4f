package replay

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// connection is a recorded connection.
type connection struct {
	*wire.Conn
	member      *member
	application string
	// internal is set if its client is a server: a mongos, or a member of the same set.
	internal bool
	// streaming is the cursor that an exhaust stream would be reading.
	streaming *cursor

	chain
	link link
}

// gap marks a point before which the replayed state may be wrong in unknown ways.
type gap struct {
	// number grows with each gap. It is 0 for none.
	number int
	reason outcome.Reason
}

// sequencer turns events into ops, in the order of replay. It links each to
// its session and cursor, and notes what in the recording could explain a
// difference. It reads nothing that a target said, so it can run ahead.
type sequencer struct {
	// release takes each op whose turn has come, whether or not it is to be sent.
	release func(*op)
	chooser *chooser
	// withhold is set for a target that is a deployment. It says why an op is not to be sent there.
	withhold func(*op) outcome.Reason
	// hangsUp is set if the end of each connection is wanted as an op.
	hangsUp bool

	now     time.Time
	queue   queue
	pending map[*history.Call]*op
	conns   map[*wire.Conn]*connection
	gap     gap
	gaps    int
	// finished counts the ops so far that later ones must wait for.
	finished uint64
	// forced counts the ops that could not wait for their recorded reply.
	forced int

	deployments
	sessions
	cursors recent[cursorKey, *cursor]
}

func newSequencer(chooser *chooser, release func(*op)) *sequencer {
	return &sequencer{
		release: release, chooser: chooser,
		pending: map[*history.Call]*op{}, conns: map[*wire.Conn]*connection{},
	}
}

func (s *sequencer) live() bool { return s.withhold != nil }

func (s *sequencer) feed(event *history.Event) {
	// A log holds nothing to replay. All it can add is that TLS hides a connection.
	if event.Logged && (event.Kind != history.Opened || !event.Conn.Wire().Encrypted) || event.Conn == nil && event.Kind != history.Tick {
		return
	}
	if event.At.Time.After(s.now) {
		s.now = event.At.Time
	}
	switch event.Kind {
	case history.Opened:
		if event.Conn.Wire().Encrypted {
			s.gap = s.newGap(outcome.Gap)
		}
	case history.Began:
		s.pending[event.Call] = s.begin(event.Call, event.Call.Request())
	case history.Ended:
		s.ended(event.Op)
	case history.Damaged:
		if event.Side != wire.Server {
			s.gap = s.newGap(outcome.Gap)
		}
	case history.Closed:
		s.closed(event.Conn.Wire())
	}
	s.expireTransactions()
	s.drain(false)
}

// flush releases every op, once the input has ended.
func (s *sequencer) flush() {
	s.drain(true)
	s.abandonAll()
	s.drain(true)
}

func (s *sequencer) newGap(reason outcome.Reason) gap {
	s.gaps++
	return gap{s.gaps, reason}
}

func (s *sequencer) connection(conn *wire.Conn) *connection {
	c := s.conns[conn]
	if c == nil {
		c = &connection{Conn: conn, member: s.member(conn.Server)}
		s.conns[conn] = c
	}
	return c
}

func (s *sequencer) closed(conn *wire.Conn) {
	c := s.conns[conn]
	delete(s.conns, conn)
	if c != nil {
		s.hangUp(c)
	}
}

func (s *sequencer) hangUp(c *connection) {
	if s.hangsUp {
		s.queue.push(&op{request: &wire.Request{}, command: command{kind: kindHangUp}, conn: c, hidden: true, ended: true})
	}
}

func (s *sequencer) ended(recording *history.Op) {
	x := recording.Exchange()
	conn := s.connection(x.Conn)
	if x.Request.IsHello() && x.Ending == wire.Answered && conn.member.greeted(&x.Reply) {
		conn.member.site.restart = s.newGap(outcome.Restart)
	}
	o, ok := s.pending[recording.Call]
	switch {
	case ok:
		delete(s.pending, recording.Call)
		s.end(o, recording)
	case x.Continuation && conn.streaming != nil:
		s.end(s.begin(recording.Call, conn.streaming.impliedGetMore(x)), recording)
	case x.Ending == wire.RequestUnseen && bsonx.Get(x.Reply.Body, "cursor").Type == bsonx.TypeMissing:
		if bsonx.Get(x.Reply.Body, "n").Type != bsonx.TypeMissing || bsonx.Get(x.Reply.Body, "lastErrorObject").Type != bsonx.TypeMissing {
			s.gap = s.newGap(outcome.Gap)
		}
	}
}

// begin makes an op of a request.
func (s *sequencer) begin(call *history.Call, r *wire.Request) *op {
	o := &op{call: call, request: r, command: classify(r), conn: s.connection(call.Conn().Wire())}
	o.after = s.finished
	if info, ok := mongo.ClientOf(r.Command, r.Body); ok {
		o.conn.application = info.Application
		o.conn.internal = bsonx.Get(r.Body, "internalClient").Type != bsonx.TypeMissing
	}
	h := readHeader(r.Body)
	o.snapshot = h.snapshot
	s.place(o, &h)
	if o.site == nil {
		s.endSessions(r)
		s.chooser.choose(o, s.live())
		return o
	}
	s.joinSession(o, &h)
	s.joinCursors(o)
	s.touch(o)
	s.chooser.choose(o, s.live())
	if r.Partial {
		o.void = outcome.CutShort
	}
	if s.live() && o.skip == outcome.None {
		o.skip = s.withhold(o)
	}
	if o.kind == kindRead && (h.secondary || o.conn.member.identity != nil && o.conn.member.identity.secondary) {
		o.suspect(outcome.Secondary)
	}
	o.routed = o.conn.member.identity != nil && o.conn.member.identity.mongos
	startRace(o)
	if o.sent() && !s.playsAtReply(o) {
		s.queue.push(o)
	}
	return o
}

// place finds an op's deployment, or else the reason to skip it.
func (s *sequencer) place(o *op, h *header) {
	switch {
	case o.kind == kindSkipped:
	case o.conn.internal || h.internal:
		o.skip = outcome.BetweenServers
	default:
		if o.site = s.siteOf(o.conn.member, o.conn.Server); o.site == nil {
			o.skip = outcome.TooManyDeployments
		}
	}
}

// playsAtReply reports whether an op takes its place in the queue only when its reply comes.
func (s *sequencer) playsAtReply(o *op) bool {
	if o.kind == kindGetMore {
		return !s.live() || o.awaited() || o.request.Awaited
	}
	return o.kind == kindUnknown
}

// end completes an op with its recorded reply, if it has one.
func (s *sequencer) end(o *op, recording *history.Op) {
	o.recording, o.x, o.ended = recording, recording.Exchange(), true
	if o.site == nil {
		s.queue.push(o)
		return
	}
	endRace(o)
	code := o.recordedCode()
	switch {
	case o.request.Partial && (o.request.Command == wire.UnknownCommand || o.writes() && len(o.written) == 0):
		s.gap = s.newGap(outcome.Gap)
	case o.kind == kindUnknown && o.skip == outcome.None && code != codeCommandNotFound:
		o.skip = outcome.OtherVendor
	default:
		o.readFailure()
	}
	if o.gap = s.gap; o.site.restart.number > s.gap.number {
		o.gap = o.site.restart
	}
	moved := s.beforeStatement(o)
	s.endCursors(o)
	if moved || o.place == 0 || !s.live() && o.x.Reply.WriteErrors {
		s.queue.push(o)
	}
	s.queue.weigh(o)
	s.number(o)
	if o.retryable && o.sent() {
		o.session.lastWrite = o.txnNumber
	}
	s.afterStatement(o)
}

// number gives an op that has ended its place among those that later ops wait for.
func (s *sequencer) number(o *op) {
	if o.awaited() {
		o.after = s.finished
	}
	if o.sent() && (!o.awaited() || o.cursor.looksUp) {
		s.finished++
		o.finishes = s.finished
	}
}

// drain releases the ops at the head of the queue that have ended, or that can wait no longer.
func (s *sequencer) drain(all bool) {
	for o := s.queue.head(); o != nil; o = s.queue.head() {
		if !o.ended {
			if !all && !s.queue.overdue(o, s.now) {
				return
			}
			s.force(o)
			continue
		}
		s.queue.pop()
		s.release(o)
	}
}

// force ends an op as if the capture lacked its reply. The source is still
// writing the real exchange, so the op gets a copy.
func (s *sequencer) force(o *op) {
	s.forced++
	delete(s.pending, o.call)
	s.end(o, o.call.Unanswered())
}

func (s *sequencer) warnings() (warnings []wire.Warning) {
	add := func(code, format string, args ...any) {
		warnings = append(warnings, wire.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
	}
	if s.forced > 0 {
		add("replay-queue-full", "%d requests were replayed without their recorded reply, which had not come after %s or %d later requests",
			s.forced, maxQueuedTime, maxQueued)
	}
	if s.cursors.forgot {
		add("replay-cursors-forgotten", "more than %d cursors were open, so replay forgot the idlest and could not check their later batches", recentSize)
	}
	if s.untracked != nil {
		add("replay-collections-untracked", "the capture names more than %d collections, so differences in the later ones are unverifiable", maxCollections)
	}
	return warnings
}
