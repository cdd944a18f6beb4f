// Package wastefulquery is the rule wasteful-query: a frequent query goes through far more than it returns.
package wastefulquery

import (
	"fmt"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/indexing"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	wasteOperations = rule.NewThreshold("operations", 5, "how often a query must be wasteful within ten minutes")
	wasteDocuments  = rule.NewThreshold("documents", 5000, "how many documents or index keys it must go through")
	wasteSlow       = rule.NewThreshold("slow_seconds", 0.03, "how long the server must mostly take, where only a capture shows the query")
)

// Rule is wasteful-query.
var Rule = &rule.Rule{
	Name: "wasteful-query", Unit: "operations",
	Title: "A frequent query goes through far more than it returns",
	Doc: "A server's log shows that a query examines a hundred times what it returns although it uses an index, sorts many documents " +
		"in memory, runs a regular expression over a whole index, or skips deep. A capture alone shows the last two, if they are slow. " +
		"The causes are poor-index, sort, regex and skip.",
	Silent:     "Small collections, a rare report, counts and groupings of many matches, and what collection-scan reports.",
	Fix:        "Create an index with the query's equality fields first, then those of its sort, then its ranges.",
	Thresholds: []*rule.Threshold{wasteOperations, wasteDocuments, wasteSlow},
	Input:      rule.Input{Timing: true, Logs: true, LogsShow: "slow operations"},
	Causes:     []rule.Cause{{Rule: "index-lost", Key: rule.SameNamespace}},
	Requires:   rule.Facts{catalog.Fact, changes.Fact},
	Start:      start,
}

// window is the time within which a query must recur.
const window = 10 * time.Minute

type checker struct {
	*rule.Pass
	catalog *catalog.Catalog
	changes *changes.Changes
	groups  indexing.Groups[figures]
	habits  *bounded.Table[rule.Where, *habit]
	// unexplained is set once a slow query has come from a server whose log is missing, or from mongos, which logs no plans.
	unexplained bool
}

// habit is what a query does over the whole input, whatever is selected.
type habit struct {
	// recent counts its cases since windowStart, and relayed those that a mongos has passed on, which may be the same.
	recent, relayed int64
	windowStart     time.Time
	frequent        bool
	// proven is set once a log has shown the waste, and scans once one has shown it to be collection-scan's.
	proven, scans bool
	// slow and fast count the runs of which only the time is known.
	slow, fast int64
	removal    indexing.Removal
}

type figures struct {
	indexing.Senders
	// worst is the case that went through the most.
	worst waste
	took  time.Duration
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, catalog: catalog.Fact.Of(p), changes: changes.Fact.Of(p),
		groups: indexing.NewGroups[figures](p), habits: rule.NewTable[rule.Where, *habit](p, rule.MaxFindings),
	}
	rule.On(p, rule.Ended, c.ended)
	return c
}

func (c *checker) ended(op *history.Op) {
	planned := op.Work() != nil && op.Work().Plan != ""
	reads := op.Command().Name == "find" || op.Command().Name == "aggregate" || op.Command().Name == "count"
	if op.Conn().Internal() && !indexing.Relayed(op) || op.Awaited() || !planned && (!reads || !op.Ran()) {
		return
	}
	q, ok := indexing.Read(op)
	if !ok || q.Namespace.Reserved() {
		return
	}
	var w waste
	slow := op.Split().Server >= c.Duration(wasteSlow)
	if planned {
		w = c.fromLog(op, &q)
	} else {
		w = c.fromWire(op, &q)
		c.unexplained = c.unexplained || slow && !byID(&q) && !showsPlans(op)
	}
	if w.cause == "" {
		return
	}
	where := rule.Where{}.In(q.Namespace).With(w.detail())
	h := c.habits.Ensure(where, func() *habit { return &habit{removal: indexing.RemovalBefore(c.changes, op, q.Namespace)} })
	switch {
	case w.scans:
		h.scans = true
		return
	case planned:
		h.proven = true
	case slow:
		h.slow++
	default:
		h.fast++
		return
	}
	c.count(op, where, h, w)
}

// showsPlans reports whether a log would have given the operation's plan, had the server found it slow.
func showsPlans(op *history.Op) bool {
	return op.Conn().Wire().InLog() && op.Work() == nil
}

func (c *checker) count(op *history.Op, where rule.Where, h *habit, w waste) {
	if c.Since(h.windowStart) > window {
		h.recent, h.relayed, h.windowStart = 0, 0, c.Now()
	}
	if op.Conn().Internal() {
		h.relayed++
	} else {
		h.recent++
	}
	h.frequent = h.frequent || c.Reached(max(h.recent, h.relayed), wasteOperations)
	took, _ := op.Latency()
	f := c.groups.Add(where, op, func() rule.Note {
		return rule.Note{Text: fmt.Sprintf("%s %s, and takes %s", op.Command().Name, w.deed(), words.Duration(took))}
	})
	f.Add(op)
	f.took += took
	if f.worst.cause == "" || w.examined > f.worst.examined {
		f.worst = w
	}
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		// A query that is slow only now and then may have waited for something else.
		if h := c.habits.Peek(g.Where); h != nil && h.frequent && (h.proven || !h.scans && h.slow >= 2*h.fast) {
			s.Add(g.Where, &g.Tally, c.verdict(g, h.removal))
		}
	}
}

func (c *checker) Gap() rule.Gap {
	if c.unexplained {
		return rule.Partial("Some queries are slow, and the input does not show how much they examine.", "Give the log of mongod beside the capture.")
	}
	return rule.Gap{}
}
