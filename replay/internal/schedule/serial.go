// Package schedule takes each step through the player and the judge. [Serial] does so one
// step after another, for the bundled server. [Paced] runs many at a time, for a deployment.
package schedule

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/judge"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/seed"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// maxBlocked is how many writes may wait for open transactions.
const maxBlocked = 1024

// Serial runs steps on the bundled server, on the capture's clock. It is not safe for concurrent use.
type Serial struct {
	target *send.Bundled
	player send.Performer
	judge  *judge.Judge
	seeder *seed.Seeder
	// traced are the values of _id whose documents are followed.
	traced []bsonx.Value

	// blocked holds the writes that wait for an open transaction.
	blocked  []attempt
	outcomes []outcome.Outcome
	missed   int
}

// attempt is a step, and whether its recorded reply has supplied data.
type attempt struct {
	*order.Step
	seeded bool
}

// NewSerial returns a schedule whose player plays on target.
func NewSerial(target *send.Bundled, player send.Performer, j *judge.Judge, seeder *seed.Seeder, traced []bsonx.Value) *Serial {
	return &Serial{target: target, player: player, judge: j, seeder: seeder, traced: traced}
}

// Run plays steps and appends their outcomes to dst. That of a blocked write comes once the write has run.
func (s *Serial) Run(dst []outcome.Outcome, steps []*order.Step) []outcome.Outcome {
	s.outcomes = slices.Grow(dst, len(steps))
	for i, step := range steps {
		fetchAhead(steps[i:])
		s.target.Advance(step.Idle)
		s.run(attempt{Step: step})
	}
	return s.outcomes
}

// Finish returns the outcomes of the writes that are still blocked, and the differences that were provisional.
func (s *Serial) Finish() []outcome.Outcome {
	s.outcomes = nil
	for _, step := range s.blocked {
		s.settle(step, &send.Result{Answer: send.Answer{Missing: outcome.Race}})
	}
	return s.judge.Flush(s.outcomes)
}

// Missed counts the requests that were skipped after memory had run out.
func (s *Serial) Missed() int { return s.missed }

func (s *Serial) run(a attempt) {
	step := a.Step
	if step.Kind == order.Request && step.Sent() {
		s.advance(step)
	}
	seeded, watched := s.seeder.Before(step)
	a.seeded = a.seeded || seeded
	var result send.Result
	if step.Kind == order.HangUp || step.Sent() && s.target.Err() == nil {
		result = s.play(step, watched)
	}
	if result.Blocked {
		if len(s.blocked) < maxBlocked {
			step.Keep()
			s.blocked = append(s.blocked, a)
			return
		}
		result.Missing = outcome.Race
	}
	s.settle(a, &result)
	for _, name := range judge.Unlisted(step, &result) {
		s.empty(step, name)
	}
	if step.Transaction != nil && len(s.blocked) > 0 && (step.Class == mongo.ClassTransaction || mongo.CodeOf(result.Reply) != 0) {
		s.retryBlocked()
	}
}

func (s *Serial) advance(step *order.Step) {
	s.target.Advance(step.Asked)
	if step.Command == "getMore" {
		s.target.Advance(step.Op.Reply().At.Time)
	}
}

// play looks for every difference if thorough is set: in a partial collection, one that proves nothing is the rule.
func (s *Serial) play(step *order.Step, thorough bool) send.Result {
	if judge.ProvesAbsent(step) {
		s.empty(step, step.Touched[0].Name)
	}
	// The bundled server notices by itself where its own indexes compete. It cannot know the order of shards or of a special index.
	unforeseeable := step.Class == mongo.ClassWrite && step.Command != "insert" && (step.Routed || s.judge.HasSpecialIndex(step))
	return s.player.Play(step, send.Effort{FindChoices: unforeseeable, Thorough: thorough, Trace: s.traced})
}

func (s *Serial) retryBlocked() {
	blocked := s.blocked
	s.blocked = nil
	for _, a := range blocked {
		retry := *a.Step
		retry.Doubt = outcome.First(retry.Doubt, outcome.Race)
		s.run(attempt{&retry, a.seeded})
	}
}

func (s *Serial) settle(a attempt, result *send.Result) {
	step := a.Step
	if s.target.Err() != nil {
		*result = send.Result{Answer: send.Answer{Missing: outcome.OutOfMemory}}
	}
	out := s.judge.Settle(step, result)
	if seeded := s.seeder.After(step, result, &out); (seeded || a.seeded) && (out.Verdict == outcome.Matched || out.Verdict == outcome.Unverifiable) {
		out.Verdict, out.Reason, out.Difference, out.Complete = outcome.Seeded, outcome.None, nil, false
	}
	if step.Hidden {
		return
	}
	s.outcomes = s.judge.Emit(s.outcomes, out)
	if out.Reason == outcome.OutOfMemory {
		s.missed++
	}
}

// empty removes the documents of a collection that the recording shows gone with
// no drop. Its indexes stay, as those that a restore is expected to bring back.
func (s *Serial) empty(step *order.Step, name mongo.Namespace) {
	if s.target.Empty(step.Deployment, name) {
		s.judge.Vanished(step, name)
	}
}
