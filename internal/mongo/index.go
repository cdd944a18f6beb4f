package mongo

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// IndexSpec is what the specification of an index says, unchecked.
type IndexSpec struct {
	// Document is the specification as it was given.
	Document                bsonx.Doc
	Name                    string
	Key, Partial, Collation bsonx.Doc
	Unique, Sparse, Hidden  bool
	// TTL is expireAfterSeconds, if Expires is set.
	TTL     int64
	Expires bool
}

// ReadIndexSpec reads an index as createIndexes, listIndexes and dumps give it, or the change that a collMod asks for.
func ReadIndexSpec(doc bsonx.Doc) IndexSpec {
	spec := IndexSpec{Document: doc}
	for name, value := range bsonx.Fields(doc) {
		switch name {
		case "spec": // listIndexes wraps an index that is being built
			return ReadIndexSpec(bsonx.Nested(value))
		case "name":
			spec.Name = bsonx.Text(value)
		case "key", "keyPattern":
			spec.Key = bsonx.Nested(value)
		case "partialFilterExpression":
			spec.Partial = bsonx.Nested(value)
		case "collation":
			spec.Collation = bsonx.Nested(value)
		case "unique":
			spec.Unique = bsonx.Truthy(value)
		case "sparse":
			spec.Sparse = bsonx.Truthy(value)
		case "hidden":
			spec.Hidden = bsonx.Truthy(value)
		case "expireAfterSeconds":
			spec.TTL, spec.Expires = bsonx.Int(value)
		}
	}
	return spec
}

// IsID reports whether this is the index on _id, which every collection has.
func (s *IndexSpec) IsID() bool {
	field, direction := bsonx.First(s.Key)
	return field == "_id" && bsonx.Len(s.Key) == 1 && bsonx.IsNumber(direction)
}

// IsText reports whether this is a text index, whose key a server stores in another form than it was given.
func (s *IndexSpec) IsText() bool {
	return slices.ContainsFunc(bsonx.Values(s.Key), func(v bsonx.Value) bool { return bsonx.Text(v) == "text" })
}

// SameKey reports whether two key patterns have the same fields and directions. It ignores their order, which some servers do not keep.
func SameKey(a, b bsonx.Doc) bool {
	for field, value := range bsonx.Fields(a) {
		if other := bsonx.Get(b, field); other.Type == bsonx.TypeMissing || !bsonx.Equal(value, other, nil) {
			return false
		}
	}
	return bsonx.Len(a) == bsonx.Len(b)
}

// IDIndex is the name of the index on _id.
const IDIndex = "_id_"

// OwnTTL reads the options of a time series or a clustered collection, whose documents expire
// without an index. They do so by the date in field, once seconds have passed. The field is
// empty for any other collection, and expires is false if the options have no expireAfterSeconds.
func OwnTTL(options bsonx.Doc) (field string, seconds int64, expires bool) {
	field = bsonx.Text(bsonx.Path(options, "timeseries.timeField"))
	if field == "" && bsonx.Truthy(bsonx.Get(options, "clusteredIndex")) {
		field = "_id"
	}
	seconds, expires = bsonx.Int(bsonx.Get(options, "expireAfterSeconds"))
	return field, seconds, expires
}
