package schedule

import (
	"cmp"
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// EventPatience is how long a change event may take. An idle shard reports progress every ten seconds.
const EventPatience = 12 * time.Second

// launch hands a task to a worker that has nothing else to do.
func (s *Paced) launch(t *task) {
	t.launched, t.effort = time.Now(), send.Effort{Patience: EventPatience, FindChoices: true, FindIndexes: s.pace.Dump == ""}
	t.effort.Thorough, t.effort.FindHeld = s.judge.Unsure(), s.judge.Unsure()
	if s.incomplete {
		t.effort.Patience = 0
	}
	s.running[t] = true
	s.statementLaunched(t)
	if len(s.idle) == 0 {
		s.idle = append(s.idle, make(chan *task, 1))
		go s.work(s.idle[0])
	}
	last := len(s.idle) - 1
	s.idle[last] <- t
	s.idle = s.idle[:last]
}

// work plays tasks until the pass ends. The last worker to become idle gets the next task.
// That is mostly one that its own task has set free, so that no other thread has to be woken.
func (s *Paced) work(tasks chan *task) {
	for t := range tasks {
		step := t.step
		if t.outOfTurn {
			spare := *step
			spare.Spare, step = true, &spare
		}
		result := s.player.Play(step, t.effort)
		s.finish(t, &result, tasks)
	}
}

// finish takes a task's result from a worker, which is then idle.
func (s *Paced) finish(t *task, result *send.Result, worker chan *task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.running, t)
	s.idle = append(s.idle, worker)
	s.statementFinished(t, result)
	// A request that the end of the pass cut short has no outcome.
	if s.ctx.Err() == nil || result.Reply != nil && result.Missing == outcome.None {
		var lag time.Duration
		if !result.SentAt.IsZero() {
			lag = max(0, result.SentAt.Sub(t.due))
		}
		s.settle(t.asPlayed(), result, lag)
	}
	if err := cmp.Or(s.failure(), s.timeouts.note(result, t.launched)); err != nil && s.ctx.Err() == nil {
		s.stop(err)
	}
	t.played = true
	if t.reached {
		s.complete(t)
	}
	s.pump()
}

// A replay gives up after MaxTimeouts in a row: each of a request sent after the
// last had timed out, with fewer than healthyReplies between the two.
const (
	MaxTimeouts    = 5
	healthyReplies = 100
)

// timeouts notices a target that takes connections but has stopped working, as
// one does that is locked for a backup. Waiting out every request would take days.
type timeouts struct {
	inRow, replies int
	last           time.Time
}

func (t *timeouts) note(result *send.Result, sent time.Time) error {
	switch {
	case result.Missing != outcome.Timeout:
		t.replies++
		if t.replies == healthyReplies {
			t.inRow = 0
		}
	case sent.After(t.last):
		t.inRow, t.replies, t.last = t.inRow+1, 0, time.Now()
	}
	if t.inRow < MaxTimeouts {
		return nil
	}
	return fmt.Errorf("the target left %d requests in a row unanswered, so the replay stopped; if it is only slow, raise --timeout", t.inRow)
}
