package match

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// promise is what a request fixes about its results.
type promise struct {
	leniency
	// ordered is set when the order is fixed, except between documents with equal keys.
	ordered bool
	keys    []string
	// metaShown has the kind of metadata that the request puts into a field, by the field's name.
	metaShown map[string]string
	// total is set when no two documents can tie.
	total bool
	// keysHidden is set when the results may not show what they were sorted by.
	keysHidden bool
	// limited is set when the results are a part of all that matched.
	limited bool
	// cutAmongTies is set when a limit or a skip may fall between documents of no fixed
	// order, and recounted when a later stage makes even the number of results depend on that.
	cutAmongTies, recounted bool
	// arbitrary is set when even the results' content depends on an order that is not fixed.
	arbitrary bool
	// identity names the fields by which a document is recognised when its content differs.
	identity []string
	// unique is set when those fields cannot repeat.
	unique bool
	openValues
}

var byID = []string{"_id"}

// oneForOne are the stages whose number of results follows from the number of documents that they get.
var oneForOne = strings.Fields("$limit $skip $project $addFields $set $unset $lookup")

func promiseOf(command string, request bsonx.Doc, views ...bsonx.Doc) *promise {
	p := &promise{identity: byID, unique: true}
	if command == "aggregate" || len(views) > 0 {
		p.unique, p.rounding, p.sets, p.made = false, true, map[string]bool{}, map[string]bool{}
	}
	for _, stages := range views {
		p.untold = true
		p.pipeline(stages)
		p.regroup()
		p.recounted = p.cutAmongTies
		p.sort(nil)
	}
	get := func(name string) bsonx.Value { return bsonx.Get(request, name) }
	p.showMeta(get("projection"))
	p.showMeta(get("fields"))
	for _, stage := range bsonx.Fields(bsonx.Nested(get("pipeline"))) {
		if name, spec := bsonx.First(bsonx.Nested(stage)); name == "$project" || name == "$addFields" || name == "$set" {
			p.showMeta(spec)
		}
	}
	switch command {
	case "find":
		p.sort(bsonx.Nested(get("sort")))
		p.ordered = p.ordered || bsonx.Truthy(get("tailable"))
		p.keysHidden = bsonx.Len(bsonx.Nested(get("projection"))) > 0
		p.limited = bsonx.Truthy(get("limit")) || bsonx.Truthy(get("skip")) || bsonx.Truthy(get("singleBatch"))
		p.limited = p.limited && !findsOne(mongo.FilterOf(command, request))
		p.cutAmongTies = p.limited && !p.total
		p.computes(get("projection"))
	case "findAndModify":
		p.sort(bsonx.Nested(get("sort")))
		p.keysHidden = bsonx.Len(bsonx.Nested(get("fields"))) > 0
		p.limited = !findsOne(mongo.FilterOf(command, request))
		p.cutAmongTies = p.limited && !p.total
		p.computes(get("fields"))
		// The update may have changed the very keys that tied.
		p.ordered = p.ordered && (p.total || !bsonx.Truthy(get("new")))
	case "aggregate":
		p.request = request
		p.pipeline(bsonx.Nested(get("pipeline")))
	case "listCollections", "listIndexes":
		p.identity, p.anyNumberType = []string{"name"}, true
	case "bulkWrite":
		p.identity, p.anyNumberType = []string{"idx"}, true
	}
	p.keysHidden = p.keysHidden || get("collation").Type != bsonx.TypeMissing
	return p
}

// findsOne reports whether a filter names one _id.
func findsOne(filter bsonx.Doc) bool { return mongo.IDIn(filter).Type != bsonx.TypeMissing }

// metaKey starts a sort key that is a kind of metadata. It is a path that no result shows.
const metaKey = "$meta."

func metaKind(v bsonx.Value) string { return bsonx.Text(bsonx.Get(bsonx.Nested(v), "$meta")) }

func (p *promise) showMeta(projection bsonx.Value) {
	for name, v := range bsonx.Fields(bsonx.Nested(projection)) {
		if kind := metaKind(v); kind != "" {
			if p.metaShown == nil {
				p.metaShown = map[string]string{}
			}
			p.metaShown[name] = kind
		}
	}
}

func (p *promise) sort(spec bsonx.Doc) {
	p.keys, p.total, p.keysHidden = nil, false, false
	for name, v := range bsonx.Fields(spec) {
		// The name of such a key says nothing about a stored field of that name.
		if kind := metaKind(v); kind != "" && p.metaShown[name] != kind {
			name = metaKey + kind
		}
		if name != "$natural" {
			p.keys = append(p.keys, name)
			p.total = p.total || name == "_id"
		}
	}
	p.ordered = len(p.keys) > 0
}

func (p *promise) sortedBy(key string) {
	p.sort(nil)
	p.ordered, p.keys, p.total = true, []string{key}, key == "_id"
}

