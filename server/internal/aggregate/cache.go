package aggregate

import (
	"bytes"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// A [Cache] holds so many pipelines, each of at most so many bytes, and as many again of computed constants.
const maxCached, maxCachedSize = 64, 2 << 10

// Cache spares applications, which repeat a few pipelines with another filter in front, their compilation.
// That filter is not part of what is kept, since the collection compiles it. The zero value is ready for use.
type Cache struct {
	idle map[cacheKey]*Pipeline
}

// cacheKey is the bytes of the stages that follow a leading $match, or else of all.
type cacheKey struct {
	filtered bool
	stages   string
}

// cached is what a pipeline has if it may go back to a [Cache].
type cached struct {
	key       cacheKey
	constants int
}

// selfContained are the stages that use nothing but their input.
var selfContained = []string{
	"$match", "$group", "$sort", "$limit", "$skip", "$count", "$sortByCount", "$bucket",
	"$project", "$addFields", "$set", "$unset", "$unwind", "$replaceRoot", "$replaceWith",
}

// Compile is [Compile] for a collection that is no view, in an environment that has no collation and
// no variables, and that counts constants. From call to call that environment may differ only in its times.
func (c *Cache) Compile(pipeline bsonx.Doc, ns mongo.Namespace, env *expr.Env, catalog Catalog) (*Pipeline, error) {
	filter, rest := splitMatch(pipeline)
	filtered := filter.Type != bsonx.TypeMissing
	if len(pipeline) > maxCachedSize || filtered && !standsAlone(filter) {
		return Compile(pipeline, ns, env, catalog)
	}
	if p := c.idle[cacheKey{filtered, string(rest)}]; p != nil {
		delete(c.idle, p.cached.key)
		if p.ns, p.catalog = ns, catalog; filtered {
			p.stages[0].spec = filter
		}
		*env.Constants += p.cached.constants
		return p, nil
	}
	if !repeats(pipeline) {
		return Compile(pipeline, ns, env, catalog)
	}
	// What is kept must share no memory with the command.
	own, before := *env, *env.Constants
	own.ClusterTime = bsonx.Value{}
	p, err := Compile(bytes.Clone(pipeline), ns.Clone(), &own, catalog)
	if err != nil {
		return nil, err
	}
	// A later $match may have become a part of the first.
	apart := !filtered || bsonx.Identical(p.stages[0].spec, filter)
	if constants := *env.Constants - before; apart && constants <= maxCachedSize && len(p.env.Meta.Reads()) == 0 {
		p.cached = &cached{cacheKey{filtered, string(rest)}, constants}
	}
	return p, nil
}

// Return takes a pipeline that has run without an error, and will be read no further.
func (c *Cache) Return(p *Pipeline) {
	if p.cached == nil || p.memory.used != 0 {
		return
	}
	if c.idle == nil || len(c.idle) == maxCached {
		c.idle = map[cacheKey]*Pipeline{}
	}
	if p.ns, p.catalog = (mongo.Namespace{}), nil; p.cached.key.filtered {
		p.stages[0].spec = bsonx.Value{}
	}
	c.idle[p.cached.key] = p
}

// splitMatch returns the argument of a leading $match, which may be missing, and the bytes of the stages after it.
func splitMatch(pipeline bsonx.Doc) (filter bsonx.Value, rest []byte) {
	const lengthSize, fieldOverhead = 4, 2
	index, first := bsonx.First(pipeline)
	if name, spec := bsonx.First(bsonx.Nested(first)); name == "$match" && first.Type == bsonx.TypeDocument && bsonx.Len(first.Data) == 1 {
		return spec, pipeline[lengthSize+fieldOverhead+len(index)+len(first.Data):]
	}
	return bsonx.Value{}, pipeline
}

// standsAlone reports whether a filter has no bearing on how the stages after it compile, and fails in a search as it does in a $match.
func standsAlone(filter bsonx.Value) bool {
	return filter.Type == bsonx.TypeDocument && !bsonx.HasAnywhere(filter.Data, "$expr", "$text", "$near", "$nearSphere", "$geoNear")
}

// repeats reports whether a pipeline compiles to the same for every command.
func repeats(pipeline bsonx.Doc) bool {
	for _, v := range bsonx.Fields(pipeline) {
		if name, _ := bsonx.First(bsonx.Nested(v)); !slices.Contains(selfContained, name) {
			return false
		}
	}
	return !bytes.Contains(pipeline, []byte("$$NOW")) && !bytes.Contains(pipeline, []byte("$$CLUSTER_TIME"))
}
