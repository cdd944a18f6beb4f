//go:build integration

package differential

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

func TestQueries(t *testing.T) {
	mongod := mongotest.Standalone(t)
	for name, command := range map[string]func(*gen) bson.D{
		"filter": func(g *gen) bson.D { return find(g.filter(2), "sort", doc("_id", 1)) },
		"schema": func(g *gen) bson.D { return find(doc("$jsonSchema", g.schema(2)), "sort", doc("_id", 1)) },
		"sort": func(g *gen) bson.D {
			return find(g.maybe(30, g.filter(0)), "sort", g.sort(), "skip", g.maybe(20, 2), "limit", g.maybe(30, 5))
		},
		"collation": func(g *gen) bson.D {
			return find(pick(g, doc(), doc("s", g.operators(1)), doc("s", doc(pick(g, "$eq", "$gt"), g.text())), g.filter(1)),
				"sort", pick(g, doc("s", 1, "_id", 1), doc("l", -1, "_id", 1)), "collation", g.collation())
		},
		"projection": func(g *gen) bson.D {
			return find(g.maybe(40, g.arrayMatch()), "projection", g.projection(1), "hint", doc("$natural", 1))
		},
		"stages": func(g *gen) bson.D {
			stage := doc(pick(g, "$project", "$addFields"), g.projection(1))
			return doc("aggregate", "c", "pipeline", bson.A{stage}, "hint", doc("$natural", 1), "cursor", doc("batchSize", wholeBatch))
		},
		"count": func(g *gen) bson.D { return doc("count", "c", "query", g.filter(1)) },
		"distinct": func(g *gen) bson.D {
			return doc("distinct", "c", "key", g.path(), "query", g.maybe(30, g.filter(0)), "hint", doc("$natural", 1))
		},
		"hint": func(g *gen) bson.D {
			return find(g.maybe(70, g.filter(1)), "hint", g.one("i0", "i1", doc("_id", 1), doc("$natural", -1)), "sort", doc("_id", 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, mongod)
			rounds(2, func(g *gen) {
				docs := g.documents(pick(g, 8, 30))
				for _, indexes := range [][]bson.D{nil, g.indexes()} {
					p.load(docs, indexes...)
					for range 150 {
						p.same(command(g))
					}
				}
			})
		})
	}
}

func TestUpdates(t *testing.T) {
	mongod := mongotest.Standalone(t)
	for name, command := range map[string]func(g *gen, u, arrayFilters any) bson.D{
		"one": func(g *gen, u, arrayFilters any) bson.D {
			return updateCommand(pick(g, doc(), doc(), g.arrayMatch()), u, arrayFilters, "collation", g.maybe(5, g.collation()))
		},
		"many": func(g *gen, u, arrayFilters any) bson.D {
			return updateCommand(pick(g, doc(), g.arrayMatch()), u, arrayFilters, "multi", true)
		},
		"upsert": func(g *gen, u, arrayFilters any) bson.D {
			return updateCommand(g.upsertFilter(), u, arrayFilters, "upsert", true)
		},
		"findAndModify": func(g *gen, u, arrayFilters any) bson.D {
			return doc("findAndModify", "c", "query", pick(g, doc(), g.arrayMatch(), g.upsertFilter()), "sort", g.maybe(50, g.sort()),
				"update", u, "arrayFilters", arrayFilters, "new", g.chance(70), "upsert", g.chance(30),
				"fields", g.maybe(30, g.projection(0)), "hint", doc("$natural", 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, mongod)
			rounds(2, func(g *gen) {
				p.load(g.documents(1), g.indexes()[:g.IntN(2)]...)
				for range 300 {
					p.fill(g.documents(pick(g, 1, 1, 3)))
					u, arrayFilters := g.update()
					p.sameEffect(command(g, u, arrayFilters))
				}
			})
		})
	}
}

// updateCommand reads in natural order, which fixes the document that an error stops at.
func updateCommand(filter bson.D, u, arrayFilters any, options ...any) bson.D {
	statement := append(doc("q", filter, "u", u, "arrayFilters", arrayFilters, "hint", doc("$natural", 1)), doc(options...)...)
	return doc("update", "c", "updates", bson.A{statement})
}
