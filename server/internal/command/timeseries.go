package command

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

const bucketRounding, bucketSpan = "bucketRoundingSeconds", "bucketMaxSpanSeconds"

var (
	bucketFields     = schema{{"granularity", text}, {bucketRounding, natural}, {bucketSpan, natural}}
	timeSeriesFields = append(schema{{"timeField", text | required}, {"metaField", text}}, bucketFields...)
)

func (c *call) timeSeriesOption(f fields) (fields, error) {
	if !f.has("timeseries") {
		return f, nil
	}
	series, err := timeSeriesFields.parse(nil, "create.timeseries", f.doc("timeseries"))
	if err != nil {
		return nil, err
	}
	sized, err := withBuckets(series)
	if err == nil {
		series = sized
	} else if c.unlessRestoring(err) != nil {
		return nil, err
	}
	if series.text("timeField") == "" || series.text("timeField") == series.text("metaField") {
		return nil, errs.New(mongo.InvalidOptions, "'timeField' must have a name, and another than 'metaField'")
	}
	return f.with("timeseries", bsonx.Document(series.arrange(timeSeriesFields))), nil
}

// withBuckets checks the options for the size of a bucket, and adds those that they imply.
func withBuckets(series fields) (fields, error) {
	if err := series.oneOf("timeseries", "granularity", "seconds", "minutes", "hours"); err != nil {
		return nil, err
	}
	for _, name := range []string{bucketRounding, bucketSpan} {
		if series.has(name) && (series.int(name) < 1 || series.int(name) > mongo.MaxBucketSeconds) {
			return nil, errs.New(mongo.BadValue, "'%s' must be between 1 and %d", name, mongo.MaxBucketSeconds)
		}
	}
	_, span := mongo.BucketSeconds(series.arrange(bucketFields))
	switch custom := series.has(bucketRounding); {
	case custom == series.has("granularity") && (custom || series.has(bucketSpan)), (custom || series.has(bucketSpan)) && series.int(bucketSpan) != span:
		return nil, errs.New(mongo.InvalidOptions, "a time series takes either a granularity, or '%s' and '%s' with one value", bucketSpan, bucketRounding)
	case custom:
		series = series.with(bucketRounding, bsonx.Integer(span))
	default:
		series = series.with("granularity", bsonx.String(cmp.Or(series.text("granularity"), "seconds")))
	}
	return series.with(bucketSpan, bsonx.Integer(span)), nil
}

// modifiedSeries returns the timeseries option after a collMod, which may only make buckets larger.
func modifiedSeries(old, change bsonx.Doc) (bsonx.Doc, error) {
	buckets, err := bucketFields.parse(nil, "collMod.timeseries", change)
	switch {
	case err != nil:
		return nil, err
	case old == nil:
		return nil, errs.New(mongo.InvalidOptions, "option only supported on a time-series collection: timeseries")
	case len(buckets) == 0:
		return old, nil
	}
	if buckets, err = withBuckets(buckets); err != nil {
		return nil, err
	}
	series := append(buckets, fieldsOf(bsonx.Without(old, "granularity", bucketRounding))...).arrange(timeSeriesFields)
	oldRounding, oldSpan := mongo.BucketSeconds(old)
	if rounding, span := mongo.BucketSeconds(series); rounding < oldRounding || span < oldSpan {
		return nil, errs.New(mongo.InvalidOptions, "the buckets of a time series can only be made larger")
	}
	return series, nil
}

// checkSeriesIndex refuses the indexes that a time series cannot have.
func checkSeriesIndex(coll *store.Collection, index *store.Index) error {
	metaField := bsonx.Text(bsonx.Path(coll.Options, "timeseries.metaField"))
	switch first, _ := bsonx.First(index.Key); {
	case index.Kind == "2d" && !strings.HasPrefix(first+".", metaField+"."):
		return errs.New(mongo.CannotCreateIndex, "a time series can have a 2d index only on its metaField")
	case index.Text != nil:
		return errs.New(mongo.InvalidOptions, "Text indexes are not supported on time-series collections")
	case index.Expires && (first != coll.TimeField || index.Partial == nil || !readsOnly(index.Partial, metaField)):
		return errs.New(mongo.InvalidOptions, "TTL indexes on time-series collections must be on the timeField, with a partialFilterExpression on the metaField")
	}
	return nil
}

// readsOnly reports whether the filter of a partial index tests nothing outside one top-level field.
func readsOnly(filter bsonx.Doc, field string) bool {
	for path, v := range bsonx.Fields(filter) {
		top, _, _ := strings.Cut(path, ".")
		if top != field && (top != "$and" && top != "$or" ||
			slices.ContainsFunc(bsonx.Values(v.Data), func(branch bsonx.Value) bool { return !readsOnly(branch.Data, field) })) {
			return false
		}
	}
	return true
}
