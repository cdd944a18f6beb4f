package order

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

// Options configure a [Sequencer]. A deployment is sent only what they allow, and the bundled server all that bears on its data.
type Options struct {
	settings.Settings
	// Wants, if set, is asked about each request.
	Wants func(conn *history.Conn, at time.Time, db, collection string) bool
	// Named reports whether every connection from an address names
	// its application. The applications at such an address can go to different shards.
	Named func(netip.Addr) bool
	// Standalone is set for a deployment without transactions, retryable writes and change streams.
	Standalone bool
	// Reused is set if the target has the writes of an earlier pass.
	Reused bool
	// DumpEnd is the time of the last entry in the dump's oplog, or 0. Replay starts there.
	DumpEnd mongo.Stamp
}

// Sequencer turns the events of a history into steps. Its methods are for the goroutine that feeds the history.
type Sequencer struct {
	options   Options
	lookahead lookahead
	// now is the time of the latest event taken, and idle the latest at which the queue was empty.
	now, idle time.Time
	queue     queue
	pending   map[*history.Call]*draft
	released  []*Step
	// spare and spareSteps are empty, and wait to be used again.
	spare      []*draft
	spareSteps []*Step

	deployments []*deployment
	sessions    *bounded.Table[*history.Session, *session]
	cursors     map[*history.Cursor]*cursor
	shards      map[clientKey]int
	// untracked stands for all collections past [MaxCollections].
	untracked *Collection
	gap       *Gap
	alignment alignment

	gaps, collections int
	// writes counts the writes that have ended, and finished the steps that later ones must wait for.
	writes, finished uint64
	// endings counts the commits and aborts that have begun.
	endings uint64
	// forced counts the requests that could not wait for their recorded reply.
	forced           int
	cursorsForgotten bool
}

// draft is a step that is not released yet, with what only the sequencer needs to know of it.
type draft struct {
	Step
	deployment *deployment
	txn        *transaction
	cursor     *cursor
	// room spares most drafts the allocation of Touched and Written.
	room [2]*Collection
	// footprint is worked out once a race calls for it, and reached is then set.
	footprint Footprint
	reached   bool
	// untimed and requestID are those of its call, kept here for all the requests that it runs beside.
	untimed   bool
	requestID int32
	// writesBefore and dropsBefore are the deployment's counts when it began.
	writesBefore, dropsBefore uint64
	// endingsBefore is the sequencer's count when it began.
	endingsBefore uint64
	// position numbers its place in the queue from 1, if it has one.
	position int
	// refused is set if the recorded server did none of it, for a reason that lies outside the request.
	refused bool
	// afterDump is set if it began when the dump was known to have ended.
	afterDump bool
	ended     bool
}

func (d *draft) suspect(reason outcome.Reason) {
	d.Doubt, d.Raced = outcome.First(d.Doubt, reason), d.Raced || reason == outcome.Race
}

// New returns a sequencer that has seen nothing.
func New(options Options) *Sequencer {
	s := &Sequencer{
		options: options, pending: map[*history.Call]*draft{}, cursors: map[*history.Cursor]*cursor{}, shards: map[clientKey]int{},
		deployments: []*deployment{newDeployment(0)}, untracked: &Collection{Name: Untracked}, gap: noGap,
		alignment: alignment{end: options.DumpEnd},
		sessions:  bounded.New[*history.Session, *session](history.MaxSessions),
	}
	s.sessions.Evicted = func(evicted *session) { s.abort(evicted.txn) }
	if options.Reused {
		s.gap = s.newGap(outcome.EarlierPass)
	}
	return s
}

// Observe takes the next event.
func (s *Sequencer) Observe(event history.Event) {
	switch {
	case event.Kind == history.Joined:
		s.join(event.Deployment.Current())
	case event.Logged && (event.Kind != history.Opened || !event.Conn.Wire().Encrypted):
		// A log holds nothing to replay. All it can add is that TLS hides a connection.
	case len(s.lookahead.events) == 0 && !s.undecided(&event):
		s.take(&event)
	default:
		s.lookahead.push(event)
		for len(s.lookahead.events) > 0 && (s.lookahead.full() || !s.undecided(&s.lookahead.events[0])) {
			s.take(s.lookahead.pop())
		}
	}
}

// Flush releases every step, once the input has ended.
func (s *Sequencer) Flush() {
	for len(s.lookahead.events) > 0 {
		s.take(s.lookahead.pop())
	}
	s.release(true)
	for _, session := range s.sessions.All() {
		s.abort(session.txn)
	}
	s.release(true)
}

