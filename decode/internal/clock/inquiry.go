package clock

import "time"

const (
	// burst is how long after a jump packets may still be ones that a stalled network held up.
	burst = time.Second
	// patience is how long after a jump a witness is waited for: two heartbeats and a half.
	patience = 25 * time.Second
	// longStall is longer than a driver waits for a reply to its hello.
	longStall = 20 * time.Second
	// staleCluster is how old a cluster time may be. An idle set moves it on every ten seconds.
	staleCluster = 15 * time.Second
)

// Inquiry weighs the samples from a doubtful time on.
type Inquiry struct {
	t *Tracker
	// jump is from the last sample before the doubt to the first after, which came at start.
	jump, start time.Duration
	// last is the time of the previous sample, and widest the longest pause since start.
	last, widest time.Duration
	heard        int

	// steady is set once a TCP clock has agreed with the capture's.
	steady bool
	// stamps are by side. greeting is by hellos that cannot have been held up, and early by the others.
	stamps                   [2]witness
	greeting, early, cluster witness
	// goesOn and repeats are set by bytes that follow those before the jump, and by ones that do not.
	goesOn, repeats bool
	// returned is set if time went back and came forward again, as packets out of order make it.
	returned bool
}

// witness keeps the lag that is nearest to none, since delays only add to it.
type witness struct {
	lag   time.Duration
	heard bool
}

func (w *witness) add(lag time.Duration) {
	switch {
	case w.heard && (lag < 0) != (w.lag < 0):
		w.lag = 0
	case !w.heard || lag.Abs() < w.lag.Abs():
		w.lag, w.heard = lag, true
	}
}

// Inquire begins an inquiry into the sample that comes next.
func (t *Tracker) Inquire() *Inquiry { return &Inquiry{t: t} }

// Jump is how much later than the previous sample the capture puts this one.
func (t *Tracker) Jump(s *Sample) time.Duration { return s.At + t.Shift - t.last }

// Hear takes the doubtful sample and then those after it. It reports whether it needs no more.
func (q *Inquiry) Hear(s *Sample) bool {
	t := q.t
	at := s.At + t.Shift
	if q.heard++; q.heard == 1 {
		q.jump, q.start, q.last = at-t.last, at, at
	}
	hop := at - q.last
	q.returned = q.jump < 0 && hop >= -q.jump/2 && (at-t.last).Abs() < minStep
	if q.returned || hop <= -minStep {
		return true
	}
	q.last, q.widest = at, max(q.widest, hop)
	c := t.conn(s.Conn)
	if c != nil && s.Opens {
		lead, same := c.sides[s.Side].lead(s)
		q.repeats = q.repeats || same && lead <= 0
		*c = conn{stamped: c.stamped}
	}
	known := c != nil && c.sides[s.Side].known
	if known {
		q.hearSide(&c.sides[s.Side], s, at)
	}
	if from := t.servers[s.From]; from != nil {
		q.hearServer(from, s, at, known)
	}
	waited := at - q.start
	return q.steady || q.stamps[0].heard && q.stamps[1].heard && waited >= burst ||
		q.greeting.heard && t.stamped == 0 && q.jump > 0 || waited >= patience
}

func (q *Inquiry) hearSide(d *side, s *Sample, at time.Duration) {
	if lead, same := d.lead(s); same && s.Size > 0 && !q.repeats {
		q.goesOn, q.repeats = q.goesOn || lead >= 0, !q.goesOn && lead < 0
	}
	if lag, ok := d.lag(s, at); ok {
		q.steady = lag == 0
		q.testify(&q.stamps[s.Side], lag)
	}
}

func (q *Inquiry) hearServer(from *server, s *Sample, at time.Duration, oldConn bool) {
	if s.LocalTime != 0 && from.greeted {
		var both witness
		for _, skew := range from.skews {
			both.add(skew - (s.LocalTime - at))
		}
		if oldConn && at-q.start < burst {
			q.testify(&q.early, both.lag)
		} else {
			q.testify(&q.greeting, both.lag)
		}
	}
	if s.ClusterTime != 0 && from.clusterMoves {
		q.testify(&q.cluster, from.clusterSkew-(s.ClusterTime-at))
	}
}

// testify passes over a lag that a later and longer pause explains as well.
func (q *Inquiry) testify(w *witness, lag time.Duration) {
	if lag < minStep || q.widest <= q.jump || q.widest < lag-minStep {
		w.add(lag)
	}
}

// Settle ends the inquiry. It returns the step that it found, or 0, and takes it out of later times.
func (q *Inquiry) Settle() time.Duration {
	step := q.Step()
	q.t.Shift -= step
	q.t.judged, q.t.calm = true, q.heard
	return step
}

// Step is by how much the capture's clock was stepped, on the samples heard so far.
func (q *Inquiry) Step() time.Duration {
	var lag time.Duration
	switch {
	case q.steady:
	case q.stamps[0].heard || q.stamps[1].heard:
		lag = q.byStamps()
	case q.jump <= -minStep:
		lag = q.backwards()
	default:
		lag = q.forwards()
	}
	// A step cannot be longer than the jump that holds it, and must not leave time running backwards.
	if step := min(lag, q.jump); lag != 0 && lag <= q.jump+minStep && step.Abs() >= minStep/2 {
		return step
	}
	return 0
}

func (q *Inquiry) byStamps() time.Duration {
	var both witness
	for _, w := range q.stamps {
		if w.heard {
			both.add(w.lag)
		}
	}
	// Without a jump, one side alone may just have found a faster path.
	if both.lag < 0 && q.jump > -minStep && (q.stamps[0].lag-q.stamps[1].lag).Abs() >= minStep {
		return 0
	}
	return both.lag
}

// backwards tells a step from earlier traffic, as in files that were joined in the wrong order.
func (q *Inquiry) backwards() time.Duration {
	told := q.greeting
	if !told.heard {
		told = q.early
	}
	switch {
	case q.returned || q.repeats || q.jump > -2*minStep:
		return 0
	case told.heard && told.lag <= q.jump+minStep:
		return told.lag
	case told.heard && !q.goesOn:
		return 0
	}
	return q.jump
}

func (q *Inquiry) forwards() time.Duration {
	atLeast := func(w witness, least time.Duration) time.Duration {
		if w.lag < least {
			return 0
		}
		return w.lag
	}
	switch {
	case q.greeting.heard:
		return atLeast(q.greeting, 2*minStep)
	case q.early.heard:
		return atLeast(q.early, longStall)
	case q.cluster.heard && q.cluster.lag <= q.jump+staleCluster:
		return min(atLeast(q.cluster, staleCluster), q.jump)
	case q.goesOn && q.widest < q.jump && q.missedBeat():
		return q.jump
	}
	return 0
}

// missedBeat reports whether a heartbeat was due long before the jump's end, and its client has not given up.
func (q *Inquiry) missedBeat() bool {
	for _, c := range q.t.conns {
		if c.beat > q.t.last-minStep && c.beat+longStall < q.start {
			return true
		}
	}
	return false
}
