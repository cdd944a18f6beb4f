// Package collectionscan is the rule collection-scan: a frequent query has no index to use.
package collectionscan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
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
	Requires:   rule.Facts{catalog.Fact, coverage.Fact},
	Start:      start,
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{Pass: p, catalog: catalog.Fact.Of(p), coverage: coverage.Fact.Of(p), groups: rule.NewGroups[figures](p)}
	rule.On(p, rule.Ended, c.ended)
	return c
}

// maxFields bounds the fields by which a query is known.
const maxFields = 8

type checker struct {
	*rule.Pass
	catalog  *catalog.Catalog
	coverage *coverage.Coverage
	groups   rule.Groups[figures]
	fields   []string
}

type figures struct {
	documents int64
	lost      *catalog.Index
	key       string
	// slow is set if the scans come from a log, which shows only the slow ones.
	slow bool
}

func (c *checker) ended(op *history.Op) {
	collection := c.catalog.Used()
	if collection == nil || !op.Ran() {
		return
	}
	size, logged := op.Work().Scanned(), op.Work().Scanned() > 0 || op.Conn().Logged()
	if !logged {
		size = collection.LeastSize()
	}
	if !c.Reached(size, scanDocuments) || !logged && !collection.Complete() {
		return
	}
	filter, sort, ok := queryOf(op)
	if !ok {
		return
	}
	present := func(ix *catalog.Index) bool { return !ix.Missing() && !ix.Spec().Hidden }
	if field, _ := bsonx.First(sort); !logged && (usable(filter, collection, present) || leads(field, collection, present)) {
		return
	}
	c.fields = appendFields(c.fields[:0], filter)
	if len(c.fields) > 0 {
		c.count(op, collection, filter, size)
	}
}

// queryOf returns the filter and sort of an operation whose plan they alone decide.
func queryOf(op *history.Op) (filter, sort bsonx.Doc, ok bool) {
	body := op.Request().Body
	filter = mongo.FilterOf(op.Command().Name, body)
	switch op.Command().Name {
	case "aggregate":
		if bsonx.Path(body, "pipeline.1.$match").Type != bsonx.TypeMissing {
			return nil, nil, false
		}
		sort = bsonx.Nested(bsonx.Path(body, "pipeline.1.$sort"))
	case "update", "delete":
		if op.NumStatements() > 0 {
			filter = op.Statement(0).Filter
		}
	}
	if filter == nil || bsonx.Has(filter, "_id") {
		return nil, nil, false
	}
	for name, value := range bsonx.Fields(body) {
		switch name {
		case "hint", "tailable":
			return nil, nil, false
		case "sort":
			sort = bsonx.Nested(value)
		}
	}
	return filter, sort, true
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

// appendFields lists the fields that a filter tests, those tested for equality first.
func appendFields(fields []string, filter bsonx.Doc) []string {
	for name, value := range bsonx.Fields(filter) {
		switch operator, _ := bsonx.First(bsonx.Nested(value)); {
		case name == "$and" || name == "$or":
			for _, clause := range bsonx.Fields(bsonx.Nested(value)) {
				fields = appendFields(fields, bsonx.Nested(clause))
			}
		case strings.HasPrefix(name, "$") || slices.Contains(fields, name) || len(fields) == maxFields:
		case strings.HasPrefix(operator, "$") && operator != "$eq" && operator != "$in":
			fields = append(fields, name)
		default:
			fields = slices.Insert(fields, 0, name)
		}
	}
	return fields
}

func (c *checker) count(op *history.Op, collection *catalog.Collection, filter bsonx.Doc, size int64) {
	// Redaction recognises a field by its spelling in the suggested key, so the detail must spell it alike.
	for i, field := range c.fields {
		c.fields[i] = strings.ToValidUTF8(bounded.Clip(field), "\uFFFD")
	}
	detail := "by " + strings.Join(slices.Sorted(slices.Values(c.fields)), ", ")
	f := c.groups.Add(rule.Where{}.In(op.Namespace()).With(detail), op.Asked(), func() rule.Note {
		took, _ := op.Latency()
		return rule.Note{Text: fmt.Sprintf("%s has to go through about %s, and takes %s", op.Command().Name, words.Counted(size, "document"), words.Duration(took))}
	})
	f.documents, f.slow = max(f.documents, size), f.slow || op.Work().Scanned() > 0
	if f.key == "" {
		key := bsonx.NewBuilder(0)
		for _, field := range c.fields {
			key.Add(field, bsonx.Int32(1))
		}
		f.key = words.Key(key.Doc())
	}
	for ix := range collection.Indexes() {
		if ix.Missing() && !ix.Absence().Unsure && usable(filter, collection, func(other *catalog.Index) bool { return other == ix }) {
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
		v.Summary = fmt.Sprintf("%s %s find no index to use, and scan up to %s each.",
			words.Counted(g.Count, "operation"), g.Detail, words.Counted(f.documents, "document"))
		v.Advice = fmt.Sprintf("Create an index such as %s.", f.key)
		if f.lost != nil {
			v.Cause, v.Advice = "index-lost", fmt.Sprintf("Create the lost index again, or one such as %s.", f.key)
			v.Summary += fmt.Sprintf(" The lost index %s served them.", words.Index(f.lost.Spec()))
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
			Total: !known && counts.Logged == 0, Reason: fmt.Sprintf("The indexes of %s are not known.", words.Listed(unknown)), Remedy: catalog.Remedy,
		}
	}
	return rule.Gap{}
}
