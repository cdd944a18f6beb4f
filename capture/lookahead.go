package capture

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"time"
)

// Captures do not always show packets in the order in which they were sent:
// several queues, taps or hosts feed them. So when a segment speaks of bytes
// that have not been seen, it and all that follows it wait in a queue, and the
// queue is searched for those bytes. Holding back every connection keeps the
// output in time order. These are the bounds on the queue.
const (
	lookaheadPackets = 1024
	lookaheadBytes   = 8 << 20
	lookaheadTime    = 5 * time.Second
)

type queued struct {
	segment
	// next is the following segment between the same ports.
	next *queued
	// taken is set once the segment has been applied ahead of its turn.
	taken bool
}

type lookahead struct {
	queue []*queued
	tails map[connKey]*queued
	bytes int
}

func (l *lookahead) empty() bool { return len(l.queue) == 0 }

func (l *lookahead) full(now time.Time) bool {
	return len(l.queue) >= lookaheadPackets || l.bytes >= lookaheadBytes ||
		now.Sub(l.queue[0].at.Time).Abs() >= lookaheadTime
}

func (l *lookahead) push(s *segment) {
	q, key := &queued{segment: *s}, s.key()
	q.payload.data = bytes.Clone(s.payload.data)
	if tail := l.tails[key]; tail != nil {
		tail.next = q
	} else if l.tails == nil {
		l.tails = map[connKey]*queued{}
	}
	l.tails[key], l.queue, l.bytes = q, append(l.queue, q), l.bytes+len(q.payload.data)
}

func (l *lookahead) pop() *queued {
	q := l.queue[0]
	l.queue[0], l.queue, l.bytes = nil, l.queue[1:], l.bytes-len(q.payload.data)
	if q.next == nil {
		delete(l.tails, q.key())
	}
	return q
}

// outOfTurn reports whether a packet that was sent before s may be yet to come.
func outOfTurn(c *connection, s *segment) bool {
	switch {
	case s.has(flagSYN) || s.unreachable != "":
		return false
	case c == nil:
		return true
	case c.ended:
		return !c.covers(s)
	case s.has(flagRST) || c.disowns(s):
		return true
	}
	peer := &c.halves[c.direction(s).Reverse()]
	return s.has(flagACK) && !peer.absent && (!peer.known || peer.lacks(s.ack))
}

// drain applies the queued segments up to the first that must wait longer.
func (a *Assembler) drain(now time.Time) {
	for !a.ahead.empty() {
		head := a.ahead.queue[0]
		if !head.taken && !a.ahead.full(now) && outOfTurn(a.connections[head.key()], &head.segment) {
			return
		}
		a.applyHead()
	}
}

func (a *Assembler) applyHead() {
	head := a.ahead.pop()
	if head.taken {
		return
	}
	if head.unreachable != "" {
		a.rejected(&head.segment)
		return
	}
	key := head.key()
	if outOfTurn(a.connections[key], &head.segment) {
		for _, q := range head.predecessors() {
			a.apply(a.connections[key], q.take(head))
		}
	}
	if c := a.connections[key]; head.has(flagRST) && c != nil && a.route(c, &head.segment) == c {
		// What the peer sent before the reset reached it is still part of the story.
		a.now = head.at
		a.receive(c, &head.segment)
		for q := head.next; q != nil && !q.has(flagSYN); q = q.next {
			if !q.taken && q.from != head.from && q.payload.size() > 0 && !q.has(flagRST) && c.covers(&q.segment) {
				a.receive(c, q.take(head))
			}
		}
		a.end(c)
		return
	}
	a.apply(a.connections[key], &head.segment)
}

// take removes q from its turn, to be applied at the time of head.
func (q *queued) take(head *queued) *segment {
	q.taken = true
	if q.at.Time.After(head.at.Time) {
		q.at.Time = head.at.Time
	}
	return &q.segment
}

// predecessors returns the later segments that were sent before this one, in
// the order in which they were sent.
func (q *queued) predecessors() []*queued {
	ack, acks := q.horizon()
	var found []*queued
	for later := q.next; later != nil; later = later.next {
		seqLimit, ackLimit := q.seq, ack
		if later.from != q.from {
			seqLimit, ackLimit = ack, q.seq
		}
		lead := distance(seqLimit, later.seq)
		if later.has(flagSYN) {
			lead++ // a SYN comes before the first byte
		}
		if later.taken || !later.carries() || later.has(flagRST) || lead <= 0 || lead >= unrelated ||
			!acks && later.from != q.from || later.has(flagSYN) && lead > nearby {
			continue
		}
		if later.has(flagACK) && distance(later.ack, ackLimit) > 0 {
			later.ack = ackLimit // a retransmission acknowledges more than the original did
		}
		found = append(found, later)
	}
	// Whichever way a segment goes, the sum of its two numbers grows as a conversation goes on.
	progress := func(s *queued) int64 {
		if !s.has(flagACK) {
			return math.MinInt64
		}
		return distance(s.seq+s.ack, q.seq+ack)
	}
	slices.SortStableFunc(found, func(x, y *queued) int { return cmp.Compare(progress(x), progress(y)) })
	return found
}

// horizon is the latest that q's sender is known to have received. A bare RST
// does not say, but the segments sent before it do.
func (q *queued) horizon() (ack uint32, known bool) {
	if q.has(flagACK) {
		return q.ack, true
	}
	for later := q.next; later != nil && !later.has(flagSYN); later = later.next {
		before := later.from == q.from && later.has(flagACK) && distance(q.seq, later.seq) > 0
		if before && (!known || distance(later.ack, ack) > 0) {
			ack, known = later.ack, true
		}
	}
	return ack, known
}
