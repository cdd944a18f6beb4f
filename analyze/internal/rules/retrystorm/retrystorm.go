// Package retrystorm is the rule retry-storm: one request fails the same way, again and again.
package retrystorm

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/streams"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	stormRequests = rule.NewThreshold("requests", 20, "how often in a row the request must fail; ten times as often for errors that programs expect, such as a write conflict")
	stormRate     = rule.NewThreshold("per_second", 1.5, "how fast the attempts must come, if a retry could cure the error")
	stormPatience = rule.NewThreshold("success_seconds", 60, "how long after the last failure a success still excuses them")
)

// Rule is retry-storm.
var Rule = &rule.Rule{
	Name: "retry-storm", Unit: "requests",
	Title: "One request fails the same way, again and again",
	Doc: "A client sends the same request, or logs in as the same user, many times in quick succession, and gets the same " +
		"error each time, as for a missing privilege. An error that no retry can cure, such as a resume token that has left " +
		"the oplog, counts at any pace and whatever succeeds afterwards.",
	Silent: "Retries that end in success, on any member; different requests that fail; a slow probe; attempts at a lock; " +
		"a driver's abortTransaction; heartbeats, and other traffic between members.",
	Fix: "Mend the cause of the error. Make the client give up on errors that a retry cannot cure, and back off on the rest.",
	Causes: []rule.Cause{
		{Rule: "login-failure", Key: rule.SameAddress},
		{Rule: "blocking-transaction", Key: rule.SameNamespace},
	},
	Thresholds: []*rule.Threshold{stormRequests, stormRate, stormPatience},
	Input:      rule.Input{Logs: true, LogsShow: "failed logins and slow operations"},
	Requires:   rule.Facts{streams.Fact},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, streams: streams.Fact.Of(p), groups: rule.NewGroups[figures](p),
		runs: bounded.New[uint64, *run](maxRuns), hopeless: bounded.New[uint64, *run](maxRuns),
		watched: map[topic]int{}, lastFailed: bounded.NewRecent[uint64, uint64](maxRuns),
	}
	rule.Settle(p, c.hopeless, func(r *run) bool { return p.Since(r.last) >= hopelessMemory }, c.settle)
	rule.Settle(p, c.runs, func(r *run) bool { return p.Since(r.last) >= p.Duration(stormPatience) }, c.settle)
	rule.On(p, rule.Ended, c.ended)
	return c
}

const (
	// maxRuns bounds the failed requests that are remembered. One that is retried in a tight loop is never the oldest.
	maxRuns = 5_000
	// stormPause is a pause that ends a loop which has not yet become a storm.
	stormPause = 5 * time.Second
	// hopelessMemory is the slowest pace at which an incurable error is followed.
	hopelessMemory = 2 * time.Hour
	// watchAfter is the number of failures from which a success can end a run. Comparing successes with every failed request would be slow.
	watchAfter = 3
)

type checker struct {
	*rule.Pass
	streams *streams.Streams
	groups  rule.Groups[figures]
	// hopeless holds the runs whose error no retry can cure, and runs the others.
	runs, hopeless *bounded.Table[uint64, *run]
	// lastFailed holds the key of each client's latest incurable request in a namespace.
	lastFailed *bounded.Recent[uint64, uint64]
	// watched counts the runs that a success of each topic might end.
	watched map[topic]int
}

// topic is what can be compared without reading the request.
type topic struct {
	ns      mongo.Namespace
	command string
}

// run is one request's failures in a row.
type run struct {
	topic
	where    rule.Where
	tally    rule.Tally
	code     mongo.Code
	prospect prospect
	// interrupted counts the failures that followed another request's, as when many different ones are refused.
	failures, interrupted int64
	first, last           time.Time
}

// logins is the topic of all logins, whichever commands they use.
var logins = topic{command: "(login)"}

func endsLogin(op *history.Op) bool { return op.Login().Done || op.Login().Failed }

func topicOf(op *history.Op) topic {
	if endsLogin(op) {
		return logins
	}
	return topic{op.Namespace(), op.Command().Name}
}

func clientKey(op *history.Op) uint64 {
	return bsonx.Mix(rule.HashAddress(op.Conn()), bsonx.HashText(op.Conn().Owner().Application()))
}

