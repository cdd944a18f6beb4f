package redact

import (
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

func init() {
	target := object().with(database, `db`).with(collection, `coll`).with(timeSeries, `timeseries`).or(collection)
	merging := oneOf(`replace keepExisting merge fail insert discard`)
	join := target.and(object().with(target, `from into`).with(pipeline, `pipeline`).with(variables, `let`).with(expression, `startWith`).
		with(fieldPath, `as on localField foreignField connectFromField connectToField depthField`).with(count, `maxDepth`).
		with(filter, `restrictSearchWithMatch`).with(pipeline.or(merging), `whenMatched`).with(merging, `whenNotMatched`))
	grouping := object().with(expression, `groupBy partitionBy newRoot`).with(stored, `boundaries default`).with(count, `buckets`).
		with(variables, `output`).with(keyPattern, `sortBy`).with(fieldPath, `field partitionByFields`).with(secret, `granularity range`)
	unwinding := object().with(expression, `path`).with(fieldPath, `includeArrayIndex`).with(flag, `preserveNullAndEmptyArrays`).or(expression)
	stream := object().with(secret, `resumeAfter startAfter`).with(clock, `startAtOperationTime`).
		with(oneOf(`default updateLookup whenAvailable required off`), `fullDocument fullDocumentBeforeChange`).
		with(flag, `allChangesForCluster showExpandedEvents showSystemEvents showMigrationEvents showRawUpdateDescription`)
	nearness := object().with(filter, `query`).with(fieldPath, `distanceField includeLocs key`).with(flag, `spherical`).
		with(secret, `near maxDistance minDistance distanceMultiplier`)
	diagnostics := object().with(secret, `count latencyStats storageStats queryExecStats users`).
		with(flag, `allUsers idleConnections idleCursors idleSessions localOps`)

	pipeline.with(filter, `$match`).with(projection, `$project`).with(variables, `$addFields $set $group`).with(keyPattern, `$sort`).
		with(expression, `$replaceWith $sortByCount $redact $documents`).with(fieldPath, `$unset $count`).with(count, `$limit $skip`).
		with(object().with(count, `size`), `$sample`).with(unwinding, `$unwind`).with(pathsAt(pipeline), `$facet`).
		with(join, `$lookup $graphLookup $unionWith $out $merge`).with(nearness, `$geoNear`).
		with(grouping, `$bucket $bucketAuto $setWindowFields $replaceRoot $densify $fill`).with(stream, `$changeStream`).
		with(diagnostics, `$collStats $currentOp $indexStats $listCatalog $listLocalSessions $listSessions $planCacheStats
			$querySettings $queryStats $shardedDataDistribution $changeStreamSplitLargeEvent`).
		with(secret, `$search $searchMeta $vectorSearch $rankFusion $listSearchIndexes`)
}

// counted is a result that is a count of documents, which a count command would show too.
var counted = leaf(func(w *walk, v bsonx.Value) bsonx.Value {
	return w.documents(v, func(name string, v bsonx.Value) (string, bsonx.Value) {
		if name != "_id" && isCount(v) {
			return w.fieldName(name), v
		}
		return w.fieldName(name), w.stored(v)
	})
})

// onlyCounts reports whether a pipeline ends in $count, or in the group with which drivers count documents.
func onlyCounts(stages bsonx.Doc) bool {
	var last bsonx.Doc
	for _, stage := range bsonx.Fields(stages) {
		last = bsonx.Nested(stage)
	}
	group := bsonx.Nested(bsonx.Get(last, "$group"))
	return bsonx.Has(last, "$count") ||
		bsonx.Len(group) == 2 && isCount(bsonx.Get(group, "_id")) && bsonx.Equal(bsonx.Get(group, "n"), bsonx.Object("$sum", bsonx.Int32(1)), nil)
}

// rootOf returns the place of the documents that a command reads, if MongoDB makes them.
func rootOf(command string, body bsonx.Doc) *place {
	_, subject := bsonx.First(body)
	if command == "getMore" {
		subject = bsonx.Get(body, "collection")
	}
	switch {
	case command == "listIndexes":
		return indexSpec
	case command == "listCollections":
		return listedCollection
	case command == "listDatabases":
		return listedDatabase
	case command == "bulkWrite":
		return statementResult
	case bsonx.Text(subject) == "oplog.rs" && bsonx.Text(bsonx.Get(body, "$db")) == "local":
		return asReturned(body, oplogEntry, remadeEntry)
	case mongo.ChangeStreamOptions(command, body) != nil:
		return asReturned(body, changeEvent, remadeEvent)
	}
	return nil
}

// resultsOf returns the place of the documents in the cursor that a request opens. It is nil where the request does not tell.
func resultsOf(request *wire.Request) *place {
	switch root := rootOf(request.Command, request.Body); {
	case root == changeEvent:
		return events
	case root == remadeEvent:
		return remadeEvents
	case root != nil, request.Command == "getMore":
		return root
	case request.Command == "aggregate" && onlyCounts(bsonx.Nested(bsonx.Get(request.Body, "pipeline"))):
		return counted
	}
	return stored
}
