package capture

import (
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// minResendGap is the least time after which bytes that come again without TCP timestamps are no copy of the capture's.
	minResendGap = 10 * time.Millisecond
	// minZeroWindow leaves out the zero windows of a reader at full speed.
	minZeroWindow = 5 * time.Millisecond
	// A zero window that goes on is reported in parts of zeroWindowPart, and data that stays unacknowledged after deadAfter.
	zeroWindowPart = 5 * time.Second
	deadAfter      = 30 * time.Second
	// minDead is how long data must have gone unacknowledged when the input ends, and minDeadClosed when a peer gives up.
	minDead       = 3 * time.Second
	minDeadClosed = 500 * time.Millisecond
)

// loss is data that has not arrived.
type loss struct {
	wire.Trouble
	// end is the sequence number whose acknowledgement makes it good.
	end uint32
	// hole is set while the capture has not seen the data either, and missed once the receiver has shown that it lacks it too.
	hole, missed bool
	reported     bool
}

// measureRepeat takes bytes that were spoken of before. A sender gives them a
// new timestamp and IP id, where a copy that the capture made has the old ones.
func (c *connection) measureRepeat(dir Direction, s *segment, now time.Duration) {
	d := &c.meter.senders[dir]
	resent := distance(s.timestamp, d.stamp) > 0
	if s.timestamp == 0 {
		resent = now-d.sentAt >= minResendGap && (s.id == 0 || int16(s.id-d.id) > 0) && s.at.File == d.first.File
	}
	if !resent || d.full != nil {
		d.filled(s)
		return
	}
	end, previous := s.seq+uint32(s.payload.size()), d.sentAt
	d.stamp, d.id, d.sentAt = s.timestamp, s.id, now
	if distance(end, d.acked) <= 0 { // The acknowledgement was lost on its way.
		c.trouble(dir, wire.Trouble{Kind: wire.Retransmitted, Began: s.at, Count: 1, Size: s.payload.size(), Needless: true, Lasted: now - previous}, s.at)
		return
	}
	if d.loss == nil {
		d.loss = &loss{Trouble: wire.Trouble{Began: d.first, Idle: d.quiet}, end: end}
	}
	l := d.loss
	l.Count, l.Size, l.Lasted = l.Count+1, max(l.Size, s.payload.size()), s.at.Time.Sub(l.Began.Time)
	if l.hole && distance(s.seq, l.end) < 0 {
		c.meter.delays[dir].Holes += max(0, l.Lasted)
		l.hole = false
	}
	if l.Lasted >= deadAfter {
		c.abandon(dir, minDead, s.at)
	}
}

// resentTooSoon reports whether an acknowledgement shows that the path was slow, and lost nothing:
// it echoes the timestamp of the first transmission, and comes too long after the repeat to be its answer.
func (d *sender) resentTooSoon(ack *segment, now time.Duration) bool {
	return d.loss.Count == 1 && ack.echo != 0 && distance(ack.echo, d.stamp) < 0 && d.sentAt > d.freshAt && now-d.sentAt > 2*d.usual+minResendGap
}

// filled forgets a hole that only the order of the capture had made.
func (d *sender) filled(s *segment) {
	if l := d.loss; l != nil && l.hole && l.Count == 0 && s.payload.size() > 0 && s.seq+uint32(s.payload.size()) == l.end {
		d.loss = nil
	}
}

// recovered ends a loss. If nothing was sent again, it was the capture's.
func (c *connection) recovered(dir Direction, at wire.Position) {
	d := &c.meter.senders[dir]
	if l := d.loss; l != nil && l.Count > 0 {
		l.Kind = wire.Retransmitted
		c.trouble(dir, l.Trouble, at)
	}
	d.loss = nil
}

// abandon reports a loss that was not made good, if it has lasted.
func (c *connection) abandon(dir Direction, least time.Duration, at wire.Position) {
	l := c.meter.senders[dir].loss
	if l == nil || l.reported || at.Time.Sub(l.Began.Time) < least {
		return
	}
	// A sender that stops repeating itself long before the end has had an acknowledgement that the capture lacks.
	if l.Count >= 2 && l.Lasted >= least/2 || l.hole && l.missed {
		l.Kind, l.reported = wire.Unacknowledged, true
		c.trouble(dir, l.Trouble, at)
	}
}

func (c *connection) unblock(dir Direction, at wire.Position) {
	d := &c.meter.senders[dir]
	if lasted := at.Time.Sub(d.full.Time); lasted >= minZeroWindow {
		c.trouble(dir.Reverse(), wire.Trouble{Kind: wire.ZeroWindow, Began: *d.full, Lasted: lasted}, at)
	}
	d.full = nil
}

// settle reports the troubles that the end of the connection cuts short.
func (c *connection) settle(closed bool, at wire.Position) {
	least := minDead
	if closed {
		least = minDeadClosed
	}
	for dir := range Direction(2) {
		c.abandon(dir, least, at)
		if c.meter.senders[dir].full != nil {
			last := at
			last.Time = c.last
			c.unblock(dir, last)
		}
	}
}

func (c *connection) trouble(by Direction, t wire.Trouble, at wire.Position) {
	if c.stream != nil {
		c.stream.Trouble(by, t, at)
	}
}
