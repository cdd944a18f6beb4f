package capture

import "time"

// A receiver's kernel acknowledges data whatever its program does, but first waits a little for a reply to carry
// the acknowledgement. Linux waits 40 ms and seldom twice that, macOS 100 ms and Windows up to 200 ms.
const (
	quickestDelayedAck = 38 * time.Millisecond
	slowestLinuxAck    = 80 * time.Millisecond
	slowestAck         = 250 * time.Millisecond
	// usualFor is how long a round trip counts as the usual one, once none is as short.
	usualFor = 10 * time.Minute
)

// roundTrip follows the time from the capture to one direction's receiver and back.
type roundTrip struct {
	// freshAt is when the latest new data passed.
	freshAt time.Duration
	// current is 0 until an acknowledgement has shown it apart from the receiver's own delay.
	current time.Duration
	// usual is the least time that an acknowledgement has lately taken, which it did at usualAt.
	usual, usualAt time.Duration
	clock          peerClock
}

// sample takes the time that the acknowledgement in s took. It returns the
// network's part of that, and whether the whole is far more than usual.
func (r *roundTrip) sample(took time.Duration, s *segment, now time.Duration) (transit time.Duration, late bool) {
	if took <= 0 {
		return 0, false
	}
	allowance := slowestAck
	if s.looksLikeLinux() {
		allowance = slowestLinuxAck
	}
	prompt := s.has(flagSYN) || !s.carries() && took < quickestDelayedAck
	if prompt || took < r.current || took > r.current+allowance {
		r.current = took
	}
	late = r.usual > 0 && took > 2*r.usual+allowance
	if r.usual == 0 || took <= r.usual || now-r.usualAt > usualFor {
		r.usual, r.usualAt = took, now
	}
	// A delay too short to tell from a delayed acknowledgement shows in the timestamps. The way there is taken to be as slow.
	lag := r.clock.lag(s.timestamp, now, took)
	return min(took, max(r.current, min(r.current, r.usual)+2*lag)), late
}

// looksLikeLinux tells by the defaults: Windows sends no timestamps, and macOS and BSD leave the IP id 0.
func (s *segment) looksLikeLinux() bool { return s.timestamp != 0 && (s.id != 0 || !s.from.isIPv4()) }

// peerClock compares a sender's TCP timestamps with the capture's clock.
type peerClock struct {
	// stamp and at are from the segment that came quickest.
	stamp uint32
	at    time.Duration
	// steady is set once the timestamps have been seen to count milliseconds.
	steady bool
}

// lag returns how much longer than the quickest segment this one took to reach the capture, which cannot exceed limit.
func (c *peerClock) lag(stamp uint32, now, limit time.Duration) time.Duration {
	const (
		jitter = 4 * time.Millisecond
		proof  = 100 * time.Millisecond
		// drift is the share by which two clocks may differ, as one in so many.
		drift = 5000
	)
	if stamp == 0 {
		return 0
	}
	elapsed := now - c.at
	lag := elapsed - time.Duration(distance(stamp, c.stamp))*time.Millisecond
	if !c.steady && c.at != 0 && elapsed < proof {
		return 0
	}
	c.steady = c.steady || c.at != 0 && lag.Abs() <= jitter
	lag -= elapsed / drift
	if !c.steady || lag <= 0 || lag > limit+jitter {
		c.stamp, c.at = stamp, now
		return 0
	}
	if lag <= jitter {
		return 0
	}
	return lag
}
