package transactions

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
)

type span struct{ from, to time.Time }

func (s span) length() time.Duration { return max(0, s.to.Sub(s.from)) }

func (s span) within(other span) span {
	if other.from.After(s.from) {
		s.from = other.from
	}
	if other.to.Before(s.to) {
		s.to = other.to
	}
	return s
}

// progress is when a server has answered requests promptly.
type progress struct{ all, writes pace }

// pace has the latest of a series of times, and its latest long pause.
type pace struct {
	latest time.Time
	pause  span
}

func (p *pace) add(at time.Time) {
	if at.Sub(p.latest) >= longEnough {
		p.pause = span{p.latest, at}
	}
	p.latest = rule.Later(p.latest, at)
}

// silence is the longest known pause within a span.
func (p *pace) silence(in span) time.Duration {
	return max(p.pause.within(in).length(), span{p.latest, in.to}.within(in).length())
}
