// Package collectionscan is the rule collection-scan: a frequent query has no index to use.
package collectionscan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/indexing"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

var (
	scanOperations = rule.NewThreshold("operations", 20, "how often a query must scan; a log shows only slow ones, so there a quarter of this")
	scanDocuments  = rule.NewThreshold("documents", 1000, "the size below which a collection is too small to matter")
	scanWarning    = rule.NewThreshold("warning_documents", 10000, "the size below which the finding is only info, unless the index was lost")
)

// Rule is collection-scan.
var Rule = &rule.Rule{
	Name: "collection-scan", Unit: "operations",
	Title: "A frequent query has no index to use",
	Doc: "Queries, updates or deletes filter on fields with which no index begins, on a collection whose indexes and size are " +
		"known. The finding names the index that was lost, or one to create. In a server log it is a slow query's COLLSCAN plan.",
	Silent: "Small collections, collections whose indexes are not known, reads of a whole collection, and queries that a hint, " +
		"a sort or a wildcard index may serve.",
	Fix:        "Create an index that begins with the query's equality fields.",
	Thresholds: []*rule.Threshold{scanOperations, scanDocuments, scanWarning},
	Input:      rule.Input{Logs: true, LogsShow: "slow operations"},
	Causes:     []rule.Cause{{Rule: "index-lost", Key: rule.SameNamespace}},
	Requires:   rule.Facts{catalog.Fact, changes.Fact, coverage.Fact},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, catalog: catalog.Fact.Of(p), changes: changes.Fact.Of(p), coverage: coverage.Fact.Of(p), groups: indexing.NewGroups[figures](p),
	}
	rule.On(p, rule.Opened, func(conn *history.Conn) { c.logged = c.logged || conn.Wire().InLog() })
	rule.On(p, rule.Ended, c.ended)
	return c
}

type checker struct {
	*rule.Pass
	catalog  *catalog.Catalog
	changes  *changes.Changes
	coverage *coverage.Coverage
	groups   indexing.Groups[figures]
	// logged is set once a log has shown a connection.
	logged bool
}

type figures struct {
	indexing.Senders
	documents int64
	lost      *catalog.Index
	removal   indexing.Removal
	key       indexing.Key
	// slow is set if the scans come from a log, which shows only the slow ones.
	slow bool
}

func (c *checker) ended(op *history.Op) {
	// Where a log gives the plan, that decides.
	planned := op.Conn().Logged() || op.Work() != nil && op.Work().Plan != ""
	// The catalog follows neither of these to its collection.
	unfollowed := op.Command().Name == "bulkWrite" && !op.Conn().Internal() || indexing.Relayed(op)
	collection := c.catalog.Used()
	if !unfollowed && (collection == nil || !c.mayScan(op, collection, planned)) {
		return
	}
	q, ok := indexing.Read(op)
	if !ok || q.Hinted || q.Refiltered || bsonx.Has(q.Filter, "_id") {
		return
	}
	if unfollowed {
		collection = c.catalog.In(op.Conn().Server(), q.Namespace)
		if q.Namespace.Reserved() || !c.mayScan(op, collection, planned) {
			return
		}
	}
	size := op.Work().Scanned()
	if !planned {
		present := func(ix *catalog.Index) bool { return !ix.Missing() && !ix.Spec().Hidden }
		if field, _ := bsonx.First(q.Sort); usable(q.Filter, collection, present) || leads(field, collection, present) {
			return
		}
		size = collection.LeastSize()
	}
	c.count(op, &q, collection, size)
}

// mayScan reports whether a scan would be large, and can be told. The collection may be nil.
func (c *checker) mayScan(op *history.Op, collection *catalog.Collection, planned bool) bool {
	if planned {
		return c.Reached(op.Work().Scanned(), scanDocuments)
	}
	return collection != nil && op.Ran() && collection.Complete() && c.Reached(collection.LeastSize(), scanDocuments)
}

// usable reports whether one of the chosen indexes might serve a filter. In doubt it says yes.
func usable(filter bsonx.Doc, c *catalog.Collection, chosen func(*catalog.Index) bool) bool {
	serves := func(clause bsonx.Value) bool { return usable(bsonx.Nested(clause), c, chosen) }
	for name, value := range bsonx.Fields(filter) {
		switch name {
		case "$and":
			if slices.ContainsFunc(bsonx.Values(bsonx.Nested(value)), serves) {
				return true
			}
		case "$or":
			if !slices.ContainsFunc(bsonx.Values(bsonx.Nested(value)), func(clause bsonx.Value) bool { return !serves(clause) }) {
				return true
			}
		case "$text", "$expr":
			return true
		default:
			if leads(name, c, chosen) {
				return true
			}
		}
	}
	return false
}

