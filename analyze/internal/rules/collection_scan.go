package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/plain"
)

var (
	scanOperations = &Threshold{"operations", 20, "how often a query must scan; a log shows only slow ones, so there a quarter of this"}
	scanDocuments  = &Threshold{"documents", 1000, "the size below which a collection is too small to matter"}
	scanWarning    = &Threshold{"warning_documents", 10000, "the size below which the finding is only info, unless the index was lost"}
)

var collectionScan = &Rule{
	Name: "collection-scan", Unit: "operations",
	Title: "A frequent query has no index to use",
	Doc: "Queries, updates or deletes filter on fields with which no index begins, on a collection whose indexes and size are " +
		"known. The finding names the index that was lost, or one to create. In a server log it is a slow query's COLLSCAN plan.",
	Silent: "Small collections, collections whose indexes are not known, reads of a whole collection, and queries that a hint, " +
		"a sort or a wildcard index may serve.",
	Fix:        "Create an index that begins with the query's equality fields.",
	Thresholds: []*Threshold{scanOperations, scanDocuments, scanWarning},
	needs:      needs{logs: true, logsShow: "slow operations"},
	causes:     []cause{{"index-lost", sameNamespace}},
	start:      func(e *env) checker { return &scanChecker{env: e, groups: newGroups[scanFigures](e)} },
}

// maxScanFields bounds the fields by which a query is known.
const maxScanFields = 8

type scanChecker struct {
	quiet
	*env
	groups groups[scanFigures]
	fields []string
}

type scanFigures struct {
	documents int64
	lost      *state.Index
	key       string
	// slow is set if a log showed the scans, which is only the slow ones.
	slow bool
}

func (c *scanChecker) Exchange(op *state.Op) {
	if op.Collection == nil || !op.OK {
		return
	}
	size, logged := op.Scanned, op.Scanned > 0 || op.Conn.Logged()
	if !logged {
		size = op.Collection.LeastSize()
	}
	if !c.reached(size, scanDocuments) || !logged && !op.Collection.Complete {
		return
	}
	filter, sort, ok := queryOf(op)
	if !ok {
		return
	}
	present := func(ix *state.Index) bool { return ix.Missing == nil && !ix.Hidden }
	if field, _ := bsonx.First(sort); !logged && (usable(filter, op.Collection, present) || leads(field, op.Collection, present)) {
		return
	}
	if c.fields = appendFields(c.fields[:0], filter); len(c.fields) > 0 {
		c.count(op, filter, size)
	}
}

// queryOf returns the filter and sort of an operation whose plan they alone decide.
func queryOf(op *state.Op) (filter, sort bsonx.Doc, ok bool) {
	body := op.Request.Body
	switch op.Kind {
	case state.Find:
		filter = bsonx.Nested(bsonx.Get(body, "filter"))
	case state.Count, state.Distinct, state.FindAndModify:
		filter = bsonx.Nested(bsonx.Get(body, "query"))
	case state.Aggregate:
		filter = bsonx.Nested(bsonx.Path(body, "pipeline.0.$match"))
		if bsonx.Path(body, "pipeline.1.$match").Type != bsonx.TypeMissing {
			return nil, nil, false
		}
		sort = bsonx.Nested(bsonx.Path(body, "pipeline.1.$sort"))
	case state.Update, state.Delete:
		if len(op.Statements) > 0 {
			filter = op.Statements[0].Filter
		}
	}
	if filter == nil || bsonx.Get(filter, "_id").Type != bsonx.TypeMissing {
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
func usable(filter bsonx.Doc, c *state.Collection, chosen func(*state.Index) bool) bool {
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
func leads(field string, c *state.Collection, chosen func(*state.Index) bool) bool {
	return field == "_id" || field != "" && slices.ContainsFunc(c.Indexes, func(ix *state.Index) bool {
		first, _ := bsonx.First(ix.Key)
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
		case strings.HasPrefix(name, "$") || slices.Contains(fields, name) || len(fields) == maxScanFields:
		case strings.HasPrefix(operator, "$") && operator != "$eq" && operator != "$in":
			fields = append(fields, name)
		default:
			fields = slices.Insert(fields, 0, name)
		}
	}
	return fields
}

func (c *scanChecker) count(op *state.Op, filter bsonx.Doc, size int64) {
	// Each field is spelled as in the suggested key, by which redaction knows it.
	for i, field := range c.fields {
		c.fields[i] = strings.ToValidUTF8(state.Clip(field), "\uFFFD")
	}
	detail := "by " + strings.Join(slices.Sorted(slices.Values(c.fields)), ", ")
	f := c.groups.add(where{}.in(op.NS).with(detail), op.Asked(), op.NS, func() note {
		took, _ := op.Latency()
		return note{text: fmt.Sprintf("%s has to go through about %s, and takes %s", op.Request.Command, counted(size, "document"), plain.Duration(took))}
	})
	f.documents, f.slow = max(f.documents, size), f.slow || op.Scanned > 0
	if f.key == "" {
		key := bsonx.NewBuilder(0)
		for _, field := range c.fields {
			key.Add(field, bsonx.Int32(1))
		}
		f.key = (&state.IndexSpec{Key: key.Doc()}).KeyText()
	}
	for _, ix := range op.Collection.Indexes {
		if ix.Missing != nil && !ix.Missing.Unsure && usable(filter, op.Collection, func(other *state.Index) bool { return other == ix }) {
			f.lost = ix
		}
	}
}

func (c *scanChecker) report(s *sheet) {
	for g := range c.groups.all {
		f := g.figures
		if !c.reached(g.count, scanOperations) && (!f.slow || !c.reached(g.count*4, scanOperations)) {
			continue
		}
		v := verdict{severity: finding.Info, cause: "no-index", metrics: metrics{"documents": float64(f.documents)}}
		v.summary = fmt.Sprintf("%s %s find no index to use, and scan up to %s each.", counted(g.count, "operation"), g.detail, counted(f.documents, "document"))
		v.advice = fmt.Sprintf("Create an index such as %s.", f.key)
		if f.lost != nil {
			v.cause, v.advice = "index-lost", fmt.Sprintf("Create the lost index again, or one such as %s.", f.key)
			v.summary += fmt.Sprintf(" The lost index %s served them.", describeIndex(&f.lost.IndexSpec))
		}
		if f.lost != nil || c.reached(f.documents, scanWarning) {
			v.severity = finding.Warning
		}
		s.add(g.where, &g.tally, v)
	}
}

func (c *scanChecker) gap() Gap {
	var unknown []string
	known := false
	for _, ns := range c.Namespaces.All() {
		complete := slices.ContainsFunc(ns.Collections, func(c *state.Collection) bool { return c.Complete })
		known = known || complete
		if !complete && len(ns.Collections) > 0 && c.reached(ns.Operations, scanOperations) {
			unknown = append(unknown, ns.Name)
		}
	}
	if slices.Sort(unknown); len(unknown) > 0 && c.Coverage.Readable > 0 {
		return Gap{!known && c.Coverage.Logged == 0, fmt.Sprintf("The indexes of %s are not known.", listed(unknown)), remedyIndexes}
	}
	return Gap{}
}
