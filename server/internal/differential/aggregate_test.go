//go:build integration

package differential

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

func aggregate(pipeline bson.A, options ...any) bson.D {
	return append(doc("aggregate", "c", "pipeline", pipeline, "cursor", doc("batchSize", wholeBatch)), doc(options...)...)
}

func TestExpressions(t *testing.T) {
	mongod := mongotest.Standalone(t)
	for _, kind := range []byte(resultKinds) {
		t.Run(string(kind), func(t *testing.T) {
			p := newPair(t, mongod)
			rounds(2, func(g *gen) {
				const count = 40
				p.load(g.records(count))
				for range 500 {
					// One id matches nothing, which leaves only the errors of constant folding.
					p.same(aggregate(bson.A{
						doc("$match", doc("_id", g.IntN(count+1))), doc("$project", doc("r", g.call(kind, pick(g, 0, 0, 1, 2)))),
					}, "collation", g.maybe(5, doc("locale", "en", "strength", 1))))
				}
			})
		})
	}
}

func TestPipelines(t *testing.T) {
	mongod := mongotest.Standalone(t)
	for name, main := range map[string]func(*gen) bson.A{
		"simple": func(g *gen) bson.A { return g.list(1, 3, func() any { return g.simple() }) },
		"group":  (*gen).grouping,
		"join":   (*gen).joining,
		"window": (*gen).windowing,
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, mongod)
			rounds(2, func(g *gen) {
				docs := g.records(pick(g, 6, 14))
				for _, indexes := range [][]bson.D{nil, {doc("name", "i0", "key", doc(pick(g, "i", "n", "l", "d.a"), 1))}} {
					p.load(docs, indexes...)
					for range 150 {
						p.same(aggregate(g.pipeline(func() bson.A { return main(g) })))
					}
				}
			})
		})
	}
}

func TestWritingPipelines(t *testing.T) {
	p := newPair(t, mongotest.Standalone(t))
	rounds(2, func(g *gen) {
		p.load(g.records(6))
		for range 40 {
			p.both(doc("delete", "target", "deletes", bson.A{doc("q", doc(), "limit", 0)}))
			p.both(doc("insert", "target", "documents", g.records(3)))
			command := aggregate(bson.A{doc("$sort", doc("_id", 1)), doc("$set", doc("r", g.term())), g.writing()})
			// What a failed $merge leaves behind depends on MongoDB's batches.
			if refused := p.refused; p.same(command) && p.refused == refused {
				p.compare(doc("find", "target"), command)
			}
		}
	})
}
