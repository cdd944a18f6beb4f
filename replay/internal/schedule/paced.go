package schedule

import (
	"context"
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/internal/judge"
	"github.com/mongosleuth/mongosleuth/replay/internal/order"
	"github.com/mongosleuth/mongosleuth/replay/internal/send"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/replay/settings"
)

const (
	// maxAhead is how many steps may wait for their turn before the input is left unread.
	maxAhead = 8192
	// maxOutstanding is how many steps may be running, or queued on their connections.
	maxOutstanding = 8192
)

// Paced runs steps on a deployment, each when it is due and when those that it must follow have finished.
// Its methods are for one goroutine. Each running step
// has a worker goroutine, and all else happens under mu, the judge's work included.
type Paced struct {
	pace settings.Settings
	// Nothing more is sent once ctx is done. stop ends ctx with the error that broke the replay off.
	ctx  context.Context
	stop func(error)
	// failure is why the target can take no more commands, or nil.
	failure func() error
	player  send.Performer

	mu       sync.Mutex
	changed  sync.Cond
	judge    *judge.Judge
	outcomes []outcome.Outcome
	// adding is set while the input waits for room.
	adding bool

	// ready holds the tasks whose turn has not come, in order. outstanding counts those past that point and not complete.
	ready       []*task
	outstanding int
	running     map[*task]bool
	// alone is the outstanding task, if any, beside which no other may run.
	alone *task
	// awaiting holds the outstanding getMores of tailable cursors.
	awaiting map[*task]bool
	// last holds the latest outstanding task of each connection, session and cursor.
	last map[any]*task
	// finished is how many steps have finished with none missing, and early holds the places of those beyond.
	finished uint64
	early    map[uint64]bool
	// idle holds the workers that wait for a task.
	idle []chan *task

	transactions map[*history.Transaction]*transaction
	nextCheck    time.Time
	timeouts     timeouts

	// origin is the moment in the capture that is replayed at start.
	origin, start time.Time
	late          time.Duration
	alarm         *time.Timer
	alarmAt       time.Time
	// incomplete is set once a write was not sent, so that its change events are not waited for.
	incomplete bool
}

// task is the progress of one step.
type task struct {
	step *order.Step
	// due is zero for a step that replay made up.
	due, launched time.Time
	effort        send.Effort
	// waitsFor counts the tasks that it must follow, and followers are those that must follow it.
	waitsFor  int
	followers []*task
	// A task is reached when nothing holds it back. It is launched then, unless it has gone out of turn.
	reached, played bool
	// outOfTurn is set if it was launched to pass a stalled task, and overtaken on that one.
	outOfTurn, overtaken bool
}

func (t *task) precede(follower *task) {
	t.followers = append(t.followers, follower)
	follower.waitsFor++
}

// chains iterates over the connection, the session and the cursors on which the task must keep its order.
func (t *task) chains(yield func(any) bool) {
	s := t.step
	if s.Conn != nil && !s.Spare && !yield(s.Conn) || s.Session != nil && !yield(s.Session) || s.Cursor != nil && !yield(s.Cursor) {
		return
	}
	for _, cursor := range s.Killed {
		if !yield(cursor) {
			return
		}
	}
}

// NewPaced returns a schedule that plays on a target until ctx is done. It calls stop, which must end ctx, when the target fails.
func NewPaced(ctx context.Context, stop func(error), pace settings.Settings, failure func() error, player send.Performer, j *judge.Judge) *Paced {
	// In a dry run no request finishes, so none may wait for another.
	pace.ConnectionOrder = pace.ConnectionOrder || pace.DryRun
	s := &Paced{
		pace: pace, ctx: ctx, stop: stop, failure: failure, player: player, judge: j,
		running: map[*task]bool{}, awaiting: map[*task]bool{}, last: map[any]*task{}, early: map[uint64]bool{},
		transactions: map[*history.Transaction]*transaction{},
	}
	s.changed.L = &s.mu
	s.alarm = time.AfterFunc(time.Hour, s.wake)
	context.AfterFunc(ctx, s.wake)
	return s
}

// Add takes the next steps, and returns the outcomes that have come in since the last call. It waits while it is far ahead of the target.
func (s *Paced) Add(steps []*order.Step) []outcome.Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		tasks := make([]task, len(steps))
		for i, step := range steps {
			tasks[i].step = step
			s.ready = append(s.ready, &tasks[i])
			s.expect(&tasks[i])
		}
	}
	s.pump()
	s.adding = true
	for len(s.ready) > maxAhead && s.ctx.Err() == nil {
		s.changed.Wait()
	}
	s.adding = false
	outcomes := s.outcomes
	s.outcomes = nil
	return outcomes
}

// Finish waits for the steps that were added, or once ctx is done for those that are running.
// It returns the last outcomes, and the steps that would abort the transactions still open on the target.
func (s *Paced) Finish() (outcomes []outcome.Outcome, aborts []order.Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.running) > 0 || len(s.ready)+s.outstanding > 0 && s.ctx.Err() == nil {
		s.changed.Wait()
	}
	s.alarm.Stop()
	for _, worker := range s.idle {
		close(worker)
	}
	for _, txn := range s.transactions {
		if txn.latest != nil {
			aborts = append(aborts, txn.latest.Abort())
		}
	}
	s.idle, s.transactions = nil, nil
	return s.judge.Flush(s.outcomes), aborts
}

