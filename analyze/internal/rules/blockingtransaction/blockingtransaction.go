// Package blockingtransaction is the rule blocking-transaction: operations wait for an open transaction.
package blockingtransaction

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/transactions"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var openSeconds = rule.NewThreshold("seconds", 2, "how long the transaction must be open")

// Rule is blocking-transaction.
var Rule = &rule.Rule{
	Name: "blocking-transaction", Unit: "operations",
	Title: "Operations wait for an open transaction",
	Doc: "A transaction stays open for seconds. Writes to a document that it has written wait for it, or fail. So does a command " +
		"that needs one of its collections to itself, such as createIndexes, with the work that queues behind that. The finding " +
		"names the transaction's client, its idle time and the document. A log alone shows the waiters, but not whose transaction it is.",
	Silent:     "Short transactions, long ones that nobody waits for, and one that is itself held up by a stalled server.",
	Fix:        "Commit or abort as soon as the writes are made, and wait for nothing else inside a transaction.",
	Thresholds: []*rule.Threshold{openSeconds},
	Input:      rule.Input{Timing: true, Logs: true, LogsShow: "the slow operations that waited, and not whose transaction it was"},
	Requires:   rule.Facts{transactions.Fact},
	Start:      start,
}

const maxBlockers = 500

type checker struct {
	*rule.Pass
	transactions *transactions.Transactions
	groups       rule.Groups[figures]
	open         *bounded.Table[*transactions.Transaction, *blockage]
	// conns has the open connections, whose requests may be waiting when a report is made.
	conns iter.Seq[*history.Conn]
}

// blockage is the operations that one transaction has held up.
type blockage struct {
	rule.Tally
	waits
	txn       *transactions.Transaction
	namespace mongo.Namespace
	first     history.Sighting
	// queued counts the operations that are its Queued command or behind that, and proven those known to want a document of its.
	queued, proven int64
	// document is the key of the first that was waited for.
	document uint64
	several  bool
}

// waits sums up what the waiters went through.
type waits struct {
	longest            time.Duration
	failed, unanswered int64
	clients            transactions.Clients
}

type figures struct {
	waits
	transactions int64
	// worst is the one that was open for longest.
	worst *blockage
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, transactions: transactions.Fact.Of(p), groups: rule.NewGroups[figures](p),
		open: bounded.New[*transactions.Transaction, *blockage](maxBlockers), conns: rule.OpenConns(p),
	}
	p.RelyOn(c.transactions)
	rule.Settle(p, c.open, c.over, func(b *blockage) { c.merge(c.groups, b) })
	rule.On(p, rule.Ended, c.ended)
	return c
}

func (c *checker) ended(op *history.Op) {
	if wait, ok := c.transactions.Wait(op); ok {
		c.count(c.open.Ensure(wait.For, func() *blockage { return &blockage{txn: wait.For} }), op, wait)
	}
}

func (c *checker) count(b *blockage, op *history.Op, wait transactions.Wait) {
	ns, at, end := op.Namespace(), op.Asked(), op.Asked()
	end.Time = c.Now()
	if op.Ending() == wire.Answered {
		end = op.Replied()
	}
	if wait.Statement >= 0 {
		ns = op.Statement(wait.Statement).Namespace
	}
	if !c.SelectedTime(at.Time) {
		at = end
	}
	// Whoever selects the client that holds the transaction wants to see what that does to others.
	if !c.SelectedAt(at, ns) && !c.SelectedAt(b.txn.Began.Conn.Seen(at.Position), ns) {
		return
	}
	b.AddSelected(c.Pass, at, func() rule.Note { return note(op, wait) })
	b.Times.Stretch(end.Time)
	if b.Count == 1 || at.Time.Before(b.first.Time) {
		b.first, b.namespace = at, ns
	}
	one := waits{longest: wait.Took, clients: transactions.Clients{op.Conn()}}
	if op.Outcome() == history.Failed || op.Unheard() {
		one.failed = 1
	} else if op.Ending() != wire.Answered {
		one.unanswered = 1
	}
	b.add(one)
	if wait.Statement < 0 {
		b.queued++
		return
	}
	if !wait.Inferred {
		b.proven++
	}
	st := op.Statement(wait.Statement)
	key := transactions.Key(&st)
	b.several, b.document = b.several || b.document != 0 && b.document != key, key
}

func (w *waits) add(other waits) {
	w.longest, w.failed, w.unanswered = max(w.longest, other.longest), w.failed+other.failed, w.unanswered+other.unanswered
	w.clients = w.clients.With(other.clients...)
}

func (c *checker) over(b *blockage) bool {
	return b.txn.Outcome != transactions.Open && c.Since(b.txn.Ended.Time) > transactions.Linger
}

func (c *checker) merge(into rule.Groups[figures], b *blockage) {
	if b.txn.Duration() < c.Duration(openSeconds) {
		return
	}
	var w rule.Where
	if !b.txn.Unseen {
		owner := b.txn.Began.Conn.Owner()
		w = rule.Where{Client: owner.Address(), Application: owner.Application(), Driver: owner.Driver()}
	}
	f := into.Merge(w.To(b.txn.Began.Conn).In(b.namespace), &b.Tally)
	f.add(b.waits)
	f.transactions++
	if f.worst == nil || b.txn.Duration() > f.worst.txn.Duration() {
		f.worst = b
	}
}

func (c *checker) Report(s *rule.Sheet) {
	open := map[*transactions.Transaction]*blockage{}
	for txn, b := range c.open.All() {
		copied := *b
		copied.Evidence, copied.Times = slices.Clone(b.Evidence), b.Times.Clone()
		open[txn] = &copied
	}
	for conn := range c.conns {
		if conn.InFlight() == nil || !c.transactions.Any() {
			continue
		}
		op := conn.InFlight().Unanswered()
		wait, ok := c.transactions.Wait(op)
		if !ok || wait.Inferred && s.Settled {
			continue
		}
		if open[wait.For] == nil {
			open[wait.For] = &blockage{txn: wait.For}
		}
		c.count(open[wait.For], op, wait)
	}
	draft := c.groups.Draft()
	for _, b := range slices.SortedFunc(maps.Values(open), earlier) {
		c.merge(draft, b)
	}
	for g := range draft.All {
		s.Add(g.Where, &g.Tally, verdict(g))
	}
}

func earlier(a, b *blockage) int {
	if order := a.txn.Began.Time.Compare(b.txn.Began.Time); order != 0 {
		return order
	}
	return int(a.txn.Began.Frame - b.txn.Began.Frame)
}
