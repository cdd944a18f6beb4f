package aggregate

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

func (c compiler) unionWith(spec bsonx.Value) stage {
	if spec.Type == bsonx.TypeString {
		spec = bsonx.Object("coll", spec)
	}
	args := c.arguments("$unionWith", spec, mongo.FailedToParse, mongo.IDLUnknownField, "coll", "pipeline")
	inner := c.foreign(args, "coll", mongo.TypeMismatch)
	pipeline := subPipeline(args, inner.ns.Collection != "", 31441)
	other := inner.reading(inner.stages(pipeline))
	return stage{joins: inner.env.Meta, pipe: func(in Stream) Stream {
		second := c.mapped(lazily(other.open), func(doc bsonx.Doc) (bsonx.Doc, error) {
			c.env.Meta.Reset(inner.env.Meta.Current())
			return doc, nil
		})
		return streamFunc(func() (bsonx.Doc, error) {
			doc, err := in.Next()
			if doc == nil && err == nil {
				in = second
				return in.Next()
			}
			return doc, err
		})
	}}
}

func (c compiler) facet(spec bsonx.Value) stage {
	if spec.Type != bsonx.TypeDocument || bsonx.Len(spec.Data) == 0 {
		return c.fail(40169, "the $facet specification must be a non-empty object")
	}
	var facets []*Pipeline
	for name, pipeline := range bsonx.Fields(spec.Data) {
		c.check(expr.CheckFieldName(name))
		if pipeline.Type != bsonx.TypeArray {
			return c.fail(40170, "arguments to $facet must be arrays, %s is type %s", name, bsonx.TypeName(pipeline.Type))
		}
		if slices.ContainsFunc(bsonx.Values(pipeline.Data), func(v bsonx.Value) bool { return v.Type != bsonx.TypeDocument }) {
			return c.fail(40171, "elements of arrays in $facet spec must be non-empty objects")
		}
		if refused := findStage(pipeline.Data, func(t trait) bool { return t&notInFacets != 0 }); refused != "" {
			return c.fail(40600, "%s is not allowed to be used within a $facet stage", refused)
		}
		stages := c.stages(pipeline.Data)
		if len(stages) > 0 && stages[0].text {
			c.check(expr.Unavailable(expr.TextScore))
		}
		facets = append(facets, c.arrange(stages))
	}
	return c.blocking(func(in Stream, memory *account) ([]bsonx.Doc, error) {
		docs, err := memory.collect(c.packed(in))
		if err != nil {
			return nil, err
		}
		var out bsonx.Builder
		for i, name := range bsonx.Names(spec.Data) {
			results, err := c.collectArray(c.chain(c.unpacked(new(List(docs))), facets[i].stages))
			if err == nil {
				err = memory.charge(len(results.Data))
			}
			if err != nil {
				return nil, err
			}
			out.Add(name, results)
		}
		return []bsonx.Doc{out.Doc()}, nil
	})
}
