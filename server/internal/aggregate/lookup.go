package aggregate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// binding is a variable of a let option, which takes a new value for each document.
type binding struct {
	variable *expr.Variable
	value    *expr.Expr
}

// bindings compiles a let option, and returns the environment that has its variables.
func (c compiler) bindings(let bsonx.Doc) (env *expr.Env, all []binding) {
	env = c.env
	for name, spec := range bsonx.Fields(let) {
		value, err := expr.Compile(spec, c.env.WithoutFolding())
		c.check(cmp.Or(expr.CheckVariableName(name), err))
		b := binding{value: value}
		env, b.variable = env.Declare(name)
		all = append(all, b)
	}
	return env, all
}

func (c compiler) bind(all []binding, doc bsonx.Doc) error {
	size := 0
	for _, b := range all {
		v, err := b.value.Eval(doc)
		size += len(v.Data)
		if err := cmp.Or(err, c.env.Limit.CheckSize(size)); err != nil {
			return err
		}
		b.variable.Set(v)
	}
	return nil
}

type lookup struct {
	as, localField string
	let            []binding
	// whole is the foreign collection or view with the stage's pipeline, and own is that pipeline alone.
	whole, own *Pipeline
	// finder, if set, picks the documents for own: by localField, or else by the value of joinOn.
	finder *finder
	joinOn *expr.Variable
	// correlated says that the result may differ from one document to the next.
	correlated bool
	// memory holds the latest result.
	memory *account
}

func (c compiler) lookup(spec bsonx.Value) stage {
	bad := mongo.FailedToParse
	args := c.arguments("$lookup", spec, bad, bad, "from", "as", "localField", "foreignField", "let", "pipeline")
	inner := c.foreign(args, "from", bad)
	pipeline := subPipeline(args, inner.ns.Collection != "", 51047)
	let := args.typed("let", bsonx.TypeDocument, bad)
	args.require(bad, "as")
	if given(let) {
		args.require(bad, "pipeline")
	}
	if pipeline == nil || given(args.get("localField")) || given(args.get("foreignField")) {
		args.require(bad, "localField", "foreignField")
	}
	l := &lookup{as: args.path("as", bad), localField: args.path("localField", bad), memory: c.memory.open()}
	foreignField := args.path("foreignField", bad)
	env, bindings := c.bindings(let.Data)
	inner.env, l.let = env.WithMeta(inner.env.Meta), bindings
	l.compile(inner, pipeline, foreignField)
	return stage{pipe: l.pipe, keeps: allBut(l.as), sets: []string{l.as}}
}

func (l *lookup) compile(c compiler, pipeline bsonx.Doc, foreignField string) {
	// A pipeline that draws random numbers must run again for each document.
	env, outer := *c.env, c.env
	env.Random = func() float64 {
		l.correlated = true
		return outer.Rand()
	}
	c.env = &env
	stages := c.stages(pipeline)
	// A first stage such as $documents takes the place of the collection.
	var source []stage
	if len(stages) > 0 && stages[0].source != nil {
		source, stages = stages[:1], stages[1:]
	}
	from := c.reading(source)
	l.own = c.arrange(stages)
	l.whole = from.arrange(slices.Concat(from.stages, stages))
	l.correlated = l.localField != "" || slices.ContainsFunc(l.let, func(b binding) bool { return b.variable.Uses() > 0 })
	if l.localField != "" && hasText(stages) {
		c.misplacedText()
	}
	if (l.localField != "" || source != nil) && hasNear(stages) {
		c.misplacedNear()
	}
	if l.localField == "" && source == nil && !hasText(stages) {
		foreignField, l.joinOn = l.equality()
	}
	if foreignField != "" {
		l.finder = newFinder(from, foreignField)
	}
}

// equality finds a leading {$match: {$expr: {$eq: ["$path", "$$variable"]}}}.
func (l *lookup) equality() (string, *expr.Variable) {
	if len(l.own.stages) == 0 || l.own.stages[0].name != "$match" {
		return "", nil
	}
	_, clauses := splitFilter(l.own.stages[0].spec.Data, stage{})
	for _, clause := range clauses {
		condition, err := expr.Compile(bsonx.Get(clause.Data, "$expr"), l.own.env)
		if err != nil {
			continue
		}
		for _, e := range condition.Equalities() {
			if e.Variable != nil {
				return e.Path, e.Variable
			}
		}
	}
	return "", nil
}

func (l *lookup) pipe(in Stream) Stream {
	var found bsonx.Value
	return l.own.mapped(in, func(doc bsonx.Doc) (bsonx.Doc, error) {
		if err := l.own.bind(l.let, doc); err != nil {
			return nil, err
		}
		if l.correlated || !given(found) {
			joined, err := l.open(doc)
			if err == nil {
				found, err = l.own.collectArray(joined)
			}
			if err == nil {
				err = l.memory.holdOnly(len(found.Data))
			}
			if err != nil {
				return nil, err
			}
		}
		return setNested(doc, l.as, found), l.own.env.Check()
	})
}

func (l *lookup) open(doc bsonx.Doc) (Stream, error) {
	var values []bsonx.Value
	switch {
	case l.finder == nil:
		return l.whole.open()
	case l.joinOn == nil:
		values = valuesAt(nil, bsonx.Document(doc), l.localField)
	default:
		// A query finds all that the expression will pass, unless the path itself builds the array.
		v := l.joinOn.Value()
		if v.Type == bsonx.TypeUndefined || v.Type == bsonx.TypeArray && strings.Contains(l.finder.path, ".") {
			return l.whole.open()
		}
		values = []bsonx.Value{bsonx.OrNull(v)}
	}
	if len(values) == 0 {
		values = []bsonx.Value{bsonx.Null}
	}
	candidates, err := l.finder.find(values)
	return l.own.chain(candidates, l.own.stages), err
}
