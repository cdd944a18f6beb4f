package aggregate

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
)

// Near is what a $geoNear asks of its collection.
type Near struct {
	// Key is the path of the geometry, or "" where the indexes are to say.
	Key string
	// Filters and Locates are set if the stage has a query, and includeLocs.
	Filters, Locates bool

	options bsonx.Doc
	env     *expr.Env
}

// retiredNearOptions are those of the geoNear command, with the codes that refuse them.
var retiredNearOptions = []struct {
	name string
	code mongo.Code
}{{"collation", 40227}, {"limit", 50858}, {"num", 50857}, {"start", 50856}}

func (c compiler) geoNear(spec bsonx.Value) stage {
	if bsonx.Nested(spec) == nil {
		return c.fail(10065, "invalid parameter: expected an object ($geoNear)")
	}
	args := arguments{compiler: c, owner: "$geoNear", doc: spec.Data}
	for _, option := range retiredNearOptions {
		if given(args.get(option.name)) {
			args.fail(option.code, "does not accept the '%s' parameter", option.name)
		}
	}
	args.require(5860400, "near")
	args.require(25278, "distanceField")
	n, multiplier := &Near{options: spec.Data, env: c.env}, 1.0
	var distanceField, locationField string
	for name, v := range bsonx.Fields(spec.Data) {
		switch name {
		case "near", "minDistance", "maxDistance":
			c.compile(v)
		case "distanceField":
			distanceField = args.path(name, 16606)
		case "includeLocs":
			locationField, n.Locates = args.path(name, 16607), true
			c.env.Meta.Want(expr.GeoNearPoint)
		case "key":
			if v.Type == bsonx.TypeString && bsonx.Text(v) == "" {
				args.fail(mongo.BadValue, "parameter 'key' cannot be the empty string")
			}
			n.Key = args.path(name, mongo.TypeMismatch)
		case "distanceMultiplier":
			var err error
			multiplier, err = nonNegative(name, v)
			c.check(err)
		case "query":
			n.Filters = bsonx.Filled(args.typed(name, bsonx.TypeDocument, mongo.TypeMismatch).Data)
			// This counts the variables that it uses. Its errors come after those of the collection and its indexes.
			_, _ = query.CompileSearch(bsonx.Nested(v), c.env.WithoutFolding().WithMeta(nil))
		case "spherical", "uniqueDocs":
		default:
			args.fail(mongo.BadValue, "has an unknown argument: %s", name)
		}
	}
	c.env.Meta.Want(expr.GeoNearDistance)
	return stage{near: n, each: func(doc bsonx.Doc) (bsonx.Doc, error) {
		distance, measured := bsonx.Float(c.env.Meta.Get(expr.GeoNearDistance))
		if !measured {
			return nil, errs.New(mongo.NoQueryExecutionPlans, "$geoNear needs a query on the first field of the hinted index")
		}
		doc = setNested(doc, distanceField, bsonx.Double(distance*multiplier))
		if n.Locates {
			doc = setNested(doc, locationField, c.env.Meta.Get(expr.GeoNearPoint))
		}
		return doc, nil
	}}
}

func nonNegative(name string, v bsonx.Value) (float64, error) {
	switch f, ok := bsonx.Float(v); {
	case !ok:
		return 0, errs.New(mongo.TypeMismatch, "$geoNear requires '%s' to be a number", name)
	case !(f >= 0):
		return 0, errs.New(mongo.BadValue, "$geoNear requires '%s' to be nonnegative", name)
	default:
		return f, nil
	}
}

// constant evaluates an option with the values that variables have now.
func (n *Near) constant(name string, varying mongo.Code) (bsonx.Value, error) {
	compiled, err := expr.Compile(bsonx.Get(n.options, name), n.env)
	if err != nil {
		return missing, err
	}
	v, ok := compiled.Constant()
	if !ok {
		return missing, errs.New(varying, "$geoNear requires '%s' to be a constant", name)
	}
	return v, nil
}

// Filter returns the stage's query with a $near on the path of the geometry.
func (n *Near) Filter(path string) (bsonx.Doc, error) {
	point, err := n.constant("near", 5860402)
	switch {
	case err != nil:
		return nil, err
	case bsonx.Nested(point) == nil:
		return nil, errs.New(5860401, "$geoNear requires near argument to be a GeoJSON object or a legacy point(array)")
	}
	var near bsonx.Builder
	if bsonx.Truthy(bsonx.Get(n.options, "spherical")) {
		near.Add("$nearSphere", point)
	} else {
		near.Add("$near", point)
	}
	for i, name := range []string{"minDistance", "maxDistance"} {
		if !bsonx.Has(n.options, name) {
			continue
		}
		v, err := n.constant(name, 7555701+mongo.Code(i))
		if err == nil {
			_, err = nonNegative(name, v)
		}
		if err != nil {
			return nil, err
		}
		near.Add("$"+name, v)
	}
	return new(bsonx.Builder).AddAll(bsonx.Nested(bsonx.Get(n.options, "query"))).Add(path, near.Document()).Doc(), nil
}

func (c compiler) misplacedNear() {
	c.fail(40603, "$geoNear is only valid as the first stage in a pipeline")
}

// placeNear puts a $geoNear first, where only a $match of all documents may have been.
func (c compiler) placeNear(stages []stage, near stage) []stage {
	if slices.ContainsFunc(stages, func(s stage) bool { return s.name != "$match" || bsonx.Filled(s.spec.Data) }) {
		c.misplacedNear()
	}
	return []stage{near}
}

func hasNear(stages []stage) bool {
	return slices.ContainsFunc(stages, func(s stage) bool { return s.near != nil })
}
