package decode

import (
	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// lane is one direction of a tcpStream. It passes on what its framer finds, and
// accounts for what it does not.
type lane struct {
	stream *tcpStream
	dir    capture.Direction
	framer framer
	// skipping is the warning under which bytes that are passed over are counted,
	// and why its detail. After a gap it is noWarning, since the gap has its own.
	skipping warningKind
	why      string
	// lost is set from a loss until the next message.
	lost bool
	// turns counts the peer's messages since the unfinished message began.
	turns int
}

func (l *lane) side() wire.Side {
	if l.dir == l.stream.client {
		return wire.Client
	}
	return wire.Server
}

// tell passes on a sighting of this direction, once the connection is recognised.
func (l *lane) tell(kind sightingKind) {
	if s := l.stream; s.talk != nil {
		s.talk.see(sighting{kind: kind, side: l.side(), at: s.at})
	}
}

func (l *lane) note(kind warningKind, size int, detail string) {
	l.stream.note(earlyIncident{kind, l.dir, true, incident{bytes: int64(size), detail: detail}})
}

func (l *lane) write(data []byte) {
	d := l.stream.d
	l.stream.watch.move(l.dir, l.stream.at.Time)
	if l.framer.first && !l.framer.midMessage() && len(data) >= wire.HeaderSize {
		if err := wire.ParseHeader(data).Check(); err != nil {
			l.why = err.Error()
		}
	}
	d.buffered -= l.framer.reserved()
	l.framer.write(data)
	if d.buffered += l.framer.reserved(); d.buffered > maxBuffered && l.framer.midMessage() {
		d.tally.note(overflow, incident{at: l.stream.at, detail: tooMuchBuffered})
		l.gap(unknownSize)
	}
}

// unknownSize stands for a gap that no message can contain.
const unknownSize = wire.MaxMessageSize

// gap tells the framer of missing bytes, and the conversation what they may have cost.
func (l *lane) gap(size int) {
	s := l.stream
	s.d.buffered -= l.framer.reserved()
	contained := l.framer.gap(size)
	s.d.buffered += l.framer.reserved()
	if !contained {
		l.skipping = noWarning
		l.lose()
	} else {
		l.tell(sawDamage)
	}
}

func (l *lane) lose() {
	l.lost, l.stream.watch.moving[l.dir] = true, false
	l.tell(sawLoss)
}

// end accounts for bytes that never became a message. A connection may well end
// inside one, but not if the peer carried on as though it were complete.
func (l *lane) end() {
	s, unread := l.stream, len(l.framer.buf)
	s.d.buffered -= l.framer.reserved()
	switch {
	case unread == 0 || s.opaque:
	case l.framer.synced && l.turns > 1:
		l.note(malformed, unread, "a message is shorter than its header says")
		l.lose()
	case !l.framer.synced && l.lost && l.skipping != noWarning:
		l.note(l.skipping, unread, l.why)
	}
}

func (l *lane) message(raw []byte) {
	s := l.stream
	if s.talk == nil {
		s.opaque = false
		s.recognize(l, raw)
	}
	l.lost, l.turns = false, 0
	if peer := &s.lanes[l.dir.Reverse()]; peer.framer.midMessage() {
		if peer.turns++; l.side() == wire.Server {
			peer.tell(sawDoubt)
		}
	}
	s.talk.see(sighting{kind: sawMessage, side: l.side(), raw: raw, flag: s.info.Meter.Untimed(), at: s.at, split: l.lap(raw)})
}

// lap ends the timing of a message. If the capture dropped its last packet, its time is not known.
func (l *lane) lap(raw []byte) (split wire.Split) {
	s := l.stream
	if l.dir == s.client {
		split = s.watch.request(s.client, s.at.Time)
	} else {
		split = s.watch.reply(s.client, s.at.Time)
	}
	if !isWhole(raw) && s.dropped {
		split = wire.Split{}
	}
	s.dropped = false
	return split
}

func (l *lane) wary() bool { return l.stream.talk == nil && !l.stream.expected() }

func (l *lane) derailed(err error) {
	l.skipping, l.why = malformed, err.Error()
	l.lose()
}

func (l *lane) skipped(size int) {
	s := l.stream
	if l.skipping != noWarning {
		l.note(l.skipping, size, l.why)
	}
	if s.talk != nil {
		if !l.lost {
			l.tell(sawDamage)
		}
		l.tell(sawDoubt)
	} else {
		limit := maxHuntedBytes
		if l.skipping == malformed && !s.expected() {
			limit = maxForeignBytes
		}
		s.searched += size
		s.opaque = s.searched > limit
	}
	l.lost, s.watch.moving[l.dir] = true, false
}
