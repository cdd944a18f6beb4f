package rule

import (
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Topic is a kind of event, of which subscribers are given a T.
type Topic[T any] struct{ kind history.Kind }

// The topics. Each [history.Kind] of the same name says when its events come.
// A subscriber must not keep a Call, an Op or an Outcome, since they hold their messages in memory.
var (
	Tick             = Topic[history.Event]{history.Tick}
	Opened           = Topic[*history.Conn]{history.Opened}
	Identified       = Topic[*history.Conn]{history.Identified}
	Began            = Topic[*history.Call]{history.Began}
	Ended            = Topic[*history.Op]{history.Ended}
	Damaged          = Topic[history.Event]{history.Damaged}
	Closing          = Topic[*history.Conn]{history.Closing}
	Closed           = Topic[*history.Conn]{history.Closed}
	CursorClosed     = Topic[*history.Cursor]{history.CursorClosed}
	CursorForgotten  = Topic[*history.Cursor]{history.CursorForgotten}
	Joined           = Topic[*history.Deployment]{history.Joined}
	Noticed          = Topic[history.Event]{history.Noticed}
	Turned           = Topic[history.Event]{history.Turned}
	Troubled         = Topic[history.Event]{history.Troubled}
	TransactionEnded = Topic[*history.Transaction]{history.TransactionEnded}
	// Replayed gives the outcome of replaying an operation, some time after that has ended.
	Replayed = Topic[*outcome.Outcome]{replayed}
)

// replayed is a kind that the history does not use.
const replayed = ^history.Kind(0)

// subscribers are the handlers of one topic, in the order in which they subscribed.
type subscribers[T any] struct{ traffic, logs []func(T) }

// On subscribes to a topic. The events of server logs go only to facts, and to rules whose [Input] has Logs.
func On[T any](p *Pass, topic Topic[T], handle func(T)) {
	s, ok := p.run.topics[topic.kind].(*subscribers[T])
	if !ok {
		s = new(subscribers[T])
		p.run.topics[topic.kind] = s
	}
	s.traffic = append(s.traffic, handle)
	if p.logs {
		s.logs = append(s.logs, handle)
	}
}

func (t Topic[T]) publish(r *Run, logged bool, value T) {
	s, ok := r.topics[t.kind].(*subscribers[T])
	if !ok {
		return
	}
	handlers := s.traffic
	if logged {
		handlers = s.logs
	}
	for _, handle := range handlers {
		handle(value)
	}
}

// Observe hands an event to its subscribers.
func (r *Run) Observe(e history.Event) {
	r.all.advance(e.At.Time)
	// An event without a connection, other than a tick, does not say which input caused it.
	if !e.Logged && (e.Conn != nil || e.Kind == history.Tick) {
		r.traffic.advance(e.At.Time)
	}
	switch e.Kind {
	case history.Tick:
		r.selectsAll = r.settings.Selection.All() // Reading a cut narrows the selection.
		Tick.publish(r, false, e)                 // A busy log must not take the ticks from the rules that read only traffic.
	case history.Opened, history.Identified, history.Closing, history.Closed:
		Topic[*history.Conn]{e.Kind}.publish(r, e.Logged, e.Conn)
	case history.Began:
		Began.publish(r, e.Logged, e.Call)
	case history.Ended:
		Ended.publish(r, e.Logged, e.Op)
	case history.CursorClosed, history.CursorForgotten:
		Topic[*history.Cursor]{e.Kind}.publish(r, e.Logged, e.Cursor)
	case history.Joined:
		Joined.publish(r, e.Logged, e.Deployment)
	case history.TransactionEnded:
		TransactionEnded.publish(r, e.Logged, e.Transaction)
	case history.Damaged, history.Noticed, history.Turned, history.Troubled:
		Topic[history.Event]{e.Kind}.publish(r, e.Logged, e)
	}
}

// Replayed hands an outcome of replay to its subscribers.
func (r *Run) Replayed(o *outcome.Outcome) { Replayed.publish(r, false, o) }
