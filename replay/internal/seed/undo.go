package seed

import (
	"math"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

func isOperator(name string) bool { return strings.HasPrefix(name, "$") }

// undo returns a document that the filter selects and that the update turns into after, as far as one can be worked out.
// A field that the update overwrote gets the value that the filter asks for, or none.
func undo(after, filter, update bsonx.Doc) bsonx.Doc {
	before, paths := after, 0
	// overwritten holds the paths whose earlier value is lost. It is nil if that holds for all, as after a replacement or a pipeline.
	var overwritten map[string]bool
	for operator, arguments := range bsonx.Fields(update) {
		if !isOperator(operator) {
			break
		}
		if overwritten == nil {
			overwritten = map[string]bool{}
		}
		for path, argument := range bsonx.Fields(bsonx.Nested(arguments)) {
			if paths++; paths > maxPaths {
				return after
			}
			value := bsonx.Path(before, path)
			switch {
			case operator == "$setOnInsert" || path == "_id":
			case value.Type == bsonx.TypeMissing || operator != "$inc" && operator != "$push" && operator != "$set" && operator != "$currentDate":
				overwritten[path] = true
			case operator == "$inc":
				before = bsonx.WithPath(before, path, minus(value, argument))
			case operator == "$push":
				before = bsonx.WithPath(before, path, unpush(value, argument))
			default:
				if overwritten[path] = true; !inArray(before, path) {
					before = bsonx.WithPath(before, path, bsonx.Value{})
				}
			}
		}
	}
	for path, condition := range mongo.Conditions(filter) {
		if paths++; paths <= maxPaths && path != "_id" && (overwritten == nil || overwritten[path]) {
			before = satisfy(before, path, condition)
			delete(overwritten, path) // The first clause of an $or is enough.
		}
	}
	return before
}

// inArray reports whether a path ends at an element of an array, which cannot be left out.
func inArray(doc bsonx.Doc, path string) bool {
	last := strings.LastIndexByte(path, '.')
	return last >= 0 && bsonx.Path(doc, path[:last]).Type == bsonx.TypeArray
}

// sketchOf returns the least document with an _id that a filter selects.
func sketchOf(id bsonx.Value, filter bsonx.Doc) bsonx.Doc {
	doc, paths := bsonx.With(nil, "_id", id), 0
	for path, condition := range mongo.Conditions(filter) {
		if paths++; paths > maxPaths {
			break
		}
		if top, _, _ := strings.Cut(path, "."); top != "_id" && bsonx.Path(doc, path).Type == bsonx.TypeMissing {
			doc = satisfy(doc, path, condition)
		}
	}
	return doc
}

// satisfy gives a field a value that meets a condition, if the condition names one.
func satisfy(doc bsonx.Doc, path string, condition bsonx.Value) bsonx.Doc {
	value := condition
	switch operator, operand := bsonx.First(bsonx.Nested(condition)); operator {
	case "$eq", "$gte", "$lte":
		value = operand
	case "$in":
		_, value = bsonx.First(bsonx.Nested(operand))
	case "$gt":
		value = minus(operand, bsonx.Int32(-1))
	case "$lt":
		value = minus(operand, bsonx.Int32(1))
	default:
		if isOperator(operator) {
			return doc
		}
	}
	if value.Type == bsonx.TypeMissing || value.Type == bsonx.TypeRegex || strings.Count(path, ".") >= maxPathDepth {
		return doc
	}
	for end := range len(path) {
		// A path through an array or a plain value names no one place.
		if path[end] == '.' && bsonx.Path(doc, path[:end]).Type != bsonx.TypeMissing && bsonx.Path(doc, path[:end]).Type != bsonx.TypeDocument {
			return doc
		}
	}
	return bsonx.WithPath(doc, path, value)
}

const (
	// maxPathDepth keeps a made-up document far from the depth that a server refuses.
	maxPathDepth = 20
	// maxPaths bounds the changes to one document, each of which copies it.
	maxPaths = 256
)

// minus subtracts from a number or a date, and keeps its type. It returns any other value as it is.
func minus(value, amount bsonx.Value) bsonx.Value {
	whole, exact := bsonx.ExactInt(amount)
	switch fraction, isNumber := bsonx.Float(amount); {
	case value.Type == bsonx.TypeDouble && isNumber:
		return bsonx.Double(value.Double() - fraction)
	case !exact:
	case value.Type == bsonx.TypeInt32 && whole > math.MinInt32 && whole < math.MaxInt32:
		return bsonx.Integer(int64(value.Int32()) - whole)
	case value.Type == bsonx.TypeInt64:
		return bsonx.Int64(value.Int64() - whole)
	case value.Type == bsonx.TypeDate:
		return bsonx.Date(value.DateTime() - whole)
	}
	return value
}

// unpush takes off the end of an array what a $push added there.
func unpush(array, argument bsonx.Value) bsonx.Value {
	added := 1
	if each := bsonx.Get(bsonx.Nested(argument), "$each"); each.Type == bsonx.TypeArray {
		added = bsonx.Len(each.Data)
	}
	values := bsonx.Values(bsonx.Nested(array))
	if array.Type != bsonx.TypeArray || added > len(values) {
		return array
	}
	from := len(values) - added
	if position, ok := bsonx.Int(bsonx.Get(bsonx.Nested(argument), "$position")); ok && position >= 0 {
		from = int(min(position, int64(from)))
	}
	return bsonx.Array(append(values[:from], values[from+added:]...)...)
}
