//go:build integration

package differential

import (
	"maps"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

func newTextGen(g *gen, round int) *textGen {
	names := slices.Sorted(maps.Keys(vocabulary))
	own := names[round%len(names)]
	return &textGen{gen: g, languages: []string{own, own, own, pick(g, "english", "none", pick(g, names...))}}
}

func TestText(t *testing.T) {
	mongod := mongotest.Standalone(t)
	t.Run("searches", func(t *testing.T) {
		p, round := newPair(t, mongod), 0
		rounds(2*len(vocabulary), func(base *gen) {
			g := newTextGen(base, round)
			round++
			// The index comes first, so that it refuses single documents.
			p.load(bson.A{doc()}, doc("name", "n", "key", doc("n", 1)), g.index())
			p.same(doc("listIndexes", "c"))
			docs := g.documents(30)
			p.fill(docs)
			for range 120 {
				p.same(g.read())
			}
			for range 12 {
				if !p.sameEffect(g.write()) {
					break
				}
				p.same(find(g.clause(), "projection", doc("s", textScore), "sort", doc("_id", 1)))
			}
		})
	})
	t.Run("indexes", func(t *testing.T) {
		p := newPair(t, mongod)
		rounds(4, func(base *gen) {
			g := newTextGen(base, base.IntN(len(vocabulary)))
			p.load(g.documents(3))
			for range 80 {
				if p.same(doc("createIndexes", "c", "indexes", bson.A{pick(base, g.oddIndex(), g.oddIndex(), g.oddIndex(), g.index())})); g.chance(25) {
					p.same(doc("listIndexes", "c"))
					p.both(doc("dropIndexes", "c", "index", "*"))
				}
			}
		})
	})
}

func (g *textGen) read() bson.D {
	byID, byScore := doc("_id", 1), doc("s", textScore, "_id", 1)
	switch g.IntN(16) {
	case 0, 1:
		// Without a score, the order is that of the index.
		return find(g.filter(), "limit", g.maybe(30, 3), "hint", g.maybe(5, g.one("text", "n", doc("$natural", 1))), "projection", byID)
	case 2:
		return doc("count", "c", "query", pick(g.gen, g.filter(), g.alternatives()), "skip", g.maybe(20, 1))
	case 3:
		return doc("distinct", "c", "key", "n", "query", g.filter())
	case 4:
		return find(g.alternatives(), "projection", g.maybe(50, doc("_id", 1, "s", textScore)), "sort", byID)
	case 5, 6, 7:
		return doc("aggregate", "c", "pipeline", g.pipeline(), "cursor", doc("batchSize", wholeBatch))
	case 8:
		kind := g.one("textScore", "sortKey", "randVal", "geoNearDistance", "searchScore")
		return find(pick(g.gen, doc("n", 1), doc("_id", 1)), "projection", doc("_id", 1, "m", doc("$meta", kind)), "sort", pick(g.gen, byID, byScore))
	}
	return find(g.filter(), "projection", g.projection(), "sort", pick(g.gen, byID, byScore), "limit", g.maybe(20, 4), "skip", g.maybe(10, 1))
}

func (g *textGen) write() bson.D {
	change := doc("$set", pick(g.gen, doc("a", g.content(2)), doc("b", g.content(1)), doc("language", g.language()), doc("lang", g.language()), doc("n", 4)))
	switch g.IntN(5) {
	case 0:
		return doc("delete", "c", "deletes", bson.A{doc("q", g.filter(), "limit", pick(g.gen, 0, 1, 1, 1))})
	case 1:
		return doc("findAndModify", "c", "query", g.filter(), "update", change, "sort", doc("s", textScore, "_id", 1), "fields", g.projection(), "new", g.chance(50))
	case 2:
		return doc("update", "c", "updates", bson.A{doc("q", append(g.clause(), doc("_id", 100+g.IntN(1000))...), "u", change, "upsert", true)})
	}
	return doc("update", "c", "updates", bson.A{doc("q", g.filter(), "u", change, "multi", g.chance(50))})
}
