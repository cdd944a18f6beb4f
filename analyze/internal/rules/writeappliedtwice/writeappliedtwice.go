// Package writeappliedtwice is the rule write-applied-twice: a client gives up on a write and sends it again, and both are applied.
package writeappliedtwice

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/documents"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/staged"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var retryWindow = rule.NewThreshold("retry_seconds", 30, "how long the second attempt may take to come")

// Rule is write-applied-twice.
var Rule = &rule.Rule{
	Name: "write-applied-twice", Unit: "writes",
	Title: "A write that was sent again is applied twice",
	Doc: "A client gives up on a write that is not idempotent ($inc, $push, $mul, $pop, an insert with a new _id), and sends an equal one. " +
		"It is an error if replies or later reads show both applied. It is only info if the first attempt's fate is not known, " +
		"or if the client often sends that same write anyway; in a rehearsal the fate is always known, transactions count too, and the latter is a warning.",
	Silent: "A driver's retry of a retryable write, transactions, idempotent writes, and equal writes that were each answered in time.",
	Fix: "Repair the documents. Leave retries to the driver (retryWrites=true), " +
		"or make the write idempotent: keep its _id, or filter on an operation id that it stores.",
	Thresholds: []*rule.Threshold{retryWindow},
	Input:      rule.Input{Closes: true},
	Causes:     []rule.Cause{{Rule: "write-concern-timeout", Key: rule.SameClientAndNamespace}},
	Requires:   rule.Facts{documents.Fact, staged.Fact},
	Start:      start,
}

const (
	// maxOpen bounds the statements that were given up lately, and maxHabits the equal writes that are known again.
	maxOpen   = 5_000
	maxHabits = 3_500
	// smallInsert is the size in bytes up to which a single insert is remembered although nothing is amiss.
	smallInsert = 1 << 10
)

type checker struct {
	*rule.Pass
	groups rule.Groups[figures]
	open   *bounded.Table[*suspect, *suspect]
	// byKey holds the open suspects by their statement's key.
	byKey  map[uint64][]*suspect
	habits *bounded.Recent[uint64, habit]
	// repeating holds the origins that send some writes more than once.
	repeating *bounded.Recent[uint64, struct{}]
	// latest holds each connection's last request, if that was a single write.
	latest *rule.PerConn[sent]
	ledger *ledger
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, groups: rule.NewGroups[figures](p), open: rule.NewTable[*suspect, *suspect](p, maxOpen), byKey: map[uint64][]*suspect{},
		habits: bounded.NewRecent[uint64, habit](maxHabits), repeating: bounded.NewRecent[uint64, struct{}](maxHabits),
		latest: rule.NewPerConn[sent](p), ledger: newLedger(documents.Fact.Of(p)),
	}
	rule.Settle(p, c.open, func(s *suspect) bool { return p.Since(s.touched) >= p.Duration(retryWindow) }, c.settle)
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Closing, c.closing)
	rule.On(p, rule.Troubled, c.troubled)
	return c
}

func (c *checker) Gap() rule.Gap {
	if c.ledger.unsettled {
		return rule.Partial("A later read would show whether a write without a reply was applied, but its numbers are pseudonyms.", coverage.RemedyOriginal)
	}
	return rule.Gap{}
}

// followed leaves out transactions, which a server undoes when their client gives up.
func followed(call *history.Call) bool {
	return call.Command().Has(mongo.HasStatements) && !call.InTransaction() && !call.Request().NoReply && !call.Conn().Internal()
}

// closing takes a write as given up, since the second attempt often ends before the first.
func (c *checker) closing(conn *history.Conn) {
	call := conn.InFlight()
	if call == nil || !followed(call) {
		return
	}
	for i, st := range call.Statements() {
		if key := keyOf(call, i, &st); key != 0 {
			c.take(sent{key: key, position: i, attempt: attemptOf(call, &st)}, &st)
		}
	}
}

