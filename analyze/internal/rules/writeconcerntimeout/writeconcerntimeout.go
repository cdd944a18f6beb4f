// Package writeconcerntimeout is the rule write-concern-timeout: a write is reported as failed, although the primary applied it.
package writeconcerntimeout

import (
	"fmt"
	"strconv"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// Rule is write-concern-timeout.
var Rule = &rule.Rule{
	Name: "write-concern-timeout", Unit: "writes",
	Title: "A write is reported as failed, but the primary applied it",
	Doc: "The primary applies a write or a commit, and then answers with an error because too few members confirm it: " +
		"in time (cause timeout), or at all (cause unsatisfiable). Each statement of a batch counts.",
	Silent: "Writes that failed or found no document, and waits that a step-down or a shutdown cut short.",
	Fix: "Do not treat these writes as failed, and do not blindly send them again. " +
		"Find why the secondaries fall behind or are down: rs.status() shows which.",
	Requires: rule.Facts{changes.Fact},
	Outage:   true,
	Start:    start,
}

// maxRetryable is how many of the latest cases are known again when a driver repeats them.
const maxRetryable = 2_000

type checker struct {
	*rule.Pass
	changes *changes.Changes
	groups  rule.Groups[figures]
	// counted holds the retryable writes and commits, by session and number.
	counted *bounded.Recent[uint64, struct{}]
}

type figures struct {
	first history.Sighting
	// concern is the first case's write concern in words, and failure its error.
	concern string
	failure mongo.Code
	waited  time.Duration
	lock    *changes.Change
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{p, changes.Fact.Of(p), rule.NewGroups[figures](p), bounded.NewRecent[uint64, struct{}](maxRetryable)}
	rule.On(p, rule.Ended, c.ended)
	return c
}

func (c *checker) ended(op *history.Op) {
	if !op.Reply().WriteConcernError || !op.Ran() || op.Unheard() || op.Conn().Internal() {
		return
	}
	failure := mongo.ErrorOf(bsonx.Nested(bsonx.Get(op.Answer(), "writeConcernError"))).Code
	if !timedOut(failure) && failure != mongo.UnsatisfiableWriteConcern && failure != mongo.UnknownReplWriteConcern {
		return
	}
	from, name := rule.From(op.Conn()).To(op.Conn()), op.Command().Name
	count := func(w rule.Where, id bsonx.Value) { c.count(op, failure, w, id) }
	if c.repeated(op) {
		count = func(w rule.Where, _ bsonx.Value) { c.groups.Again(w, op.Reply().At.Time) }
	}
	switch {
	case name == "commitTransaction":
		count(from.With(name), bsonx.Value{})
	case op.NumStatements() > 0:
		counts := op.Counts()
		for i, st := range op.Statements() {
			if result := op.Result(i); result.Done && counts != (mongo.Counts{}) {
				count(from.In(st.Namespace), writtenID(op, st, result))
			}
		}
	case mongo.Writes(op.Command(), op.Request().Body):
		count(from.In(op.Namespace()), bsonx.Value{})
	}
}

func timedOut(code mongo.Code) bool {
	return code == mongo.WriteConcernFailed || code == mongo.MaxTimeMSExpired || code == mongo.ExceededTimeLimit
}

// repeated reports whether the operation is a driver's retry of one that is counted already.
func (c *checker) repeated(op *history.Op) bool {
	if op.Session() == nil || !op.Request().Context.Numbered {
		return false
	}
	key := bsonx.Mix(uint64(op.Session().ID()), uint64(op.TxnNumber()))
	_, known := c.counted.Get(key)
	c.counted.Put(key, struct{}{})
	return known
}

func writtenID(op *history.Op, st mongo.Statement, result mongo.Result) bsonx.Value {
	switch {
	case result.Inserted():
		return result.Upserted
	case st.ID.Type == bsonx.TypeMissing:
		return mongo.TakenID(op.Answer())
	}
	return st.ID
}

func (c *checker) count(op *history.Op, failure mongo.Code, w rule.Where, id bsonx.Value) {
	took, _ := op.Latency()
	f := c.groups.Add(w, op.Asked(), func() rule.Note {
		return rule.Note{
			Text: fmt.Sprintf("%s was applied, but answered with %s%s", op.Command().Name, failure.Name(),
				words.When(!op.Untimed(), " after %s", words.Duration(took))),
			Values: rule.Named("_id", captured.Of(id)), Related: []wire.Position{op.Reply().At},
		}
	})
	c.groups.Again(w, op.Reply().At.Time)
	if f.first.Conn == nil {
		f.first, f.failure, f.concern = op.Asked(), failure, concernOf(op)
	}
	f.waited = max(f.waited, took)
	if f.lock == nil && timedOut(failure) {
		f.lock = c.lockedMember(op)
	}
}

// concernOf prefers the reply's account, which includes a default that the server supplied.
func concernOf(op *history.Op) string {
	w := bsonx.Path(op.Answer(), "writeConcernError.errInfo.writeConcern.w")
	if w.Type == bsonx.TypeMissing {
		w = bsonx.Path(op.Request().Body, "writeConcern.w")
	}
	if n, ok := bsonx.Int(w); ok {
		return strconv.FormatInt(n, 10) + " members"
	}
	if mode := bsonx.Text(w); mode == "" || mode == "majority" {
		return "a majority"
	}
	return "the tagged members"
}

// lockedMember finds an fsync lock that held another server. A router's shards are deployments of their own.
func (c *checker) lockedMember(op *history.Op) *changes.Change {
	own := op.Conn().Server()
	for change := range c.changes.All() {
		server := change.At.Conn.Server()
		related := server.Deployment() == own.Deployment() || own.Role() == mongo.Router
		if change.Kind == changes.Lock && server != own && related && c.changes.Locked(server, op.Reply().At.Time) == change {
			return change
		}
	}
	return nil
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		f, client, noun := g.Figures, words.Client(g.Client, g.Application), "write"
		if g.Detail != "" {
			noun = "commit"
		}
		v := rule.Verdict{Severity: finding.Warning, Cause: "timeout", Metrics: rule.Metrics{"waited_seconds": f.waited.Seconds()}}
		them := words.Verb(g.Count, "it", "them")
		why := fmt.Sprintf("The primary waited up to %s in vain for %s to confirm %s. Only a failover before the secondaries catch up would undo %s.",
			words.Duration(f.waited), f.concern, them, them)
		if !timedOut(f.failure) {
			v.Cause, why = "unsatisfiable", fmt.Sprintf("The write concern asks for %s, which the set does not have.", f.concern)
			v.Advice = `Do not send these writes again. Use a write concern that the set can meet, such as w: "majority".`
		}
		v.Summary = fmt.Sprintf("%s was told that %s failed (%s), but the primary applied %s. %s",
			client, words.Counted(g.Count, noun), f.failure.Name(), them, why)
		if f.lock != nil {
			v.Summary += fmt.Sprintf(" %s was under an fsync lock from %s.", f.lock.At.Conn.Server().Name(), f.lock.Sender())
			v.Advice = "Do not treat these writes as failed, and do not blindly send them again. Lock only a member that the write concern can do without."
			v.Story = append(v.Story, f.lock.Moment())
		}
		v.Story = append(v.Story, rule.Moment{At: f.first, Text: fmt.Sprintf("%s applies %ss of %s, but reports them as failed", g.Server, noun, client)})
		s.Add(g.Where, &g.Tally, v)
	}
}
