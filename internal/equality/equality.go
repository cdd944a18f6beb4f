// Package equality tells whether a request's result rests on nothing but which values are equal.
// Only then is it the same for the pseudonyms of a redacted capture, which have no order or sum.
// What is not known to rest on equality alone is taken not to.
//
// In the replay of a redacted capture, a different reply is unverifiable, never differed, where the request sorts,
// compares, computes, matches a pattern, reads a view, or writes one document that it does not name by _id. So are
// later differences in what such a request wrote, and all in a collection with options such as a validator or a
// collation, or with a TTL, text or geospatial index or a partial one by a range. What rests on equality alone is
// verified as usual.
package equality

import (
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// DecidesFilter reports whether equality decides which documents a filter matches.
func DecidesFilter(filter bsonx.Doc) bool { return filterByEquality(bsonx.Document(filter)) }

// DecidesIndex reports whether equality decides which documents an index holds and refuses.
func DecidesIndex(spec bsonx.Doc) bool { return indexByEquality(bsonx.Document(spec)) }

// DecidesCollection reports whether equality decides what a collection with these options takes and returns.
func DecidesCollection(options bsonx.Doc) bool { return optionsByEquality(bsonx.Document(options)) }

// test judges one part of a request.
type test func(bsonx.Value) bool

func always(bsonx.Value) bool { return true }

// each is the test of a document or an array whose values all pass another.
func each(inner test) test {
	return func(v bsonx.Value) bool {
		return bsonx.Nested(v) != nil && !slices.ContainsFunc(bsonx.Values(v.Data), func(v bsonx.Value) bool { return !inner(v) })
	}
}

// fields is the test of a document that has only harmless fields, and those that pass their tests.
func fields(harmless string, tests map[string]test) test {
	names := strings.Fields(harmless)
	return func(v bsonx.Value) bool {
		for name, value := range bsonx.Fields(bsonx.Nested(v)) {
			if passes := tests[name]; passes == nil && !slices.Contains(names, name) || passes != nil && !passes(value) {
				return false
			}
		}
		return true
	}
}

// onPaths is each for a document whose names are paths. A number in one may be a position, which redaction keeps, or a key, which it hides.
func onPaths(inner test) test {
	return func(v bsonx.Value) bool {
		return each(inner)(v) && !slices.ContainsFunc(bsonx.Names(v.Data), hasNumber)
	}
}

func hasNumber(path string) bool {
	return slices.ContainsFunc(strings.Split(path, "."), fieldname.IsNumber)
}

func hasOperator(v bsonx.Value) bool {
	name, _ := bsonx.First(bsonx.Nested(v))
	return strings.HasPrefix(name, "$")
}

func notRegex(v bsonx.Value) bool { return v.Type != bsonx.TypeRegex }

func isFlag(v bsonx.Value) bool { return v.Type == bsonx.TypeBool || bsonx.IsNumber(v) }

func filterByEquality(filter bsonx.Value) bool {
	for name, value := range bsonx.Fields(bsonx.Nested(filter)) {
		switch {
		case name == "$and" || name == "$or" || name == "$nor":
			if !each(filterByEquality)(value) {
				return false
			}
		case name == "$comment":
		case strings.HasPrefix(name, "$") || hasNumber(name) || !conditionByEquality(value):
			return false
		}
	}
	return true
}

func conditionByEquality(condition bsonx.Value) bool {
	if !hasOperator(condition) {
		return notRegex(condition)
	}
	return fields(`$eq $ne $exists $type $size`, map[string]test{
		"$in": each(notRegex), "$nin": each(notRegex), "$all": each(conditionByEquality), "$not": conditionByEquality, "$elemMatch": elementByEquality,
	})(condition)
}

func elementByEquality(v bsonx.Value) bool {
	if v.Type == bsonx.TypeDocument && filterByEquality(v) {
		return true
	}
	return (v.Type != bsonx.TypeDocument || hasOperator(v)) && conditionByEquality(v)
}

var (
	adding = onPaths(func(v bsonx.Value) bool { return !hasOperator(v) || fields(`$each $slice $position`, nil)(v) })
	// $currentDate is left out, as the dates that it stores in a recording are pseudonyms.
	modifiers = fields(``, map[string]test{
		"$set": onPaths(always), "$setOnInsert": onPaths(always), "$unset": onPaths(always), "$pop": onPaths(always),
		"$pullAll": onPaths(always), "$pull": onPaths(elementByEquality), "$push": adding, "$addToSet": adding,
	})
	projectionByEquality = onPaths(isFlag)
	stagesByEquality     = each(fields(`$changeStream $limit $skip $count $unset`, map[string]test{
		"$match": filterByEquality, "$project": projectionByEquality,
		"$group": fields(``, map[string]test{"_id": bsonx.IsNumber, "n": fields(``, map[string]test{"$sum": isOne})}),
	}))
	// A special index asks for text or coordinates. A TTL index orders dates, and a live recording has hidden those that came before it.
	indexByEquality = fields(`name v ns unique sparse hidden background`, map[string]test{
		"key": onPaths(isFlag), "keyPattern": onPaths(isFlag), "partialFilterExpression": filterByEquality,
	})

	selection = map[string]test{
		"filter": filterByEquality, "query": filterByEquality, "q": filterByEquality, "arrayFilters": each(filterByEquality),
		"update": updateByEquality, "u": updateByEquality, "updateMods": updateByEquality,
		"projection": projectionByEquality, "fields": projectionByEquality, "pipeline": stagesByEquality,
		"sort": fields(`$natural`, nil), "indexes": each(indexByEquality), "idIndex": indexByEquality, "index": indexByEquality,
	}
	statementsByEquality = each(fields(`insert delete document multi upsert limit hint`, selection))
	optionsByEquality    = fields(`allowDiskUse authorizedCollections authorizedDatabases awaitData batchSize bypassDocumentValidation
		bypassEmptyTsReplacement collection commitQuorum cursor cursors dropTarget errorsOnly hint key limit nameOnly new
		noCursorTimeout nsInfo ordered recoveryToken remove singleBatch skip tailable to upsert viewOn`, selection)
)

func isOne(v bsonx.Value) bool { return bsonx.Equal(v, bsonx.Int32(1), nil) }

// updateByEquality also takes the number by which a bulkWrite's update names its collection.
func updateByEquality(v bsonx.Value) bool {
	return v.Type != bsonx.TypeArray && (!hasOperator(v) || modifiers(v))
}

// DecidesCommand reports whether equality decides what a command returns and leaves behind.
func DecidesCommand(body bsonx.Doc) bool {
	command, _ := bsonx.First(body)
	known := mongo.Lookup(command)
	if command == "explain" || known.Class == mongo.ClassUnknown {
		return false
	}
	for name, value := range bsonx.Fields(body) {
		switch {
		case name == command, new(mongo.Generic).Take(name, value):
		case name == "updates" || name == "deletes" || name == "ops":
			if !statementsByEquality(value) {
				return false
			}
		case name == "documents": // They are many, and hold no operators.
		case !optionsByEquality(bsonx.Object(name, value)):
			return false
		}
	}
	return command == "insert" || !slices.ContainsFunc(mongo.Statements(known.Name, mongo.Namespace{}, body), chooses)
}

// chooses reports whether a statement takes the first of what may be several documents. An index on their values decides which that is.
func chooses(s mongo.Statement) bool {
	return s.Action != mongo.Insert && !s.Multi && s.ID.Type == bsonx.TypeMissing
}
