package aggregate

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// bucketOutputs compiles the output option, which by default is a count.
func (c compiler) bucketOutputs(args arguments, notDocument mongo.Code) (outputs []output) {
	spec := args.typed("output", bsonx.TypeDocument, notDocument)
	if !given(spec) {
		spec = bsonx.Object("count", countAll)
	}
	for name, v := range bsonx.Fields(spec.Data) {
		outputs = append(outputs, c.output(name, v))
	}
	return outputs
}

func (c compiler) compare(a, b bsonx.Value) int { return bsonx.Compare(a, b, c.env.Collator) }

// constant evaluates a spec that may not depend on the document.
func (a arguments) constant(spec bsonx.Value, code mongo.Code, what string) bsonx.Value {
	compiled := a.compile(spec)
	if compiled == nil {
		return missing
	}
	v, known := compiled.Constant()
	if !known {
		a.fail(code, "requires %s to be constant", what)
	}
	return v
}

func (c compiler) boundaries(args arguments) (bounds []bsonx.Value) {
	list := args.typed("boundaries", bsonx.TypeArray, 40200)
	for _, spec := range bsonx.Fields(list.Data) {
		bounds = append(bounds, args.constant(spec, 40191, "its boundaries"))
	}
	if given(list) && len(bounds) < 2 {
		args.fail(40192, "requires at least 2 boundaries")
	}
	for i := 1; i < len(bounds); i++ {
		if bsonx.Rank(bounds[i-1].Type) != bsonx.Rank(bounds[i].Type) {
			args.fail(40193, "requires all its boundaries to have the same type")
		} else if c.compare(bounds[i-1], bounds[i]) >= 0 {
			args.fail(40194, "requires its boundaries to be in ascending order")
		}
	}
	return bounds
}

func (c compiler) bucket(spec bsonx.Value) stage {
	args := c.arguments("$bucket", spec, 40201, 40197, "groupBy", "boundaries", "default", "output")
	if v := args.get("groupBy"); given(v) && !isComputed(v) {
		args.fail(40202, "requires 'groupBy' to be a $-prefixed path or an expression")
	}
	bounds, other := c.boundaries(args), args.get("default")
	if given(other) {
		other = args.constant(other, 40195, "its default")
	}
	args.require(40198, "groupBy", "boundaries")
	// bucketOf returns the lower bound of the bucket that holds v, or missing.
	bucketOf := func(v bsonx.Value) bsonx.Value {
		i, exact := slices.BinarySearchFunc(bounds, v, c.compare)
		if !exact {
			i--
		}
		if i < 0 || i == len(bounds)-1 {
			return missing
		}
		return bounds[i]
	}
	if given(other) && given(bucketOf(other)) {
		args.fail(40199, "requires its default to be outside its boundaries")
	}
	groupBy := args.expression("groupBy")
	g := grouping{collator: c.env.Collator, outputs: c.bucketOutputs(args, 40196), key: func(doc bsonx.Doc) (bsonx.Value, error) {
		v, err := groupBy.Eval(doc)
		if id := bucketOf(v); err != nil || given(id) {
			return id, err
		}
		if !given(other) {
			return missing, errs.New(noBranch, "$bucket found a value outside its boundaries, and no default was specified.")
		}
		return other, nil
	}}
	return c.blocking(func(in Stream, memory *account) ([]bsonx.Doc, error) {
		docs, err := g.run(in, memory)
		slices.SortFunc(docs, func(a, b bsonx.Doc) int { return c.compare(bsonx.Get(a, "_id"), bsonx.Get(b, "_id")) })
		return docs, err
	})
}

// autoBuckets is a $bucketAuto.
type autoBuckets struct {
	compiler
	groupBy *expr.Expr
	buckets int
	outputs []output
	// series is nil without a granularity.
	series series
}

// keyed is a packed document with the value by which it is grouped.
type keyed struct {
	key bsonx.Value
	doc bsonx.Doc
	// arrival is its position in the input.
	arrival int
}

func (c compiler) bucketAuto(spec bsonx.Value) stage {
	args := c.arguments("$bucketAuto", spec, 40240, 40245, "groupBy", "buckets", "output", "granularity")
	if v := args.get("groupBy"); given(v) && !isComputed(v) {
		args.fail(40239, "requires 'groupBy' to be a $-prefixed path or an expression")
	}
	b := autoBuckets{compiler: c, groupBy: args.expression("groupBy")}
	buckets, whole := bsonx.ExactInt(args.get("buckets"))
	if v := args.get("buckets"); given(v) && !bsonx.IsNumber(v) {
		args.fail(40241, "requires 'buckets' to be a number")
	} else if given(v) && (!whole || buckets != int64(int32(buckets))) {
		args.fail(40242, "requires 'buckets' to be a 32-bit integer")
	}
	b.buckets, b.outputs = int(buckets), c.bucketOutputs(args, 40244)
	if len(b.outputs) == 0 {
		b.outputs = []output{c.output("count", countAll)}
	}
	if name := args.typed("granularity", bsonx.TypeString, 40261); given(name) {
		if b.series = granularities[bsonx.Text(name)]; b.series == nil {
			args.fail(40257, "has an unknown granularity '%s'", bsonx.Text(name))
		}
	}
	if args.require(40246, "groupBy", "buckets"); buckets <= 0 {
		args.fail(40243, "requires 'buckets' to be greater than 0")
	}
	return c.blocking(b.run)
}

