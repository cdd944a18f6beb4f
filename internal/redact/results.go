package redact

import (
	"regexp"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// The places of the documents that MongoDB makes for a cursor, and of the definitions among them.
var (
	collation = object().with(oneOf(`upper lower off non-ignorable shifted punct space`), `caseFirst alternate maxVariable`).
			with(count, `strength`).with(flag, `caseLevel numericOrdering normalization backwards`).with(release, `version`).
			with(keeping(func(v bsonx.Value) bool { return locale.MatchString(bsonx.Text(v)) }), `locale`)
	locale = regexp.MustCompile(`^(simple|[a-z]{2,3}(_[A-Z][A-Za-z]{1,3}){0,2})$`)

	indexOptions = object().with(keyPattern, `key keyPattern`).with(indexName, `name`).with(namespace, `ns`).
			with(filter, `partialFilterExpression`).with(projection, `wildcardProjection`).with(pathsAt(count), `weights`).with(collation, `collation`).
			with(count, `v expireAfterSeconds textIndexVersion 2dsphereIndexVersion bits`).
			with(flag, `unique sparse hidden background clustered prepareUnique forceNonUnique dropDups`).
			with(oneOf(`english none language`), `default_language language_override`).with(secret, `min max bucketSize storageEngine buildUUID`)
	indexSpec = indexOptions.and(object().with(indexOptions, `spec`))

	timeSeries = object().with(fieldPath, `timeField metaField`).with(oneOf(`seconds minutes hours`), `granularity`).
			with(count, `bucketMaxSpanSeconds bucketRoundingSeconds`)
	collectionOptions = object().with(flag, `capped autoIndexId temp`).with(count, `size max cappedSize cappedMax flags`).
				with(countOr(`off`), `expireAfterSeconds`).with(filter, `validator`).with(collection, `viewOn`).with(pipeline, `pipeline`).
				with(oneOf(`off strict moderate error warn errorAndLog`), `validationLevel validationAction`).with(collation, `collation`).
				with(timeSeries, `timeseries`).with(indexOptions.or(flag), `clusteredIndex idIndex index`).
				with(object().with(flag, `enabled`), `changeStreamPreAndPostImages`).with(secret, `storageEngine indexOptionDefaults encryptedFields`)
	listedCollection = object().with(collection, `name`).with(oneOf(`collection view timeseries`), `type`).with(collectionOptions, `options`).
				with(object().with(flag, `readOnly`).with(secret, `uuid`), `info`).with(indexSpec, `idIndex`)
	listedDatabase = object().with(database, `name`).with(count, `sizeOnDisk`).with(flag, `empty`).with(secret, `shards`)

	statementResult = failure.and(object().with(count, `idx n nModified`).with(object().with(stored, `_id`), `upserted`))

	oplogEntry = object().with(clock, `ts wall`).with(count, `t v txnNumber stmtId`).with(oneOf(`i u d c n`), `op`).with(namespace, `ns`).
			with(opTime, `prevOpTime`).with(session, `lsid`).with(secret, `o o2 ui h`).with(flag, `b fromMigrate`)

	operationType = oneOf(`insert update replace delete drop dropDatabase rename invalidate create createIndexes dropIndexes modify
		shardCollection reshardCollection refineCollectionShardKey`)
	changeEvent = remadeEvent.and(object().with(object().with(database, `db`).with(collection, `coll`), `ns to`).with(clock, `clusterTime wallTime`).
			with(count, `txnNumber`).with(session, `lsid`).with(secret, `collectionUUID operationDescription stateBeforeChange splitEvent`).
			with(object().with(assignments, `updatedFields`).with(fieldPath, `removedFields`).with(secret, `disambiguatedPaths`).
				with(object().with(fieldPath, `field`).with(count, `newSize`), `truncatedArrays`), `updateDescription`))
	events, remadeEvents = eventsAt(changeEvent), eventsAt(remadeEvent)
)

// eventsAt is the place of change events that have the fields of known, and any that a pipeline has added.
func eventsAt(known *place) *place {
	return leaf(func(w *walk, v bsonx.Value) bsonx.Value { return w.event(known, v) })
}

func (w *walk) event(known *place, v bsonx.Value) bsonx.Value {
	if v.Type == bsonx.TypeArray {
		return elements(v, func(v bsonx.Value) bsonx.Value { return w.event(known, v) })
	}
	if event := bsonx.Nested(v); bsonx.Nested(bsonx.Get(event, "ns")) != nil {
		w.collection = mongo.EventNamespace(event)
	}
	return w.documents(v, func(name string, v bsonx.Value) (string, bsonx.Value) {
		if known.fields[name] != nil {
			return w.applyField(known, name, v)
		}
		return w.fieldName(name), w.stored(v)
	})
}

// batch redacts the documents of a cursor. Where that is older than the capture, they are told by their look.
func (w *walk) batch(v bsonx.Value) bsonx.Value {
	if w.results != nil {
		return w.apply(w.results, v)
	}
	_, first := bsonx.First(bsonx.Nested(v))
	has := func(path string, t bsonx.Type) bool { return bsonx.Path(bsonx.Nested(first), path).Type == t }
	switch {
	case has("operationType", bsonx.TypeString) && (has("ns.db", bsonx.TypeString) || has("_id._data", bsonx.TypeString)):
		return w.apply(events, v)
	case has("ts", bsonx.TypeTimestamp) && has("op", bsonx.TypeString) && has("_id", bsonx.TypeMissing):
		return w.apply(oplogEntry, v)
	}
	return w.stored(v)
}
