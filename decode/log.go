package decode

import (
	"errors"

	"github.com/mongosleuth/mongosleuth/decode/internal/serverlog"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// loggedConns is where the numbers of logged connections begin, so that those of
// a capture are the same with and without a log beside it.
const loggedConns = 1_000_000_000_000

var errLogUnwanted = errors.New("a server log, which holds no messages to list or replay: " +
	"give it to analyze or compare, or record the traffic with mongosleuth capture")

// logFile is a server log.
type logFile struct{ *serverlog.File }

func isLog(r records) bool {
	_, ok := r.(logFile)
	return ok
}

func (f logFile) next() (wire.Position, error) { return f.Next() }

func (f logFile) apply(d *decoder, _ int32, _ wire.Position) {
	d.tally.LogEntries++
	f.Apply()
}

// logSink takes what the logs show into a decoder.
type logSink struct {
	d        *decoder
	lastConn uint64
}

func (s *logSink) Emit(e wire.Event) {
	if e.Kind == wire.Opened {
		s.lastConn++
		e.Conn.ID = loggedConns + s.lastConn
		s.d.tally.Connections++
	}
	if e.Kind == wire.Ended {
		s.d.bytes += len(e.Exchange.Request.Body) + len(e.Exchange.Reply.Body)
	}
	if e.Kind == wire.Troubled || e.Kind == wire.Noticed && e.Notice.Kind == wire.Failed {
		s.d.tally.failureLogged = true
	}
	s.d.emit(e)
}

func (s *logSink) Skipped(first wire.Position, lines int64, why string) {
	s.d.tally.note(damagedLog, incident{at: first, bytes: lines, detail: why})
}

func (s *logSink) Overflowed(at wire.Position, detail string) {
	s.d.tally.note(overflow, incident{at: at, detail: detail})
}

func (s *logSink) Joined(at wire.Position) { s.d.tally.note(joinedLog, incident{at: at}) }

func (s *logSink) Tangled(at wire.Position, why string) {
	s.d.tally.note(tangledLog, incident{at: at, detail: why})
}