func (c *checker) ended(op *history.Op) {
	if !followed(op.Call) || op.NumStatements() == 0 {
		return
	}
	name, single := op.Command().Name, op.NumStatements() == 1
	calm := c.open.Len() == 0 && op.Outcome() == history.OK && op.Took() < shortestTimeout
	if name == "delete" || name == "insert" && calm && (!single || len(op.Statement(0).Document) > smallInsert) {
		return
	}
	for i, st := range op.Statements() {
		key := keyOf(op.Call, i, &st)
		if key == 0 {
			continue
		}
		w := sent{key: key, position: i, attempt: endedAttempt(op, i, &st)}
		c.take(w, &st)
		c.ledger.wrote(op, &st, &w.attempt)
		if single && w.gaveUp == heard {
			w.ns, w.hazard, w.request = st.Namespace, st.Hazard(), op.Conn().Requests()
			*c.latest.Of(op.Conn()) = w
		}
	}
}

// troubled takes a write as given up whose reply passed the capture, but never reached the client.
func (c *checker) troubled(e history.Event) {
	if !e.Trouble.Is(wire.Unacknowledged) || e.Trouble.Side != wire.Server || e.Conn.Slot() < 0 {
		return
	}
	w := c.latest.Of(e.Conn)
	if w.key == 0 || w.request != e.Conn.Requests() {
		return
	}
	// The one pause that is known lay between the two attempts.
	if h, _ := c.habits.Get(w.key); h.pauses == 1 {
		c.habits.Put(w.key, habit{last: h.last})
		c.repeating.Delete(originOf(e.Conn, w.ns.Hash()))
	}
	w.gaveUp = replyLost
	c.suspect(*w)
	*w = sent{}
}

// take files an attempt under the suspect that it belongs to, or else as a new suspect or as a habit.
func (c *checker) take(w sent, st *mongo.Statement) {
	if s := c.claim(w); s != nil {
		s.add(w, st)
		s.touched = c.Now()
		c.open.Get(s)
		c.ledger.doubt(s, st)
		h, _ := c.habits.Get(w.key)
		h.last = s.last().attempt
		c.habits.Put(w.key, h)
		return
	}
	if w.gaveUp != heard {
		w.ns, w.hazard = st.Namespace, st.Hazard()
		s := c.suspect(w)
		s.describe(st)
		c.ledger.doubt(s, st)
		return
	}
	h, _ := c.habits.Get(w.key)
	h.add(w.attempt)
	c.habits.Put(w.key, h)
	if h.pauses > 0 {
		c.repeating.Put(originOf(w.at.Conn, st.Namespace.Hash()), struct{}{})
	}
}

// claim finds the suspect that already has an attempt or its driver's first try, or else the latest that waits for one like it.
func (c *checker) claim(w sent) (found *suspect) {
	for _, s := range c.byKey[w.key] {
		if s.find(w) != nil {
			return s
		}
		if first := s.attempts[0]; first.retriedBy(&w.attempt) && first.position == w.position {
			// The application was still waiting for its driver, so the equal writes in between were others.
			s.attempts = slices.DeleteFunc(s.attempts, func(a sent) bool { return !first.retriedBy(&a.attempt) })
			s.attempts = s.attempts[:min(len(s.attempts), maxAttempts-1)]
			return s
		}
		if s.awaits(&w.attempt) {
			found = s
		}
	}
	return found
}

func (c *checker) suspect(w sent) *suspect {
	h, _ := c.habits.Get(w.key)
	s := &suspect{attempts: []sent{w}, habit: h, touched: c.Now()}
	// The input can show that a client gave up only after it has shown the second attempt.
	if again := h.last; again.at.Conn != nil && s.awaits(&again) && again.since(&w.attempt) < c.Duration(retryWindow) {
		s.attempts = append(s.attempts, sent{key: w.key, attempt: again})
	}
	c.open.Put(s, s)
	c.byKey[w.key] = append(c.byKey[w.key], s)
	return s
}

func (c *checker) settle(s *suspect) {
	c.count(c.groups, s)
	c.ledger.forget(s)
	key := s.attempts[0].key
	c.byKey[key] = slices.DeleteFunc(c.byKey[key], func(other *suspect) bool { return other == s })
	if len(c.byKey[key]) == 0 {
		delete(c.byKey, key)
	}
}