// Steps returns the steps that were released since the last call, in the order of replay.
func (s *Sequencer) Steps() []*Step {
	steps := s.released
	s.released, s.spareSteps = slices.Grow(s.spareSteps, len(steps)), nil
	return steps
}

// Idle is the latest time so far at which no request was waiting to be released.
func (s *Sequencer) Idle() time.Time { return s.idle }

func (s *Sequencer) take(event *history.Event) {
	if (event.Conn != nil || event.Kind == history.Tick) && event.At.Time.After(s.now) {
		s.now = event.At.Time
	}
	switch event.Kind {
	case history.Opened:
		if event.Conn.Wire().Encrypted {
			s.gap = s.newGap(outcome.Gap)
		}
	case history.Began:
		call, request := event.Call, event.Call.Request()
		s.pending[call] = s.start(call, call.Command(), request.Body, request.At.Time)
	case history.Ended:
		s.ended(event.Op)
	case history.Damaged:
		if event.Side != wire.Server {
			s.gap = s.newGap(outcome.Gap)
		}
	case history.Closed:
		s.add(Step{Kind: HangUp, Conn: event.Conn, Hidden: true})
	case history.CursorClosed, history.CursorForgotten:
		s.cursorsForgotten = s.cursorsForgotten || event.Kind == history.CursorForgotten
		s.forgetCursor(event.Cursor)
	case history.TransactionEnded:
		s.transactionEnded(event.Transaction)
	}
	s.release(false)
}

// add queues a step that replay made up.
func (s *Sequencer) add(step Step) { s.queue.push(&draft{Step: step, ended: true}) }

func (s *Sequencer) newGap(reason outcome.Reason) *Gap {
	s.gaps++
	return &Gap{s.gaps, reason}
}

func (s *Sequencer) ended(op *history.Op) {
	if greeting, ok := op.Greeting(); ok && greeting.OtherProcess {
		s.restarted(op.Deployment(), greeting)
	}
	switch d := s.pending[op.Call]; {
	case d != nil:
		delete(s.pending, op.Call)
		s.end(d, op)
	case op.Continuation() && s.cursors[op.Cursor()] != nil:
		s.end(s.beginImplied(op), op)
	case op.Ending() == wire.RequestUnseen:
		s.unrequested(op)
	}
}

// start drafts the step that sends a command on behalf of a call.
func (s *Sequencer) start(call *history.Call, command mongo.Command, body bsonx.Doc, asked time.Time) *draft {
	d := s.newDraft()
	d.call, d.Command, d.Body, d.Asked, d.Conn, d.After = call, command.Name, body, asked, call.Conn(), s.finished
	d.Snapshot, d.Retryable, d.requestID, d.untimed, d.afterDump = call.Snapshot(), call.Retryable(), call.Request().ID, call.Untimed(), s.alignment.after
	d.Class, d.Skip = classify(call, command, body)
	if d.Skip == outcome.None {
		s.place(d)
	}
	if d.Skip != outcome.None {
		d.Kind = Ignored
		s.choose(d)
		return d
	}
	role := d.Conn.Server().Role()
	d.Session, d.Destroys, d.Routed = call.Session(), destroys(&d.Step), role == mongo.Router
	s.joinTransaction(d)
	s.joinCursors(d)
	s.touch(d)
	s.choose(d)
	if call.Request().Partial {
		d.Unsendable = outcome.CutShort
	}
	if s.options.Remote() && d.Skip == outcome.None {
		d.Skip = s.withhold(d)
	}
	if d.Class == mongo.ClassRead && (call.SeeksSecondary() || role == mongo.Secondary) {
		d.suspect(outcome.Secondary)
	}
	startRace(d)
	if d.Class == mongo.ClassTransaction {
		s.endings++
	}
	d.endingsBefore = s.endings
	if d.Sent() && !s.playsAtReply(d) {
		s.queue.push(d)
	}
	return d
}

// playsAtReply reports whether a request takes its place in the queue only when its reply comes.
func (s *Sequencer) playsAtReply(d *draft) bool {
	if d.Command == "getMore" {
		return !s.options.Remote() || d.call.Awaited()
	}
	return d.Class == mongo.ClassUnknown
}

