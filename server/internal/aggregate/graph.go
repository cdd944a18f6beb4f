package aggregate

import (
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/accumulate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

type graphLookup struct {
	compiler
	startWith                   *expr.Expr
	as, connectFrom, depthField string
	maxDepth                    int64
	finder                      *finder
	// restrict is the $match that a document must pass to be followed.
	restrict []stage
}

func (c compiler) graphLookup(spec bsonx.Value) stage {
	if spec.Type != bsonx.TypeDocument || !bsonx.Has(spec.Data, "from") {
		return c.fail(mongo.FailedToParse, "$graphLookup requires an object with the field 'from'")
	}
	args := c.arguments("$graphLookup", spec, mongo.FailedToParse, 40104,
		"from", "startWith", "connectFromField", "connectToField", "as", "maxDepth", "depthField", "restrictSearchWithMatch")
	g := &graphLookup{compiler: c.foreign(args, "from", mongo.FailedToParse), startWith: args.expression("startWith"), maxDepth: maxDepth(args)}
	filter := args.typed("restrictSearchWithMatch", bsonx.TypeDocument, 40185)
	g.as, g.connectFrom, g.depthField = args.path("as", 40103), args.path("connectFromField", 40103), args.path("depthField", 40103)
	connectTo := args.path("connectToField", 40103)
	args.require(40105, "as", "startWith", "connectFromField", "connectToField")
	if c.err != nil { // A path that is not valid cannot be a field's name.
		return stage{}
	}
	// Unlike in $lookup, null does not match a field that is missing.
	g.restrict = []stage{g.matchAll(filter, bsonx.Object(connectTo, bsonx.Object("$exists", bsonx.Bool(true))))}
	if hasText(g.restrict) {
		return c.fail(mongo.BadValue, "$text is not allowed in restrictSearchWithMatch")
	}
	g.finder = newFinder(g.reading(nil), connectTo)
	return stage{each: g.apply, keeps: allBut(g.as), sets: []string{g.as}}
}

func maxDepth(args arguments) int64 {
	v := args.get("maxDepth")
	depth, whole := bsonx.ExactInt(v)
	switch f, isNumber := bsonx.Float(v); {
	case !given(v):
		return math.MaxInt64
	case !isNumber:
		args.fail(40100, "requires 'maxDepth' to be numeric")
	case f <= -1:
		args.fail(40101, "requires 'maxDepth' not to be negative")
	case !whole:
		args.fail(40102, "requires 'maxDepth' to be a 64-bit integer")
	}
	return depth
}

// apply searches breadth first, and lists the documents in the order in which it finds them.
func (g *graphLookup) apply(doc bsonx.Doc) (bsonx.Doc, error) {
	start, err := g.startWith.Eval(doc)
	if err != nil {
		return nil, err
	}
	var found bsonx.Builder
	visited := accumulate.NewSet(nil)
	frontier := valuesAt(nil, start, "")
	for depth := int64(0); len(frontier) > 0 && depth <= g.maxDepth; depth++ {
		matches, err := g.finder.find(frontier)
		if err != nil {
			return nil, err
		}
		frontier = nil
		err = Each(g.chain(matches, g.restrict), func(node bsonx.Doc) error {
			id := bsonx.Get(node, "_id")
			if !given(id) {
				return errs.New(40271, "Documents in '%s' must contain an _id for de-duplication in $graphLookup", g.ns)
			}
			if !visited.Add(id) {
				return nil
			}
			if frontier = valuesAt(frontier, bsonx.Document(node), g.connectFrom); g.depthField != "" {
				node = setNested(node, g.depthField, bsonx.Int64(depth))
			}
			return g.env.Limit.CheckSize(found.Push(bsonx.Document(node)).Size())
		})
		if err != nil {
			return nil, err
		}
	}
	return setNested(doc, g.as, found.Array()), g.env.Check()
}
