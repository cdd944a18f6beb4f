// Package writerolledback is the rule write-rolled-back: a failover undoes writes that were acknowledged.
package writerolledback

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/documents"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/staged"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Rule is write-rolled-back.
var Rule = &rule.Rule{
	Name: "write-rolled-back", Unit: "writes",
	Title: "A failover undoes writes that were acknowledged",
	Doc: "A primary acknowledges writes before a majority has them, and another member that lacks them is elected. The cause is `undone` " +
		"where there is proof: a member's last write moves back, the new primary's oplog or a later read lacks them, or a log has the " +
		"rollback's summary. Without proof, the writes past what any other member was last seen to hold are `at-risk`: a warning if " +
		"the new primary could not reach the old one or that is seen to roll back, and otherwise info.",
	Silent:   "Majority writes, and a failover after the secondaries have caught up.",
	Fix:      `Write with w: "majority". A member keeps the documents that it undoes in the folder rollback of its data directory.`,
	Input:    rule.Input{Logs: true, LogsShow: "what its own member undid, and not who wrote it"},
	Requires: rule.Facts{topology.Fact, documents.Fact, staged.Fact},
	Start:    start,
}

const (
	// maxPages bounds the pages of running reigns, and again those of ended ones.
	maxPages = 80
	// maxLedgers bounds the reigns that are followed.
	maxLedgers = 500
	// maxIndexed bounds the inserts of one reign whose later reads are watched, and readsFor how long they are.
	maxIndexed = 20_000
	readsFor   = 10 * time.Minute
	// maxOrigins bounds the origins that are shared, and maxTransactions the open transactions whose writes are kept.
	maxOrigins      = 5000
	maxTransactions = 1000
)

type checker struct {
	*rule.Pass
	topology *topology.Topology
	ledgers  []*ledger
	// watched are the ledgers whose inserts are indexed.
	watched []*ledger
	origins map[origin]*origin
	// open holds the writes of transactions until they commit.
	open *bounded.Table[*history.Transaction, *page]
	// named has the statements with an _id of the operation that is ending.
	named []documents.Write
	spare []*page
	// dropped is set once writes that may be lost have had to make room.
	dropped bool
}

func start(p *rule.Pass) rule.Checker {
	if account := staged.Fact.Of(p); account.KnowsRollbacks() {
		return witness{p, account}
	}
	c := &checker{
		Pass: p, topology: topology.Fact.Of(p), origins: map[origin]*origin{},
		open: rule.NewTable[*history.Transaction, *page](p, maxTransactions),
	}
	documents.Fact.Of(p).OnWrite(c.wrote)
	documents.Fact.Of(p).OnRead(func(*history.Op) bool { return len(c.watched) > 0 }, c.read)
	c.topology.OnRollback(func(r *topology.Reign) { c.ledgerOf(r) })
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.TransactionEnded, func(txn *history.Transaction) {
		if p := c.open.Peek(txn); p != nil {
			c.open.Delete(txn)
			c.free(p)
		}
	})
	rule.On(p, rule.Tick, func(history.Event) { c.tidy() })
	return c
}

func (c *checker) wrote(w documents.Write) {
	c.named = append(c.named, w)
	for _, l := range c.watched {
		delete(l.inserts, w.Key())
	}
}

// read takes a later primary's answer on a document. A secondary's may merely be stale.
func (c *checker) read(r documents.Read) {
	server := r.Op.Conn().Server()
	for _, l := range c.watched {
		stamp, next := l.inserts[r.Key()], l.reign.Successor
		if stamp == 0 || next.Server() != server.Member() || r.Op.Asked().Time.Before(next.Writable.Time) || r.Op.Snapshot() || r.Op.InTransaction() {
			continue
		}
		level := bsonx.Text(bsonx.Path(r.Op.Request().Body, "readConcern.level"))
		switch {
		case !r.Absent():
			l.found = max(l.found, stamp)
		case level != "majority" && (l.missed == 0 || stamp < l.missed):
			l.missed, l.missedAt = stamp, r.Op.Replied()
		}
	}
}