// end completes a draft with its recorded reply, if it has one.
func (s *Sequencer) end(d *draft, op *history.Op) {
	d.Op, d.Recorded, d.ended = op, op.Answer(), true
	if d.Kind == Ignored {
		s.queue.push(d)
		return
	}
	d.RecordedOK, d.NumStatements = op.Reply().OK, op.NumStatements()
	d.RecordedLatency, _ = op.Latency()
	if reply := op.Reply(); op.Ending() == wire.Answered && (!reply.OK || reply.WriteErrors) {
		d.Code = reply.Code
	}
	s.weighPseudonyms(d)
	// A cut lacks the writes that followed what it carried over, and the earlier batches of a cursor.
	if d.Class == mongo.ClassRead && s.now.Before(d.Conn.Wire().LeadIn) {
		d.suspect(outcome.Gap)
	}
	endRace(d)
	switch {
	case op.Request().Partial && (d.Command == wire.UnknownCommand || d.Writes() && len(d.Written) == 0):
		s.gap = s.newGap(outcome.Gap)
	case d.Class == mongo.ClassUnknown && d.Skip == outcome.None && d.Code != mongo.CommandNotFound:
		d.Skip = outcome.OtherVendor
	default:
		d.readFailure()
	}
	d.Gap = s.gap
	if d.deployment.restart.Number > s.gap.Number {
		d.Gap = d.deployment.restart
	}
	caughtUp := s.align(d)
	afterAbort := s.beforeStatement(d)
	s.learnViews(d)
	s.endCursors(d)
	s.compareDeployments(d)
	// A write that failed on a document saw the data as it was just before its reply, which a later request may have written.
	failedOnData := !s.options.Remote() && d.RecordedOK && d.Code != 0
	// Two deployments get one write at a time, so one that may have waited for a transaction must follow that transaction's end.
	mayHaveWaited := s.options.Against != "" && d.txn == nil && d.Writes() && s.endings != d.endingsBefore
	if d.position == 0 || caughtUp || afterAbort || failedOnData || mayHaveWaited {
		s.queue.push(d)
	}
	s.queue.weigh(d)
	s.number(d)
	s.afterStatement(d)
	s.noteEarlierCommit(d)
}

// number gives a step that has ended its place among those that later steps wait for.
func (s *Sequencer) number(d *draft) {
	if d.Awaited() {
		d.After = s.finished
	}
	if d.Sent() && (!d.Awaited() || d.Cursor.Query().UpdateLookup) {
		s.finished++
		d.Place = s.finished
	}
}

// release lets go of the steps at the head of the queue that have ended, or that can wait no longer.
func (s *Sequencer) release(all bool) {
	for d := s.queue.head(); d != nil; d = s.queue.head() {
		switch {
		case d.ended && d.untimed && !all && s.now.Sub(d.Asked) <= untimedSpan && !s.queue.overdue(d, s.now):
			s.idle = d.Asked
			return
		case d.ended:
			if s.queue.pop(); d.untimed {
				d.stopRunning()
			}
			if s.options.DryRun && d.Kind == Request && d.Sent() {
				d.Unsendable = outcome.DryRun
			}
			if d.Idle = s.idle; d.txn == nil { // A transaction keeps copies of its steps.
				d.reusable = d
			}
			s.released = append(s.released, &d.Step)
		case all || s.queue.overdue(d, s.now):
			s.forced++
			delete(s.pending, d.call)
			s.end(d, d.call.Unanswered())
		default:
			return
		}
	}
	s.idle = s.now
}

// Warnings lists the bounds that the input has exceeded so far.
func (s *Sequencer) Warnings() (warnings []wire.Warning) {
	add := func(code, format string, args ...any) {
		warnings = append(warnings, wire.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
	}
	if s.forced > 0 {
		add("replay-queue-full", "%d requests were replayed without their recorded reply, which had not come after %s or %d later requests",
			s.forced, MaxQueuedTime, maxQueued)
	}
	if a := s.alignment; a.before && !a.after {
		add("dump-after-capture", "the dump's oplog ends after the capture does, so nothing was left to replay; take the dump while the capture runs, or just before")
	}
	if s.cursorsForgotten {
		add("replay-cursors-forgotten", "more than %d cursors were open, so replay forgot the idlest and could not check their later batches", history.MaxCursors)
	}
	if s.collections > MaxCollections {
		add("replay-collections-untracked", "the capture names more than %d collections, so differences in the later ones are unverifiable", MaxCollections)
	}
	return warnings
}
