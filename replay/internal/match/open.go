package match

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// A pipeline can compute a value from an order that nothing fixes: the first
// of a set, or a document's number among those that tie. Whether the data
// gave it such a choice is a question for the target, which is asked only once the value differs.

// Oracle runs an aggregate, which lacks its database, and reports whether it is sure to give no document.
type Oracle func(aggregate bsonx.Doc) (empty bool)

// causes has a bit for each question whose answer may be a reason for a value to differ.
type causes uint64

// untold is the cause about which nothing can be asked.
const untold causes = 1 << maxQuestions

const maxQuestions = 63

// question asks whether the input of a stage has ties, or an array with more than one element.
type question struct {
	stage int
	// Documents tie if they have the same group and the same values at the paths keys.
	group bsonx.Value
	keys  []string
	// array is set instead for the second kind.
	array bsonx.Value

	asked, denied bool
}

// openValues is the part of a promise that says which values a pipeline leaves open.
type openValues struct {
	request bsonx.Doc
	// open holds the fields by their last names, and pushed the arrays whose order only ties leave open.
	open, pushed map[string]causes
	// spread is the causes of open values that decide which documents come.
	spread    causes
	questions []question
	// stage is the position of the one being read.
	stage int
	// untold is set where no question can be put.
	untold bool
}

// StoresOpenValues reports whether two servers may rightly write different documents for an aggregate.
func StoresOpenValues(request bsonx.Doc, oracle Oracle) bool {
	p := promiseOf("aggregate", request)
	all := p.spread
	for _, each := range p.open {
		all |= each
	}
	return p.arbitrary || p.holds(all, oracle)
}

func (v *openValues) markOpen(path string, why causes) {
	if why == 0 {
		return
	}
	if v.open == nil {
		v.open = map[string]causes{}
	}
	v.open[lastName(path)] |= why
}

func (v *openValues) cause(q question) causes {
	if v.untold || len(v.questions) == maxQuestions {
		return untold
	}
	q.stage = v.stage
	v.questions = append(v.questions, q)
	return 1 << (len(v.questions) - 1)
}

// along returns the causes of the open fields on a dotted path.
func (v *openValues) along(path string) (why causes) {
	for part := range strings.SplitSeq(path, ".") {
		why |= v.open[part]
	}
	return why
}

// traceOrder finds the open values that a stage makes, and what it makes of earlier ones.
// single is set if it gets one document, and repeats if several may share an _id.
func (p *promise) traceOrder(name string, argument bsonx.Value, single, repeats bool) {
	spec := bsonx.Nested(argument)
	get := func(field string) bsonx.Value { return bsonx.Get(spec, field) }
	in := input{group: get("_id"), keys: p.keys, fixed: single || p.total, single: single, repeats: repeats}
	switch name {
	case "$changeStream":
		p.untold = true
	case "$project", "$addFields", "$set":
		p.assignments(spec)
	case "$unset", "$out":
	case "$group":
		p.spread |= p.derived(in.group)
		p.accumulated(spec, in)
	case "$bucket", "$bucketAuto":
		p.spread |= p.derived(get("groupBy"))
		p.accumulated(bsonx.Nested(get("output")), in)
	case "$setWindowFields":
		p.spread |= p.derived(get("partitionBy")) | p.derived(get("sortBy"))
		in.group = get("partitionBy")
		p.accumulated(bsonx.Nested(get("output")), in.sortedBy(get("sortBy")))
	case "$unwind":
		p.spread |= p.derived(argument)
		if index := bsonx.Text(get("includeArrayIndex")); index != "" {
			p.markOpen(index, p.unordered(get("path")))
		}
	case "$facet":
	case "$lookup":
		p.spread |= p.derived(get("let")) | p.along(bsonx.Text(get("localField")))
	default:
		p.spread |= p.derived(argument)
	}
}

// input describes the documents that an accumulator gets.
type input struct {
	group bsonx.Value
	keys  []string
	// fixed is set if they can come in one order only.
	fixed, single, repeats bool
}

func (in input) sortedBy(spec bsonx.Value) input {
	var sorted promise
	sorted.sort(bsonx.Nested(spec))
	in.keys, in.fixed = sorted.keys, in.single || sorted.total && !in.repeats
	return in
}

func (p *promise) ties(in input) causes {
	if in.fixed {
		return 0
	}
	return p.cause(question{group: in.group, keys: in.keys})
}

func (p *promise) accumulated(outputs bsonx.Doc, in input) {
	for field, output := range bsonx.Fields(outputs) {
		why := p.derived(output)
		byPosition := bsonx.Path(bsonx.Nested(output), "window.documents").Type != bsonx.TypeMissing && !wholePartition(output)
		for operator, operand := range bsonx.Fields(bsonx.Nested(output)) {
			switch operator {
			case "$first", "$last":
				// Documents that tie have the same sort keys.
				if !isKey(in.keys, operand) || byPosition {
					why |= p.ties(in)
				}
			case "$firstN", "$lastN", "$mergeObjects", "$documentNumber", "$shift", "$locf", "$expMovingAvg":
				why |= p.ties(in)
			case "$top", "$bottom", "$topN", "$bottomN":
				why |= p.ties(in.sortedBy(bsonx.Get(bsonx.Nested(operand), "sortBy")))
			case "$push":
				if p.pushed == nil {
					p.pushed = map[string]causes{}
				}
				p.pushed[lastName(field)] = p.ties(in)
			}
		}
		if byPosition {
			why |= p.ties(in)
		}
		p.markOpen(field, why)
	}
}

