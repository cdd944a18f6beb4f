package decode

import (
	"github.com/mongosleuth/mongosleuth/decode/internal/align"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

type sightingKind uint8

// The kinds of sighting. Most stand for the method of [conversation] that takes them.
const (
	sawOpen sightingKind = iota
	sawMessage
	// sawRecord is the start of a TLS record, by which two views of a connection are known as one.
	sawRecord
	sawDamage
	sawLoss
	sawDoubt
	sawUnread
	sawIncident
	sawClosing
	sawEnd
	sawTurn
	sawTrouble
)

// sighting is one thing that an input shows of a connection.
type sighting struct {
	kind sightingKind
	side wire.Side
	// flag is set on a sawClosing by RST, on a sawMessage that is [wire.Exchange.Untimed], and on a sawUnread whose bytes may be any number of messages.
	flag   bool
	ending wire.Ending
	at     wire.Position
	raw    []byte
	damage *earlyIncident
	// split is the time that a request took to send, or else the time since the latest request.
	split   wire.Split
	turn    *wire.Turn
	trouble *wire.Trouble
	// attempt is set on the trouble of a connection that never came to work.
	attempt attemptKey
}

// track takes the sightings of a connection in one view. It is the conversation itself,
// unless other views may show the same connection or the input is only being surveyed.
type track interface{ see(sighting) }

func (d *decoder) newTrack(conn *wire.Conn, view int32, at wire.Position) track {
	switch {
	case d.surveyed != nil:
		return surveyedConn{d.surveyed.Open(conn, at.Time)}
	case d.joiner != nil:
		return d.joiner.begin(conn, view, at)
	}
	return d.newConversation(conn, at)
}

type surveyedConn struct{ *align.Conn }

func (c surveyedConn) see(s sighting) {
	switch s.kind {
	case sawMessage:
		c.Message(s.side, s.raw, s.at.Time)
	case sawDamage, sawLoss:
		c.Lose()
	}
}

func (c *conversation) see(s sighting) {
	switch s.kind {
	case sawMessage:
		c.split, c.untimed, c.waited = s.split, s.flag, wire.Split{}
		if err := c.message(s.side, s.raw, s.at); err != nil && isWhole(s.raw) {
			c.count(malformed, incident{at: s.at, bytes: int64(len(s.raw)), detail: err.Error()})
		}
	case sawDamage:
		c.damaged(s.side, s.at)
	case sawLoss:
		c.lose(s.side, s.at)
	case sawDoubt:
		c.doubt(s.side)
	case sawUnread:
		// If the bytes are the start of the one reply that is due, that reply was really cut off.
		if s.flag || len(c.pending) > 1 {
			c.doubt(wire.Server)
		}
	case sawIncident:
		c.count(s.damage.kind, s.damage.incident)
	case sawClosing:
		c.waited = s.split
		c.closing(s.side, s.flag, s.at)
	case sawEnd:
		c.waited = s.split
		c.close(s.ending, s.at)
	case sawTurn:
		c.d.emit(wire.Event{Kind: wire.Turned, At: s.at, Conn: c.conn, Turn: s.turn})
	case sawTrouble:
		c.d.emit(wire.Event{Kind: wire.Troubled, At: s.at, Conn: c.conn, Trouble: s.trouble})
	}
}

func isWhole(message []byte) bool { return len(message) == int(wire.ParseHeader(message).Length) }

func (c *conversation) count(kind warningKind, i incident) {
	i.newConnection = c.counted&(1<<kind) == 0
	c.counted |= 1 << kind
	c.d.tally.note(kind, i)
}
