// Package errorburst is the rule error-burst: a run of failures that no other rule accounts for.
package errorburst

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/burst"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/flows"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	burstErrors = rule.NewThreshold("errors", 10, "how many errors a burst must have; half as many will do if nothing succeeds for five seconds, and a third after a change")
	burstFactor = rule.NewThreshold("factor", 10, "how many times more common than before errors must be, where most operations still succeed")
)

// Rule is error-burst.
var Rule = &rule.Rule{
	Name: "error-burst", Unit: "operations",
	Title: "Operations keep failing",
	Doc: "A client's operations of one shape fail with one error, or get no reply, far more often than before, or often from " +
		"the start. The finding names the error, who was hit, where and when, and the change or election just before. It is a " +
		"warning if it lasts about five seconds, and otherwise info.",
	Silent: "A steady, small share of errors, a few errors together, and errors that another finding accounts for. Contention " +
		"for a lock by duplicate keys, and conflicts that a driver retries, are at most info.",
	Fix:        "Read the server's message in the evidence, and look for what was deployed or changed when the errors began.",
	Thresholds: []*rule.Threshold{burstErrors, burstFactor},
	Causes: []rule.Cause{
		{Rule: "server-failure", Key: func(w *finding.Where) string { return w.Server }},
		{Rule: "destructive-write", Key: rule.SameNamespace},
	},
	CatchAll: true,
	Input:    rule.Input{Logs: true, LogsShow: "the errors of slow operations"},
	Requires: burst.Requires,
	Outage:   true,
	Start:    start,
}

// Kinds of failure that have no code of the server's.
const (
	noReply mongo.Code = -1 - iota
	noCode
)

// maxKeys bounds the keys that are watched for contention.
const maxKeys = 10_000

type (
	run     = burst.Run[figures]
	episode = burst.Episode[figures]
)

type figures struct {
	// name is the error's. routine is set if applications or drivers provoke that error on purpose.
	name    string
	routine bool
	// contended counts the duplicate keys that another attempt had just tried to take.
	contended int64
}

type checker struct {
	*rule.Pass
	flows  *flows.Flows
	bursts *burst.Detector[struct{}, figures]
	// colliding holds when each collection last had a duplicate key, and tried how often each key was since tried there.
	colliding *bounded.Recent[mongo.Namespace, time.Time]
	tried     *bounded.Recent[uint64, uint8]
	collided  bool
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, flows: flows.Fact.Of(p), bursts: burst.NewDetector[struct{}, figures](p),
		colliding: bounded.NewRecent[mongo.Namespace, time.Time](maxKeys), tried: bounded.NewRecent[uint64, uint8](maxKeys),
	}
	rule.On(p, rule.Began, c.began)
	rule.On(p, rule.Ended, c.ended)
	return c
}

// began notes the _id of a single write to a collection that has had a duplicate key lately.
func (c *checker) began(call *history.Call) {
	if !c.collided || !call.Command().Has(mongo.HasStatements) {
		return
	}
	if at, ok := c.colliding.Get(call.Namespace()); ok && c.Since(at) < time.Minute && call.NumStatements() == 1 {
		if id := call.Statement(0).ID; id.Type != bsonx.TypeMissing {
			c.try(call.Namespace().HashID(id))
		}
	}
}

// try counts an attempt at a key, and reports whether there was an earlier one.
func (c *checker) try(key uint64) bool {
	n, _ := c.tried.Get(key)
	c.tried.Put(key, min(n+1, 2))
	return n > 0
}

func (c *checker) ended(op *history.Op) {
	if !op.Requested() || !isWork(op) {
		return
	}
	flow := c.bursts.Flow(c.flows.Of(op.Call))
	kind, failed := failure(op)
	if !failed {
		if op.Outcome() == history.OK {
			c.bursts.Good(flow, op.Asked().Time)
		}
		return
	}
	// An error that is no part of an application's design is never usual beyond a few per cent.
	hit := burst.Hit{
		Kind: kind, Asked: op.Asked(), Ended: c.Now(), Namespace: op.Namespace(), Shape: c.flows.Shape(op.Call),
		Least: 0.002, Most: 0.03, Describe: func() rule.Note { return describe(op, kind) },
	}
	routine := isRoutine(op)
	if routine {
		hit.Most = 0.5
	}
	r := c.bursts.Hit(flow, hit)
	if r.Hits == 1 {
		r.Figures.name, r.Figures.routine = nameOf(op, kind), routine
	}
	if kind == mongo.DuplicateKey && c.contends(op) {
		r.Figures.contended++
	}
}

// isWork leaves out what drivers and servers do of their own accord. What a mongos passes on is an application's work.
func isWork(op *history.Op) bool {
	command := op.Command()
	if op.Conn().Internal() {
		return command.Has(mongo.HasStatements|mongo.Queries) && !op.Namespace().Reserved() && !op.Code().Resumable()
	}
	return !command.Has(mongo.Housekeeping) && command.Name != "abortTransaction"
}

func failure(op *history.Op) (kind mongo.Code, failed bool) {
	switch {
	case op.Unheard():
		// A client that gives up after a long wait has met a stall, and one that leaves a waiting cursor has met nothing.
		closed := op.Conn().Close()
		return noReply, !op.Awaited() && (closed.By != wire.Client || closed.At.Time.Sub(op.Asked().Time) < time.Second)
	case op.Outcome() != history.Failed, op.Cursor() != nil && op.Cursor().Killed(), op.Code() == 0 && op.Reply().Partial:
		return 0, false
	case op.Code() == 0:
		return noCode, true
	}
	return op.Code(), true
}

func isRoutine(op *history.Op) bool {
	switch op.Code() {
	case mongo.DuplicateKey, mongo.WriteConflict, mongo.NamespaceExists, mongo.NamespaceNotFound, mongo.IndexNotFound:
		return true
	}
	// Tools probe for what a server supports, and applications declare what may exist already.
	command := op.Command()
	data := command.Has(mongo.HasStatements|mongo.Queries) || command.Class == mongo.ClassCursor || command.Class == mongo.ClassTransaction
	return !data && !op.Unheard()
}

// contends reports whether the key that a write collided with was tried lately, by its _id or by the error's text.
func (c *checker) contends(op *history.Op) bool {
	c.collided = true
	c.colliding.Put(op.Namespace(), c.Now())
	again := c.try(bsonx.HashText(op.Failure().Message))
	if op.NumStatements() != 1 {
		return again
	}
	attempts, _ := c.tried.Get(op.Namespace().HashID(op.Statement(0).ID))
	return again || attempts > 1
}

func nameOf(op *history.Op, kind mongo.Code) string {
	switch kind {
	case noReply:
		return "no reply"
	case noCode:
		return "an error without a code"
	}
	if name := op.Failure().Name; name != "" {
		return bounded.Clip(name)
	}
	return kind.Name()
}

func describe(op *history.Op, kind mongo.Code) rule.Note {
	what := fmt.Sprintf("%s on %s from %s", op.Command().Name, op.Namespace(), rule.ClientOf(op.Conn()))
	if kind == noReply {
		return rule.Note{Text: what + " gets no reply before its connection ends"}
	}
	note := rule.Note{
		Text:   what + " fails with error " + words.Error(mongo.Error{Code: op.Code(), Name: nameOf(op, kind)}),
		Values: rule.Named("error", captured.Text(op.Failure().Message)),
	}
	if op.NumStatements() == 1 {
		note.Values = append(note.Values, rule.Named("_id", captured.Of(op.Statement(0).ID))...)
	}
	return note
}
