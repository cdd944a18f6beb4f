package restore

import (
	"math"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// index is a definition, as listIndexes gives it.
type index struct{ mongo.IndexSpec }

func readIndex(doc bsonx.Doc) index { return index{mongo.ReadIndexSpec(doc)} }

func (ix index) option(name string) bsonx.Value { return bsonx.Get(ix.Document, name) }
func (ix index) namedAlike(other index) bool    { return ix.Name == other.Name }
func (ix index) without(names ...string) index {
	return readIndex(bsonx.Without(ix.Document, names...))
}

func (ix index) with(name string, v bsonx.Value) index {
	return readIndex(bsonx.With(ix.Document, name, v))
}

// filter is that of a partial index, or nil.
func (ix index) filter() bsonx.Doc {
	if bsonx.Filled(ix.Partial) {
		return ix.Partial
	}
	return nil
}

var simpleCollation = bsonx.With(nil, "locale", bsonx.String("simple"))

// collation is nil for the simple one, and leaves out the version of the server's library.
func (ix index) collation() bsonx.Doc {
	if !bsonx.Filled(ix.Collation) || bsonx.Text(bsonx.Get(ix.Collation, "locale")) == "simple" {
		return nil
	}
	return bsonx.Without(ix.Collation, "version")
}

// kindOptions are the options that a server ignores on any other kind of index.
var kindOptions = map[mongo.IndexKind][]string{
	mongo.TextIndex:         {"weights", "textIndexVersion", "default_language", "language_override"},
	mongo.PlaneIndex:        {"bits", "min", "max"},
	mongo.SphereIndex:       {"2dsphereIndexVersion", "coarsestIndexedLevel", "finestIndexedLevel"},
	mongo.SphereBucketIndex: {"2dsphereIndexVersion", "coarsestIndexedLevel", "finestIndexedLevel"},
	mongo.WildcardIndex:     {"wildcardProjection"},
}

var generalOptions = []string{
	"key", "name", "unique", "sparse", "hidden", "prepareUnique", "expireAfterSeconds", "partialFilterExpression", "collation",
	"background", "dropDups", "storageEngine",
}

func secondaryIndexes(specs []bsonx.Doc) []index {
	var indexes []index
	for _, spec := range specs {
		if ix := readIndex(spec); !ix.IsID() {
			indexes = append(indexes, ix)
		}
	}
	return indexes
}

// sent is the definition less what mongorestore and the server drop without a word.
func (ix index) sent() index {
	var b bsonx.Builder
	for name, v := range bsonx.Fields(ix.Document) {
		known := slices.Contains(generalOptions, name) || slices.Contains(kindOptions[ix.Kind()], name)
		if known && (name != "partialFilterExpression" || ix.filter() != nil) {
			b.Add(name, v)
		}
	}
	return readIndex(b.Doc())
}

// mended is the definition that does on a current server what this one did on
// its own. The sentences say what a reader might not expect of it.
func (ix index) mended() (m index, cautions []string) {
	var key bsonx.Builder
	for path, v := range bsonx.Fields(ix.Key) {
		switch direction, _ := bsonx.Float(v); {
		case bsonx.Text(v) == "geoHaystack":
			v, cautions = bsonx.String("2d"), append(cautions, "MongoDB 5.0 removed geoHaystack indexes, so this is a 2d index, and geoSearch must become $geoNear.")
		case mongo.KindOf(v) == "" && !(direction < 0 || direction > 0):
			// Before 3.4 any other value meant ascending.
			v = bsonx.Int32(1)
		}
		key.Add(path, v)
	}
	m = ix.with("key", key.Document()).sent().without("background", "dropDups", "storageEngine")
	for _, name := range []string{"unique", "sparse", "hidden", "prepareUnique"} {
		if !bsonx.Truthy(m.option(name)) || name == "prepareUnique" && m.Unique {
			m = m.without(name)
		} else {
			m = m.with(name, bsonx.Bool(true))
		}
	}
	if seconds, expires := ix.Lifetime(); expires {
		m = m.with("expireAfterSeconds", bsonx.Integer(seconds))
	} else if present(m.option("expireAfterSeconds")) {
		m, cautions = m.without("expireAfterSeconds"), append(cautions, "It leaves out expireAfterSeconds, which expired nothing on this index.")
	}
	for _, name := range []string{"textIndexVersion", "2dsphereIndexVersion"} {
		// Left out, it is the newest that the server has.
		if !within(m.option(name), 1, 2) {
			m = m.without(name)
		}
	}
	if name := m.Name; name == "" || name == "*" || name == mongo.IDIndex {
		m = m.without("name")
	}
	if collation := m.collation(); collation != nil {
		return m.with("collation", bsonx.Document(collation)), cautions
	}
	return m.without("collation"), cautions
}

// within reports whether an option is missing, or a number in a range.
func within(v bsonx.Value, low, high int64) bool {
	n, ok := bsonx.Int(v)
	return !present(v) || ok && low <= n && n <= high
}

// normal is the form in which two definitions are equal if an application cannot tell them apart. It has no name.
func (ix index) normal() index {
	n, _ := ix.mended()
	if bsonx.Text(n.option("weights")) == "$**" {
		n = n.with("weights", bsonx.Object("$**", bsonx.Int32(1)))
	}
	if n.Kind() == mongo.TextIndex || n.collation() != nil {
		// A server fills in their defaults.
		n = listedIndex(n)
	}
	if collation := n.collation(); collation != nil {
		n = n.with("collation", bsonx.Document(collation))
	}
	if projection := n.Projection(); projection != nil {
		n = n.with("wildcardProjection", bsonx.Document(projection))
	}
	if bits, ok := bsonx.Int(n.option("bits")); ok {
		n = n.with("bits", bsonx.Int64(bits))
	}
	for name, usual := range map[string]int32{"bits": 26, "min": -180, "max": 180} {
		if bsonx.Equal(n.option(name), bsonx.Int32(usual), nil) {
			n = n.without(name)
		}
	}
	return n.without("name", "v", "textIndexVersion", "2dsphereIndexVersion")
}

// incidentalOptions of a collection say how a server stores it, or are those of servers long gone.
var incidentalOptions = []string{
	"uuid", "flags", "autoIndexId", "storageEngine", "indexOptionDefaults", "recordIdsReplicated",
	"create", "temp", "usePowerOf2Sizes", "noPadding", "recordPreImages",
}

// normalOptions is to a collection's options what [index.normal] is to an index.
func normalOptions(options bsonx.Doc) bsonx.Doc {
	options = bsonx.Without(options, incidentalOptions...)
	if !bsonx.Truthy(bsonx.Get(options, "capped")) {
		options = bsonx.Without(options, "capped", "size", "max")
	}
	options = listedOptions(options)
	var b bsonx.Builder
	for name, v := range bsonx.Fields(options) {
		n, _ := bsonx.Int(v)
		switch {
		case name == "validationLevel" && bsonx.Text(v) == "strict", name == "validationAction" && bsonx.Text(v) == "error",
			name == "max" && (n <= 0 || n >= math.MaxInt32):
			continue
		case name == "size":
			// Servers before 6.2 round it up.
			v = bsonx.Int64((n + 255) &^ 255)
		case name == "collation" || name == "clusteredIndex":
			v = bsonx.Document(bsonx.Without(bsonx.Nested(v), "version", "v"))
		case name == "timeseries" && present(bsonx.Get(bsonx.Nested(v), "granularity")):
			v = bsonx.Document(bsonx.Without(v.Data, "bucketMaxSpanSeconds", "bucketRoundingSeconds"))
		}
		b.Add(name, v)
	}
	return b.Doc()
}
