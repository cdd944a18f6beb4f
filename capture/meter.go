package capture

import (
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

// Delays are the running totals of the time for which each direction of a connection was held up.
type Delays [2]struct {
	// Transit is the time from the last byte of a burst to its acknowledgement, less what the receiver added.
	Transit time.Duration
	// Holes is the time spent waiting for bytes that were lost before they reached the capture.
	Holes time.Duration
	// Blocked is the time in which the receiver took no more.
	Blocked time.Duration
	// Paused is the time in which the sender was free to go on, and did not.
	Paused time.Duration
}

// Meter measures a connection by its TCP headers alone. Its times are durations since 1970.
type Meter struct {
	delays  Delays
	senders [2]sender
	// last is the time of the latest segment.
	last time.Duration
	// genuine is set by the first header that a [Flow] would not have written.
	genuine bool
	// redaction, noted and untimed are from the marks of a capture that was written from messages.
	redaction wire.Redaction
	noted     wire.Split
	untimed   bool
}

// sender is one direction of a connection.
type sender struct {
	roundTrip
	// sent is the highest sequence number that it has spoken of, and acked the highest that its peer has.
	sent, acked uint32
	// stamp and id are from the segment that last raised sent or was sent again, and sentAt is its time.
	stamp  uint32
	id     uint16
	sentAt time.Duration
	// newest is its highest TCP timestamp.
	newest uint32
	// known is set once sent is, flying while data awaits its acknowledgement, and pushed if the last data ended a write.
	known, flying, pushed bool
	// first is the oldest data in flight, and quiet how long the connection had been silent before it.
	first wire.Position
	quiet time.Duration

	// loss and full are nil on a healthy connection. full is when the receiver's window closed.
	loss *loss
	full *wire.Position
}

// ClockOf is a time as the duration since 1970. That is much quicker to subtract.
func ClockOf(t time.Time) time.Duration { return time.Duration(t.UnixNano()) }

// Synthetic reports whether the packets so far look made up from messages, as a proxy records them. They show no delays.
func (m *Meter) Synthetic() bool { return !m.genuine }

// Redaction is the level with which the packets so far are marked.
func (m *Meter) Redaction() wire.Redaction { return m.redaction }

// Untimed reports whether the connection was written from exchanges that are [wire.Exchange.Untimed].
func (m *Meter) Untimed() bool { return m.untimed }

// Noted is what the latest packet of a redacted capture says of where its exchange's time went. It is zero if that says nothing.
func (m *Meter) Noted() wire.Split { return m.noted }

// Delays returns the totals up to the latest packet. They change with the next.
func (m *Meter) Delays() *Delays { return &m.delays }

// DelaysAt also counts the waits that are still going on at a time.
func (m *Meter) DelaysAt(t time.Time) Delays {
	delays, now := m.delays, ClockOf(t)
	for dir := range m.senders {
		switch s := &m.senders[dir]; {
		case s.full != nil:
			delays[dir].Blocked += max(0, now-m.last)
		case s.loss == nil:
		case s.loss.hole && s.loss.missed:
			delays[dir].Holes += max(0, t.Sub(s.loss.Began.Time))
		case s.loss.Count > 0:
			delays[dir].Transit += max(0, t.Sub(s.loss.Began.Time))
		}
	}
	return delays
}

// measure takes a segment before its data is delivered.
func (c *connection) measure(dir Direction, s *segment) {
	m, now := &c.meter, ClockOf(s.at.Time)
	own, peer := &m.senders[dir], &m.senders[dir.Reverse()]
	m.genuine = m.genuine || s.timestamp != 0 || s.window != syntheticWindow
	if s.mark != nil {
		c.readMark(dir, s)
	}
	if !m.genuine || s.has(flagRST) {
		return
	}
	var gap time.Duration
	if m.last != 0 {
		gap = max(0, now-m.last)
	} else if c.midStream { // It has been silent for as long as the capture has run.
		gap = max(0, s.at.Time.Sub(c.owner.since[c.view]))
	}
	m.last = max(m.last, now)
	for d := range m.senders {
		if m.senders[d].full != nil {
			m.delays[d].Blocked += gap
		}
	}
	if s.timestamp != 0 && own.newest != 0 && distance(s.timestamp, own.newest) < 0 {
		own.filled(s)
		return // The capture has it late, or twice.
	}
	own.newest = s.timestamp
	c.owner.bareAcks = c.owner.bareAcks || !s.carries()
	if s.has(flagACK) && peer.known && distance(s.ack, peer.acked) >= 0 {
		c.measureAck(dir.Reverse(), s, now, gap)
	}
	c.measureData(dir, s, now, gap)
}

// measureAck takes what a segment says of the data that goes in direction dir.
func (c *connection) measureAck(dir Direction, s *segment, now, gap time.Duration) {
	m := &c.meter
	d, delays := &m.senders[dir], &m.delays[dir]
	advanced, troubled := s.ack != d.acked, d.full != nil || s.window == 0
	d.acked = s.ack
	if l := d.loss; l != nil && distance(s.ack, l.end) < 0 {
		l.missed = true
	} else if l != nil {
		if d.resentTooSoon(s, now) {
			d.loss = nil
		} else if l.Count > 0 && !troubled {
			delays.Transit += max(0, now-max(d.freshAt, ClockOf(l.Began.Time)))
			troubled = true
		}
		c.recovered(dir, s.at)
	}
	switch {
	case !d.flying || !advanced:
	case distance(s.ack, d.sent) < 0:
		d.first, d.quiet = s.at, 0
	case troubled || !c.owner.bareAcks && !s.has(flagSYN):
		d.flying = false
	default:
		d.flying = false
		took, usual := now-d.freshAt, d.usual
		transit, late := d.sample(took, s, now)
		delays.Transit += transit
		if late {
			c.trouble(dir, wire.Trouble{Kind: wire.Delayed, Began: d.first, Lasted: took, Usual: usual}, s.at)
		}
	}
	switch closed := s.window == 0 && !s.has(flagSYN); {
	case closed && d.full == nil:
		began := s.at
		d.full, d.loss = &began, nil
		if advanced { // A receiver that is full holds back the acknowledgement that says so.
			began.Time = began.Time.Add(-gap)
			delays.Blocked += gap
		}
	case closed && s.at.Time.Sub(d.full.Time) >= zeroWindowPart:
		c.unblock(dir, s.at)
		began := s.at
		d.full = &began
	case closed || d.full == nil:
	case s.payload.size() > 0: // The capture lacks the update that opened the window.
		d.full = nil
	default:
		c.unblock(dir, s.at)
	}
}

func (c *connection) measureData(dir Direction, s *segment, now, gap time.Duration) {
	m := &c.meter
	d, size := &m.senders[dir], s.payload.size()
	end := s.seq + uint32(size)
	switch {
	case s.has(flagSYN):
		// After a second SYN there is no telling which one is answered.
		d.flying = !d.known || d.flying && now-d.sentAt < minResendGap
		if !d.known {
			d.known, d.sent, d.acked = true, end, s.seq-1
			d.first, d.sentAt, d.freshAt, d.stamp = s.at, now, now, s.timestamp
		}
		return
	case size == 1 && (d.full != nil || end == d.acked): // a probe of the window, or a keep-alive
		return
	case !d.known && size == 0:
		return
	case !d.known:
		d.known, d.sent, d.acked = true, s.seq, s.seq
	}
	if distance(s.seq, d.sent) < 0 && size > 0 {
		c.measureRepeat(dir, s, now)
	}
	if distance(end, d.sent) <= 0 {
		return
	}
	// One missing number is that of a FIN.
	if distance(s.seq, d.sent) > 1 && distance(s.seq, d.acked) > 0 && d.loss == nil && d.full == nil {
		d.loss = &loss{Trouble: wire.Trouble{Began: s.at, Size: int(distance(s.seq, d.sent))}, end: s.seq, hole: true}
	}
	d.sent, d.stamp, d.id, d.sentAt = end, s.timestamp, s.id, now
	if size == 0 {
		return
	}
	if d.full != nil {
		c.unblock(dir, s.at)
	} else if !d.flying && d.pushed && gap > d.current+slowestAck {
		m.delays[dir].Paused += gap
	}
	// Where no acknowledgement is captured, a sender that goes on has had one.
	const closeNotify = 40
	unseen := !c.halves[dir.Reverse()].seen && size > closeNotify
	if unseen {
		c.recovered(dir, s.at)
	}
	if !d.flying || unseen {
		d.flying, d.first, d.quiet = true, s.at, gap
	}
	d.freshAt, d.pushed = now, s.has(flagPSH)
}