func (p *promise) pipeline(stages bsonx.Doc) {
	// repeats is set while documents may share an _id.
	single, repeats := false, false
	for _, stage := range bsonx.Fields(stages) {
		name, argument := bsonx.First(bsonx.Nested(stage))
		spec := bsonx.Nested(argument)
		p.traceOrder(name, argument, single, repeats)
		p.traceNumbers(name, argument)
		p.recounted = p.recounted || p.cutAmongTies && !slices.Contains(oneForOne, name)
		switch name {
		case "$changeStream":
			p.ordered, p.total, p.unique, p.identity = true, true, true, []string{"operationType", "documentKey"}
		case "$match":
			single = single || findsOne(spec)
		case "$sort":
			p.regroup()
			p.sort(spec)
			p.total = p.total && !repeats
		case "$limit", "$skip":
			p.limited = p.limited || !single
			p.cutAmongTies = p.cutAmongTies || !single && !p.total
		case "$sortByCount":
			p.regroup()
			p.sortedBy("count")
		case "$group":
			p.accumulators(spec, single || p.total)
			p.regroup()
			p.sort(nil)
			repeats = false
		case "$bucket", "$bucketAuto":
			p.accumulators(bsonx.Nested(bsonx.Get(spec, "output")), single || p.total)
			p.regroup()
			p.sortedBy("_id")
		case "$facet":
			for field, branch := range bsonx.Fields(spec) {
				p.branch(field, *p, bsonx.Nested(branch))
			}
			p.regroup()
			p.sort(nil)
		case "$lookup", "$graphLookup":
			p.branch(bsonx.Text(bsonx.Get(spec, "as")), promise{leniency: p.leniency}, bsonx.Nested(bsonx.Get(spec, "pipeline")))
		case "$unwind":
			p.total, single, repeats = false, false, true
		case "$project", "$addFields", "$set", "$unset", "$replaceRoot", "$replaceWith", "$redact":
			p.keysHidden = true
			p.computed(spec)
		case "$setWindowFields":
			p.accumulators(bsonx.Nested(bsonx.Get(spec, "output")), bsonx.Path(spec, "sortBy._id").Type != bsonx.TypeMissing && !repeats)
			p.regroup()
			p.sort(nil)
		case "$unionWith":
			p.branch("", promise{leniency: p.leniency}, bsonx.Nested(bsonx.Get(spec, "pipeline")))
			p.regroup()
			p.sort(nil)
			single, repeats = false, true
		case "$out", "$merge":
		default:
			p.regroup()
			p.sort(nil)
			single = false
		}
		p.stage++
	}
}

// regroup notes a stage after which it cannot be seen where an earlier limit cut.
func (p *promise) regroup() {
	p.arbitrary = p.arbitrary || p.limited && !p.ordered
	p.limited = false
}

// branch notes a pipeline whose results become an array, or with no field join the others.
func (p *promise) branch(field string, inner promise, stages bsonx.Doc) {
	// A question about ties repeats the stages before it, which cannot be done for a branch.
	inner.openValues = openValues{open: maps.Clone(p.open), untold: true}
	inner.pipeline(stages)
	for name := range inner.open {
		p.markOpen(name, cmp.Or(p.open[name], untold))
	}
	if inner.spread != 0 && field == "" {
		p.spread |= untold
	} else if inner.spread != 0 {
		p.markOpen(field, untold)
	}
	p.arbitrary = p.arbitrary || inner.arbitrary || inner.limited && !inner.total
	p.recounted = p.recounted || inner.cutAmongTies
	p.anyNumberType = p.anyNumberType || inner.anyNumberType
	if !inner.total {
		p.markSet(field)
	}
}

// accumulators finds the arrays of no fixed order. fixed says whether their input has one.
func (p *promise) accumulators(spec bsonx.Doc, fixed bool) {
	for field, accumulator := range bsonx.Fields(spec) {
		switch name, _ := bsonx.First(bsonx.Nested(accumulator)); name {
		case "$addToSet":
			p.markSet(field)
		case "$push":
			if !fixed {
				p.markSet(field)
			}
		}
	}
}

// computed finds the fields that a stage makes from sets, and reports whether there are any.
func (p *promise) computed(spec bsonx.Doc) (fromSet bool) {
	for name, value := range bsonx.Fields(spec) {
		if name == "$sortArray" {
			continue
		}
		found := name == "$setUnion" || name == "$setIntersection" || name == "$setDifference" || p.computed(bsonx.Nested(value))
		if reference, ok := strings.CutPrefix(bsonx.Text(value), "$"); ok {
			for part := range strings.SplitSeq(reference, ".") {
				found = found || p.sets[part]
			}
		}
		if found {
			p.markSet(name)
			fromSet = true
		}
	}
	return fromSet
}

func (p *promise) markSet(path string) { p.sets[lastName(path)] = true }

func lastName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

// tie says whether the request lets two documents come in either order.
type tie uint8

const (
	notTied tie = iota
	tied
	perhapsTied
)

func (p *promise) tie(a, b bsonx.Doc) tie {
	if !p.ordered {
		return tied
	}
	if p.total || len(p.keys) == 0 {
		return notTied
	}
	result := tied
	for _, key := range p.keys {
		x, y := bsonx.Path(a, key), bsonx.Path(b, key)
		switch {
		case x.Type == bsonx.TypeArray || y.Type == bsonx.TypeArray:
			result = perhapsTied
		case bsonx.IsNullish(x) && bsonx.IsNullish(y):
			if x.Type == bsonx.TypeMissing && (p.keysHidden || strings.Contains(key, ".")) {
				result = perhapsTied
			}
		case bsonx.Equal(x, y, nil):
		case p.keysHidden && x.Type == bsonx.TypeString && strings.EqualFold(bsonx.Text(x), bsonx.Text(y)):
			result = perhapsTied
		default:
			return notTied
		}
	}
	return result
}
