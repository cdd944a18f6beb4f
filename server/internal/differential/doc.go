// Package differential tests the bundled server with random commands over
// awkward documents. It has tests only.
//
// With the tag integration each command goes to a real mongod too, and the
// replies must be equal as BSON. To look further than CI does:
//
//	go test -tags integration ./server/internal/differential -seed 7 -scale 20
//
// # Known differences
//
// These come on top of those in docs/compatibility.md.
//
//   - short memory: Snapshots, transactions and cursors that do not fit into --max-memory end before their time. While
//     large replies queue, a getMore may give a smaller batch.
//   - time-series and clustered collections: Their options are kept and listed, but they are stored as ordinary
//     collections: natural order is that of insertion. Measurements expire by the bucket, as in MongoDB, by
//     expireAfterSeconds or a partial TTL index. Where MongoDB reopens an old bucket or closes one for its size, they
//     may expire up to a bucket's span apart from it.
//   - errors: Codes are MongoDB's, and texts may differ. A failed validation's errInfo names the document and the
//     validator, not the clause that failed.
//   - malformed messages: One with invalid BSON, or nested deeper than 200 levels, closes its connection with a
//     warning, where mongod may reply with an error.
//   - $out and $merge: Write during aggregate, even with batchSize: 0.
//   - statistics: Sizes are those in memory. serverStatus has a part of the sections connections, network, opcounters,
//     repl, storageEngine, mem, transactions, metrics.cursor and metrics.ttl. $indexStats counts no accesses, and
//     getLog is empty.
//   - config and local: Listed, but hold none of MongoDB's own collections.
//
// In queries and pipelines:
//
//   - order that MongoDB leaves open: Groups, $addToSet and $graphLookup come in the order first seen, $lookup has an
//     order of its own for an array of keys, sorts are stable, and an upsert takes the fields of its filter by name. Of
//     equal values with different types, such as 1 and 1.0, another may be kept.
//   - unnamed error codes: mongod runs some groups and windows on a second engine, whose Location codes differ from its
//     usual ones. Here the usual ones apply, but for a value that no $bucket or $switch takes. Where a command has two
//     errors, the other may come first. Whether an expression that can fail sees a document may depend on the plan.
//   - powers, logarithms, trigonometry: A decimal result is correctly rounded, so its 34th digit or its trailing zeros
//     may differ. Rarely, so may the last bit of a double. So may the last bits of a sum, an average or a standard
//     deviation, which mongod merges from parts when a group spills to disk.
//   - $covariancePop, $covarianceSamp: Over decimals, trailing zeros may differ. With an infinity mongod gives null,
//     and here it is a number.
//   - order of fields: A top-level field that a stage left missing regains its place when a later stage sets it, as in
//     MongoDB, unless a $project or a blocking stage such as $sort is involved. There, and for nested fields, it goes
//     last.
//   - collation: Uses Go's Unicode tables, not ICU 57's. Rare characters and tailorings may sort differently.
//   - \p{...} inside [...]: Under the option i it matches both cases.
//   - distinct: When mongod answers from an index, it gives null for a missing field and flattens nested arrays. Here
//     that happens only without a filter, a hint or a collation.
//
// In text search:
//
//   - order without a sort: By term, and then from the best score down. That is mongod's order too, unless the query
//     reads the score or has an $or.
//   - characters beyond U+FFFF: A word with one, such as an emoji, may get another stem, since mongod's stemmers
//     misread it.
//   - $text in an $or: A document that several branches find has its score. On mongod it has none if another branch
//     found it first.
//   - long words: Only the last 512 bytes of a word are stemmed.
//   - As on mongod, a pipeline fails with code 16410 if it sorts by score, has no $limit, and next has a $project or
//     $unset that only picks or drops fields. Add a $limit, or project the score.
//
// In geospatial queries:
//
//   - distances: The same double as mongod's on x86-64 Linux, but for the last bit of about one in a thousand over 400
//     km, and of fewer below.
//   - documents at one distance: In the order of the index. mongod's order is not fixed.
//   - $nearSphere on a 2d index: As in mongod, it does not find points that are close only across the antimeridian or a
//     pole. From what distance on it does find them is estimated, and may differ.
//   - unique 2dsphere indexes: Two lines or polygons collide if they share a cell, as in mongod, but their cells may be
//     others.
//   - speed: Checking a ring of many long spikes that nearly meet takes time by the square of their number: 1 s for
//     5,000, and 17 s for 20,000. maxTimeMS does not end it.
//   - time series: A 2dsphere index takes any geometry, not only points, and refuses the rest with the codes of an
//     ordinary collection.
//   - 2dsphereIndexVersion: 4: Refused to clients. In a dump or a capture of a later release it is read as version 3.
//
// # Faults of mongod 8.0 that are not copied
//
//   - After $lookup or $group, a MinKey or MaxKey can come out as {"": MinKey}, and JavaScript code as a string.
//   - $percentile with p: [1] over negative numbers gives 2.2E-308.
//   - $bucketAuto with POWERSOF2 rounds infinity up to 0.
//   - $expMovingAvg gives decimals in every partition after one that held a decimal.
//   - $addToSet over a moving window keeps a missing value, which $size then counts.
//   - $densify with partitions and bounds: "full" can add a value that a partition already has.
//   - $stdDevPop and $stdDevSamp over a moving window are wrong after a NaN or an infinity has left it.
//   - $replaceAll with an empty find splits the bytes of a character.
//   - A filter with a symbol fails if an index on that field has a collation.
//   - A $sort by $meta can fail with code 16410 if the later stages, such as a $group, read only some fields. Only the
//     case above is copied.
//   - After $redact, a document has no textScore.
//   - A 2d index loses most of a $centerSphere that crosses the antimeridian.
//   - A 2dsphere index can lose a shape that touches the query only on the equator, at a pole or on a meridian at a
//     multiple of 45°.
//   - Invalid geometry that a partial 2dsphere index leaves out can match a query.
//   - A polygon with strict winding in a GeometryCollection ends the process. Here it is invalid geometry.
package differential
