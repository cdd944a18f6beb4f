package align

import (
	"slices"
	"time"
)

const (
	// maxSkew is how far apart two clocks may be where the traffic could have been sent twice.
	maxSkew = 10 * time.Minute
	// nearSkew is the same where there is nothing to go on but one address.
	nearSkew = 10 * time.Second
	// jitter is how much the delay between two observers varies on a quiet network, and sway on any.
	jitter = 2 * time.Millisecond
	sway   = 250 * time.Millisecond
	// minRhythm is how many messages it takes for their times alone to tell one run from another.
	minRhythm = 8
	// maxResent is how many packets without timestamps one file may repeat of the one before, and not overlap it.
	maxResent = 32
	// earliest is how many of the first matches give the offset, since clocks drift.
	earliest = 31
	// sameSpot is the difference in latency below which two observers stand in one place.
	sameSpot = 5 * time.Microsecond
)

type relationKind uint8

const (
	unrelated relationKind = iota
	// akin files show connections between the same ports, and no traffic that is the same.
	akin
	// rivals show different connections that would be taken for one.
	rivals
	// twins show some of the same messages.
	twins
	// copies show some of the same packets, and can mend each other's streams byte by byte.
	copies
)

type relation struct {
	kind relationKind
	a, b *File
	// offset is how far the clock of b is ahead of that of a, as of since.
	offset, since time.Duration
	// outward is how much longer exchanges take in b, which is then nearer the client.
	outward time.Duration
	// sameTCP is set if addresses and sequence numbers agree.
	sameTCP bool
}

// evidence has the matches of two files by kind, each in the order of time.
type evidence struct {
	a, b  *File
	kinds [markKinds][]match
	// clashes counts packets in the same place that hold different bytes.
	clashes int
	// opened has the clients that one file shows in TLS and the other in plain text.
	opened []match
}

func relate(a, b *File, matches []match) relation {
	e := evidence{a: a, b: b}
	for _, m := range matches {
		switch {
		case m.a.kind == placed && m.a.whole && m.b.whole && m.a.value != m.b.value:
			e.clashes++
		case m.a.kind < sealedAddress:
			e.kinds[m.a.kind] = append(e.kinds[m.a.kind], m)
		case (m.a.kind == sealedAddress) != (m.b.kind == sealedAddress):
			e.opened = append(e.opened, m)
		case m.a.conn == m.b.conn:
			e.kinds[otherAddress] = append(e.kinds[otherAddress], m)
		}
	}
	r := relation{a: a, b: b}
	collide := slices.ContainsFunc(e.kinds[opener], onOneConn)
	if e.resent() {
		r.kind = akin
	} else if proof := e.proof(); proof != nil {
		r.kind, r.offset, r.since = twins, offsetOf(proof), proof[0].a.at
		r.sameTCP = collide || slices.ContainsFunc(e.kinds[placed], onOneConn)
		// Observers in different places tell different stories, and the better one is to be kept whole.
		if apart := e.refine(&r); r.sameTCP && (!apart || a.sealed || b.sealed || a.gaps && b.gaps) {
			if r.kind = copies; r.offset.Abs() < jitter {
				r.offset = 0 // as where a rotation parts a packet from its duplicate
			}
		}
	} else if offset, ok := e.unsealed(); ok {
		r.kind, r.offset, r.since = twins, offset, e.opened[0].a.at
	} else if collide || e.concurrent() {
		r.kind = rivals
	} else if len(e.kinds[otherAddress]) > 0 && a.source == b.source {
		r.kind = akin
	}
	return r
}

func onOneConn(m match) bool { return m.a.conn == m.b.conn }

// resent reports whether the files share only packets that TCP sent again, as it may across a rotation.
func (e *evidence) resent() bool {
	packets := slices.Concat(e.kinds[placed], e.kinds[opener])
	if len(packets) == 0 || e.clashes > 0 || len(e.kinds[stamped]) > 0 || slices.ContainsFunc(packets, func(m match) bool { return !onOneConn(m) }) {
		return false
	}
	if e.a.stamped && e.b.stamped {
		return true // a packet that is sent again has a new timestamp
	}
	// It is towards the end of the earlier file and the start of the later.
	inA, inB := packets[0].a.at-e.a.middle(), packets[0].b.at-e.b.middle()
	return !e.together() && len(packets) <= maxResent && (inA > inB) == (e.a.first < e.b.first)
}

func (f *File) middle() time.Duration { return f.first + (f.last-f.first)/2 }

