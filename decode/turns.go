package decode

import (
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/tlsread"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// oneWrite is how soon a client's record must follow the last to be part of the same request.
const oneWrite = 10 * time.Millisecond

// turns follows a TLS connection by the sizes and times of its records.
type turns struct {
	stream   *tcpStream
	outlines [2]tlsread.Outline
	watch    stopwatch
	// turn is the request that awaits its reply, or the rest of that. sending is the time that the request took.
	turn    *wire.Turn
	sending wire.Split
	// greeting is set until the server has answered the end of a TLS 1.3 handshake. Without keys that end and the
	// session tickets look like a request and its reply, and may be mixed with the first of those.
	greeting bool

	// alert is the first that could be read, and alerter the side that sent it.
	alert   string
	alerter wire.Side
	// signalled is set if the client's first encrypted record of TLS 1.3 was too short for anything but an alert.
	signalled bool
	// largest is the size of the client's largest encrypted record that is no alert.
	largest int
	// works is set by a turn after the handshake, and by a gap that may hide one.
	works bool
}

func (s *tcpStream) followTurns(fromStart bool) {
	s.turns = &turns{stream: s, watch: stopwatch{meter: s.info.Meter}, greeting: fromStart}
}

func (t *turns) write(dir capture.Direction, data []byte, at wire.Position) {
	for len(data) > 0 {
		t.watch.move(dir, at.Time)
		record, rest, ended := t.outlines[dir].Next(data)
		data = rest
		if ended {
			t.record(dir, record, at)
		} else if !t.outlines[dir].Inside() {
			t.lose(dir, at)
		}
	}
}

func (t *turns) gap(dir capture.Direction, size int, at wire.Position) {
	switch record, ended, contained := t.outlines[dir].Skip(size); {
	case !contained:
		t.lose(dir, at)
	case ended:
		t.record(dir, record, at)
	}
}

// lose gives up on the turn in hand, since records are missing.
func (t *turns) lose(dir capture.Direction, at wire.Position) {
	t.watch.moving[dir], t.greeting = false, false
	t.works = true
	if t.turn != nil {
		t.tell(wire.Unknown, wire.Split{}, at)
	}
}

func (t *turns) record(dir capture.Direction, r tlsread.Record, at wire.Position) {
	client := t.stream.client
	switch {
	case !r.Data():
		t.signal(dir, r)
	case dir == client:
		t.request(r, at)
	case t.turn == nil:
		t.watch.moving[dir] = false
	default:
		t.turn.Replied, t.turn.ReplySize = at, t.turn.ReplySize+r.Size
		if !r.Full() {
			t.tell(wire.Answered, t.watch.reply(client, at.Time), at)
		}
	}
}

// signal takes a record that holds no message.
func (t *turns) signal(dir capture.Direction, r tlsread.Record) {
	t.watch.moving[dir] = false
	if alert := r.Alert(); alert != "" && t.alert == "" {
		t.alert, t.alerter = alert, t.stream.lanes[dir].side()
	}
	if r.EndsHandshake12() {
		t.greeting = false
	}
	if dir == t.stream.client && r.Sealed() && t.greeting && t.largest == 0 {
		t.signalled = true
	}
}

func (t *turns) request(r tlsread.Record, at wire.Position) {
	client := t.stream.client
	if t.turn != nil && t.turn.ReplySize > 0 { // The reply filled its last record.
		t.tell(wire.Answered, t.watch.since(client, t.watch.read(t.turn.Replied.Time)), at)
	}
	// A request that asks for no reply is no turn.
	if t.turn == nil || t.watch.began[client].at-capture.ClockOf(t.turn.Asked.Time) > oneWrite {
		t.turn, t.sending = new(wire.Turn), wire.Split{}
	}
	t.largest, t.signalled = max(t.largest, r.Size), false
	t.turn.Asked, t.turn.RequestSize = at, t.turn.RequestSize+r.Size
	part := t.watch.request(client, at.Time)
	t.sending = t.sending.Plus(part)
	if r.Full() {
		t.watch.move(client, at.Time)
	}
}

// end takes the first close of the connection, or the end of the input.
func (t *turns) end(ending wire.Ending, at wire.Position) {
	if t.turn != nil {
		t.tell(ending, t.watch.unanswered(t.stream.client, at.Time), at)
	}
}

func (t *turns) tell(ending wire.Ending, split wire.Split, at wire.Position) {
	turn, s := t.turn, t.stream
	t.turn = nil
	if t.greeting {
		t.greeting = false
		return
	}
	turn.Ending, turn.Split = ending, extend(t.sending, split, split.Total())
	t.works = t.works || ending == wire.Answered
	if ending != wire.Answered {
		turn.Replied = wire.Position{}
	} else if turn.Split == (wire.Split{}) {
		turn.Split.Server = max(0, turn.Replied.Time.Sub(turn.Asked.Time))
	}
	if s.opaque && s.talk != nil {
		s.talk.see(sighting{kind: sawTurn, turn: turn, at: at})
	}
}
