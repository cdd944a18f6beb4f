package writeappliedtwice

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// maxAttempts bounds the attempts of one suspect.
const maxAttempts = 16

// sent is an attempt, with what tells it from the others of its command.
type sent struct {
	attempt
	key      uint64
	position int
	// ns and hazard are set on a first attempt, and request is its number on its connection.
	ns      mongo.Namespace
	hazard  string
	request int64
	id      captured.Value
	// unseen is set if a later read showed no trace of it.
	unseen bool
}

// suspect is a statement that its client gave up on, with the equal ones that followed until the client had an answer.
type suspect struct {
	attempts []sent
	// habit is as it was before the first attempt.
	habit   habit
	touched time.Time
	multi   bool
	// counter is the field that the statement adds step to, where reads can show that.
	counter uint64
	step    float64
}

func (s *suspect) last() *sent { return &s.attempts[len(s.attempts)-1] }

func (s *suspect) describe(st *mongo.Statement) {
	s.attempts[0].id, s.multi = captured.Of(st.ID), st.Multi
}

func (s *suspect) find(w sent) *sent {
	for i := range s.attempts {
		if s.attempts[i].at == w.at && s.attempts[i].position == w.position {
			return &s.attempts[i]
		}
	}
	return nil
}

// awaits reports whether an equal write can be the next attempt. The close with which a client gives up may be seen after it.
func (s *suspect) awaits(next *attempt) bool {
	last := s.last()
	if last.gaveUp == heard && !last.turnedAway || len(s.attempts) == maxAttempts {
		return false
	}
	waited := next.at.Time.Sub(last.at.Time)
	return last.at.Conn.Client().Same(next.at.Conn.Client()) && waited > 0 &&
		(next.since(&last.attempt) >= 0 || waited >= shortestTimeout && last.gaveUp != failed && last.gaveUp != serverLeft)
}

// add takes a further attempt, or the end of one that was given up while it ran.
func (s *suspect) add(w sent, st *mongo.Statement) {
	known := s.find(w)
	switch {
	case known == nil:
		w.id = captured.Of(st.ID)
		s.attempts = append(s.attempts, w)
	case w.staged:
		known.staged = true
	case w.fate != unknown:
		known.fate, known.document = w.fate, w.document
	}
}

// afterFailovers returns a copy in which no attempt counts as applied that a failover may have undone.
func (s *suspect) afterFailovers() *suspect {
	settled, last := *s, s.last().at.Conn.Server().Member()
	settled.attempts = slices.Clone(s.attempts)
	for i := range settled.attempts {
		if a := &settled.attempts[i]; a.unreplicated && a.fate == answered && a.at.Conn.Server().Member() != last {
			a.fate = unknown
		}
	}
	return &settled
}

// outcome is what the attempts of a suspect come to. A driver's retries count as one write, and so do inserts of one _id.
type outcome struct {
	applied, unknown int
	// again is the first attempt that is a new write to the server, and delay the time that the client took to send it.
	again    *sent
	delay    time.Duration
	inferred bool
}

func (s *suspect) outcome() (o outcome) {
	first := &s.attempts[0]
	var best fate
	settle := func() {
		switch best {
		case unknown:
			o.unknown++
		case answered, inferred:
			o.applied++
		}
		o.inferred = o.inferred || best == inferred
	}
	for i := range s.attempts {
		switch a := &s.attempts[i]; {
		case i == 0:
			best = a.fate
		case first.hazard != "insert" && a.document != first.document && a.document != 0 && first.document != 0:
			// Updates that found different documents, as from a queue, are different work.
		case s.attempts[i-1].retriedBy(&a.attempt), first.hazard == "insert" && a.document != 0 && a.document == s.attempts[i-1].document:
			if a.applied() {
				best = a.fate
			}
		default:
			settle()
			best = a.fate
			if o.again == nil {
				o.again, o.delay = a, a.since(&s.attempts[i-1].attempt)
			}
		}
	}
	settle()
	if o.again != nil && o.delay < 0 {
		o.delay = o.again.at.Time.Sub(first.at.Time)
	}
	return o
}
