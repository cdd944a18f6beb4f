package mongo

import (
	"math"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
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

// CopyIndexSpec is [ReadIndexSpec] for an index that outlives its message. The name is cut to a length that a table can afford.
func CopyIndexSpec(doc bsonx.Doc) IndexSpec {
	spec := ReadIndexSpec(slices.Clone(doc))
	spec.Name = bounded.Clip(spec.Name)
	return spec
}

// Modify applies the change that a collMod asks for. Document stays as it was given.
func (s *IndexSpec) Modify(change IndexSpec) {
	for option, value := range bsonx.Fields(change.Document) {
		switch option {
		case "expireAfterSeconds":
			s.TTL, s.Expires = change.TTL, change.Expires
		case "hidden":
			s.Hidden = change.Hidden
		case "unique":
			s.Unique = s.Unique || change.Unique
		case "forceNonUnique":
			s.Unique = s.Unique && !bsonx.Truthy(value)
		}
	}
}

// IndexKind is a special kind of index, named as in a key pattern. It is empty for an ordinary index.
type IndexKind string

// The special kinds. A wildcard index is known by its path instead.
const (
	TextIndex         IndexKind = "text"
	HashedIndex       IndexKind = "hashed"
	WildcardIndex     IndexKind = "wildcard"
	PlaneIndex        IndexKind = "2d"
	SphereIndex       IndexKind = "2dsphere"
	SphereBucketIndex IndexKind = "2dsphere_bucket"
	HaystackIndex     IndexKind = "geoHaystack"
)

// KindOf returns the special kind that one value of a key pattern names, if any.
func KindOf(value bsonx.Value) IndexKind {
	switch kind := IndexKind(bsonx.Text(value)); kind {
	case TextIndex, HashedIndex, WildcardIndex, PlaneIndex, SphereIndex, SphereBucketIndex, HaystackIndex:
		return kind
	}
	return ""
}

// IsWildcard reports whether a path of a key pattern stands for all the fields below it.
func IsWildcard(path string) bool { return path == "$**" || strings.HasSuffix(path, ".$**") }

// Kind returns the index's special kind, if any.
func (s IndexSpec) Kind() (kind IndexKind) {
	for path, value := range bsonx.Fields(s.Key) {
		if named := KindOf(value); named != "" {
			return named
		}
		if IsWildcard(path) {
			kind = WildcardIndex
		}
	}
	return kind
}

// IsID reports whether this is the index on _id, which every collection has.
func (s IndexSpec) IsID() bool {
	field, _ := bsonx.First(s.Key)
	return field == "_id" && bsonx.Len(s.Key) == 1 && s.Kind() == ""
}

// IsText reports whether this is a text index, whose key a server stores in another form than it was given.
func (s IndexSpec) IsText() bool { return s.Kind() == TextIndex }

// Lifetime returns expireAfterSeconds as MongoDB applies it. It ignores the option on a compound or a special index, and on _id.
func (s IndexSpec) Lifetime() (seconds int64, expires bool) {
	given, ok := bsonx.Float(bsonx.Get(s.Document, "expireAfterSeconds"))
	if !ok || !(given >= 0) || bsonx.Len(s.Key) != 1 || s.Kind() != "" || s.IsID() {
		return 0, false
	}
	return int64(min(given, math.MaxInt32)), true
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

// MaxIndexes is MongoDB's limit on the indexes of one collection.
const MaxIndexes = 64

// CreateOptions returns a collection's listed or dumped options without those that are not to be given to a create.
func CreateOptions(options bsonx.Doc) bsonx.Doc {
	return bsonx.Without(options, "autoIndexId", "flags", "uuid")
}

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

// WithOwnCollation returns a listed index as createIndexes must be given it. One that is
// listed without a collation has the simple one, and would otherwise inherit its collection's.
func WithOwnCollation(listed bsonx.Doc) bsonx.Doc {
	if bsonx.Has(listed, "collation") || ReadIndexSpec(listed).IsID() {
		return listed
	}
	return bsonx.With(listed, "collation", bsonx.Object("locale", bsonx.String("simple")))
}
