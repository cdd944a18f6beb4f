package order

import (
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Bounds on the queue. When one is reached, the oldest request is replayed
// without waiting for its recorded reply.
const (
	maxQueued     = 1 << 15
	maxQueuedSize = 128 << 20
	MaxQueuedTime = 2 * time.Minute
)

// place is a position in the queue. It is vacant if its draft has moved on.
type place struct {
	draft *draft
	size  int
}

// queue puts drafts in the order of replay. A draft leaves it once it has ended
// and all before it have left.
type queue struct {
	places []place
	// passed counts the places that have left.
	passed int
	size   int
}

func (q *queue) placeOf(d *draft) *place { return &q.places[d.position-1-q.passed] }

// push gives a draft the last place, vacating any that it had.
func (q *queue) push(d *draft) {
	if d.position > 0 {
		q.placeOf(d).draft = nil
	}
	q.places = append(q.places, place{d, len(d.Body)})
	q.size += len(d.Body)
	d.position = q.passed + len(q.places)
}

// weigh adds a recorded reply to what a draft's place holds.
func (q *queue) weigh(d *draft) {
	q.placeOf(d).size += len(d.Op.Reply().Body)
	q.size += len(d.Op.Reply().Body)
}

// head returns the first draft, or nil.
func (q *queue) head() *draft {
	for len(q.places) > 0 && q.places[0].draft == nil {
		q.pop()
	}
	if len(q.places) == 0 {
		return nil
	}
	return q.places[0].draft
}

func (q *queue) pop() {
	q.size -= q.places[0].size
	q.places[0].draft = nil
	q.passed++
	q.places = q.places[1:]
}

// overdue reports whether the head may hold the queue no longer.
func (q *queue) overdue(head *draft, now time.Time) bool {
	return len(q.places) > maxQueued || q.size > maxQueuedSize || now.Sub(head.Asked) > MaxQueuedTime
}

// lookaheadTime is how long events wait for a server's hello. Drivers send one every ten seconds.
const lookaheadTime = 15 * time.Second

// lookahead holds events back while it is unknown whether a server shares the data of another. A capture that
// begins in mid-life uses its servers before their first hello, and data that was replayed apart cannot be merged.
type lookahead struct {
	events []history.Event
	// size counts the bytes of their messages.
	size int
}

func (l *lookahead) push(event history.Event) {
	l.events = append(l.events, event)
	l.size += sizeOf(&event)
}

func (l *lookahead) pop() *history.Event {
	event := l.events[0]
	l.events[0] = history.Event{}
	l.events = l.events[1:]
	l.size -= sizeOf(&event)
	return &event
}

// full reports whether the oldest event may wait no longer.
func (l *lookahead) full() bool {
	waited := l.events[len(l.events)-1].At.Time.Sub(l.events[0].At.Time)
	return waited > lookaheadTime || len(l.events) > 2*maxQueued || l.size > maxQueuedSize
}

func sizeOf(event *history.Event) int {
	switch event.Kind {
	case history.Began:
		return len(event.Call.Request().Body)
	case history.Ended:
		return len(event.Op.Reply().Body)
	}
	return 0
}

// undecided reports whether an event would add a deployment that may yet prove to be one of those in use.
func (s *Sequencer) undecided(event *history.Event) bool {
	if event.Kind != history.Began || s.find(event.Call.Deployment()) != nil {
		return false
	}
	call := event.Call
	if _, skip := classify(call, call.Command(), call.Request().Body); skip != outcome.None {
		return false
	}
	for _, other := range s.deployments {
		if other.recorded != nil && (!other.recorded.Identified() || !call.Deployment().Identified()) {
			return true
		}
	}
	return false
}