func wholePartition(output bsonx.Value) bool {
	bound := func(i string) string { return bsonx.Text(bsonx.Path(bsonx.Nested(output), "window.documents."+i)) }
	return bound("0") == "unbounded" && bound("1") == "unbounded"
}

func isKey(keys []string, operand bsonx.Value) bool {
	path, isPath := strings.CutPrefix(bsonx.Text(operand), "$")
	return isPath && slices.Contains(keys, path)
}

func (p *promise) assignments(spec bsonx.Doc) {
	for field, value := range bsonx.Fields(spec) {
		if first, _ := bsonx.First(bsonx.Nested(value)); value.Type == bsonx.TypeDocument && !strings.HasPrefix(first, "$") {
			p.assignments(value.Data)
		} else {
			p.markOpen(field, p.derived(value))
		}
	}
}

// derived returns the causes for which an expression, a filter or a sort may come out differently.
func (p *promise) derived(value bsonx.Value) (why causes) {
	if path, isPath := strings.CutPrefix(bsonx.Text(value), "$"); isPath {
		return p.along(path)
	}
	for name, operand := range bsonx.Fields(bsonx.Nested(value)) {
		why |= p.along(name) | p.derived(operand)
		array := operand
		if operand.Type == bsonx.TypeArray {
			_, array = bsonx.First(operand.Data)
		} else if given := bsonx.Get(bsonx.Nested(operand), "input"); given.Type != bsonx.TypeMissing {
			array = given
		}
		switch name {
		case "$first", "$last", "$firstN", "$lastN", "$arrayElemAt", "$slice", "$indexOfArray":
			why |= p.unordered(array)
		case "$zip":
			why |= p.unordered(bsonx.Get(bsonx.Nested(operand), "inputs"))
		case "$reduce":
			switch step, _ := bsonx.First(bsonx.Nested(bsonx.Get(bsonx.Nested(operand), "in"))); step {
			case "$add", "$sum", "$multiply", "$max", "$min", "$and", "$or", "$setUnion", "$setIntersection", "$concatArrays":
			default:
				why |= p.unordered(array)
			}
		}
	}
	return why
}

// unordered returns the cause for which the order of an array is open, if it is.
func (p *promise) unordered(array bsonx.Value) causes {
	if !p.computed(new(bsonx.Builder).Add("$", array).Doc()) {
		return 0
	}
	if why, ok := p.pushed[strings.TrimPrefix(bsonx.Text(array), "$")]; ok && why != 0 {
		return why
	}
	return p.cause(question{array: array})
}

// holds reports whether any of some causes may have been at work. The oracle may be nil.
func (v *openValues) holds(why causes, oracle Oracle) bool {
	for i := range v.questions {
		if q := &v.questions[i]; why&(1<<i) != 0 {
			if !q.asked && oracle != nil {
				q.asked, q.denied = true, oracle(v.aggregate(q))
			}
			if !q.denied {
				return true
			}
		}
	}
	return why&untold != 0
}

// aggregate writes a question as a command that gives a document for yes.
func (v *openValues) aggregate(q *question) bsonx.Doc {
	orElse := func(value, instead bsonx.Value) bsonx.Value {
		return bsonx.Object("$ifNull", bsonx.Array(value, instead))
	}
	one := bsonx.Int32(1)
	stages := bsonx.Values(bsonx.Nested(bsonx.Get(v.request, "pipeline")))[:q.stage]
	if q.array.Type != bsonx.TypeMissing {
		size := bsonx.Object("$size", orElse(q.array, bsonx.Array()))
		stages = append(stages, bsonx.Object("$match", bsonx.Object("$expr", bsonx.Object("$gt", bsonx.Array(size, one)))))
	} else {
		var id bsonx.Builder
		if q.group.Type != bsonx.TypeMissing {
			id.Add("group", orElse(q.group, bsonx.Null))
		}
		for i, key := range q.keys {
			value := bsonx.String("$" + key)
			if kind, isMeta := strings.CutPrefix(key, metaKey); isMeta {
				value = bsonx.Object("$meta", bsonx.String(kind))
			}
			id.Add("key"+strconv.Itoa(i), orElse(value, bsonx.Null))
		}
		group := new(bsonx.Builder).Add("_id", id.Document()).Add("n", bsonx.Object("$sum", one))
		stages = append(stages, bsonx.Object("$group", group.Document()), bsonx.Object("$match", bsonx.Object("n", bsonx.Object("$gt", one))))
	}
	var command bsonx.Builder
	for _, name := range []string{"aggregate", "collation", "let", "allowDiskUse", "maxTimeMS"} {
		command.Add(name, bsonx.Get(v.request, name))
	}
	return command.Add("pipeline", bsonx.Array(append(stages, bsonx.Object("$limit", one))...)).Add("cursor", bsonx.Document(bsonx.Empty)).Doc()
}

// fixedPart returns a value without the open fields in it.
func (v *openValues) fixedPart(value bsonx.Value) bsonx.Value {
	if nested := bsonx.Nested(value); nested != nil {
		value.Data = bsonx.Rewrite(nested, func(name string, field bsonx.Value) bsonx.Value {
			if v.open[name] != 0 {
				return bsonx.Value{}
			}
			return v.fixedPart(field)
		})
	}
	return value
}
