package capture

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// MaxConnections is how many TCP connections an [Assembler] follows at once.
const MaxConnections = 100_000

const (
	// maxEnded is how many ended connections are remembered, to recognise late copies of their packets.
	maxEnded = 1 << 14
	// maxSkew is how far apart the clocks of two hosts may be for their files to share a connection.
	maxSkew = 10 * time.Minute
	// lingering is how long a hole, a half-closed or a never-used connection is waited for.
	lingering = 2 * time.Minute
	// blindWait replaces it for a hole where no acknowledgement can be seen.
	blindWait = 3 * time.Second
)

// Assembler sorts packets into TCP connections. What it does depends on the
// packets alone, never on the wall clock or on map order.
//
// A hole in a stream becomes a gap once the peer acknowledges past it and the
// missing packet is not among those that follow; bytes cut by the snap length
// are a gap at once; and a SYN with a new sequence number starts a new connection.
type Assembler struct {
	// OnFailure, if set, is told of each connection that fails before it has carried anything.
	OnFailure func(Attempt)

	open      func(Conn) Stream
	dissector dissector
	ahead     lookahead

	connections map[connKey]*connection
	// recent spares most segments the search of connections. A segment's ports choose the place.
	recent [256]*connection
	count  uint64
	live   int
	// watched has the connections that may time out, and ended those most recently over.
	watched, ended []*connection
	// handshakes has the last second's SYNs, by what a NAT leaves unchanged.
	handshakes map[synKey]synOrigin
	heldBytes  int
	// bareAcks is set by the first packet that only acknowledges. A filter may leave out all of those.
	bareAcks bool
	// since is when each view's first connection began.
	since map[int32]time.Time

	now wire.Position
	// swept is the time of the latest sweep, counted from 1970.
	swept time.Duration
}

type synKey struct {
	seq, timestamp uint32
	port           uint16
	view           int32
}

type synOrigin struct {
	from, to endpoint
	hops     uint8
	at       time.Time
}

// NewAssembler returns an assembler that calls open for each connection that carries anything.
func NewAssembler(open func(Conn) Stream) *Assembler {
	return &Assembler{open: open, connections: map[connKey]*connection{}, handshakes: map[synKey]synOrigin{}, since: map[int32]time.Time{}}
}

// Add takes the next packet, and keeps no reference to it.
func (a *Assembler) Add(p *Packet) {
	s := a.dissector.dissect(p)
	if s == nil {
		a.quoted(&a.dissector.segment)
		return
	}
	if a.ahead.empty() {
		if c := a.find(s); !outOfTurn(c, s) {
			a.apply(c, s)
			return
		}
	}
	a.ahead.push(s)
	a.drain(s.at.Time)
}

// find returns the connection that a segment's ports last belonged to, if any.
func (a *Assembler) find(s *segment) *connection {
	recent := &a.recent[uint8(s.from.port^s.to.port)]
	if c := *recent; c == nil || c.ended || !c.joins(s) {
		*recent = a.connections[s.key()]
	}
	return *recent
}

// quoted takes what is left of a packet that holds no segment of its own.
func (a *Assembler) quoted(s *segment) {
	switch {
	case s.unreachable == "":
	case a.ahead.empty():
		a.rejected(s)
	default:
		a.ahead.push(s)
		a.drain(s.at.Time)
	}
}

// Advance tells the assembler that time has passed without a packet.
func (a *Assembler) Advance(now time.Time) {
	a.drain(now)
	if a.ahead.empty() && now.After(a.now.Time) {
		a.now.Time = now
		a.sweep()
	}
}

// Waiting returns the time of the oldest packet that is held back while the
// assembler looks for one that should have come before it.
func (a *Assembler) Waiting() (time.Time, bool) {
	if a.ahead.empty() {
		return time.Time{}, false
	}
	return a.ahead.queue[0].at.Time, true
}

// Flush stops looking for such packets, as when a live input has gone quiet.
func (a *Assembler) Flush() {
	for !a.ahead.empty() {
		a.applyHead()
	}
}

