package order

import (
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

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
