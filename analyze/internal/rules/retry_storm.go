package rules

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

var (
	stormRequests = &Threshold{"requests", 20, "how often in a row the request must fail; ten times as often for errors that programs expect, such as E11000"}
	stormRate     = &Threshold{"per_second", 1.5, "how fast the attempts must come"}
	stormPatience = &Threshold{"success_seconds", 60, "how long after the last failure a success still excuses them"}
)

var retryStorm = &Rule{
	Name: "retry-storm", Unit: "requests",
	Title: "One request fails the same way in a tight loop",
	Doc: "A client sends the same request, or logs in as the same user, many times in quick succession, and gets the same " +
		"error each time: a resume token that has left the oplog, a wrong password, a missing privilege.",
	Silent:     "Retries that end in success, on any member; different requests that fail; a slow probe; heartbeats, and other traffic between members.",
	Fix:        "Mend the cause of the error. Make the client give up on errors that a retry cannot cure, and back off on the rest.",
	Thresholds: []*Threshold{stormRequests, stormRate, stormPatience},
	needs:      needs{logs: true, logsShow: "failed logins and slow operations"},
	start: func(e *env) checker {
		c := &stormChecker{env: e, groups: newGroups[stormFigures](e), runs: bounded.New[uint64, *run](maxRuns), watched: map[stormTopic]int{}}
		c.runs.Evicted = c.settle
		return c
	},
}

const (
	// maxRuns bounds the failed requests that are remembered. One that is retried in a tight loop is never the oldest.
	maxRuns = 5_000
	// stormPause is a pause that ends a loop which has not yet become a storm.
	stormPause = 5 * time.Second
	// watchAfter failures, successes are compared with the request. Before that it would cost more than it tells.
	watchAfter = 3
)

type stormChecker struct {
	quiet
	*env
	groups groups[stormFigures]
	runs   *bounded.Table[uint64, *run]
	// watched counts the runs that a success of each topic might end.
	watched map[stormTopic]int
}

// stormTopic is what can be compared without reading the request.
type stormTopic struct {
	ns   *state.Namespace
	kind state.Kind
}

// run is one request's failures in a row.
type run struct {
	stormTopic
	where
	tally
	code        int32
	failures    int64
	first, last time.Time
}

type stormFigures struct {
	fastest float64
	loops   int64
}

func topicOf(op *state.Op) stormTopic {
	if op.Login.Done || op.Login.Failed {
		return stormTopic{kind: state.LoginStart}
	}
	return stormTopic{op.NS, op.Kind}
}

func stormKey(op *state.Op) uint64 {
	client := op.Conn.Owner
	address := client.Address.As16()
	key := state.Mix(state.HashText(string(address[:])), state.HashText(client.Application))
	if op.Login.Done || op.Login.Failed {
		return state.Mix(key, state.HashText(op.Login.User))
	}
	// A stream that fails at its first getMore is opened anew, with another cursor, for each attempt.
	if op.Kind == state.GetMore && op.Cursor != nil && op.Cursor.Stream != nil {
		return state.Mix(state.Mix(key, op.NS.Hash), op.Cursor.Stream.Pipeline)
	}
	return state.Mix(key, state.HashRequest(op.Request.Body))
}

func (c *stormChecker) Exchange(op *state.Op) {
	switch {
	case op.Ending != wire.Answered || op.Late || op.Request.Partial || op.Kind.Housekeeping() && !op.Login.Done && !op.Login.Failed:
	case op.Conn.Internal || op.Request.Command == "replSetHeartbeat": // members keep trying each other by design
	case op.Reply.Failed():
		c.fail(op)
	case len(c.watched) > 0 && c.watched[topicOf(op)] > 0:
		key := stormKey(op)
		if r := c.runs.Peek(key); r != nil {
			c.forget(r)
			c.runs.Delete(key)
		}
	}
}

func (c *stormChecker) fail(op *state.Op) {
	key, now := stormKey(op), op.Request.At.Time
	r := c.runs.Get(key)
	if r != nil && (r.code != int32(op.Reply.Code) || now.Sub(r.last) > stormPause) && !c.isStorm(r) {
		c.forget(r)
		r = nil
	}
	if r == nil {
		r = &run{stormTopic: topicOf(op), code: int32(op.Reply.Code), first: now}
		c.runs.Put(key, r)
	}
	if r.code != int32(op.Reply.Code) {
		return
	}
	if r.failures, r.last = r.failures+1, now; r.failures == watchAfter {
		c.watched[r.stormTopic]++
		c.name(r, op)
	}
	r.add(c.env, op.Replied(), op.NS, func() note {
		return note{text: fmt.Sprintf("attempt %d fails with error %d", r.failures, r.code), values: named("error", captured.Text(op.ErrorText()))}
	})
}

func (c *stormChecker) name(r *run, op *state.Op) {
	failure := errorName(r.code, op.CodeName())
	if r.kind == state.LoginStart {
		r.where = from(op.Conn).with(fmt.Sprintf("login as %s: %s", op.Login.User, failure))
	} else {
		r.where = from(op.Conn).in(op.NS).with(fmt.Sprintf("%s: %s", op.Request.Command, failure))
	}
}

func (r *run) perSecond() float64 {
	return float64(r.failures-1) / max(1e-3, r.last.Sub(r.first).Seconds())
}

func (c *stormChecker) isStorm(r *run) bool {
	failures := r.failures
	switch r.code {
	// Programs wait for locks, and probe for collections and commands, by way of these.
	case state.CodeDuplicateKey, 26, 48, 59, 112:
		failures /= 10
	}
	return r.failures >= watchAfter && c.reached(failures, stormRequests) && r.perSecond() >= c.number(stormRate)
}

func (c *stormChecker) forget(r *run) {
	if r.failures < watchAfter {
		return
	}
	if c.watched[r.stormTopic]--; c.watched[r.stormTopic] == 0 {
		delete(c.watched, r.stormTopic)
	}
}

func (c *stormChecker) settle(r *run) {
	c.forget(r)
	c.count(c.groups, r)
}

func (c *stormChecker) Tick() {
	c.runs.Expire(func(r *run) bool {
		if c.since(r.last) < c.duration(stormPatience) {
			return false
		}
		c.settle(r)
		return true
	})
}

func (c *stormChecker) count(into groups[stormFigures], r *run) {
	if c.isStorm(r) {
		f := into.merge(r.where, &r.tally)
		f.fastest, f.loops = max(f.fastest, r.perSecond()), f.loops+1
	}
}

func (c *stormChecker) report(s *sheet) {
	const patience = 10 * time.Second // longer than an election
	draft := c.groups.draft()
	for _, r := range c.runs.All() {
		if !s.settled || c.since(r.first) >= patience {
			c.count(draft, r)
		}
	}
	for g := range draft.all {
		f := g.figures
		s.add(g.where, &g.tally, verdict{
			severity: finding.Warning,
			summary: fmt.Sprintf("The same request (%s) fails %s%s, up to %s a second, and never succeeds.",
				g.detail, counted(g.count, "time"), when(f.loops > 1, " in %d loops", f.loops), rate(f.fastest)),
			metrics: metrics{"peak_per_second": f.fastest, "loops": float64(f.loops)},
		})
	}
}
