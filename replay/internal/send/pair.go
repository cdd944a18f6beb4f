package send

import (
	"time"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// firstPatience is how long the first of two deployments gets for a recorded
// change event. Its data need not be the recorded data, so the event may never come.
const firstPatience = time.Second

// Pair plays each step on one deployment and then on another, for which the first one's reply takes the place of the recorded one.
type Pair struct {
	First, Second *Player
	// Patience is how long the second deployment gets for a change event that the first has sent.
	Patience time.Duration
}

// Play returns the second deployment's result, with the first one's as its Reference.
func (p *Pair) Play(step *order.Step, effort Effort) Result {
	effort.Peer, effort.Patience = LivePeer, min(effort.Patience, firstPatience)
	first := p.First.Play(step, effort)
	reference := &outcome.Reference{Latency: first.Latency}
	switch {
	case step.Op == nil: // Replay made it up, so neither reply is of interest.
		return p.Second.Play(step, Effort{})
	case first.Missing == outcome.Race: // A killCursors came first, on both.
		return Result{Answer: Answer{Missing: outcome.CursorEnded}}
	case first.Missing != outcome.None:
	case first.Reply != nil:
		reference.Reply = first.Fetched.joined(first.Reply)
	case step.Command == "getMore":
		// The second deployment's cursor was read to its end when the first one's ended.
		return Result{Answer: Answer{Missing: outcome.CursorEnded}}
	default:
		reference.Reply = okReply
	}

	next := step.Expecting(reference.Reply)
	next.RecordedLatency = max(step.RecordedLatency, first.Latency)
	if first.Fetched != nil {
		next.Body = first.Fetched.body
	}
	r := p.Second.Play(next, Effort{Patience: p.Patience})
	if step.Cursor != nil && p.First.cursor(step.Cursor) == nil {
		p.Second.close(next, step.Cursor, p.Second.cursor(step.Cursor))
	}

	r.Reference, r.SentAt, r.Choices, r.Indexes = reference, first.SentAt, first.Choices, first.Indexes
	r.Arbitrary = r.Arbitrary || first.Arbitrary
	if first.Missing != outcome.None {
		r.Missing = first.Missing
	}
	if mongo.CodeOf(first.Reply).Circumstantial() {
		r.Doubt = outcome.First(r.Doubt, outcome.Disturbed)
	}
	return r
}