// Close delivers all that is held back, and ends every connection.
func (a *Assembler) Close() {
	a.Flush()
	a.endAll(a.liveConnections())
}

// CloseView ends the connections of a view that has no more packets.
func (a *Assembler) CloseView(view int32) {
	due := len(a.ahead.queue)
	for due > 0 && a.ahead.queue[due-1].view != view {
		due--
	}
	for range due {
		a.applyHead()
	}
	a.endAll(slices.DeleteFunc(a.liveConnections(), func(c *connection) bool { return c.view != view }))
}

func (a *Assembler) endAll(live []*connection) {
	slices.SortFunc(live, func(x, y *connection) int { return cmp.Compare(x.number, y.number) })
	for _, c := range live {
		c.flush(a.now)
	}
	for _, c := range live {
		a.end(c)
	}
}

// Stats returns the counts so far.
func (a *Assembler) Stats() Stats { return a.dissector.stats }

// apply takes a segment whose turn has come. c is what its ports last belonged to, if anything.
func (a *Assembler) apply(c *connection, s *segment) {
	a.now = s.at
	c = a.route(c, s)
	if c != nil {
		a.receive(c, s)
		if s.has(flagRST) || c.halves[0].finished && c.halves[1].finished {
			a.end(c)
		}
	}
	if (ClockOf(s.at.Time) - a.swept).Abs() >= time.Second {
		a.sweep()
	}
}

func (a *Assembler) receive(c *connection, s *segment) {
	c.last = s.at.Time
	c.receive(s)
	if s.has(flagRST) {
		c.flush(s.at)
		c.settle(true, s.at)
		if c.stream != nil {
			c.stream.Finish(c.direction(s), true, s.at)
		} else {
			c.resetUnused(s)
		}
	}
}

// route returns the connection that a segment belongs to, or nil if it says nothing new.
func (a *Assembler) route(c *connection, s *segment) *connection {
	switch {
	case c == nil:
	case s.has(flagSYN):
		if c.previous != nil && c.previous.isCopy(s) || c.ended && c.isCopy(s) {
			return nil
		}
		if !c.ended && c.repeatsHandshake(s) {
			return c
		}
	case c.previous != nil && !c.covers(s) && c.previous.covers(s), c.ended && c.covers(s):
		return nil
	case !c.ended && !c.disowns(s):
		return c
	}
	if s.has(flagRST) || c != nil && !s.carries() {
		return nil
	}
	return a.begin(c, s)
}

// isCopy reports whether a SYN is a late copy of this ended connection's own:
// one that took a longer path, or that a host with another clock saw.
func (c *connection) isCopy(s *segment) bool {
	late := s.at.Time.Sub(c.last)
	return c.repeatsHandshake(s) && c.halves[c.direction(s)].known &&
		(late < time.Second || late < maxSkew && s.at.File != c.start.File)
}

// begin starts a connection with its first segment, in the place of any old one.
func (a *Assembler) begin(old *connection, s *segment) *connection {
	a.count++
	c := &connection{
		owner: a, number: a.count, view: s.view, ends: [2]endpoint{s.from, s.to}, start: s.at, midStream: !s.has(flagSYN),
	}
	if old != nil {
		a.end(old)
	}
	if a.since[s.view].IsZero() {
		a.since[s.view] = s.at.Time
	}
	if c.midStream && s.has(flagACK) {
		c.entry = Progress{s.ack, s.echo}
	}
	if !c.midStream {
		c.previous = old
		if old != nil {
			old.previous = nil
		}
		if s.has(flagACK) {
			c.ends = [2]endpoint{s.to, s.from}
		} else if a.translated(s) {
			c.stream = discard{}
		}
		a.watch(c)
	}
	if a.live == MaxConnections {
		a.forgetIdlest()
	}
	a.connections[s.key()] = c
	a.live++
	return c
}

