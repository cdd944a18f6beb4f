// Package clock tells a step of a capture's clock from a pause in the traffic.
//
// The peers have clocks of their own. From the best to the worst, these are TCP
// timestamps, the localTime of hello replies, cluster times, and the rhythm of
// heartbeats. Where the capture's time jumps and theirs does not, the capture's
// clock was stepped, and the step is taken out of all later times.
//
// A step counts from half a second, forwards or backwards. Where none of the peers' clocks shows, a step forwards is
// taken for a pause. Each shows one from this size on:
//
//   - TCP timestamps, which Linux and macOS send: 0.5 s.
//   - localTime in hello replies: 1 s; 20 s if the reply may have been held up.
//   - cluster times: 15 s.
//   - a heartbeat that does not come when due: 20 s.
package clock

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/capture"
)

const (
	// minStep is the smallest step that can be told from delay in the network.
	minStep = 500 * time.Millisecond
	// In each busySpan, busySamples packets are enough to follow the TCP clocks.
	busySpan    = 100 * time.Millisecond
	busySamples = 64
	// maxBare is the size of a packet without data, such as opens and closes a connection.
	maxBare = 96
	// maxConns bounds each of the two generations of connections, and maxServers the servers.
	maxConns   = 1 << 14
	maxServers = 1 << 10
)

// Sample is what one packet or recorded message shows of time. Times count from 1970.
type Sample struct {
	At time.Duration
	// Header has no payload. Its Conn is 0 for a packet that is not TCP.
	capture.Header
	// LocalTime and ClusterTime are the sender's, if this is a reply that shows them.
	LocalTime, ClusterTime time.Duration
	// Awaits is how long the server may take, if this is a hello that waits for news.
	Awaits time.Duration
}

// Tracker follows the clocks of one input. The zero value is ready for use.
type Tracker struct {
	// Shift is added to the input's times, to undo the steps so far.
	Shift time.Duration

	// last and latest are the shifted times of the previous sample and of the latest one.
	last, latest time.Duration
	started      bool
	// stamped counts the connections that have TCP timestamps and were not seen to close.
	stamped int
	// judged is set when the next sample has had its inquiry. calm counts further
	// samples that had a part in one, and start another only by a jump in time.
	judged bool
	calm   int

	// busy counts the samples since busySince.
	busy      int
	busySince time.Duration

	conns, older map[uint64]*conn
	servers      map[uint64]*server
}

// conn is what a connection has shown.
type conn struct {
	sides [2]side
	last  time.Duration
	// stamped is set while it counts in [Tracker.stamped].
	stamped bool
	// beat is when the next heartbeat is due, if one is, and period the time between two.
	beat, period time.Duration
	// greeted is when the last hello was answered.
	greeted time.Duration
}

// server has how far a server's clocks were ahead of the capture's.
type server struct {
	// skews are by the last two hellos. They differ where one address stands for several hosts.
	skews   [2]time.Duration
	greeted bool
	// cluster is the latest cluster time, and clusterSkew is taken as it moves on.
	cluster, clusterSkew time.Duration
	clusterMoves         bool
}

func (t *Tracker) conn(id uint64) *conn {
	if c := t.conns[id]; c != nil {
		return c
	}
	return t.older[id]
}

// Spares reports whether the next packet, of that time and size, need not be sampled. It has then been taken.
func (t *Tracker) Spares(at time.Duration, size int) bool {
	if at += t.Shift; at < t.busySince || at >= t.busySince+busySpan {
		t.busy, t.busySince = 0, at
	}
	if t.busy++; t.busy <= busySamples || size <= maxBare || t.stamped == 0 {
		return false
	}
	t.last, t.latest, t.calm = at, max(t.latest, at), max(0, t.calm-1)
	return true
}