// leads reports whether a chosen index begins with a field, or with one inside it, which $elemMatch can reach.
func leads(field string, c *catalog.Collection, chosen func(*catalog.Index) bool) bool {
	return field == "_id" || field != "" && c.HasIndex(func(ix *catalog.Index) bool {
		first, _ := bsonx.First(ix.Spec().Key)
		rest, inside := strings.CutPrefix(first, field)
		return chosen(ix) && (inside && (rest == "" || rest[0] == '.') || strings.HasSuffix(first, "$**"))
	})
}

func (c *checker) count(op *history.Op, q *indexing.Query, collection *catalog.Collection, size int64) {
	key := q.Key()
	if key.By() == "" {
		return
	}
	f := c.groups.Add(rule.Where{}.In(q.Namespace).With(key.By()), op, func() rule.Note {
		took, _ := op.Latency()
		return rule.Note{Text: fmt.Sprintf("%s has to go through about %s%s", op.Command().Name, words.Counted(size, "document"),
			words.When(!op.Untimed(), ", and takes %s", words.Duration(took)))}
	})
	f.Add(op)
	f.documents, f.slow = max(f.documents, size), f.slow || op.Work().Scanned() > 0
	if f.key == nil {
		f.key, f.removal = key, indexing.RemovalBefore(c.changes, op, q.Namespace)
	}
	if collection == nil {
		return
	}
	for ix := range collection.Indexes() {
		if ix.Missing() && !ix.Absence().Unsure && usable(q.Filter, collection, func(other *catalog.Index) bool { return other == ix }) {
			f.lost = ix
		}
	}
}

func (c *checker) Report(s *rule.Sheet) {
	for g := range c.groups.All {
		f := g.Figures
		if !c.Reached(g.Count, scanOperations) && (!f.slow || !c.Reached(g.Count*4, scanOperations)) {
			continue
		}
		v := rule.Verdict{Severity: finding.Info, Cause: "no-index", Metrics: rule.Metrics{"documents": float64(f.documents)}}
		v.Summary = words.Sentences(fmt.Sprintf("%s %s from %s find no index to use, and scan up to %s each.",
			words.Counted(g.Count, "operation"), g.Detail, f.Clients(), words.Counted(f.documents, "document")), f.removal.Sentence())
		v.Advice = fmt.Sprintf("Create an index such as %s.", f.key)
		if f.removal.Hides() {
			v.Advice = fmt.Sprintf("Unhide that index with collMod, or create one such as %s.", f.key)
		}
		if f.lost != nil {
			v.Cause, v.Advice = "index-lost", fmt.Sprintf("Create the lost index again, or one such as %s.", f.key)
			v.Summary += fmt.Sprintf(" The lost index %s served them.", words.Index(f.lost.Spec()))
		}
		if patterns := f.key.Patterns(); len(patterns) > 0 {
			v.Advice += fmt.Sprintf(" It bounds the regular expression on %s only if that begins with ^ and heeds case.", words.Listed(patterns))
		}
		if f.lost != nil || c.Reached(f.documents, scanWarning) {
			v.Severity = finding.Warning
		}
		s.Add(g.Where, &g.Tally, v)
	}
}

func (c *checker) Gap() rule.Gap {
	var unknown []string
	known := false
	for ns := range c.catalog.Namespaces {
		complete := slices.ContainsFunc(slices.Collect(ns.Collections()), (*catalog.Collection).Complete)
		known = known || complete
		if !complete && c.Reached(ns.Operations(), scanOperations) {
			unknown = append(unknown, ns.Name().String())
		}
	}
	slices.Sort(unknown)
	if counts := c.coverage.Counts(); len(unknown) > 0 && counts.Readable > 0 {
		return rule.Gap{
			Total: !known && !c.logged && counts.Logged == 0, Reason: fmt.Sprintf("The indexes of %s are not known.", words.Listed(unknown)), Remedy: catalog.Remedy,
		}
	}
	return rule.Gap{}
}