// translated reports whether a SYN was just seen under other addresses. On a
// host that runs containers, tcpdump -i any sees each packet before and after NAT.
func (a *Assembler) translated(s *segment) bool {
	if s.timestamp == 0 {
		return false
	}
	key := synKey{s.seq, s.timestamp, s.from.port, s.view}
	if first, ok := a.handshakes[key]; ok {
		return (first.from != s.from || first.to != s.to) && (first.from == s.from || first.hops != s.hops)
	}
	if len(a.handshakes) < MaxConnections {
		a.handshakes[key] = synOrigin{s.from, s.to, s.hops, s.at.Time}
	}
	return false
}

func (a *Assembler) end(c *connection) {
	if c.ended {
		return
	}
	c.flush(a.now)
	c.awaitAnswer(a.now, true)
	c.settle(c.halves[0].finished || c.halves[1].finished, a.now)
	for dir, h := range c.halves {
		c.progress[dir].Seq = h.base + uint32(h.next)
	}
	if c.stream != nil {
		c.stream.End([2]bool{c.halves[0].seen, c.halves[1].seen}, a.now)
	}
	c.stream, c.ended = nil, true
	a.live--
	a.ended = append(a.ended, c)
	if len(a.ended) > maxEnded {
		oldest := a.ended[0]
		a.ended[0], a.ended = nil, a.ended[1:]
		if key := oldest.key(); a.connections[key] == oldest {
			delete(a.connections, key)
		}
	}
}

func (a *Assembler) liveConnections() []*connection {
	live := make([]*connection, 0, a.live)
	for _, c := range a.connections {
		if !c.ended {
			live = append(live, c)
		}
	}
	return live
}

// forgetIdlest ends many connections at once, so that sorting them is rare.
func (a *Assembler) forgetIdlest() {
	live := a.liveConnections()
	used := func(c *connection) int {
		if c.stream == nil {
			return 0
		}
		return 1
	}
	slices.SortFunc(live, func(x, y *connection) int {
		return cmp.Or(used(x)-used(y), x.last.Compare(y.last), cmp.Compare(x.number, y.number))
	})
	for _, c := range live[:len(live)/8] {
		a.dissector.stats.Forgotten += int64(used(c))
		a.end(c)
	}
}

func (a *Assembler) watch(c *connection) {
	if c.watched {
		return
	}
	if len(a.watched) > 2*a.live+maxEnded {
		a.watched = slices.DeleteFunc(a.watched, func(c *connection) bool { return c.ended })
	}
	c.watched, a.watched = true, append(a.watched, c)
}

// sweep applies the timeouts, once in each second of the capture.
func (a *Assembler) sweep() {
	a.swept = ClockOf(a.now.Time)
	maps.DeleteFunc(a.handshakes, func(_ synKey, o synOrigin) bool { return a.now.Time.Sub(o.at).Abs() > time.Second })
	due := a.watched
	a.watched = nil
	for _, c := range due {
		if !c.ended {
			a.expire(c)
		}
		c.watched = !c.ended && c.mayExpire()
		if c.watched {
			a.watched = append(a.watched, c)
		}
	}
}

func (c *connection) mayExpire() bool {
	return c.closing() || len(c.halves[0].held)+len(c.halves[1].held) > 0
}

// closing reports whether silence ends the connection: it is half closed, or was never answered.
func (c *connection) closing() bool {
	return c.halves[0].finished || c.halves[1].finished || c.unanswered()
}

func (a *Assembler) expire(c *connection) {
	c.awaitAnswer(a.now, false)
	for dir := range Direction(2) {
		h, patience := &c.halves[dir], lingering
		if !c.halves[dir.Reverse()].seen {
			patience = blindWait
		}
		if len(h.held) > 0 && a.now.Time.Sub(h.heldSince) > patience {
			c.giveUp(dir, h.held[len(h.held)-1].offset, a.now)
		}
	}
	if c.closing() && a.now.Time.Sub(c.last) > lingering {
		a.end(c)
	}
}
