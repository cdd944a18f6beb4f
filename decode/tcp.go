package decode

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/tlsread"
	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// maxForeignBytes is how much of a connection seen from its start is searched
	// for MongoDB, unless its port suggests it. That gets past a SOCKS or CONNECT exchange.
	maxForeignBytes = 4 << 10
	// maxHuntedBytes is the same for one that may have been joined inside a message.
	maxHuntedBytes = 2 * wire.MaxMessageSize
	// replyGrace is how long after a client's close the input must go on for a request to count as unanswered.
	replyGrace = time.Second
)

// tcpStream finds out whether a TCP connection is MongoDB's and which end is
// the server, and then feeds its messages to a conversation.
type tcpStream struct {
	d *decoder
	// info has the client that a PROXY header names in place of the load balancer.
	info  capture.Conn
	lanes [2]lane
	// at is the packet in hand.
	at wire.Position
	// talk is nil until the connection is recognised, and client means nothing before.
	talk   track
	client capture.Direction
	// opaque is set once the bytes are known to be of no use.
	opaque   bool
	finishes []finish

	// opening has the first bytes from the end that connected, until opened is set.
	opening []byte
	opened  bool
	tls     *tlsread.Session
	// searched counts the bytes passed over before the connection was recognised.
	searched int
	// early is the damage seen before then, which matters only if it is MongoDB's.
	early []earlyIncident
	// gapped is set once a gap has been counted.
	gapped bool
	// record is the start of the latest TLS record, until the connection is recognised.
	record []byte

	watch stopwatch
	// waited is the time from the latest request to the first close.
	waited wire.Split
	// turns is set from the first sign of TLS until its messages can be read.
	turns *turns
	// spoke has the directions that have sent bytes, and dropped is set if the capture has lost some since the last message.
	spoke   [2]bool
	dropped bool
}

// finish is a FIN or a RST.
type finish struct {
	dir   capture.Direction
	reset bool
	at    wire.Position
}

type earlyIncident struct {
	kind warningKind
	// dir is that of the bytes concerned, if directed is set.
	dir      capture.Direction
	directed bool
	incident
}

func (d *decoder) newTCPStream(info capture.Conn) capture.Stream {
	s := &tcpStream{d: d, info: info, opened: info.MidStream, watch: stopwatch{meter: info.Meter}}
	for dir := range capture.Direction(2) {
		l := &s.lanes[dir]
		l.stream, l.dir, l.framer = s, dir, framer{sink: l, stock: &d.stock, first: !info.MidStream}
		if l.skipping = malformed; info.MidStream {
			l.skipping = midStream
		}
	}
	return s
}

// expected reports whether the connection ought to be MongoDB's, whatever it holds.
func (s *tcpStream) expected() bool {
	return s.d.isServer(s.info.Ends[1]) || s.info.MidStream && s.d.isServer(s.info.Ends[0])
}

// Data implements [capture.Stream].
func (s *tcpStream) Data(dir capture.Direction, data []byte, at wire.Position) {
	s.spoke[dir] = s.spoke[dir] || len(data) > 0
	if dir == 0 && !s.opened && !s.opaque {
		data = s.open(data)
	}
	if s.d.joiner != nil {
		s.glimpse(data, at)
	}
	if s.opaque {
		s.outline(dir, data, at)
		return
	}
	s.at = at
	if s.talk == nil && s.tls == nil {
		s.detectTLS(dir, data)
	}
	s.outline(dir, data, at)
	switch {
	case s.opaque:
	case s.tls != nil:
		s.writeTLS(dir, data)
	default:
		s.lanes[dir].write(data)
	}
}

func (s *tcpStream) outline(dir capture.Direction, data []byte, at wire.Position) {
	if s.turns != nil {
		s.turns.write(dir, data, at)
	}
}

var gapKinds = [...]warningKind{capture.Dropped: packetLoss, capture.Snapped: snapLength, capture.OneWay: oneDirection}

// Gap implements [capture.Stream].
func (s *tcpStream) Gap(dir capture.Direction, size int, cause capture.Cause, at wire.Position) {
	if dir == 0 && !s.opened {
		s.opened = true
		s.Data(dir, s.opening, at)
	}
	s.spoke[dir], s.dropped = true, s.dropped || cause != capture.Snapped
	if s.turns != nil {
		s.turns.gap(dir, size, at)
	}
	if s.opaque {
		return
	}
	s.at = at
	s.lanes[dir].note(gapKinds[cause], size, "")
	if s.tls != nil {
		s.tls.Skip(s.tlsSide(dir), size)
	} else {
		s.lanes[dir].gap(size)
	}
}

// Finish implements [capture.Stream].
func (s *tcpStream) Finish(dir capture.Direction, reset bool, at wire.Position) {
	s.at = at
	if s.talk == nil && s.d.joiner != nil {
		// The close may be all that this view has of a connection which another has shown.
		if before, ok := s.d.joiner.resumed(s.info); ok {
			if s.client = 0; before.side == wire.Client {
				s.client = 1
			}
			s.start(before.account.conn.Encrypted)
		}
	}
	if len(s.finishes) == 0 {
		s.stop(wire.Lost)
	}
	if s.finishes = append(s.finishes, finish{dir, reset, s.at}); s.talk != nil {
		s.closing(s.finishes[len(s.finishes)-1])
	}
}

