package replay

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	// maxAhead is how many ops may wait for their turn before the input is left unread.
	maxAhead = 8192
	// maxOutstanding is how many ops may be running, or queued on their connections.
	maxOutstanding = 8192
	// eventPatience is how long a change event may take. An idle shard reports progress every ten seconds.
	eventPatience = 12 * time.Second
)

// turn is what a pass keeps on each op, to send it at the right moment.
type turn struct {
	// after is how many ops had finished when it began, and finishes its own
	// place among them. That is 0 if nothing waits for it.
	after, finishes uint64
	due             time.Time
	// waitsFor counts the ops before it in its chains, and followers are those after it.
	waitsFor  int
	followers []*op
	// An op is reached when nothing holds it back. It is started then, unless it was hurried.
	reached, started, played bool
}

// chain is ops that run one after another: those of a connection, a session or a cursor.
type chain struct{ last *op }

func (c *chain) append(o *op) {
	if c.last != nil {
		c.last.precede(o)
	}
	c.last = o
}

func (o *op) precede(follower *op) {
	o.followers = append(o.followers, follower)
	follower.waitsFor++
}

// chains lists the chains that an op is in.
func (o *op) chains(yield func(*chain) bool) {
	if !yield(&o.conn.chain) || o.session != nil && !yield(&o.session.chain) || o.cursor != nil && !yield(&o.cursor.chain) {
		return
	}
	for _, c := range o.killed {
		if !yield(&c.chain) {
			return
		}
	}
}

// pass replays a capture once on a deployment. Each running op has a
// goroutine; all else happens under mu, on whichever goroutine has news.
type pass struct {
	remote *Remote
	ctx    context.Context
	stop   context.CancelFunc
	// landing is that of the connections. It ends landingTime after ctx.
	landing context.Context
	landed  context.CancelFunc
	player  player
	// salt turns the recorded session ids into fresh ones.
	salt sessionID

	mu        sync.Mutex
	changed   sync.Cond
	sequencer *sequencer
	ledger    ledger
	outcomes  []outcome.Outcome
	failure   error
	// feeding is set while the input waits for room.
	feeding bool

	// ready holds the ops that the sequencer has released, in order.
	ready       []*op
	outstanding int
	// running holds the ops in flight, and when each was sent.
	running map[*op]time.Time
	// awaiting holds the outstanding getMores of change streams.
	awaiting map[*op]bool
	// finished is how many ops have finished with no gap, and early the places of those beyond.
	finished uint64
	early    map[uint64]bool
	// transactions holds those that are open on the target, or soon will be.
	transactions map[*transaction]bool
	// sessions holds those that the target was sent, by their recorded ids.
	sessions  recent[sessionID, struct{}]
	nextCheck time.Time
	timeouts  timeouts
	// idle holds the workers that wait for a job.
	idle []chan job

	// origin is the moment in the capture that is replayed at start.
	origin, start time.Time
	alarm         *time.Timer
	alarmAt       time.Time
	late          time.Duration
	// withheld counts the ops that were not sent, by reason.
	withheld map[outcome.Reason]int
	// spared holds what the drops that were not sent name, as the target calls it.
	spared map[string]bool
	// incomplete is set once a write was not sent, so that its events are not waited for.
	incomplete bool
}

// NewPass begins a pass with sessions and connections of its own. Once ctx is done, nothing more is sent.
func (r *Remote) NewPass(ctx context.Context) Runner {
	p := &pass{
		remote: r, running: map[*op]time.Time{}, awaiting: map[*op]bool{}, early: map[uint64]bool{},
		transactions: map[*transaction]bool{}, withheld: map[outcome.Reason]int{}, spared: map[string]bool{},
	}
	p.sessions.size = maxSessions
	p.landing, p.landed = context.WithCancel(context.WithoutCancel(ctx))
	p.ctx, p.stop = context.WithCancel(ctx)
	p.changed.L = &p.mu
	rand.Read(p.salt[:])
	// The version and variant bits of a UUID stay as they are.
	p.salt[6] &= 0x0f
	p.salt[8] &= 0x3f
	p.player.matcher = match.New(r.options.Ignore, r.options.MapDB)
	p.player.choices.always, p.player.loadTest = true, r.options.ConnectionOrder
	p.sequencer = newSequencer(&chooser{Selection: r.options.Selection}, p.release)
	p.sequencer.withhold, p.sequencer.hangsUp = r.withhold, true
	if r.passes > 0 && r.options.AllowWrites {
		p.sequencer.gap = p.sequencer.newGap(outcome.EarlierPass)
	}
	p.ledger = ledger{matcher: p.player.matcher}
	if r.dump != nil {
		site := p.sequencer.add()
		for _, c := range r.dump.Collections {
			loaded := p.sequencer.preload(site, namespace{c.DB, c.Name}, originUnknown)
			loaded.noteOptions(c.Options)
			for _, index := range c.Indexes {
				loaded.noteIndex(index)
			}
		}
	}
	p.alarm = time.AfterFunc(time.Hour, p.wake)
	context.AfterFunc(p.ctx, func() {
		time.AfterFunc(landingTime, p.landed)
		p.wake()
	})
	r.pass = p
	r.passes++
	return p
}

