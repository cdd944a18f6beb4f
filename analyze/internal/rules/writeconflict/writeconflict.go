// Package writeconflict is the rule write-conflict: a large share of attempts conflict on a few documents.
package writeconflict

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transactions"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var (
	leastConflicts = rule.NewThreshold("conflicts", 20, "how many operations on a collection must conflict")
	leastShare     = rule.NewThreshold("share", 0.2, "the part of the attempts on a collection that must conflict, over ten seconds or more")
)

const fix = "Keep transactions from writing the same document: update it with one atomic operation outside them, spread it over several documents, or queue its writers."

// Rule is write-conflict.
var Rule = &rule.Rule{
	Name: "write-conflict", Unit: "conflicts",
	Title: "A large share of attempts conflict on a few documents",
	Doc: "Transactions write the same documents at the same time, so all but one fail with WriteConflict and start again. " +
		"Outside a transaction the server retries by itself, which only its log shows. The finding names the documents. " +
		"It is info where one long transaction is the cause.",
	Silent:     "Conflicts in a few per cent of the attempts, and conflicts that do not recur on any document.",
	Fix:        fix,
	Thresholds: []*rule.Threshold{leastConflicts, leastShare},
	Causes:     []rule.Cause{{Rule: "blocking-transaction", Key: rule.SameNamespace}},
	Input:      rule.Input{Logs: true, LogsShow: "the conflicts of slow operations"},
	Requires:   rule.Facts{transactions.Fact},
	Start:      start,
}

const (
	maxCollections = 500
	// A window lasts for minWindow, and then until it has minAttempts or has lasted for maxWindow.
	minWindow, maxWindow = 10 * time.Second, time.Minute
	minAttempts          = 50
)

type checker struct {
	*rule.Pass
	transactions *transactions.Transactions
	groups       rule.Groups[figures]
	collections  *bounded.Table[mongo.Namespace, *collection]
}

// collection has its current window, and the one before if that was calm. A calm window
// next to a contended one counts too, since it holds the beginning or the end of the trouble.
type collection struct {
	namespace       mongo.Namespace
	before, current window
	afterContended  bool
}

type window struct {
	rule.Tally
	figures
	start time.Time
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, transactions: transactions.Fact.Of(p), groups: rule.NewGroups[figures](p),
		collections: bounded.New[mongo.Namespace, *collection](maxCollections),
	}
	p.RelyOn(c.collections)
	c.collections.Evicted = func(col *collection) { c.close(c.groups, col) }
	rule.On(p, rule.Ended, c.ended)
	return c
}

func (c *checker) ended(op *history.Op) {
	work := op.Work()
	switch {
	case op.Conn().Internal():
	case op.InTransaction():
		c.attempted(op)
	case work != nil && work.WriteConflicts >= transactions.Retried && op.NumStatements() == 1 && op.Outcome() == history.OK:
		st := op.Statement(0)
		if st.Multi || c.transactions.Blocker(op) != nil {
			return
		}
		w := c.window(st.Namespace)
		w.attempts += work.WriteConflicts + 1
		c.conflict(w, op, st.Namespace, work.WriteConflicts)
	}
}

func (c *checker) attempted(op *history.Op) {
	txn, conflicted := c.transactions.Of(op.Call), op.Code() == mongo.WriteConflict
	if op.NumStatements() == 0 {
		if conflicted && txn != nil && txn.Namespace().Collection != "" {
			c.conflict(c.window(txn.Namespace()), op, txn.Namespace(), 1)
		}
		return
	}
	st := op.Statement(0)
	if !c.SelectedAt(op.Asked(), st.Namespace) {
		return
	}
	w := c.window(st.Namespace)
	if txn == nil || !txn.WroteBefore(st.Namespace, op.Asked().Time) {
		w.attempts++
	}
	if conflicted {
		c.conflict(w, op, st.Namespace, 1)
	} else if len(w.documents) > 0 {
		w.passed(transactions.Key(&st))
	}
}

func (c *checker) conflict(w *window, op *history.Op, ns mongo.Namespace, times int64) {
	if !c.SelectedAt(op.Asked(), ns) {
		return
	}
	st := culprit(op)
	w.Add(c.Pass, op.Asked(), ns, func() rule.Note { return note(op, &st, times) })
	w.Count += times - 1
	w.Times.Stretch(op.Replied().Time)
	one := figures{
		operations: 1, clients: transactions.Clients{op.Conn()}, first: op.Asked(),
		logged: op.Conn().Logged(), plain: !op.InTransaction(),
	}
	if key := transactions.Key(&st); key != 0 {
		one.documents = []document{{key: key, conflicts: times, operations: 1}}
	}
	if txn := c.transactions.Of(op.Call); txn != nil {
		one.mostTries, one.longest = txn.Attempt, op.Replied().Time.Sub(txn.FirstTried)
	}
	if blocker := c.transactions.Blocker(op); blocker != nil {
		one.blocked, one.blocker = times, blocker
	}
	w.add(&one)
}

// culprit returns the statement that conflicted. It is zero if the reply does not say which of several did.
func culprit(op *history.Op) mongo.Statement {
	for i, st := range op.Statements() {
		if op.NumStatements() == 1 || op.Result(i).Error != nil {
			return st
		}
	}
	return mongo.Statement{}
}

func (c *checker) window(ns mongo.Namespace) *window {
	col := c.collections.Ensure(ns, func() *collection { return &collection{namespace: ns, current: window{start: c.Now()}} })
	if age := c.Since(col.current.start); age >= maxWindow || age >= minWindow && col.current.attempts >= minAttempts {
		c.close(c.groups, col)
		if age >= 2*maxWindow {
			col.before, col.afterContended = window{}, false
		}
	}
	return &col.current
}

// close ends a collection's current window.
func (c *checker) close(into rule.Groups[figures], col *collection) {
	where, contended := rule.Where{Namespace: col.namespace}, c.contended(&col.current)
	if contended {
		into.Merge(where, &col.before.Tally).add(&col.before.figures)
	}
	col.before = col.current
	if contended || col.afterContended {
		into.Merge(where, &col.current.Tally).add(&col.current.figures)
		col.before = window{}
	}
	col.current, col.afterContended = window{start: c.Now()}, contended
}

// contended also holds for one document on which most attempts conflict, however much else the collection takes.
func (c *checker) contended(w *window) bool {
	top := w.hottest()
	if float64(top.conflicts) >= 2.5*c.Number(leastConflicts) && top.conflicts > top.passed {
		return true
	}
	return c.Reached(2*w.Count, leastConflicts) && float64(w.Count) >= c.Number(leastShare)*float64(w.attempts)
}

func (c *checker) Report(s *rule.Sheet) {
	draft := c.groups.Draft()
	for _, col := range c.collections.All() {
		copied := *col
		c.close(draft, &copied)
	}
	for g := range draft.All {
		// Without a document that conflicts again and again, the error has some other cause.
		if f := &g.Figures; c.Reached(f.operations, leastConflicts) && (len(f.documents) == 0 || f.hottest().operations >= transactions.Retried) {
			s.Add(g.Where, &g.Tally, verdict(g))
		}
	}
}
