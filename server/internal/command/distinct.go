package command

import (
	"maps"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
)

var distinctFields = schema{{"key", text | required}, {"query", object}, {"collation", object}, {"hint", hint}}

func (c *call) distinct(ns mongo.Namespace) error {
	path, coll := c.fields.text("key"), c.collection(ns)
	if err := expr.CheckPath(path); err != nil {
		return err
	}
	env, err := c.env(coll, c.fields)
	if err != nil {
		return err
	}
	docs, err := c.read(ns, coll, search.Query{Filter: c.fields.doc("query"), Hint: c.fields.get("hint")}, nil)
	if err != nil {
		return err
	}
	valuesOf := query.Distinct
	if !bsonx.Filled(c.fields.doc("query")) && !c.fields.has("hint") && coll != nil {
		if index := plan.ForDistinct(path, env.Collator, coll.Candidates()); index != nil {
			valuesOf = index.Distinct
		}
	}
	found, err := distinctValues(docs, path, valuesOf, env.Collator)
	if err != nil {
		return err
	}
	var values bsonx.Builder
	for _, key := range slices.Sorted(maps.Keys(found)) {
		values.Push(found[key])
	}
	if err := c.needRoom(values.Size()); err != nil {
		return err
	}
	c.add("values", values.Array())
	if c.snapshot != nil {
		c.add("atClusterTime", c.snapshot.at.Value())
	}
	return nil
}

// distinctValues returns the first of each set of equal values, by a key that orders them.
func distinctValues(docs aggregate.Stream, path string, valuesOf func(bsonx.Doc, string, func(bsonx.Value)), collator bsonx.Collator) (map[string]bsonx.Value, error) {
	// An element takes its type, an index of up to seven digits and a terminator.
	const elementOverhead = 9
	var (
		found = map[string]bsonx.Value{}
		key   []byte
		size  int
	)
	return found, aggregate.Each(docs, func(doc bsonx.Doc) error {
		valuesOf(doc, path, func(v bsonx.Value) {
			if key = bsonx.AppendKey(key[:0], v, collator); !present(found[string(key)]) {
				found[string(key)], size = v, size+len(v.Data)+elementOverhead
			}
		})
		if size > bsonx.MaxSize {
			return errs.New(17217, "distinct too big, 16mb cap")
		}
		return nil
	})
}
