//go:build integration

package differential

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

func TestGeo(t *testing.T) {
	mongod := mongotest.Standalone(t)
	byID, onlyID := doc("_id", 1), doc("_id", 1)
	pipeline := func(stages ...any) bson.D {
		return doc("aggregate", "c", "pipeline", bson.A(stages), "cursor", doc("batchSize", wholeBatch))
	}
	for name, play := range map[string]func(p *pair, s *scene, kind, path string){
		"predicates": func(p *pair, s *scene, _, path string) {
			filter := s.geoFilter(path)
			p.sameAsScan(pick(s.gen, find(filter, "sort", byID, "projection", onlyID), find(filter, "sort", byID, "projection", onlyID, "hint", s.maybe(30, "geo")),
				doc("count", "c", "query", filter), doc("distinct", "c", "key", "_id", "query", filter),
				pipeline(doc("$match", filter), doc("$project", onlyID), doc("$sort", byID))))
		},
		// Documents at one distance come in no fixed order, so either the distances are compared or the documents.
		"near": func(p *pair, s *scene, kind, path string) {
			filter, distance := s.nearFilter(kind, path), doc("$meta", "geoNearDistance")
			p.sameDistances(pick(s.gen, doc("count", "c", "query", filter),
				find(filter, "projection", doc("_id", 0, "none", 1, "d", distance), "skip", s.maybe(20, 2), "limit", s.maybe(50, 5), "hint", s.maybe(10, "geo")),
				find(filter, "sort", byID, "projection", doc("n", 1, "d", distance, "at", doc("$meta", "geoNearPoint")))))
		},
		"geoNear": func(p *pair, s *scene, kind, path string) {
			near := s.geoNear(kind, path)
			p.sameDistances(pick(s.gen, pipeline(near, doc("$unset", bson.A{"g", "p"}), doc("$sort", byID)),
				pipeline(near, doc("$limit", 6), doc("$project", doc("_id", 0, "d", 1, "plain", doc("$meta", "geoNearDistance"))))))
		},
		"writes": func(p *pair, s *scene, kind, path string) {
			id, change := doc("_id", s.IntN(40)), doc("$set", doc(pick(s.gen, "g", "g", "p.g", "p.1.g", "g.coordinates"), s.location(kind)))
			filter := s.nearFilter(kind, path)
			if s.chance(50) && (kind != "2d" || !s.wraps()) {
				filter = s.geoFilter(path)
			}
			p.sameEffect(pick(s.gen, doc("update", "c", "updates", bson.A{doc("q", id, "u", change, "upsert", true)}),
				doc("update", "c", "updates", bson.A{doc("q", filter, "u", doc("$inc", doc("hits", 1)), "multi", true)}),
				doc("update", "c", "updates", bson.A{doc("q", id, "u", doc("$pull", doc("p", doc("g", s.predicate()))))}),
				doc("delete", "c", "deletes", bson.A{doc("q", append(doc("hits", 3), filter...), "limit", 0)}),
				doc("findAndModify", "c", "query", filter, "sort", byID, "update", change)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, mongod)
			rounds(12, func(g *gen) {
				s, kind, path := g.scene(), pick(g, "2dsphere", "2dsphere", "2d"), pick(g, "g", "g", "p.g")
				index := s.geoIndex(kind, path)
				p.load(s.sites(2, kind), index)
				p.same(doc("listIndexes", "c"))
				if s.onePole = name != "predicates" || g.chance(60); !s.onePole {
					p.load(s.sites(30, ""))
				} else {
					p.load(bson.A{doc("_id", 0)}, index)
					p.fill(s.sites(30, kind))
				}
				for range 60 {
					play(p, s, kind, path)
				}
			})
		})
	}
}

// sameAsScan is same for a read, but where mongod loses a document by an index it takes the answer that mongod gives without.
func (p *pair) sameAsScan(command bson.D) {
	scan := append(slices.DeleteFunc(slices.Clone(command), func(e bson.E) bool { return e.Key == "hint" }), doc("hint", doc("$natural", 1))...)
	if want, got := p.both(command); bytes.Equal(essence(want, false), essence(got, false)) {
		p.count(want)
	} else if scanned := p.real(encode(p.t, scan)); bytes.Equal(essence(scanned, false), essence(got, false)) && errorText(want) == "" {
		p.count(want)
		p.t.Logf("mongod answers otherwise by its index: %.200s", show(encode(p.t, command)))
	} else {
		p.same(command)
	}
}

// sameDistances is same for a read, but lets doubles differ as much as the last bit of an arc tangent makes them.
func (p *pair) sameDistances(command bson.D) {
	if want, got := p.both(command); closeTo(bsonx.Document(essence(want, false)), bsonx.Document(essence(got, false))) {
		if p.count(want); !bytes.Equal(essence(want, false), essence(got, false)) {
			p.t.Logf("the last bit of a distance differs: %.200s", show(encode(p.t, command)))
		}
		return
	}
	p.same(command)
}

func closeTo(a, b bsonx.Value) bool {
	switch {
	case bsonx.Identical(a, b) || a.Type != b.Type:
		return a.Type == b.Type
	case a.Type == bsonx.TypeDouble:
		return math.Abs(a.Double()-b.Double()) <= 0x1p-51*math.Abs(a.Double())
	}
	return bsonx.Nested(a) != nil && slices.Equal(bsonx.Names(a.Data), bsonx.Names(b.Data)) && slices.EqualFunc(bsonx.Values(a.Data), bsonx.Values(b.Data), closeTo)
}