func (b autoBuckets) sorted(in Stream, memory *account) (rows []keyed, err error) {
	err = Each(in, func(doc bsonx.Doc) error {
		key, err := b.groupBy.Eval(doc)
		if err == nil && b.series != nil {
			err = checkRoundable(key)
		}
		if err != nil {
			return err
		}
		doc = b.env.Meta.Pack(doc)
		rows = append(rows, keyed{bsonx.OrNull(key), doc, len(rows)})
		return memory.charge(len(doc) + len(key.Data) + perItem)
	})
	slices.SortStableFunc(rows, func(x, y keyed) int { return b.compare(x.key, y.key) })
	return rows, err
}

func (b autoBuckets) run(in Stream, memory *account) (docs []bsonx.Doc, err error) {
	rows, err := b.sorted(in, memory)
	if err != nil {
		return nil, err
	}
	size := max(1, (2*len(rows)+b.buckets)/(2*b.buckets))
	var low, high bsonx.Value
	for len(rows) > 0 {
		switch {
		case b.series == nil:
			low = rows[0].key
		case len(docs) == 0:
			low = b.series.round(rows[0].key, false)
		default:
			low = high
		}
		count := min(size, len(rows))
		if len(docs) == b.buckets-1 {
			count = len(rows)
		}
		count, high = b.extend(rows, count)
		t, err := b.tally(rows[:count], memory)
		if err != nil {
			return nil, err
		}
		var id bsonx.Builder
		docs, rows = append(docs, t.result(id.Add("min", low).Add("max", high).Document())), rows[count:]
	}
	return docs, nil
}

// tally reduces one bucket. Accumulators that depend on order get the rows as
// they arrived, and the others get them by key.
func (b autoBuckets) tally(rows []keyed, memory *account) (tally, error) {
	t, err := newTally(b.outputs, bsonx.Null, memory)
	byArrival := slices.SortedFunc(slices.Values(rows), func(x, y keyed) int { return x.arrival - y.arrival })
	for i, o := range b.outputs {
		ordered, j := rows, 0
		if slices.Contains([]string{"$first", "$last", "$firstN", "$lastN", "$push"}, o.operator) {
			ordered = byArrival
		} else if o.operator == "$mergeObjects" {
			o.input = laterFields(o.input, func() int { return ordered[j].arrival })
		}
		for ; err == nil && j < len(ordered); j++ {
			err = tally{[]output{o}, t.states[i : i+1]}.add(b.env.Meta.Unpack(ordered[j].doc), memory)
		}
	}
	return t, err
}

// laterFields narrows the input of a bucket's $mergeObjects as MongoDB does: a
// row replaces a field only if it arrived after the row that first gave it.
func laterFields(input func(bsonx.Doc) (bsonx.Value, error), arrival func() int) func(bsonx.Doc) (bsonx.Value, error) {
	firstArrival := map[string]int{}
	return func(doc bsonx.Doc) (bsonx.Value, error) {
		v, err := input(doc)
		if err != nil || bsonx.IsNullish(v) {
			return v, err
		}
		if v.Type != bsonx.TypeDocument {
			return missing, errs.New(8745900, "$mergeObjects requires object inputs, but an input is of type %s", bsonx.TypeName(v.Type))
		}
		var later bsonx.Builder
		for name, field := range bsonx.Fields(v.Data) {
			if _, known := firstArrival[name]; !known {
				firstArrival[name] = arrival()
			}
			if arrival() >= firstArrival[name] {
				later.Add(name, field)
			}
		}
		return later.Document(), nil
	}
}

// extend grows a bucket of count rows until it ends at a boundary, which it returns.
func (b autoBuckets) extend(rows []keyed, count int) (int, bsonx.Value) {
	last := rows[count-1].key
	for count < len(rows) && b.compare(rows[count].key, last) == 0 {
		count++
	}
	if b.series == nil {
		if count < len(rows) {
			return count, rows[count].key
		}
		return count, last
	}
	high := b.series.round(last, true)
	for count < len(rows) && b.compare(rows[count].key, high) < 0 {
		count++
	}
	if !bsonx.Truthy(high) && count < len(rows) {
		high = b.series.round(rows[count].key, false)
	}
	return count, high
}
