package redact

import (
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// The places of the query language. They are filled in by init, since they lead back to themselves.
var (
	filter, update, projection, expression, pipeline = new(place), new(place), new(place), new(place), object()
	// keyPattern is a sort order or the key of an index.
	keyPattern = pathsAt(direction)
	direction  = object().with(metadata, `$meta`).or(oneOf(`text hashed 2d 2dsphere 2dsphere_bucket geoHaystack`))
	metadata   = oneOf(`textScore indexKey recordId sortKey randVal geoNearDistance geoNearPoint searchScore vectorSearchScore`)
	// index names an index, or gives its key.
	index = leaf(func(w *walk, v bsonx.Value) bsonx.Value {
		if v.Type == bsonx.TypeDocument {
			return w.apply(keyPattern, v)
		}
		return w.apply(indexName, v)
	})
	assignments = pathsTo((*walk).stored)

	// clauses stand in a filter in place of a path, conditions on a path, and modifiers at the top of an update.
	clauses, conditions, modifiers, schema = object(), object(), object(), object()
	// pushing has the options of $push and $addToSet.
	pushing = object()
)

func init() {
	filter.rule, update.rule, projection.rule = (*walk).filter, (*walk).update, (*walk).projection

	text := object().with(secret, `$search $language`).with(flag, `$caseSensitive $diacriticSensitive`)
	clauses.with(filter, `$and $or $nor`).with(expression, `$expr`).with(schema, `$jsonSchema`).with(text, `$text`).
		with(secret, `$comment $where $sampleRate $alwaysTrue $alwaysFalse`)

	shape := object().with(oneOf(`Point LineString Polygon MultiPoint MultiLineString MultiPolygon`), `type`).with(secret, `coordinates crs`)
	region := object().with(shape, `$geometry`).with(secret, `$box $center $centerSphere $polygon $maxDistance $minDistance`)
	conditions.with(stored, `$eq $ne $gt $gte $in $nin`).with(leaf((*walk).cutoff), `$lt $lte`).
		with(leaf((*walk).eachCondition), `$all $not`).with(leaf((*walk).element), `$elemMatch`).
		with(flag, `$exists`).with(count, `$size`).with(bsonType, `$type`).
		with(leaf((*walk).regex), `$regex`).with(texts(func(_ *Redactor, options string) string { return regexOptions(options) }), `$options`).
		with(region, `$geoWithin $geoIntersects $near $nearSphere`).
		with(secret, `$mod $bitsAllSet $bitsAllClear $bitsAnySet $bitsAnyClear $maxDistance $minDistance`)

	pushing.with(stored, `$each`).with(count, `$slice $position`).with(leaf((*walk).order), `$sort`)
	kindOfDate := object().with(oneOf(`date timestamp`), `$type`).or(flag)
	bitwise := object().with(secret, `and or xor`)
	modifiers.with(assignments, `$set $setOnInsert $inc $mul $min $max $pullAll`).with(pathsTo((*walk).pushed), `$push $addToSet`).
		with(pathsTo((*walk).element), `$pull`).with(pathsAt(flag), `$unset $pop`).with(pathsAt(fieldPath), `$rename`).
		with(pathsAt(kindOfDate), `$currentDate`).with(pathsAt(bitwise), `$bit`)

	schema.with(bsonType, `bsonType type`).with(fieldPath, `required`).with(pathsAt(schema), `properties`).
		with(schema, `items additionalItems additionalProperties allOf anyOf oneOf not`).with(stored, `enum`).
		with(count, `minItems maxItems minLength maxLength minProperties maxProperties`).with(flag, `uniqueItems exclusiveMinimum exclusiveMaximum`).
		with(secret, `minimum maximum multipleOf pattern patternProperties dependencies title description encrypt encryptMetadata`)
}

func pathsAt(p *place) *place {
	return pathsTo(func(w *walk, v bsonx.Value) bsonx.Value { return w.apply(p, v) })
}

// operatorOf returns the first name in a document, if that is an operator's and not the start of a DBRef.
func operatorOf(v bsonx.Value) string {
	if v.Type != bsonx.TypeDocument {
		return ""
	}
	if name, _ := bsonx.First(v.Data); strings.HasPrefix(name, "$") && !fixedFields[name] {
		return name
	}
	return ""
}

func (w *walk) filter(v bsonx.Value) bsonx.Value {
	return w.documents(v, func(name string, v bsonx.Value) (string, bsonx.Value) {
		if clauses.fields[name] != nil {
			return w.applyField(clauses, name, v)
		}
		defer w.leave(w.enter(lastName(name)))
		path, at := w.rootedPath(name)
		if at == stored {
			return path, w.condition(v)
		}
		return path, w.conditionAt(at, v)
	})
}

// rootedPath redacts a path into the documents that are being read, and returns the place to which it leads.
func (w *walk) rootedPath(path string) (string, *place) {
	at, rest := w.root, path
	for at != nil {
		name, after, more := strings.Cut(rest, ".")
		if at = at.fields[name]; at != nil && !more {
			return path, at
		} else if at != nil {
			rest = after
		}
	}
	return path[:len(path)-len(rest)] + w.path(rest), stored
}

func (w *walk) condition(v bsonx.Value) bsonx.Value {
	if operatorOf(v) == "" {
		return w.stored(v)
	}
	return w.apply(conditions, v)
}

var comparisons = setOf(`$eq $ne $gt $gte $lt $lte $in $nin`)

// conditionAt is condition for a field that MongoDB fills, so that the operands are treated as its values are.
func (w *walk) conditionAt(at *place, v bsonx.Value) bsonx.Value {
	if operatorOf(v) == "" {
		return w.apply(at, v)
	}
	return rebuild(v, func(operator string, operand bsonx.Value) (string, bsonx.Value) {
		switch {
		case comparisons[operator]:
			return operator, w.apply(at, operand)
		case operator == "$not":
			return operator, w.conditionAt(at, operand)
		}
		return w.applyField(conditions, operator, operand)
	})
}

func (w *walk) eachCondition(v bsonx.Value) bsonx.Value {
	if v.Type == bsonx.TypeArray {
		return elements(v, w.condition)
	}
	return w.condition(v)
}

// element takes what an element of an array must meet: a condition, or a filter on its fields.
func (w *walk) element(v bsonx.Value) bsonx.Value {
	if v.Type != bsonx.TypeDocument || conditions.fields[operatorOf(v)] != nil {
		return w.condition(v)
	}
	inner := *w
	inner.root = nil
	return inner.filter(v)
}

// cutoff shows of a date whether it has passed, by which destructive-write tells a cleanup from a mistake.
func (w *walk) cutoff(v bsonx.Value) bsonx.Value {
	if v.Type == bsonx.TypeDate {
		return w.date(v, w.at.Add(time.Minute))
	}
	return w.stored(v)
}

func (w *walk) regex(v bsonx.Value) bsonx.Value {
	if v.Type == bsonx.TypeString {
		return bsonx.String(w.pattern(bsonx.Text(v)))
	}
	return w.opaque(v)
}

func (w *walk) update(v bsonx.Value) bsonx.Value {
	switch {
	case v.Type == bsonx.TypeArray:
		return w.apply(pipeline, v)
	case operatorOf(v) != "":
		return w.apply(modifiers, v)
	}
	return w.stored(v)
}

func (w *walk) pushed(v bsonx.Value) bsonx.Value {
	if operatorOf(v) == "" {
		return w.stored(v)
	}
	return w.apply(pushing, v)
}

// order takes a sort order, or the direction in which plain values are sorted.
func (w *walk) order(v bsonx.Value) bsonx.Value {
	if isFlag(v) {
		return v
	}
	return w.apply(keyPattern, v)
}

func (w *walk) projection(v bsonx.Value) bsonx.Value {
	return w.documents(v, func(name string, v bsonx.Value) (string, bsonx.Value) {
		path, _ := w.rootedPath(name)
		defer w.leave(w.enter(lastName(name)))
		switch operator := operatorOf(v); {
		case isFlag(v):
			return path, v
		case operator == "$elemMatch":
			return path, w.apply(conditions, v)
		case operator == "$slice" && slicesByCounts(bsonx.Get(v.Data, operator)):
			return path, w.apply(pushing, v)
		case operator == "" && v.Type == bsonx.TypeDocument:
			return path, w.projection(v)
		}
		return path, w.apply(expression, v)
	})
}

// slicesByCounts tells the $slice of a projection from that of an expression, which begins with an array.
func slicesByCounts(operand bsonx.Value) bool {
	_, first := bsonx.First(bsonx.Nested(operand))
	return isCount(operand) || isCount(first)
}
