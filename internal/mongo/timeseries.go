package mongo

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// MaxBucketSeconds is the longest that a bucket of a time series may span.
const MaxBucketSeconds = 365 * 86400

// BucketSeconds reads the timeseries option of a collection. Its buckets start at a multiple of rounding, and last for span.
func BucketSeconds(series bsonx.Doc) (rounding, span int64) {
	if custom := min(bsonx.Clamp(bsonx.Get(series, "bucketRoundingSeconds")), MaxBucketSeconds); custom > 0 {
		return custom, custom
	}
	switch bsonx.Text(bsonx.Get(series, "granularity")) {
	case "minutes":
		return 3600, 86400
	case "hours":
		return 86400, 30 * 86400
	}
	return 60, 3600
}
