package differential

import (
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// geoIndex makes an index of a kind on a path, alone or with other fields.
func (s *scene) geoIndex(kind, path string) bson.D {
	key, options := doc(path, kind), doc()
	switch n := s.IntN(10); {
	case n < 2:
		key = append(key, pick(s.gen, doc("n", 1), doc("t", -1), doc("n", -1, "t", 1))...)
	case n < 4 && (kind == "2dsphere" || s.fault()):
		key = append(pick(s.gen, doc("n", 1), doc("n", -1), doc("t", 1), doc("n", 1, "t", 1)), key...)
	case n < 5 && (kind == "2dsphere" || s.fault()):
		key = doc("g", kind, "p.g", kind)
	}
	switch {
	case s.fault():
		options = doc(pick(s.gen, "bits", "min", "max", "2dsphereIndexVersion", "finestIndexedLevel", "coarsestIndexedLevel"), s.one(0, -1, 2.5, 33, 200, "1"))
	case s.chance(10):
		// mongod takes the geometry that a partial index leaves out to be valid, so only a 2d index leaves any out.
		options = pick(s.gen, doc("sparse", true), doc("collation", doc("locale", "en", "strength", 2)), doc("partialFilterExpression", doc(path, doc("$exists", true))))
		if kind == "2d" && s.chance(50) {
			options = doc("partialFilterExpression", doc("n", doc("$gte", 1)))
		}
	case kind == "2d" && s.chance(30):
		options = doc("bits", s.maybe(60, pick(s.gen, 8, 20, 32)), "min", s.maybe(60, pick(s.gen, -500, -180.5, -90)), "max", s.maybe(60, pick(s.gen, 1000, 90)))
	case kind == "2dsphere" && s.chance(10):
		options = doc("2dsphereIndexVersion", pick(s.gen, 2, 3))
	}
	return slices.Concat(doc("name", "geo", "key", key), options)
}

// plainFilter makes clauses on the fields without geometry.
func (s *scene) plainFilter() bson.D {
	return doc("n", s.maybe(60, s.one(s.small(), doc("$gte", s.small()), doc("$in", s.list(1, 3, func() any { return s.small() })), doc("$ne", 1), bson.Null{})),
		"t", s.maybe(20, s.one("a", "B", doc("$gt", "a"), doc("$exists", true))))
}

// geoFilter makes a filter with predicates on a path, and at times on others.
func (s *scene) geoFilter(path string) bson.D {
	clause := func() any { return doc(pick(s.gen, path, path, "g", "p.g", "p.0.g", "g.coordinates"), s.predicate()) }
	switch s.IntN(16) {
	case 0:
		return doc(path, doc("$not", s.predicate()))
	case 1:
		return doc(pick(s.gen, "$and", "$or", "$or", "$nor"), bson.A{clause(), s.one(clause(), clause(), s.plainFilter())})
	case 2:
		return doc("p", doc("$elemMatch", doc("g", s.predicate(), "k", s.maybe(50, s.small()))))
	case 3:
		return pick(s.gen, doc("g", doc("$elemMatch", s.predicate())), clause().(bson.D))
	case 4, 5, 6, 7:
		return append(s.plainFilter(), doc(path, s.predicate())...)
	}
	return doc(path, s.predicate())
}

func (s *scene) nearFilter(kind, path string) bson.D {
	near := doc(path, s.near(kind))
	switch {
	case s.fault():
		return pick(s.gen, doc("$or", bson.A{near}), doc("$or", bson.A{near, doc("n", 1)}), doc("$nor", bson.A{near}), doc("$and", bson.A{near, near}),
			doc(path, doc("$not", s.near(kind))), doc("p", doc("$elemMatch", doc("g", s.near(kind)))), doc("n", s.near(kind)))
	case s.chance(10):
		return doc("$and", bson.A{near, doc(path, s.predicate())})
	case s.chance(50):
		return append(s.plainFilter(), near...)
	}
	return near
}

func (s *scene) geoNear(kind, path string) bson.D {
	var point any = s.geoJSON("Point")
	spherical, unit := s.chance(50) && (kind != "2d" || !s.wraps()), metresPerDegree
	if (kind == "2d") != s.chance(10) {
		if point, unit = s.pair(), 1; spherical {
			unit = radiansPerDegree
		}
	}
	options := doc("near", s.or(point), "distanceField", s.or("d"), "spherical", spherical, "key", s.maybe(40, s.or(path)),
		"minDistance", s.maybe(25, s.length(unit/2)), "maxDistance", s.maybe(40, s.length(unit)), "query", s.maybe(50, s.or(s.plainFilter())),
		"includeLocs", s.maybe(30, s.or(pick(s.gen, "at", "at.place", "n.at", "t.at"))), "distanceMultiplier", s.maybe(20, s.or(s.one(0.001, 6371, math.Pi))))
	if s.fault() {
		options = pick(s.gen, options[1:], slices.Delete(slices.Clone(options), 1, 2), append(options, doc(pick(s.gen, "limit", "num", "uniqueDocs", "other"), 1)...))
	}
	return doc("$geoNear", options)
}
