package decode

import (
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/align"
	"github.com/mongosleuth/mongosleuth/decode/internal/serverlog"
	"github.com/mongosleuth/mongosleuth/decode/internal/tlsread"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// A batch is handed over when it reaches any of these.
const (
	batchEvents  = 512
	batchBytes   = 1 << 20
	batchRecords = 1 << 14 // keeps progress moving through traffic that yields nothing
)

// preparedAtOnce is so few events that their messages are still in the nearest cache.
const preparedAtOnce = 32

// maxBuffered bounds the unfinished messages and unanswered requests of all connections together.
const maxBuffered = 512 << 20

// maxStepBack is how far time may run backwards between records and pass for jitter.
const maxStepBack = time.Minute

// decoder is the state that all inputs of a run share, and where their events meet.
type decoder struct {
	options Options
	tally   tally
	parser  wire.Parser
	stock   stock

	assembler  *capture.Assembler
	attempts   attempts
	recordings recordings
	logs       *serverlog.Logs
	// overlap is nil unless the inputs may hold both logs and traffic.
	overlap *overlap
	// joiner is nil unless several views may show one connection. views are the best first.
	joiner *joiner
	views  []align.View
	// surveyed is set on a decoder that reads an input only to compare it with the others.
	surveyed *align.File
	keys     *tlsread.Keys
	// servers has the addresses known, or else (false) only supposed, to be MongoDB's.
	servers map[netip.AddrPort]bool
	// sawMongoDB is set by the first connection that is more than supposed to be.
	sawMongoDB bool
	// buffered counts the bytes that maxBuffered bounds.
	buffered int
	// readAhead counts the bytes that maxReadAhead bounds.
	readAhead int
	lastConn  uint64

	send           func(batch)
	spare          <-chan []wire.Event
	events         []wire.Event
	bytes, records int
	flushed        time.Time // by the wall clock
	// prepare is set if the decoder runs [Options.Prepare] itself, which it has done on so many of the events.
	prepare  func([]wire.Event)
	prepared int
	// clock is the time of the last event, and latest that of the last record.
	clock, latest time.Time
	// deferred has events that wait for traffic which is held back.
	deferred []wire.Event
}

func newDecoder(options Options, send func(batch)) *decoder {
	d := &decoder{options: options, send: send, servers: map[netip.AddrPort]bool{}}
	d.flushed, d.keys, d.recordings = time.Now(), new(tlsread.Keys), newRecordings()
	d.assembler = capture.NewAssembler(d.newTCPStream)
	d.assembler.OnFailure, d.attempts.told = d.failed, bounded.NewRecent[attemptKey, struct{}](maxAttempts)
	d.logs = serverlog.New(&logSink{d: d})
	return d
}

// step takes the record that a source has read.
func (d *decoder) step(r records, view int32, at wire.Position) {
	if d.tally.Start.IsZero() || at.Time.Before(d.tally.Start) {
		d.tally.Start = at.Time
	}
	if at.Time.After(d.tally.End) {
		d.tally.End = at.Time
	}
	// A followed log that comes newest first goes back by small steps, which add up.
	if at.Time.Before(d.latest) && (d.latest.Sub(at.Time) > maxStepBack || isLog(r) && d.clock.Sub(at.Time) > maxStepBack) {
		if !isLog(r) { // A log reports its own order.
			d.tally.note(clockJump, incident{at: at})
		}
		d.clock = at.Time
	}
	d.latest = at.Time
	r.apply(d, view, at)
	if len(d.deferred) > 0 || d.joiner != nil && len(d.joiner.queues[1]) > 0 {
		d.assembler.Advance(at.Time)
	}
	if d.joiner != nil {
		d.joiner.release(at.Time)
	}
	if len(d.deferred) > 0 {
		d.releaseDeferred()
	}
	if d.records++; d.records >= batchRecords {
		d.flush()
	}
}

// emit takes an event of a connection from any source, and keeps the output in time order.
func (d *decoder) emit(e wire.Event) {
	if e.Conn != nil && (e.Conn.Source == wire.FromPackets || d.joiner != nil && !e.Conn.Logged()) {
		d.releaseUntil(e.At.Time)
	} else if _, waiting := d.waiting(); waiting || len(d.deferred) > 0 {
		d.deferred = append(d.deferred, e)
		return
	}
	d.push(&e)
}

// waiting returns the time of the oldest traffic that is held back.
func (d *decoder) waiting() (time.Time, bool) {
	if d.joiner != nil {
		if queue := d.joiner.oldest(); queue != nil {
			return (*queue)[0].turn, true
		}
	}
	return d.assembler.Waiting()
}

func (d *decoder) releaseDeferred() {
	until, waiting := d.waiting()
	if !waiting {
		until = d.tally.End
	}
	d.releaseUntil(until)
}

func (d *decoder) releaseUntil(until time.Time) {
	for len(d.deferred) > 0 && !d.deferred[0].At.Time.After(until) {
		d.push(&d.deferred[0])
		d.deferred[0], d.deferred = wire.Event{}, d.deferred[1:]
	}
}

// push passes an event on to the batch. An event that was found late takes the time at which
// it was found; its messages keep their own.
func (d *decoder) push(e *wire.Event) {
	if e.At.Time.Before(d.clock) {
		e.At.Time = d.clock
	}
	if d.clock = e.At.Time; d.overlap != nil {
		d.overlap.take(*e)
	} else {
		d.add(e)
	}
}

func (d *decoder) add(e *wire.Event) {
	d.tally.troubled = d.tally.troubled || e.Kind == wire.Troubled
	if d.events == nil {
		select {
		case d.events = <-d.spare:
		default:
			d.events = make([]wire.Event, 0, batchEvents)
		}
	}
	if d.events = append(d.events, *e); len(d.events) == batchEvents || d.bytes >= batchBytes {
		d.flush()
	} else if len(d.events)%preparedAtOnce == 0 {
		d.prepareLatest()
	}
}

func (d *decoder) prepareLatest() {
	if d.prepare != nil {
		d.prepare(d.events[d.prepared:])
		d.prepared = len(d.events)
	}
}

// tick moves time on while the inputs are silent.
func (d *decoder) tick(now time.Time) {
	if d.assembler.Advance(now); d.joiner != nil {
		d.joiner.release(now)
	}
	d.releaseDeferred()
	if held, waiting := d.waiting(); waiting {
		now = held
	}
	if d.overlap != nil {
		if d.overlap.release(now); len(d.overlap.held) > 0 {
			return
		}
	}
	if now.After(d.clock) {
		d.events = append(d.events, wire.Event{Kind: wire.Tick, At: wire.Position{Time: now}})
	}
}

func (d *decoder) flush() {
	d.tally.assembly, d.tally.keysOverflowed = d.assembler.Stats(), d.keys.Overflowed
	d.prepareLatest()
	d.send(batch{events: d.events, tally: d.tally})
	d.events, d.prepared, d.bytes, d.records, d.flushed = nil, 0, 0, 0, time.Now()
}

// endTraffic ends the connections of captures and recordings.
func (d *decoder) endTraffic() {
	d.assembler.Close()
	d.recordings.close(d.recordings.idlest(), d.tally.End)
	if d.joiner != nil {
		d.joiner.flush(wire.Position{Time: d.latest})
	}
	d.releaseDeferred()
}

// finish ends all that is open and sends the last batch.
func (d *decoder) finish() {
	d.endTraffic()
	if d.logs.Close(d.tally.End); d.overlap != nil {
		d.overlap.flush()
	}
	d.tally.finished = true
	d.flush()
}