// Late is how long after StartAt the first request was ready. Call it after Finish.
func (s *Paced) Late() time.Duration { return s.late }

func (s *Paced) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.alarmAt = time.Time{}
	s.pump()
}

func (s *Paced) wakeAt(t time.Time) {
	if s.alarmAt.IsZero() || t.Before(s.alarmAt) {
		s.alarmAt = t
		s.alarm.Reset(time.Until(t))
	}
}

// pump hands the ready tasks to their connections, in order, for as long as their turn has come.
func (s *Paced) pump() {
	for len(s.ready) > 0 && s.ctx.Err() == nil && s.outstanding < maxOutstanding {
		if !s.dispatch(s.ready[0]) {
			break
		}
		s.ready[0] = nil
		s.ready = s.ready[1:]
	}
	if len(s.transactions) > 0 && s.ctx.Err() == nil {
		s.unblock()
	}
	if len(s.ready) == 0 && s.outstanding == 0 || s.adding && len(s.ready) <= maxAhead/2 || s.ctx.Err() != nil {
		s.changed.Signal()
	}
}

// dispatch reports false if the task must wait.
func (s *Paced) dispatch(t *task) bool {
	step := t.step
	if step.OtherShard && step.Kind == order.Request {
		s.begin(step)
	}
	early := !s.pace.ConnectionOrder && s.finished < step.After
	if !step.Sent() {
		// The judge doubts the documents of a write that is not sent. Requests that were recorded before the write are judged first.
		writes := step.Kind == order.Request && step.Writes()
		if early && writes {
			return false
		}
		s.incomplete = s.incomplete || writes && step.Skip != outcome.Refused && step.Skip != outcome.BeforeDump
		s.settle(step, &send.Result{}, 0)
		return true
	}
	if due := s.dueTime(t); !due.IsZero() && time.Until(due) > 0 {
		s.wakeAt(due)
		return false
	}
	alone := s.runsAlone(step)
	if early || s.alone != nil || alone && s.outstanding > 0 {
		return false
	}
	if alone {
		s.alone = t
	}
	s.enqueue(t)
	return true
}

// runsAlone reports whether a step could take effect in a different order on two deployments, if any other ran beside it.
func (s *Paced) runsAlone(step *order.Step) bool {
	return s.pace.Against != "" && s.pace.AllowWrites && (step.Writes() || step.Transaction != nil)
}

// enqueue puts a task behind those of its connection, session and cursors.
func (s *Paced) enqueue(t *task) {
	s.outstanding++
	for chain := range t.chains {
		if last := s.last[chain]; last != nil && last != t {
			last.precede(t)
		}
		s.last[chain] = t
	}
	if t.step.Awaited() {
		s.awaiting[t] = true
	} else if mongo.ChangeStreamOptions(t.step.Command, t.step.Body) != nil {
		// A new change stream may resume from a token that another has yet to receive.
		for other := range s.awaiting {
			other.precede(t)
		}
	}
	if t.waitsFor == 0 {
		s.reach(t)
	}
}

// begin starts the schedule, unless it has started. Every shard starts it at the same request, be that its own or not.
func (s *Paced) begin(first *order.Step) {
	if !s.origin.IsZero() {
		return
	}
	s.origin, s.start = first.Asked, time.Now()
	if at := s.pace.StartAt; at.After(s.start) {
		s.start = at
	} else if !at.IsZero() {
		s.late = s.start.Sub(at)
	}
}

func (s *Paced) dueTime(t *task) time.Time {
	step := t.step
	if step.Hidden || !t.due.IsZero() {
		return t.due
	}
	s.begin(step)
	at := step.Asked
	if step.Awaited() && step.Op.Ending() == wire.Answered {
		at = step.Op.Reply().At.Time
	}
	t.due = s.start
	if s.pace.Speed > 0 {
		const century = 100 * 365 * 24 * time.Hour
		t.due = s.start.Add(time.Duration(min(float64(at.Sub(s.origin))/s.pace.Speed, float64(century))))
	}
	return t.due
}

func (s *Paced) reach(t *task) {
	t.reached = true
	switch {
	case t.played:
		s.complete(t)
	case t.step.Kind != order.Request:
		s.player.Play(t.step, send.Effort{}) // It sends nothing, and so needs no worker.
		s.complete(t)
	case t.launched.IsZero() && s.ctx.Err() == nil:
		s.launch(t)
	}
}

func (s *Paced) settle(step *order.Step, result *send.Result, lag time.Duration) {
	out := s.judge.Settle(step, result)
	out.Lag = lag
	if !step.Hidden {
		s.outcomes = s.judge.Emit(s.outcomes, out)
	}
}

// complete lets the tasks that waited for one go on.
func (s *Paced) complete(t *task) {
	s.outstanding--
	delete(s.awaiting, t)
	if s.alone == t {
		s.alone = nil
	}
	if t.step.Place > 0 && !s.pace.ConnectionOrder {
		s.early[t.step.Place] = true
		for s.early[s.finished+1] {
			s.finished++
			delete(s.early, s.finished)
		}
	}
	for chain := range t.chains {
		if s.last[chain] == t {
			delete(s.last, chain)
		}
	}
	for _, follower := range t.followers {
		follower.waitsFor--
		if follower.waitsFor == 0 {
			s.reach(follower)
		}
	}
	t.followers = nil
}
