package restore

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

// The bundled server judges most of a definition. It keeps special indexes, time
// series and storage options without looking into them, so their rules are here.
// Each function returns the first reason for which a server would refuse, or "".

// restoreCollection tries the options as mongorestore sends them.
func (t trial) restoreCollection(c *collection) verdict {
	options := bsonx.Without(c.options, "autoIndexId", "recordIdsReplicated")
	if bsonx.Text(c.option("validationAction")) == "errorAndLog" {
		// MongoDB 8.1 added it.
		options = bsonx.Without(options, "validationAction")
	}
	listedSpan := bsonx.Path(listedOptions(options), "timeseries.bucketMaxSpanSeconds")
	span, rounding := c.option("timeseries.bucketMaxSpanSeconds"), c.option("timeseries.bucketRoundingSeconds")
	refusal := cmp.Or(storageRefusal(c.option("storageEngine")), storageRefusal(c.option("indexOptionDefaults.storageEngine")),
		words.When(bsonx.Identical(c.option("collation"), bsonx.Document(bsonx.Empty)), "the collation is empty"),
		words.When(present(c.option("temp")), "temp is no option of create"),
		words.When(present(c.option("clusteredIndex")) && present(c.option("size")), "a clustered collection has no size"),
		words.When(present(rounding) && (present(c.option("timeseries.granularity")) || !bsonx.Equal(rounding, span, nil)),
			"bucketRoundingSeconds must equal bucketMaxSpanSeconds, and stand without granularity"),
		words.When(present(span) && !bsonx.Equal(span, listedSpan, nil), "bucketMaxSpanSeconds does not fit the granularity"),
	)
	if refusal != "" {
		return verdict{refusal: refusal}
	}
	return t.create(c.db, c.name, options)
}

func storageRefusal(engines bsonx.Value) string {
	return cmp.Or(
		words.When(bsonx.Len(bsonx.Without(bsonx.Nested(engines), "wiredTiger")) > 0, "storageEngine names an engine other than WiredTiger"),
		words.When(strings.Contains(bsonx.Text(bsonx.Path(bsonx.Nested(engines), "wiredTiger.configString")), "encryption=("), "a configString must not set encryption"),
	)
}

// restoreIndex tries an index as mongorestore sends it.
func (t trial) restoreIndex(c *collection, ix index) verdict {
	_, direction := bsonx.First(ix.Key)
	descending, _ := bsonx.Float(direction)
	switch {
	case ix.option("name").Type != bsonx.TypeString:
		return verdict{refusal: "an index without a name is skipped"}
	case ix.Name == mongo.IDIndex && !present(c.option("clusteredIndex")):
		collation := func(in bsonx.Doc) bsonx.Value {
			return bsonx.Get(normalOptions(bsonx.With(nil, "collation", bsonx.Get(in, "collation"))), "collation")
		}
		// This one goes with create, which ignores nothing.
		return verdict{refusal: cmp.Or(
			words.When(!ix.IsID() || !bsonx.Equal(direction, bsonx.Int32(1), nil), "the key of the index _id_ must be {_id: 1}"),
			words.When(bsonx.Len(ix.without("v", "key", "name", "ns", "collation").Document) > 0, "the index _id_ takes no options"),
			words.When(!sameOption("collation", collation(ix.Document), collation(c.options)), "the index _id_ must have the collection's collation"),
		)}
	case ix.IsID() && !(descending < 0):
		return verdict{}
	}
	ix = ix.sent()
	if refusal := cmp.Or(generalRefusal(ix), textRefusal(ix), geoRefusal(ix), wildcardRefusal(ix), timeSeriesRefusal(c, ix)); refusal != "" {
		return verdict{refusal: refusal}
	}
	return t.createIndex(c.db, c.name, ix)
}

func generalRefusal(ix index) string {
	paths := bsonx.Names(ix.Key)
	slices.Sort(paths)
	isFlag := func(name string) bool {
		v := ix.option(name)
		return !present(v) || v.Type == bsonx.TypeBool || bsonx.IsNumber(v) && name != "hidden"
	}
	return cmp.Or(storageRefusal(ix.option("storageEngine")),
		words.When(ix.Kind() == mongo.HaystackIndex, "MongoDB 5.0 removed geoHaystack indexes"),
		words.When(len(slices.Compact(paths)) < bsonx.Len(ix.Key), "a field is in the key twice"),
		words.When(!isFlag("unique") || !isFlag("sparse") || !isFlag("hidden") || !isFlag("background") || !isFlag("dropDups"), "an option that must be a boolean is not"),
		words.When(ix.Unique && bsonx.Truthy(ix.option("prepareUnique")), "unique and prepareUnique exclude each other"),
		words.When(present(ix.option("collation")) && bsonx.Len(bsonx.Nested(ix.option("collation"))) == 0, "the collation is empty"),
		words.When(ix.collation() != nil && (ix.Kind() == mongo.TextIndex || ix.Kind() == mongo.PlaneIndex), "text and 2d indexes take no collation"),
		words.When(ix.Kind() != mongo.TextIndex && slices.Contains(paths, "_fts"), "_fts is a field of text indexes"),
	)
}

