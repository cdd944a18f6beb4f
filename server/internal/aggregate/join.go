package aggregate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// finder finds the documents of a collection or a view in which a path equals
// one of some values. It uses an index if there is one, and otherwise reads
// the documents once into a hash table, so that a join is never quadratic.
type finder struct {
	from    *Pipeline
	path    string
	indexed bool

	memory *account
	docs   []bsonx.Doc
	// table gives for a value's key the positions in docs that may match it. It is nil until first needed.
	table map[string][]int
}

func newFinder(from *Pipeline, path string) *finder {
	f := &finder{from: from, path: path, memory: from.memory.open()}
	f.indexed = len(from.stages) == 0 && slices.ContainsFunc(from.catalog.Indexes(from.ns), func(index mongo.IndexSpec) bool {
		name, direction := bsonx.First(index.Key)
		return name == path && bsonx.IsNumber(direction)
	})
	return f
}

// filter is the query for any of the values. It takes a regular expression literally.
func (f *finder) filter(values []bsonx.Value) bsonx.Doc {
	switch {
	case len(values) == 1:
		return bsonx.Object(f.path, bsonx.Object("$eq", values[0])).Data
	case !slices.ContainsFunc(values, func(v bsonx.Value) bool { return v.Type == bsonx.TypeRegex || isComputed(v) }):
		return bsonx.Object(f.path, bsonx.Object("$in", bsonx.Array(values...))).Data
	}
	var branches bsonx.Builder
	for i := range values {
		branches.Push(bsonx.Document(f.filter(values[i : i+1])))
	}
	return bsonx.Object("$or", branches.Array()).Data
}

func (f *finder) find(values []bsonx.Value) (Stream, error) {
	if f.indexed {
		in, err := f.from.catalog.Find(f.from.ns, Query{Filter: f.filter(values), Env: f.from.env})
		return in, cmp.Or(err, f.from.env.Meta.Check())
	}
	match := f.from.match(bsonx.Document(f.filter(values)))
	err := f.from.err
	// What a first stage such as $documents gives may depend on variables.
	if err == nil && (f.table == nil || len(f.from.stages) > 0 && f.from.stages[0].source != nil) {
		err = f.load()
	}
	if err != nil {
		return nil, err
	}
	var positions []int
	for _, v := range values {
		positions = append(positions, f.table[f.key(v)]...)
	}
	slices.Sort(positions)
	var candidates []bsonx.Doc
	for _, i := range slices.Compact(positions) {
		candidates = append(candidates, f.docs[i])
	}
	return f.from.chain(f.from.unpacked(new(List(candidates))), []stage{match}), nil
}

func (f *finder) key(v bsonx.Value) string {
	return string(bsonx.AppendKey(nil, v, f.from.env.Collator))
}

func (f *finder) load() error {
	// Null matches more than the nulls, and the filter knows what.
	isNull, err := query.Compile(f.filter([]bsonx.Value{bsonx.Null}), f.from.env)
	if err != nil {
		return err
	}
	in, err := f.from.open()
	if err != nil {
		return err
	}
	f.memory.close()
	f.docs, f.table = nil, map[string][]int{}
	return Each(interruptible(in, f.from.env), func(doc bsonx.Doc) error {
		size := len(doc)
		enter := func(v bsonx.Value) {
			key := f.key(v)
			f.table[key], size = append(f.table[key], len(f.docs)), size+len(key)+perItem
		}
		reachable(bsonx.Document(doc), strings.Split(f.path, "."), enter)
		if matched, _ := isNull.Match(doc); matched { // An equality cannot fail.
			enter(bsonx.Null)
		}
		f.docs = append(f.docs, f.from.env.Meta.Pack(doc))
		return f.memory.charge(size)
	})
}

// reachable visits at least every value that a query on a path compares.
func reachable(v bsonx.Value, steps []string, visit func(bsonx.Value)) {
	if len(steps) == 0 {
		visit(v)
	} else if next := bsonx.Get(bsonx.Nested(v), steps[0]); given(next) {
		reachable(next, steps[1:], visit)
	}
	if v.Type != bsonx.TypeArray {
		return
	}
	for _, element := range bsonx.Fields(v.Data) {
		if len(steps) == 0 {
			visit(element)
		} else if element.Type == bsonx.TypeDocument {
			reachable(element, steps, visit)
		}
	}
}

// valuesAt returns what a document offers to a join: the values at a path,
// with arrays on the way and at the end taken apart. A number in the path is a position.
func valuesAt(found []bsonx.Value, v bsonx.Value, path string) []bsonx.Value {
	name, rest, _ := strings.Cut(path, ".")
	switch {
	case !given(v):
	case path == "" && v.Type == bsonx.TypeArray:
		found = append(found, bsonx.Values(v.Data)...)
	case path == "":
		found = append(found, v)
	case v.Type == bsonx.TypeDocument || v.Type == bsonx.TypeArray && strings.Trim(name, "0123456789") == "":
		found = valuesAt(found, bsonx.Get(v.Data, name), rest)
	case v.Type == bsonx.TypeArray:
		for _, element := range bsonx.Fields(v.Data) {
			if element.Type == bsonx.TypeDocument {
				found = valuesAt(found, element, path)
			}
		}
	}
	return found
}

// foreign returns the compiler for the collection that a stage's field names, which may be left out.
func (c compiler) foreign(args arguments, field string, notString mongo.Code) compiler {
	name := args.typed(field, bsonx.TypeString, notString)
	if given(name) && (bsonx.Text(name) == "" || strings.Contains(bsonx.Text(name), "\x00")) {
		args.fail(mongo.InvalidNamespace, "has an invalid collection name in '%s'", field)
	}
	c.ns.Collection = bsonx.Text(name)
	c.depth++
	c.env = c.env.WithMeta(new(expr.Meta))
	if c.depth > maxNesting {
		c.fail(mongo.MaxSubPipelineDepthExceeded, "Maximum number of nested sub-pipelines exceeded. Limit is %d", maxNesting)
	}
	return c
}

// subPipeline reads the pipeline field of $lookup or $unionWith.
func subPipeline(args arguments, hasCollection bool, mayNotWrite mongo.Code) bsonx.Doc {
	pipeline := args.typed("pipeline", bsonx.TypeArray, mongo.TypeMismatch).Data
	if name := findStage(pipeline, func(t trait) bool { return t&writes != 0 }); name != "" {
		args.fail(mayNotWrite, "may not have %s in its pipeline", name)
	}
	if !hasCollection && !given(bsonx.Path(pipeline, "0.$documents")) {
		args.fail(mongo.FailedToParse, "without a collection must have a pipeline that starts with $documents")
	}
	return pipeline
}