func (p *pass) Observe(event history.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.remote; r.survey != nil && p.failure == nil {
		r.survey.Observe(event)
		if err := r.survey.refuse(r.members); err != nil {
			p.failure = err
			p.stop()
		}
	}
	p.sequencer.feed(&event)
}

func (p *pass) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure
}

func (p *pass) Outcomes() []outcome.Outcome {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pump()
	for p.feeding = true; len(p.ready) > maxAhead && p.ctx.Err() == nil; {
		p.changed.Wait()
	}
	p.feeding = false
	return p.collect()
}

func (p *pass) Flush() []outcome.Outcome {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sequencer.flush()
	p.pump()
	for len(p.running) > 0 || len(p.ready)+p.outstanding > 0 && p.ctx.Err() == nil {
		p.changed.Wait()
	}
	p.stop()
	p.landed()
	p.cleanUp()
	p.alarm.Stop()
	for _, worker := range p.idle {
		close(worker)
	}
	p.idle, p.remote.pass = nil, nil
	if p.remote.passes == 1 {
		p.remote.warnings = append(p.remote.warnings, p.warnings()...)
	}
	return p.collect()
}

func (p *pass) collect() []outcome.Outcome {
	outcomes := p.outcomes
	p.outcomes = nil
	return outcomes
}

func (p *pass) release(o *op) {
	if p.ctx.Err() != nil {
		return
	}
	p.ready = append(p.ready, o)
	if o.txn != nil && o.sent() && !p.remote.options.DryRun {
		o.txn.unstarted = append(o.txn.unstarted, o)
	}
}

func (p *pass) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.alarmAt = time.Time{}
	p.pump()
}

func (p *pass) wakeAt(t time.Time) {
	if p.alarmAt.IsZero() || t.Before(p.alarmAt) {
		p.alarmAt = t
		p.alarm.Reset(time.Until(t))
	}
}

// pump hands the ready ops to their connections, in order, for as long as their turn has come.
func (p *pass) pump() {
	for len(p.ready) > 0 && p.ctx.Err() == nil && p.outstanding < maxOutstanding && p.dispatch(p.ready[0]) {
		p.ready[0] = nil
		p.ready = p.ready[1:]
	}
	if len(p.transactions) > 0 && p.ctx.Err() == nil {
		p.unblock()
	}
	if len(p.ready) == 0 && p.outstanding == 0 || p.feeding && len(p.ready) <= maxAhead/2 || p.ctx.Err() != nil {
		p.changed.Signal()
	}
}

// dispatch reports false if the op must wait.
func (p *pass) dispatch(o *op) bool {
	if o.foreign && p.origin.IsZero() && o.site != nil {
		p.setOrigin(o)
	}
	early := !p.remote.options.ConnectionOrder && p.finished < o.after
	if !o.sent() || p.remote.options.DryRun {
		if early && !p.remote.options.DryRun && o.site != nil && o.writes() {
			// What it puts in doubt must not excuse an earlier request, nor be cleared by one.
			return false
		}
		p.leaveOut(o)
		return true
	}
	if due := p.dueTime(o); !due.IsZero() && time.Until(due) > 0 {
		p.wakeAt(due)
		return false
	}
	if early {
		return false
	}
	p.outstanding++
	for c := range o.chains {
		if c.last != o {
			c.append(o)
		}
	}
	if o.awaited() {
		p.awaiting[o] = true
	} else if streamOptions(o.request) != nil {
		// It may resume from a token that one of these has yet to receive.
		for other := range p.awaiting {
			other.precede(o)
		}
	}
	if o.waitsFor == 0 {
		p.reach(o)
	}
	return true
}

