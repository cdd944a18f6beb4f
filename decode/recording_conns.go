package decode

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/recorded"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// recordings holds the connections of all recordings. One without a close
// lasts until the input ends, or until there are too many.
type recordings struct {
	runs  recorded.Runs
	open  map[recordedConn]*recordedTalk
	count int
	// ends has how far each recording with opens and closes has come.
	ends map[*recorded.Run]*runEnd
}

func newRecordings() recordings {
	return recordings{open: map[recordedConn]*recordedTalk{}, ends: map[*recorded.Run]*runEnd{}}
}

type recordedConn struct {
	recorded.Conn
	view int32
}

// recordedTalk is a connection. As in a capture, it has no track before its first message.
type recordedTalk struct {
	track
	number int
	run    *recorded.Run
	// lifecycle is set if its recording has opens and closes.
	lifecycle bool
	// opened is zero if its open was not recorded. mayBeOlder is set if that proves nothing.
	opened     wire.Position
	mayBeOlder bool
	last       wire.Position
	stream     recordedStream
}

func (r *recordings) take(d *decoder, record *recorded.Record, view int32, at wire.Position) {
	key := recordedConn{record.Conn, view}
	if record.Start != nil && record.Start.Undated {
		d.tally.note(undated, incident{at: at})
	}
	var end *runEnd
	if record.Lifecycle {
		end = r.follow(d, record, at)
	}
	talk := r.open[key]
	if talk == nil {
		if record.Kind == recorded.Close {
			return
		}
		talk = r.add(d, key, at)
		if talk.run, talk.lifecycle = record.Run, record.Lifecycle; record.Kind == recorded.Open {
			talk.opened, talk.mayBeOlder = at, record.Doubtful
		}
	}
	talk.last = at
	switch {
	case record.Kind == recorded.Message:
		talk.message(d, record, view, at)
	case record.Kind == recorded.Close && record.Doubtful:
		end.hold(key, at)
	case record.Kind == recorded.Close:
		r.closed(key, at)
	}
}

func (r *recordings) add(d *decoder, key recordedConn, at wire.Position) *recordedTalk {
	if len(r.open) == capture.MaxConnections {
		d.tally.note(overflow, incident{at: at, detail: tooManyConnections})
		r.close(r.idlest()[:len(r.open)/8], at.Time)
	}
	r.count++
	r.open[key] = &recordedTalk{number: r.count}
	return r.open[key]
}

func (t *recordedTalk) message(d *decoder, record *recorded.Record, view int32, at wire.Position) {
	if t.track == nil {
		conn := &wire.Conn{Start: t.opened, Source: wire.FromRecording, Lifecycle: record.Lifecycle}
		if t.opened.Frame == 0 || t.mayBeOlder && !isHandshake(record.Message) {
			conn.Start, conn.MidStream, t.stream.unknown = at, true, true
		}
		conn.Client, conn.Server = record.Conn.Ends()
		t.track = d.newTrack(conn, view, at)
	}
	if t.run != record.Run { // Nothing shows what passed between two recordings.
		t.run, t.stream = record.Run, recordedStream{unknown: true}
		t.see(sighting{kind: sawDoubt, side: wire.Server, at: at})
	}
	from := sender(record.Message)
	if from != wire.Neither && isWhole(record.Message) {
		if sent := t.stream.asSent(from, record); sent != nil {
			t.see(sighting{kind: sawMessage, side: from, raw: sent, flag: record.Untimed, at: at})
		}
		return
	}
	damage := incident{at: at, bytes: int64(len(record.Message)), detail: "a record's length does not fit its message"}
	if err := d.parser.Request(record.Message, &wire.Request{}); from == wire.Neither && err != nil {
		damage.detail = err.Error()
	}
	t.lose(at)
	t.see(sighting{kind: sawIncident, at: at, damage: &earlyIncident{kind: malformed, incident: damage}})
}

// isHandshake reports whether a message is the hello that a client sends only as its first.
func isHandshake(message []byte) bool {
	var parser wire.Parser
	var request wire.Request
	return parser.Request(message, &request) == nil && request.IsHello() && bsonx.Has(request.Body, "client")
}

func (t *recordedTalk) lose(at wire.Position) {
	t.see(sighting{kind: sawLoss, side: wire.Client, at: at})
	t.see(sighting{kind: sawLoss, side: wire.Server, at: at})
}

// closed ends a connection that is known to have closed. A recording does not say by which side.
func (r *recordings) closed(key recordedConn, at wire.Position) {
	if talk := r.open[key]; talk != nil && talk.track != nil {
		talk.see(sighting{kind: sawClosing, side: wire.Neither, at: at})
		talk.see(sighting{kind: sawEnd, ending: wire.Unknown, at: at})
	}
	delete(r.open, key)
}

// idlest lists the open connections, beginning with the one that has been silent longest.
func (r *recordings) idlest() []recordedConn {
	return slices.SortedFunc(maps.Keys(r.open), func(a, b recordedConn) int {
		x, y := r.open[a], r.open[b]
		return cmp.Or(x.last.Time.Compare(y.last.Time), x.number-y.number)
	})
}

// close ends connections of which no more will be seen.
func (r *recordings) close(keys []recordedConn, now time.Time) {
	for _, key := range keys {
		if talk := r.open[key]; talk != nil && talk.track != nil {
			talk.last.Time = now
			talk.see(sighting{kind: sawEnd, ending: wire.Unknown, at: talk.last})
		}
		delete(r.open, key)
	}
}
