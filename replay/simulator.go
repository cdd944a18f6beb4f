package replay

import (
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
	"github.com/mongosleuth/mongosleuth/server"
)

// maxBlocked is how many writes may wait for open transactions.
const maxBlocked = 1024

// simulator plays ops on the bundled server, one after another, on the capture's clock.
type simulator struct {
	options BundledOptions
	player  player
	ledger  ledger
	// servers holds one for each deployment in the capture, and none once replay has stopped.
	servers []*server.Server
	now     time.Time

	blocked  []*op
	outcomes []outcome.Outcome
	// taped is the id of the last request that was given to the tap.
	taped int32
	// shortfall says what did not fit into the memory limit, and missed counts the requests skipped for that.
	shortfall string
	missed    int
}

// step is an op whose turn has come. Without one, it only moves the clock.
type step struct {
	op *op
	// idle is the latest moment before it at which no request was waiting.
	idle time.Time
}

func newSimulator(options BundledOptions) *simulator {
	s := &simulator{options: options, now: time.Unix(1, 0)}
	s.servers = []*server.Server{server.New(server.Options{Clock: func() time.Time { return s.now }, MaxMemory: options.MaxMemory})}
	s.player.matcher = match.New(options.Ignore, nil)
	s.ledger = ledger{matcher: s.player.matcher, holds: s.holds}
	return s
}

// serve answers each batch of steps with its outcomes, and the end of them with those still held back.
func (s *simulator) serve(batches <-chan []step, outcomes chan<- []outcome.Outcome) {
	for steps := range batches {
		s.outcomes = make([]outcome.Outcome, 0, len(steps))
		for _, step := range steps {
			if s.advance(step.idle); step.op != nil {
				s.run(step.op)
			}
		}
		outcomes <- s.outcomes
	}
	s.outcomes = nil
	for _, o := range s.blocked {
		s.settle(o, &result{answer: answer{lapse: outcome.Race}})
	}
	outcomes <- s.outcomes
}

// advance moves the server's clock.
func (s *simulator) advance(to time.Time) {
	if to.After(s.now) {
		s.now = to
	}
}

// stop ends the replay for want of memory, and frees the data, which no later request would find right.
func (s *simulator) stop(shortfall string) { s.servers, s.shortfall = nil, shortfall }

func (s *simulator) stopped() bool { return s.servers == nil }

func (s *simulator) server(site *site) *server.Server {
	for site.number >= len(s.servers) {
		s.servers = append(s.servers, s.servers[0].Sibling())
	}
	return s.servers[site.number]
}

func (s *simulator) holds(o *op, c *collection, id bsonx.Value) bool {
	return !s.stopped() && id.Type != bsonx.TypeMissing && s.server(o.site).Document(c.db.name, c.name, id) != nil
}

// run replays an op whose turn has come.
func (s *simulator) run(o *op) {
	if o.kind == kindHangUp {
		o.conn.link.close()
		return
	}
	if o.sent() && s.options.DryRun {
		o.void = outcome.DryRun
	}
	var r result
	if o.sent() && !s.stopped() {
		if s.advance(o.request.At.Time); o.kind == kindGetMore {
			s.advance(o.x.Reply.At.Time)
		}
		o.meet()
		s.emptyIfAbsent(o)
		if r = s.player.play(o, s, 0); r.blocked {
			if len(s.blocked) < maxBlocked {
				s.blocked = append(s.blocked, o)
				return
			}
			r.lapse = outcome.Race
		}
	}
	s.settle(o, &r)
	s.emptyUnlisted(o, &r)
	if o.txn != nil && len(s.blocked) > 0 && (o.kind == kindEndTransaction || match.Code(r.reply) != 0) {
		waiting := s.blocked
		s.blocked = nil
		for _, o := range waiting {
			o.suspect(outcome.Race)
			s.run(o)
		}
	}
}

func (s *simulator) settle(o *op, r *result) {
	if s.stopped() && o.skip == outcome.None {
		if o.skip, *r = outcome.OutOfMemory, (result{}); !o.hidden {
			s.missed++
		}
	}
	if out := s.ledger.settle(o, r); !o.hidden {
		s.outcomes = append(s.outcomes, out)
	}
}

func (s *simulator) send(o *op, body bsonx.Doc, _ time.Duration) answer {
	if s.stopped() {
		return answer{}
	}
	done := s.server(o.site).Run(server.Request{Body: body, IDs: o.generatedIDs()})
	if done.OutOfMemory {
		s.stop("replay stopped at " + s.now.UTC().Format(time.RFC3339) + ", because no more would fit")
	}
	if tap := s.options.Tap; tap != nil && !done.Blocked && !o.hidden {
		l := &o.conn.link
		if l.tape == nil {
			l.tape = tap(o.conn.Client, o.conn.Server)
		}
		s.taped += 2
		l.tape.Message(wire.Client, wire.AppendCommand(nil, s.taped, body))
		l.tape.Message(wire.Server, wire.AppendMsg(nil, s.taped+1, s.taped, 0, done.Reply))
	}
	return answer{reply: done.Reply, unsupported: done.Unsupported, plan: describePlan(done.Plan), blocked: done.Blocked, arbitrary: done.Arbitrary}
}

func describePlan(plan server.Plan) string {
	switch {
	case plan.Index == "_id_":
		return "IXSCAN _id_" // The commonest by far costs no allocation.
	case plan.Index != "":
		return "IXSCAN " + plan.Index
	case plan.Scan:
		return "COLLSCAN"
	}
	return ""
}

// emptyIfAbsent empties an op's collection if the recording shows it gone with no drop.
func (s *simulator) emptyIfAbsent(o *op) {
	if o.doubt == outcome.None && o.provesAbsent() {
		s.empty(o, o.touched[0])
	}
}

// emptyUnlisted empties the collections that the bundled server lists and the recorded one did not.
func (s *simulator) emptyUnlisted(o *op, r *result) {
	if o.request.Command != "listCollections" || r.diff == nil || o.doubt != outcome.None {
		return
	}
	id, _, recorded := batchOf(o.recorded())
	if id != 0 || recorded == nil || bsonx.Truthy(bsonx.Get(o.request.Body, "authorizedCollections")) {
		return
	}
	listed := map[string]bool{}
	for _, entry := range bsonx.Fields(recorded) {
		listed[bsonx.Text(bsonx.Get(bsonx.Nested(entry), "name"))] = true
	}
	_, _, replayed := batchOf(r.reply)
	for _, entry := range bsonx.Fields(replayed) {
		if name := bsonx.Text(bsonx.Get(bsonx.Nested(entry), "name")); !listed[name] {
			s.empty(o, o.db.named(name))
		}
	}
}

// empty removes a collection's documents. Its indexes stay, as those that a restore is expected to bring back.
func (s *simulator) empty(o *op, c *collection) {
	if _, exists := s.server(o.site).Collection(c.db.name, c.name); exists {
		s.server(o.site).Empty(c.db.name, c.name)
		c.trust = trust{origin: originKnown, since: o.gap.number, indexDoubt: outcome.Vanished, expiries: c.expiries}
		c.db.namesDoubt = outcome.Vanished
	}
}