// proof returns the matches which show that both files saw one run, or nil.
// A client that is run twice can send the same bytes from the same port, and a
// server that is started twice can answer with the same bytes.
func (e *evidence) proof() []match {
	places, stamps := e.kinds[placed], e.kinds[stamped]
	if len(e.kinds[dated]) > 0 {
		return e.kinds[dated]
	}
	if len(stamps) > 0 && (e.clashes == 0 || e.clashes*20 < len(places) && e.fitsServers(stamps)) {
		return stamps
	}
	if len(e.kinds[ciphered]) > 0 {
		return e.kinds[ciphered]
	}
	if e.clashes == 0 && e.possible(places, jitter) {
		return places
	}
	// Where no proxy stands between, one connection has one set of timestamps.
	restamped := func(m match) bool { return e.a.stamped && e.b.stamped && onOneConn(m) }
	if sessions := e.kinds[session]; e.possible(sessions, sway) && !slices.ContainsFunc(sessions, restamped) {
		return sessions
	}
	rest := e.kinds[plain]
	if e.a.piecemeal() || e.b.piecemeal() {
		rest = e.kinds[lone]
	}
	// One server cannot give the same replies twice at the same time.
	if len(rest) >= minRhythm && e.possible(rest, jitter) && !slices.ContainsFunc(rest, restamped) &&
		rest[0].a.value == rest[0].b.value && offsetOf(rest).Abs() < rest[len(rest)-1].a.at-rest[0].a.at {
		return rest
	}
	return nil
}

// piecemeal reports whether a file shows few whole exchanges: it has one direction, or a short snap length.
func (f *File) piecemeal() bool { return f.exchanges == 0 || f.partial > f.exchanges/2 }

// possible reports whether matches keep one rhythm, at an offset that two clocks may have.
func (e *evidence) possible(matches []match, tolerance time.Duration) bool {
	if len(matches) == 0 || offsetOf(matches).Abs() > maxSkew || !e.fitsServers(matches) {
		return false
	}
	const drift = 5000 // clocks part by less than one in this many
	offset, stray := offsetOf(matches), 0
	for _, m := range matches {
		if (m.b.at - m.a.at - offset).Abs() > tolerance+(m.a.at-matches[0].a.at)/drift {
			stray++
		}
	}
	return stray*5 <= len(matches)
}

// fitsServers reports false if the servers' own clocks put the matches at different times.
func (e *evidence) fitsServers(matches []match) bool {
	return !e.a.greeted || !e.b.greeted || (offsetOf(matches)+e.b.skew-e.a.skew).Abs() < sway
}

func offsetOf(matches []match) time.Duration {
	return median(matches, func(m match) time.Duration { return m.b.at - m.a.at })
}

func median(matches []match, measure func(match) time.Duration) time.Duration {
	var values []time.Duration
	for _, m := range matches[:min(len(matches), earliest)] {
		values = append(values, measure(m))
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// refine takes the offset from whole exchanges, in which the delays of the two
// directions cancel out. It reports whether the observers stand in different places.
func (e *evidence) refine(r *relation) bool {
	for _, kind := range []markKind{dated, session, plain} {
		exchanges := slices.DeleteFunc(slices.Clone(e.kinds[kind]), func(m match) bool {
			return !m.a.whole || !m.b.whole || (m.b.at-m.a.at-r.offset).Abs() > nearSkew
		})
		if len(exchanges) > 0 {
			r.offset, r.outward = offsetOf(exchanges), median(exchanges, func(m match) time.Duration { return m.b.took - m.a.took })
			break
		}
	}
	return r.outward.Abs() > sameSpot
}

// unsealed reports whether one file shows in plain text what the other has in TLS. Its
// offset puts no message later than it was, so that none falls after its connection's close.
func (e *evidence) unsealed() (time.Duration, bool) {
	if len(e.opened) == 0 {
		return 0, false
	}
	fresh := slices.DeleteFunc(slices.Clone(e.opened), func(m match) bool {
		return (!m.a.whole || m.b.kind != freshAddress) && (!m.b.whole || m.a.kind != freshAddress)
	})
	if len(fresh) > 0 {
		usual := offsetOf(fresh)
		offset, agreeing := usual, 0
		for _, m := range fresh {
			if own := m.b.at - m.a.at; (own - usual).Abs() < sway {
				if agreeing++; (m.a.kind == sealedAddress) == (own > offset) {
					offset = own
				}
			}
		}
		if agreeing*2 > len(fresh) && (usual.Abs() < nearSkew || agreeing > 1 && usual.Abs() < maxSkew) {
			return offset, true
		}
	}
	return 0, len(fresh) == 0 && e.together()
}

func (e *evidence) together() bool { return e.a.first < e.b.last && e.b.first < e.a.last }

// concurrent reports whether both files saw a connection open between the same ports, while both were running.
func (e *evidence) concurrent() bool {
	return e.together() && e.a.exchanges > 0 && e.b.exchanges > 0 &&
		slices.ContainsFunc(e.kinds[otherAddress], func(m match) bool { return m.a.whole && m.b.whole })
}
