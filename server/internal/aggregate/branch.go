package aggregate

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

func (c compiler) unionWith(spec bsonx.Value) (stage, error) {
	if spec.Type == bsonx.TypeString {
		spec = bsonx.Object("coll", spec)
	}
	args := c.arguments("$unionWith", spec, mongo.FailedToParse, mongo.IDLUnknownField, "coll", "pipeline")
	inner := c.foreign(args, "coll", mongo.TypeMismatch)
	pipeline := subPipeline(args, inner.ns.Collection != "", 31441)
	if args.err != nil {
		return stage{}, args.err
	}
	other, err := inner.pipeline(pipeline)
	return stage{pipe: func(in Stream) Stream {
		second := lazily(other.open)
		return streamFunc(func() (bsonx.Doc, error) {
			doc, err := in.Next()
			if doc == nil && err == nil {
				in = second
				return in.Next()
			}
			return doc, err
		})
	}}, err
}

func (c compiler) facet(spec bsonx.Value) (stage, error) {
	if spec.Type != bsonx.TypeDocument || bsonx.Len(spec.Data) == 0 {
		return stage{}, errs.New(40169, "the $facet specification must be a non-empty object")
	}
	var facets []*Pipeline
	for name, pipeline := range bsonx.Fields(spec.Data) {
		p, err := c.facetPipeline(name, pipeline)
		if err != nil {
			return stage{}, err
		}
		facets = append(facets, p)
	}
	return c.blocking(func(in Stream, memory *account) ([]bsonx.Doc, error) {
		docs, err := memory.collect(in)
		if err != nil {
			return nil, err
		}
		var out bsonx.Builder
		for i, name := range bsonx.Names(spec.Data) {
			results, err := c.collectArray(c.chain(new(List(docs)), facets[i].stages))
			if err == nil {
				err = memory.charge(len(results.Data))
			}
			if err != nil {
				return nil, err
			}
			out.Add(name, results)
		}
		return []bsonx.Doc{out.Doc()}, nil
	}), nil
}

func (c compiler) facetPipeline(name string, pipeline bsonx.Value) (*Pipeline, error) {
	if err := expr.CheckFieldName(name); err != nil {
		return nil, err
	}
	if pipeline.Type != bsonx.TypeArray {
		return nil, errs.New(40170, "arguments to $facet must be arrays, %s is type %s", name, bsonx.TypeName(pipeline.Type))
	}
	if slices.ContainsFunc(bsonx.Values(pipeline.Data), func(v bsonx.Value) bool { return v.Type != bsonx.TypeDocument }) {
		return nil, errs.New(40171, "elements of arrays in $facet spec must be non-empty objects")
	}
	if refused := findStage(pipeline.Data, func(t trait) bool { return t&notInFacets != 0 }); refused != "" {
		return nil, errs.New(40600, "%s is not allowed to be used within a $facet stage", refused)
	}
	stages, err := c.stages(pipeline.Data)
	if err != nil {
		return nil, err
	}
	return c.arrange(stages)
}