// stop ends the wait for a reply: at the first close, or else with the input.
func (s *tcpStream) stop(ending wire.Ending) {
	watch := &s.watch
	if s.turns != nil {
		watch = &s.turns.watch
		s.turns.end(ending, s.at)
	}
	s.waited = watch.unanswered(s.client, s.at.Time)
}

func (s *tcpStream) closing(f finish) {
	if f.dir != s.client {
		s.weighUnread()
	}
	s.talk.see(sighting{kind: sawClosing, side: s.lanes[f.dir].side(), flag: f.reset, at: f.at, split: s.waited})
}

// weighUnread tells of the server's bytes that never became a message.
func (s *tcpStream) weighUnread() {
	f := &s.lanes[s.client.Reverse()].framer
	if f.midMessage() {
		s.talk.see(sighting{kind: sawUnread, side: wire.Server, flag: !f.synced && !f.first, at: s.at})
	}
}

// End implements [capture.Stream].
func (s *tcpStream) End(seen [2]bool, at wire.Position) {
	s.at = at
	if s.talk == nil && s.tls != nil && !s.opaque {
		s.giveUpTLS(s.tls.Close())
	}
	for dir := range s.lanes {
		s.lanes[dir].end()
	}
	if len(s.finishes) == 0 {
		s.stop(wire.Unknown)
	}
	s.judgeStart(seen)
	if s.talk == nil {
		if s.expected() {
			s.commitEarly()
		}
		return
	}
	if oneWay := !seen[0] || !seen[1]; oneWay && !s.info.MidStream && !s.opaque {
		s.note(earlyIncident{kind: oneDirection})
	}
	s.weighUnread()
	ending := wire.Unknown
	if seen[s.client.Reverse()] && slices.ContainsFunc(s.finishes, func(f finish) bool {
		return f.reset || at.Time.Sub(f.at.Time) >= replyGrace
	}) {
		ending = wire.Lost
	}
	if joined, ok := s.talk.(*account); ok {
		joined.leave(s.info.Progress[s.client], s.info.Progress[s.client.Reverse()])
	}
	s.talk.see(sighting{kind: sawEnd, ending: ending, at: s.at, split: s.waited})
}

// recognize starts the conversation, given the first message and the lane that carried it.
func (s *tcpStream) recognize(l *lane, raw []byte) {
	if s.tls == nil {
		s.client = l.dir
		if !isWhole(raw) && !s.info.MidStream {
			s.client = 0
		} else if sender(raw) == wire.Server {
			s.client = l.dir.Reverse()
		}
	}
	s.d.noteServer(s.info.Ends[s.client.Reverse()], true)
	s.d.sawMongoDB, s.turns = true, nil
	s.start(false)
}

// start announces the connection, and all that happened on it before it was recognised.
func (s *tcpStream) start(sealed bool) {
	s.talk = s.d.newTrack(&wire.Conn{
		Client: s.info.Ends[s.client], Server: s.info.Ends[s.client.Reverse()], Start: s.info.Start,
		Source: wire.FromPackets, MidStream: s.info.MidStream, LeadIn: s.d.tally.Window.Since,
		Encrypted: sealed, Decrypted: s.tls != nil, Synthetic: s.info.Meter.Synthetic(), Redacted: s.info.Meter.Redaction(),
	}, s.info.View, s.at)
	if joined, ok := s.talk.(*account); ok {
		joined.resume(s.info)
	}
	if s.record != nil {
		s.glimpse(s.record, s.at)
	}
	if !sealed {
		s.commitEarly()
		// The lead-in of a cut has what the warning would call unknown.
		if s.info.MidStream && !s.info.Start.Time.Before(s.d.tally.Window.Since) {
			s.note(earlyIncident{kind: midStream})
		}
		for dir := range s.lanes {
			if l := &s.lanes[dir]; l.lost {
				l.tell(sawLoss)
			}
		}
	}
	for _, f := range s.finishes {
		s.closing(f)
	}
}

// note counts damage, or keeps it until it is known whether the connection is MongoDB's.
func (s *tcpStream) note(e earlyIncident) {
	if e.at = s.at; s.talk != nil {
		s.count(e)
	} else if at := slices.IndexFunc(s.early, func(old earlyIncident) bool { return old.kind == e.kind }); at >= 0 {
		s.early[at].bytes += e.bytes
	} else {
		s.early = append(s.early, e)
	}
	s.d.tally.snapped = s.d.tally.snapped || e.kind == snapLength
}

func (s *tcpStream) commitEarly() {
	for _, e := range s.early {
		s.count(e)
	}
	s.early = nil
}

func (s *tcpStream) count(e earlyIncident) {
	s.gapped = s.gapped || slices.Contains(gapKinds[:], e.kind)
	if s.talk == nil {
		e.newConnection = true // early has one of each kind
		s.d.tally.note(e.kind, e.incident)
		return
	}
	seen := sighting{kind: sawIncident, at: s.at, damage: &e}
	if e.directed {
		seen.side = s.lanes[e.dir].side()
	}
	s.talk.see(seen)
}