var (
	languages = strings.Fields(`none da danish nl dutch en english fi finnish fr french de german hu hungarian it italian nb norwegian
		pt portuguese ro romanian ru russian es spanish sv swedish tr turkish`)
	languageField = regexp.MustCompile(`^[^$.][^.]*$`)
)

func textRefusal(ix index) string {
	if ix.Kind() != mongo.TextIndex {
		return ""
	}
	var kinds string
	for _, v := range bsonx.Fields(ix.Key) {
		kinds += cmp.Or(bsonx.Text(v), "-")
	}
	weights, language, override := ix.option("weights"), ix.option("default_language"), ix.option("language_override")
	// The first version took any word for a language.
	strict := !bsonx.Equal(ix.option("textIndexVersion"), bsonx.Int32(1), nil)
	return cmp.Or(
		words.When(strings.Contains(strings.Trim(kinds, "-"), "-"), "the text fields of a key must be adjacent"),
		words.When(present(bsonx.Get(ix.Key, "_fts")) && bsonx.Len(bsonx.Nested(weights)) == 0 && bsonx.Text(weights) != "$**", "weights names no field"),
		words.When(slices.ContainsFunc(bsonx.Values(bsonx.Nested(weights)), func(v bsonx.Value) bool { return !within(v, 1, 99_999) }), "a weight must be from 1 to 99,999"),
		words.When(!within(ix.option("textIndexVersion"), 1, 3), "textIndexVersion is unknown"),
		words.When(strict && present(language) && !slices.Contains(languages, strings.ToLower(bsonx.Text(language))), "default_language is unknown"),
		words.When(present(override) && !languageField.MatchString(bsonx.Text(override)), "language_override must be a plain field name"),
	)
}

func geoRefusal(ix index) string {
	number := func(name string, usual float64) float64 {
		if f, ok := bsonx.Float(ix.option(name)); ok {
			return f
		}
		return usual
	}
	directions := bsonx.Values(ix.Key)
	return cmp.Or(
		words.When(len(directions) > 1 && slices.ContainsFunc(directions[1:], func(v bsonx.Value) bool { return bsonx.Text(v) == "2d" }), "2d must be first in a key, and only there"),
		words.When(!within(ix.option("bits"), 1, 32), "bits must be from 1 to 32"),
		words.When(number("min", -180) >= number("max", 180), "min must be less than max"),
		words.When(!within(ix.option("2dsphereIndexVersion"), 1, 4), "2dsphereIndexVersion is unknown"),
		words.When(!within(ix.option("finestIndexedLevel"), 0, 30) || !within(ix.option("coarsestIndexedLevel"), 0, int64(number("finestIndexedLevel", 30))),
			"the indexed levels must be in order, and from 0 to 30"),
	)
}

func wildcardRefusal(ix index) string {
	if ix.Kind() != mongo.WildcardIndex {
		return ""
	}
	var stems, ordinary []string
	for path := range bsonx.Fields(ix.Key) {
		if mongo.IsWildcard(path) {
			stems = append(stems, strings.TrimSuffix(path, "$**"))
		} else {
			ordinary = append(ordinary, path+".")
		}
	}
	projection := ix.option("wildcardProjection")
	return cmp.Or(
		words.When(len(stems) > 1, "a key can have only one wildcard"),
		words.When(present(ix.option("expireAfterSeconds")), "a wildcard index cannot expire documents"),
		words.When(present(projection) && bsonx.Len(bsonx.Nested(projection)) == 0, "wildcardProjection is empty"),
		words.When(!present(projection) && slices.ContainsFunc(ordinary, func(path string) bool { return strings.HasPrefix(path, stems[0]) || strings.HasPrefix(stems[0], path) }),
			"the wildcard overlaps another field of the key"),
		newTrial().run("trial", new(bsonx.Builder).Add("find", bsonx.String("trial")).Add("projection", projection)).refusal,
	)
}

func timeSeriesRefusal(c *collection, ix index) string {
	if !c.timeSeries() {
		return ""
	}
	timeField, measures := bsonx.Text(c.option("timeseries.timeField")), false
	for path := range bsonx.Fields(ix.Key) {
		top, _, _ := strings.Cut(path, ".")
		measures = measures || top != timeField && top != bsonx.Text(c.option("timeseries.metaField"))
	}
	first, _ := bsonx.First(ix.Key)
	return cmp.Or(
		words.When(ix.Unique || ix.Kind() == mongo.TextIndex, "a time series takes no unique or text index"),
		words.When(measures && bsonx.Truthy(ix.option("sparse")), "an index on measurements cannot be sparse"),
		words.When(present(ix.option("expireAfterSeconds")) && (first != timeField || ix.filter() == nil), "the TTL index of a time series must be partial, and on its time"),
	)
}