func (c *checker) ended(op *history.Op) {
	if reign, stamp := c.topology.Written(op); reign != nil && !op.Conn().Internal() && !op.Unheard() {
		c.acknowledged(op, reign, stamp)
	}
	clear(c.named)
	c.named = c.named[:0]
}

func (c *checker) acknowledged(op *history.Op, reign *topology.Reign, stamp mongo.Stamp) {
	commits := op.Command().Name == "commitTransaction"
	if txn := op.Transaction(); txn != nil && !commits {
		p := c.open.Ensure(txn, c.newPage)
		c.statements(op, 0, func(w write, id bsonx.Value) {
			if !p.full() {
				p.add(w, id)
			}
		})
		return
	}
	l := c.ledgerOf(reign)
	concern := bsonx.Get(bsonx.Nested(bsonx.Get(op.Request().Body, "writeConcern")), "w")
	members, _ := bsonx.Int(concern)
	if bsonx.Text(concern) == "majority" {
		l.safe = true
		reign.Commit(stamp)
		return
	}
	if mongo.Retried(op.Answer()) {
		return // The reply has the time of the retry, and the write is older.
	}
	// The default can have been changed, so its writes are kept for the case that they prove to be gone.
	l.safe, l.unsafe = l.safe || reign.Suffices(members), l.unsafe || !reign.Suffices(members)
	enter := func(w write, id bsonx.Value) {
		w.stamp = stamp
		c.lastPage(l).add(w, id)
	}
	if !commits {
		c.statements(op, members, enter)
	} else if p := c.open.Peek(op.Transaction()); p != nil {
		for w, id := range p.all {
			from := *w.origin
			from.w = members
			enter(write{origin: c.share(from), nano: w.nano, frame: w.frame}, id)
		}
	}
}

// statements hands out those of an operation that have changed something.
func (c *checker) statements(op *history.Op, members int64, handle func(write, bsonx.Value)) {
	at := op.Asked()
	var shared *origin
	each := func(st *mongo.Statement) {
		if shared == nil || shared.action != st.Action || shared.namespace != st.Namespace {
			shared = c.share(origin{at.Conn, at.File, st.Namespace, st.Action, members})
		}
		handle(write{origin: shared, nano: at.Time.UnixNano(), frame: at.Frame}, st.ID)
	}
	for i := range c.named {
		each(&c.named[i].Statement)
	}
	if len(c.named) == op.NumStatements() {
		return
	}
	counts := op.Counts()
	for i, st := range op.Statements() {
		result := op.Result(i)
		changed := st.Action == mongo.Insert || st.Action == mongo.Update && counts.Modified > 0 || st.Action == mongo.Delete && counts.Deleted > 0
		if changed && result.Done && !result.Inserted() && (st.ID.Type == bsonx.TypeMissing || st.Collated) {
			each(&st)
		}
	}
}

func (c *checker) share(o origin) *origin {
	shared := c.origins[o]
	if shared == nil {
		if len(c.origins) == maxOrigins {
			clear(c.origins)
		}
		shared = new(origin)
		*shared = o
		c.origins[o] = shared
	}
	return shared
}

func (c *checker) Gap() rule.Gap {
	if c.dropped {
		return rule.Overflow()
	}
	return c.topology.Gap()
}

func (c *checker) ledgerOf(reign *topology.Reign) *ledger {
	for _, l := range slices.Backward(c.ledgers) {
		if l.reign == reign {
			return l
		}
	}
	if len(c.ledgers) == maxLedgers {
		c.dropped = c.dropped || c.ledgers[0].damaged()
		c.ledgers = slices.Delete(c.ledgers, 0, 1)
	}
	c.ledgers = append(c.ledgers, &ledger{reign: reign})
	return c.ledgers[len(c.ledgers)-1]
}
