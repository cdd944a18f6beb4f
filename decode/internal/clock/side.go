package clock

import "time"

// ticks are the lengths that systems give the tick of a TCP timestamp, the usual one first.
var ticks = [...]time.Duration{time.Millisecond, 4 * time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond, time.Microsecond}

const (
	// rateSpan is how long a TCP clock is watched to learn its tick.
	rateSpan = time.Second
	// oddTick stands for a tick that is none of the known.
	oddTick = -1
	// maxLead is how far a sequence number may be from the last, and still be of the same connection.
	maxLead = 1 << 26
)

// side is one direction of a connection.
type side struct {
	// next is the sequence number after the last byte, if known is set.
	next  uint32
	known bool
	// first and latest are readings of the sender's TCP clock. tick is 0 until it is learnt.
	first, latest reading
	tick          time.Duration
}

type reading struct {
	at    time.Duration
	stamp uint32
}

// lead is how far a sample begins after the bytes so far. It reports false for one of another connection.
func (d *side) lead(s *Sample) (int32, bool) {
	lead := int32(s.Seq - d.next)
	return lead, d.known && lead > -maxLead && lead < maxLead
}

func (d *side) take(s *Sample, at time.Duration) {
	lead, same := d.lead(s)
	if !same {
		*d = side{known: true, next: s.Seq + s.Size}
	} else if lead+int32(s.Size) > 0 {
		d.next = s.Seq + s.Size
	}
	now := reading{at, s.Timestamp}
	switch {
	case s.Timestamp == 0:
	case d.latest.stamp == 0:
		d.first, d.latest = now, now
	case int32(s.Timestamp-d.latest.stamp) > 0:
		if d.latest = now; d.tick <= 0 && at-d.first.at >= rateSpan {
			d.tick, d.first = tickBetween(d.first, now), now
		}
	}
}

func tickBetween(a, b reading) time.Duration {
	span := b.at - a.at
	for _, tick := range ticks {
		if (span - time.Duration(b.stamp-a.stamp)*tick).Abs() <= span/100+50*time.Millisecond+tick {
			return tick
		}
	}
	return oddTick
}

// lag is how much more time the capture shows since the last reading than the
// sender's TCP clock does, or 0 if they agree. It reports false if that clock cannot tell.
func (d *side) lag(s *Sample, at time.Duration) (time.Duration, bool) {
	if _, same := d.lead(s); !same || s.Timestamp == 0 || d.latest.stamp == 0 || d.tick == oddTick {
		return 0, false
	}
	tick := d.tick
	if tick == 0 {
		tick = ticks[0]
	}
	count, shown := int32(s.Timestamp-d.latest.stamp), at-d.latest.at
	lag := shown - time.Duration(count)*tick
	const drift = 1000 // two clocks differ by less than a part in this many
	switch {
	case lag.Abs() < minStep+(shown-lag).Abs()/drift:
		return 0, true
	case count < 0 || count == 0 && d.tick == 0: // a late copy of a packet, or a clock that stands still
		return 0, false
	}
	return lag, d.tick != 0 || tickBetween(d.latest, reading{at, s.Timestamp}) == oddTick
}