// Take accepts the next sample, unless its time is in doubt. That needs an
// [Inquiry], after which Take accepts the same sample.
func (t *Tracker) Take(s *Sample) bool {
	at, c := s.At+t.Shift, t.conns[s.Conn]
	if c == nil && s.Conn != 0 {
		c = t.admit(s.Conn)
	}
	if t.started && !t.judged && t.doubts(s, at, c) {
		return false
	}
	t.last, t.latest, t.started, t.judged, t.calm = at, max(t.latest, at), true, false, max(0, t.calm-1)
	if c == nil {
		return true
	}
	if s.Opens {
		c.sides[s.Side] = side{}
	}
	c.last = at
	switch {
	case c.stamped && s.Closes:
		c.stamped, t.stamped = false, t.stamped-1
	case !c.stamped && !s.Closes && s.Timestamp != 0 && (s.Opens || s.Size > 0):
		c.stamped, t.stamped = true, t.stamped+1
	}
	c.sides[s.Side].take(s, at)
	if s.LocalTime|s.ClusterTime|s.Awaits != 0 {
		t.takeMessage(s, at, c)
	}
	if s.Opens || s.Closes {
		c.beat, c.period, c.greeted = 0, 0, 0
	}
	return true
}

func (t *Tracker) admit(id uint64) *conn {
	c := t.older[id]
	if c == nil {
		c = new(conn)
	}
	if t.conns == nil || len(t.conns) == maxConns {
		t.conns, t.older = map[uint64]*conn{}, t.conns
	}
	t.conns[id] = c
	return c
}

func (t *Tracker) doubts(s *Sample, at time.Duration, c *conn) bool {
	if at-t.last <= -minStep || at-t.latest >= minStep && (t.stamped > 0 || len(t.servers) > 0) {
		return true
	}
	// A step back that is shorter than the pause in which it falls leaves no jump.
	if c == nil || s.Opens || s.Timestamp == 0 || t.calm > 0 || c.sides[s.Side].tick <= 0 {
		return false
	}
	lag, ok := c.sides[s.Side].lag(s, at)
	return ok && lag < 0
}

func (t *Tracker) takeMessage(s *Sample, at time.Duration, c *conn) {
	if s.Awaits != 0 {
		c.beat, c.period = at+s.Awaits, s.Awaits
		return
	}
	from := t.servers[s.From]
	if from == nil {
		if t.servers == nil || len(t.servers) == maxServers {
			t.servers = map[uint64]*server{}
		}
		from = &server{cluster: s.ClusterTime}
		t.servers[s.From] = from
	}
	if s.ClusterTime > from.cluster {
		from.clusterMoves = from.cluster != 0
		from.cluster, from.clusterSkew = s.ClusterTime, s.ClusterTime-at
	}
	if s.LocalTime == 0 {
		return
	}
	skew := s.LocalTime - at
	if from.skews = [2]time.Duration{skew, from.skews[0]}; !from.greeted {
		from.skews[1], from.greeted = skew, true
	}
	if c.greeted != 0 && at-c.greeted >= minStep {
		c.period = max(c.period, at-c.greeted)
	}
	if c.greeted = at; c.period != 0 {
		c.beat = at + c.period
	}
}

// Skew is how far the servers' clocks were last seen to be ahead of the shifted times.
func (t *Tracker) Skew() (time.Duration, bool) {
	var skews []time.Duration
	for _, s := range t.servers {
		if s.greeted {
			skews = append(skews, s.skews[0])
		}
	}
	if len(skews) == 0 {
		return 0, false
	}
	slices.Sort(skews)
	return skews[len(skews)/2], true
}

// Trim forgets all but the connections that spoke last.
func (t *Tracker) Trim(keep int) {
	ids := slices.SortedFunc(maps.Keys(t.conns), func(a, b uint64) int {
		return cmp.Or(cmp.Compare(t.conns[b].last, t.conns[a].last), cmp.Compare(a, b))
	})
	kept := map[uint64]*conn{}
	for _, id := range ids[:min(keep, len(ids))] {
		kept[id] = t.conns[id]
	}
	t.conns, t.older = kept, nil
}

// Place is a position in one direction of a connection.
type Place struct {
	Conn uint64
	Side capture.Direction
	Seq  uint32
}

// Place is where the sample's bytes begin.
func (s *Sample) Place() Place { return Place{s.Conn, s.Side, s.Seq} }

// Ends yields the places at which the connections would go on.
func (t *Tracker) Ends(yield func(Place) bool) {
	for id, c := range t.conns {
		for dir := range capture.Direction(2) {
			if c.sides[dir].known && !yield(Place{id, dir, c.sides[dir].next}) {
				return
			}
		}
	}
}
