package command

import (
	"cmp"
	"math"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/plan"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// indexFields are the fields of an index's specification, in the order in which they are listed.
var indexFields = schema{
	{"v", numeric}, {"key", object}, {"name", text}, {"background", flag}, {"unique", flag}, {"hidden", flag},
	{"partialFilterExpression", object}, {"sparse", flag}, {"expireAfterSeconds", anything},
	{"weights", anything}, {"default_language", text}, {"language_override", text}, {"textIndexVersion", numeric},
	{"2dsphereIndexVersion", numeric}, {"bits", numeric}, {"min", numeric}, {"max", numeric}, {"bucketSize", numeric},
	{"collation", object}, {"wildcardProjection", object}, {"coarsestIndexedLevel", numeric}, {"finestIndexedLevel", numeric},
	{"storageEngine", object}, {"prepareUnique", flag}, {"clustered", flag},
}

// givenIndexFields are those that a client may send.
var givenIndexFields = append(schema{{"ns", anything}, {"dropDups", anything}}, indexFields...)

// newIndex checks a client's specification, and returns an empty index as it
// will be listed. An index inherits the collection's collation.
func newIndex(spec bsonx.Doc, inherited bsonx.Collator) (*store.Index, error) {
	for name, v := range bsonx.Fields(spec) {
		if err := checkTextOption(name, v); err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(givenIndexFields, func(f field) bool { return f.name == name }) {
			return nil, errs.New(mongo.InvalidIndexSpecificationOption, "The field '%s' is not valid for an index specification", name)
		}
	}
	f, err := givenIndexFields.parse(nil, "index", spec)
	if err := cmp.Or(err, checkIndex(f)); err != nil {
		return nil, err
	}
	if f, err = normalIndex(f, inherited); err != nil {
		return nil, err
	}
	return store.NewIndex(f.arrange(indexFields))
}

// checkTextOption checks the types of the options for which null does not mean that they are left out.
func checkTextOption(name string, v bsonx.Value) error {
	switch {
	case name == "weights" && v.Type != bsonx.TypeString && bsonx.Nested(v) == nil:
		return object.check("index", name, v)
	case name == "default_language" || name == "language_override":
		return text.check("index", name, v)
	case name == "textIndexVersion":
		return numeric.check("index", name, v)
	}
	return nil
}

func checkIndex(f fields) error {
	name, key := f.text("name"), f.doc("key")
	switch {
	case !f.has("key") || !f.has("name"):
		return errs.New(mongo.FailedToParse, "The 'key' and 'name' fields are required properties of an index specification")
	case name == "":
		return errs.New(mongo.CannotCreateIndex, "index name cannot be empty")
	case name == "*":
		return errs.New(mongo.BadValue, "The index name '*' is not valid.")
	case f.has("v") && f.int("v") != 1 && f.int("v") != 2:
		return errs.New(mongo.CannotCreateIndex, "cannot create an index with v=%d", f.int("v"))
	case f.has("weights") && !hasKind(key, "text"):
		return errs.New(mongo.CannotCreateIndex, "The field 'weights' can only be specified with text indexes")
	case f.has("wildcardProjection") && !present(bsonx.Get(key, "$**")):
		return errs.New(mongo.BadValue, "The field 'wildcardProjection' is only allowed in an index on '$**'")
	case f.bool("clustered") && !isIDKey(key):
		return errs.New(6243700, "The 'clustered' option is only supported for key: {_id: 1}")
	case isIDKey(key):
		return checkIDIndex(f)
	case name == mongo.IDIndex:
		return errs.New(mongo.BadValue, "The index name '_id_' is reserved for the _id index, which must have key pattern {_id: 1}")
	case f.has("expireAfterSeconds"):
		return checkExpiry(mongo.CannotCreateIndex, key, f.get("expireAfterSeconds"))
	}
	return nil
}

func isIDKey(key bsonx.Doc) bool {
	name, direction := bsonx.First(key)
	return name == "_id" && bsonx.IsNumber(direction) && bsonx.Len(key) == 1
}

func checkIDIndex(f fields) error {
	for _, option := range []string{"unique", "sparse", "hidden", "partialFilterExpression", "expireAfterSeconds", "background"} {
		if f.has(option) && !f.bool("clustered") {
			return errs.New(mongo.InvalidIndexSpecificationOption, "The field '%s' is not valid for an _id index specification", option)
		}
	}
	if !bsonx.Equal(f.get("key"), bsonx.Document(idKey), nil) {
		return errs.New(mongo.BadValue, "The field 'key' for an _id index must be {_id: 1}")
	}
	return nil
}

func checkExpiry(code mongo.Code, key bsonx.Doc, seconds bsonx.Value) error {
	switch {
	case !bsonx.IsNumber(seconds) || bsonx.IsNaN(seconds):
		return errs.New(code, "TTL index 'expireAfterSeconds' option must be numeric, but received a type of '%s'", bsonx.TypeName(seconds.Type))
	case bsonx.Clamp(seconds) < 0:
		return errs.New(code, "TTL index 'expireAfterSeconds' option cannot be less than 0")
	case bsonx.Clamp(seconds) > math.MaxInt32:
		return errs.New(code, "TTL index 'expireAfterSeconds' must be within the range of a 32-bit integer")
	case bsonx.Len(key) > 1:
		return errs.New(code, "TTL indexes are single-field indexes, compound indexes do not support TTL.")
	}
	return nil
}

// normalIndex gives options the types and defaults that MongoDB lists them with.
func normalIndex(f fields, inherited bsonx.Collator) (fields, error) {
	f = f.with("v", bsonx.Int32(int32(cmp.Or(f.int("v"), 2))))
	for _, name := range []string{"unique", "hidden", "prepareUnique"} {
		f = f.with(name, trueOrMissing(f.bool(name)))
	}
	for _, name := range []string{"background", "sparse"} {
		if f.has(name) {
			f = f.with(name, bsonx.Bool(f.bool(name)))
		}
	}
	if f.has("expireAfterSeconds") {
		f = f.with("expireAfterSeconds", bsonx.Int32(int32(f.int("expireAfterSeconds"))))
	}
	if f = geoOptions(f); hasKind(f.doc("key"), "text") {
		var err error
		if f, err = textIndex(f); err != nil {
			return nil, err
		}
	} else {
		f = f.with("textIndexVersion", bsonx.Value{})
	}
	if !f.has("collation") && inherited != nil {
		return f.with("collation", bsonx.Document(collation.Spec(inherited))), nil
	}
	return collationOption(f)
}

func trueOrMissing(set bool) bsonx.Value {
	if set {
		return bsonx.Bool(true)
	}
	return bsonx.Value{}
}

// hasKind reports whether a key pattern has a field of a special kind, such as text.
func hasKind(key bsonx.Doc, kind string) bool {
	return slices.ContainsFunc(bsonx.Values(key), func(v bsonx.Value) bool { return bsonx.Text(v) == kind })
}

// textIndex gives the key and the options of a text index the form in which they are listed.
func textIndex(f fields) (fields, error) {
	defined, err := plan.NewIndex(mongo.ReadIndexSpec(f.arrange(indexFields)))
	if err != nil || defined.Text == nil {
		return f, err // An index with a flaw keeps its form.
	}
	ix := defined.Text
	return f.with("key", bsonx.Document(ix.Key)).with("weights", bsonx.Document(ix.Weights)).
		with("default_language", bsonx.String(ix.Language)).with("language_override", bsonx.String(ix.Override)).
		with("textIndexVersion", bsonx.Int32(ix.Version)), nil
}