func (p *pass) leaveOut(o *op) {
	if o.sent() {
		o.void = outcome.DryRun
	} else if !o.hidden {
		p.withheld[o.skip]++
		p.spare(o)
	}
	p.incomplete = p.incomplete || o.site != nil && o.writes() && o.skip != outcome.Refused
	p.settle(o, &result{})
}

// setOrigin starts the schedule. Every shard starts it at the same request, be that its own or not.
func (p *pass) setOrigin(o *op) {
	p.origin, p.start = o.request.At.Time, time.Now()
	if at := p.remote.options.StartAt; !at.IsZero() && p.remote.passes == 1 {
		if p.late = p.start.Sub(at); p.late < 0 {
			p.start = at
		}
	}
}

// dueTime is when an op is to be sent. It is zero for one that replay made up.
func (p *pass) dueTime(o *op) time.Time {
	if o.hidden || !o.due.IsZero() {
		return o.due
	}
	if p.origin.IsZero() {
		p.setOrigin(o)
	}
	at := o.request.At.Time
	if o.awaited() && o.x.Ending == wire.Answered {
		at = o.x.Reply.At.Time
	}
	if o.due = p.start; p.remote.options.Speed > 0 {
		const century = 100 * 365 * 24 * time.Hour
		o.due = p.start.Add(time.Duration(min(float64(at.Sub(p.origin))/p.remote.options.Speed, float64(century))))
	}
	return o.due
}

func (p *pass) reach(o *op) {
	switch o.reached = true; {
	case o.played:
		p.complete(o)
	case o.kind == kindHangUp:
		o.conn.link.close()
		p.complete(o)
	case !o.started && p.ctx.Err() == nil:
		p.launch(o, &o.conn.link)
	}
}

func (p *pass) settle(o *op, r *result) {
	if o.kind == kindHangUp {
		return
	}
	if out := p.ledger.settle(o, r); !o.hidden {
		p.outcomes = append(p.outcomes, out)
	}
}

// complete lets those that waited for an op go on.
func (p *pass) complete(o *op) {
	p.outstanding--
	delete(p.awaiting, o)
	if o.finishes > 0 && !p.remote.options.ConnectionOrder {
		for p.early[o.finishes] = true; p.early[p.finished+1]; p.finished++ {
			delete(p.early, p.finished+1)
		}
	}
	for c := range o.chains {
		if c.last == o {
			c.last = nil
		}
	}
	for _, follower := range o.followers {
		if follower.waitsFor--; follower.waitsFor == 0 {
			p.reach(follower)
		}
	}
	o.followers = nil
}

func (p *pass) Warnings() []wire.Warning { return p.remote.Warnings() }

func (p *pass) warnings() []wire.Warning {
	warnings := p.sequencer.warnings()
	add := func(code string, n int, format string) {
		if n > 0 {
			warnings = append(warnings, wire.Warning{Code: code, Message: fmt.Sprintf(format, n)})
		}
	}
	add("replay-writes-skipped", p.withheld[outcome.NeedsAllowWrites], "writes not sent: %d; --allow-writes sends them")
	if n := p.withheld[outcome.NeedsAllowDrop]; n > 0 {
		warnings = append(warnings, wire.Warning{Code: "replay-drops-skipped", Message: fmt.Sprintf(
			"drops not sent: %d; --allow-drop with --allow-writes sends them, to %s", n, p.remote.list(slices.Collect(maps.Keys(p.spared))))})
	}
	add("replay-standalone", p.withheld[outcome.NeedsReplicaSet],
		"requests in transactions or opening change streams not sent: %d; they need a replica set, which may have one member")
	add("replay-started-late", int(p.late.Seconds()), "--start-at had passed %d s earlier, so the replay began at once")
	if n := len(p.sequencer.sites); n > 1 {
		add("replay-several-deployments", n, "the capture holds %d unrelated deployments, and all went to the one target; select one with --port or --client")
	}
	return warnings
}