// keyOf is the same for the attempts of one client at one request.
func (c *checker) keyOf(op *history.Op) uint64 {
	key := clientKey(op)
	if endsLogin(op) {
		return bsonx.Mix(key, bsonx.HashText(op.Login().User))
	}
	// A stream that fails at its first getMore is opened anew, with another cursor, for each attempt.
	if stream := c.streams.Of(op.Cursor()); stream != nil && !op.OpensCursor() {
		return bsonx.Mix(bsonx.Mix(key, op.NamespaceHash()), stream.Pipeline())
	}
	return bsonx.Mix(key, mongo.HashRequest(op.Request().Body))
}

func (c *checker) ended(op *history.Op) {
	switch {
	case op.Ending() != wire.Answered || op.Unheard() || op.Request().Partial || op.Command().Has(mongo.Housekeeping) && !endsLogin(op):
	case op.Conn().Internal(): // Members keep trying each other by design.
	case op.Reply().Failed():
		c.fail(op)
	case len(c.watched) > 0 && c.watched[topicOf(op)] > 0:
		key := c.keyOf(op)
		if r := c.runs.Peek(key); r != nil {
			c.forget(r)
			c.runs.Delete(key)
		}
		// No retry cured it: the token was dropped, or someone changed the data.
		if r := c.hopeless.Peek(key); r != nil {
			c.settle(r)
			c.hopeless.Delete(key)
		}
	}
}

func (c *checker) fail(op *history.Op) {
	prospect, runs := prospectOf(op), c.runs
	if prospect == byDesign {
		return
	}
	if prospect.incurable() {
		runs = c.hopeless
	}
	key, now := c.keyOf(op), op.Request().At.Time
	r := runs.Get(key)
	if r != nil && (r.code != op.Code() || now.Sub(r.last) > stormPause && !prospect.incurable()) && !c.isStorm(r) {
		c.forget(r)
		r = nil
	}
	if r != nil && r.broken(now) && c.isStorm(r) {
		c.settle(r)
		r = nil
	}
	if r == nil {
		r = &run{topic: topicOf(op), code: op.Code(), prospect: prospect, first: now}
		runs.Put(key, r)
	}
	if r.code != op.Code() {
		return
	}
	r.failures, r.last = r.failures+1, now
	if prospect == refused {
		source := bsonx.Mix(clientKey(op), op.NamespaceHash())
		if last, _ := c.lastFailed.Get(source); last != key {
			r.interrupted++
		}
		c.lastFailed.Put(source, key)
	}
	if r.failures == watchAfter {
		c.watched[r.topic]++
		r.where = whereOf(op)
	}
	r.tally.Add(c.Pass, op.Replied(), op.Namespace(), func() rule.Note {
		return rule.Note{Text: fmt.Sprintf("attempt %d fails with error %d", r.failures, r.code), Values: rule.Named("error", captured.Text(op.Failure().Message))}
	})
}

func whereOf(op *history.Op) rule.Where {
	if endsLogin(op) {
		return rule.From(op.Conn()).With("login as " + op.Login().User + ": " + words.Error(op.Failure()))
	}
	return rule.From(op.Conn()).In(op.Namespace()).With(op.Command().Name + ": " + words.Error(op.Failure()))
}

func (r *run) perSecond() float64 {
	return float64(r.failures-1) / max(1e-3, r.last.Sub(r.first).Seconds())
}

// broken reports whether a pause is far longer than the loop has taken so far, so that the next attempt begins another.
func (r *run) broken(now time.Time) bool {
	return now.Sub(r.last) > max(time.Minute, 4*r.last.Sub(r.first))
}

func (c *checker) isStorm(r *run) bool {
	// A client that backs off makes few attempts, but goes on for long.
	const backedOff = 30 * time.Second
	failures, paced := r.failures, r.perSecond() >= c.Number(stormRate)
	switch r.prospect {
	case expected:
		failures /= 10
	case refused:
		paced = paced || r.interrupted*2 < r.failures
	case deadToken:
		paced = true
		if r.last.Sub(r.first) >= backedOff {
			failures *= 4
		}
	}
	return r.failures >= watchAfter && c.Reached(failures, stormRequests) && paced
}

func (c *checker) forget(r *run) {
	if r.failures < watchAfter {
		return
	}
	c.watched[r.topic]--
	if c.watched[r.topic] == 0 {
		delete(c.watched, r.topic)
	}
}

func (c *checker) settle(r *run) {
	c.forget(r)
	c.count(c.groups, r)
}
