package capture

import (
	"bytes"
	"net/netip"
	"slices"
	"sort"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// The bounds on what waits behind a hole. Past them the hole becomes a gap.
const (
	maxHeldBytes      = 16 << 20 // in one direction of one connection
	maxHeldBytesTotal = 64 << 20
	// heldOverhead is charged for each piece, so that tiny ones are bounded too.
	heldOverhead = 512
)

// Distances in sequence space.
const (
	// nearby is how far a stray packet may lie outside the bytes seen, and still belong to them.
	nearby = 1 << 20
	// unrelated is more than any window: such a packet belongs to another connection.
	unrelated = 1 << 30
	// lag is how far before the start of one host's capture another host's may begin.
	lag = 1 << 26
)

// piece is the part of a stream that one segment carries.
type piece struct {
	offset int64
	span
	fin bool
	at  wire.Position
}

// half is one direction of a connection. Offsets count its bytes from base,
// and so do not wrap.
type half struct {
	base uint32
	// known is set once base is. seen is set by the first packet in this
	// direction, and absent if bytes were given up on before that.
	known, seen, absent bool
	finished            bool
	// next is the first offset not delivered, and sent the highest that a packet spoke of.
	next, sent int64
	held       []*piece // beyond a hole, by offset
	heldBytes  int
	heldSince  time.Time
}

func (h *half) offset(seq uint32) int64 { return h.next + distance(seq, h.base+uint32(h.next)) }

func (h *half) begin(seq uint32) {
	if !h.known {
		h.base, h.known = seq, true
	}
}

// covers reports whether seq lies in or near the bytes seen so far.
func (h *half) covers(seq uint32) bool {
	offset := h.offset(seq)
	return h.known && offset >= -nearby && offset <= h.sent+nearby
}

// lacks reports whether bytes before seq have yet to be delivered.
func (h *half) lacks(seq uint32) bool {
	ahead := h.offset(seq) - h.next
	return h.known && !h.finished && ahead > 0 && ahead < unrelated
}

// lacksOnlyFIN reports whether one number is missing, with nothing after it. Most likely that is no byte.
func (h *half) lacksOnlyFIN() bool { return h.sent == h.next+1 && len(h.held) == 0 }

// connection is the state of one TCP connection. It outlives its end for a
// while, so that late copies of its packets are recognised.
type connection struct {
	owner  *Assembler
	number uint64
	view   int32
	ends   [2]endpoint
	halves [2]half
	start  wire.Position
	// last is the time of the latest packet.
	last     time.Time
	stream   Stream
	entry    Progress
	progress [2]Progress
	meter    Meter
	// previous used the same ports before this one's SYN.
	previous *connection

	midStream, ended, watched bool
	// failed is set once there is no more to say of it as an attempt to connect.
	failed bool
}

func (c *connection) key() connKey {
	return (&segment{from: c.ends[0], to: c.ends[1], view: c.view}).key()
}

// joins reports whether a segment passes between the connection's ends, in its view.
func (c *connection) joins(s *segment) bool {
	dir := c.direction(s)
	return c.ends[dir] == s.from && c.ends[dir.Reverse()] == s.to && c.view == s.view
}

func (c *connection) direction(s *segment) Direction {
	if s.from == c.ends[0] {
		return 0
	}
	return 1
}

// covers reports whether a segment lies in or near the bytes seen so far.
func (c *connection) covers(s *segment) bool {
	dir := c.direction(s)
	if own := &c.halves[dir]; own.known {
		return own.covers(s.seq)
	}
	return !s.has(flagACK) || c.halves[dir.Reverse()].covers(s.ack)
}

// repeatsHandshake reports whether a SYN or SYN-ACK is this connection's own.
func (c *connection) repeatsHandshake(s *segment) bool {
	dir := c.direction(s)
	own, peer := &c.halves[dir], &c.halves[dir.Reverse()]
	switch {
	case !own.known:
		return !s.has(flagACK) || peer.covers(s.ack)
	case c.midStream:
		return own.covers(s.seq) && own.offset(s.seq) <= 0
	default:
		return s.seq == own.base
	}
}

// disowns reports whether a segment's sequence number cannot be this connection's.
func (c *connection) disowns(s *segment) bool {
	own := &c.halves[c.direction(s)]
	offset, earliest := own.offset(s.seq), int64(-nearby)
	if c.midStream {
		earliest = -lag
	}
	return own.known && (offset < earliest || offset > own.next+unrelated)
}

// output starts the stream when there is first something to tell it, so that
// port scans and refused connections cost little.
func (c *connection) output() Stream {
	if c.stream == nil {
		ends := [2]netip.AddrPort{c.ends[0].addrPort(), c.ends[1].addrPort()}
		c.stream = c.owner.open(Conn{
			Ends: ends, Start: c.start, MidStream: c.midStream, View: c.view,
			Sequence: c.halves[0].base, Entry: c.entry, Progress: &c.progress, Meter: &c.meter,
		})
	}
	return c.stream
}

// receive takes in a segment, apart from its RST flag.
func (c *connection) receive(s *segment) {
	dir := c.direction(s)
	own := &c.halves[dir]
	own.seen, own.absent, c.progress[dir].Timestamp = true, false, s.timestamp
	c.measure(dir, s)
	if s.has(flagACK) {
		c.acknowledge(dir.Reverse(), s)
	}
	if s.carries() && !s.has(flagRST) { // a keep-alive's number is one short, so it cannot set the base
		own.begin(s.seq)
		c.place(dir, piece{own.offset(s.seq), s.payload, s.has(flagFIN), s.at})
	}
	if own.known {
		own.sent = max(own.sent, own.offset(s.seq)+int64(s.payload.size()))
	}
}

func (c *connection) place(dir Direction, p piece) {
	h := &c.halves[dir]
	if h.finished {
		return
	}
	if p.offset <= h.next {
		c.deliver(dir, &p)
		c.release(dir, &p.at)
		return
	}
	if len(h.held) == 0 {
		h.heldSince = c.owner.now.Time
		c.owner.watch(c)
	}
	held := p
	held.data = bytes.Clone(p.data)
	at := sort.Search(len(h.held), func(i int) bool { return h.held[i].offset > held.offset })
	h.held = slices.Insert(h.held, at, &held)
	c.charge(h, len(p.data)+heldOverhead)
	for len(h.held) > 0 && (h.heldBytes > maxHeldBytes || c.owner.heldBytes > maxHeldBytesTotal) {
		c.giveUp(dir, h.held[0].offset, p.at)
	}
}

func (c *connection) charge(h *half, size int) {
	h.heldBytes += size
	c.owner.heldBytes += size
}

// deliver hands on the part of a piece that is new.
func (c *connection) deliver(dir Direction, p *piece) {
	h := &c.halves[dir]
	end := p.offset + int64(p.size())
	if h.finished || end < h.next {
		return
	}
	fresh := p.from(int(h.next - p.offset))
	h.next = end
	if len(fresh.data) > 0 {
		c.output().Data(dir, fresh.data, p.at)
	}
	if fresh.missing > 0 {
		c.output().Gap(dir, fresh.missing, Snapped, p.at)
	}
	if p.fin {
		h.finished = true
		c.output().Finish(dir, false, p.at)
		c.owner.watch(c)
	}
}

// release delivers the held pieces that no longer wait for anything. If a
// packet filled their hole, it is that packet which completes them.
func (c *connection) release(dir Direction, filler *wire.Position) {
	h := &c.halves[dir]
	for len(h.held) > 0 && (h.held[0].offset <= h.next || h.finished) {
		p := h.held[0]
		h.held[0], h.held, h.heldSince = nil, h.held[1:], c.owner.now.Time
		c.charge(h, -len(p.data)-heldOverhead)
		if filler != nil && !filler.Time.Before(p.at.Time) {
			p.at = *filler
		}
		c.deliver(dir, p)
	}
}

// acknowledge gives up on the missing bytes that the sender of s is known to have.
func (c *connection) acknowledge(dir Direction, s *segment) {
	h := &c.halves[dir]
	h.begin(s.ack)
	if !h.lacks(s.ack) {
		return
	}
	offset := h.offset(s.ack)
	h.sent = max(h.sent, offset)
	if s.payload.size() > 0 || !h.lacksOnlyFIN() {
		c.giveUp(dir, offset, s.at)
	}
}

// giveUp turns every hole before an offset into a gap.
func (c *connection) giveUp(dir Direction, offset int64, at wire.Position) {
	h := &c.halves[dir]
	for h.next < offset && !h.finished {
		end := offset
		if len(h.held) > 0 {
			end = min(end, h.held[0].offset)
		}
		cause, size := Dropped, int(end-h.next)
		if !h.seen {
			cause, h.absent = OneWay, true
		}
		h.next = end
		c.output().Gap(dir, size, cause, at)
		c.release(dir, nil)
	}
}

// flush delivers all that is held, with gaps for all that is known to be missing.
func (c *connection) flush(at wire.Position) {
	for dir := range Direction(2) {
		if h := &c.halves[dir]; !h.lacksOnlyFIN() {
			c.giveUp(dir, h.sent, at)
		}
	}
}
