// Package server is a MongoDB server that lives in memory and answers as
// MongoDB 8.0 does. What it lacks is an error that names the feature.
//
// # Packages
//
// From the outside in, the engine in internal/ is:
//
//   - transport, scram: sockets, TLS and logins.
//   - command: the table of commands and their handlers; sessions, cursors, transactions; the members of a set, their
//     log and their elections.
//   - ledger: which writes a staged fault has undone or made to fail, and which were sent again.
//   - search, plan, aggregate, changes: find documents by an index, run pipelines, feed change streams.
//   - query, update, project, expr, accumulate, order: MongoDB's filters, updates, projections, expressions,
//     accumulators and sorts, compiled and run on raw BSON.
//   - text, geo: words, stems and scores; shapes and distances.
//   - number, calendar, collation, regex, errs: MongoDB's arithmetic, dates, string order, patterns and errors.
//   - store, btree: collections, indexes and snapshots, and the memory that each snapshot keeps alive.
//
// A replica set has one lock. The set sees all its members at once, so it hands each change set on as it commits, and
// elects without a protocol. Members share the immutable documents, and build their own indexes. The log holds only
// what a member that is behind still needs, and change streams read one history, up to the commit point.
//
// A member that is behind catches up from the primary's log or, past that log's limit, by initial sync. An election
// follows 30 ms after a step-down, and the member with the latest writes wins. A primary without a majority steps down
// after 10 s.
//
// # What it lacks
//
// Beside what docs/compatibility.md lists:
//
//   - The commands dataSize, listCommands and convertToCapped, and those for plan caches, roles and search indexes.
//   - Naming a collection by its UUID, $out to a time series, and atClusterTime in a transaction.
//   - authenticationRestrictions, client certificates, and killing sessions by user.
//   - showSystemEvents, showMigrationEvents and showRawUpdateDescription in a change stream.
//   - $meta: "sortKey" under a collation, and $text on an index with textIndexVersion: 1.
//   - $toHashedIndexKey, $$USER_ROLES, and encryption keywords in $jsonSchema.
//   - $changeStreamSplitLargeEvent, $listCatalog, $queryStats, $querySettings and the stages for sharding.
//   - In a regular expression: recursion, branch resets, control verbs, \K, \X and \C.
//   - The cursor options min and max with a geospatial index.
//
// # Memory
//
// Within the memory limit, documents, indexes and sessions come first. Documents of 200 bytes with three indexes take
// 2.5 times their size. What clients hold between commands has the rest, and at least an eighth of the limit or 1 MiB.
// When that is full, the server ends the oldest holder of the kind that holds most. What does not fit has these
// results:
//
//   - documents and indexes; the writes of one transaction: the write fails with ExceededMemoryLimit. Reads and deletes
//     go on.
//   - a pipeline, sort or filter; the results of one cursor: ExceededMemoryLimit. A pipeline counts twice, for the
//     copies that it makes.
//   - old versions that a snapshot read sees: SnapshotTooOld.
//   - open transactions, and the old versions that they see: aborted: NoSuchTransaction, which drivers retry.
//   - cursors, and the old versions that they hold: CursorNotFound.
//   - history of change streams: ChangeStreamHistoryLost.
//   - results of retryable writes: the retry fails with IncompleteTransactionHistory, and is not applied again.
//   - old versions that a save or dbHash is reading: writes wait for it.
//   - old versions that one write replaces, past the whole limit: open transactions are aborted, and the write commits
//     in parts.
//   - messages over 32 KiB in transit, past a quarter of the limit or 34 MiB each way: they take turns. A client that
//     keeps others waiting for a twelfth of --stall-timeout is disconnected.
//
// # The data directory
//
// Each commit goes to the journal before its client gets the reply. At each interval, on fsync and at exit, the
// collections that changed are saved and the journal is removed. mongosleuth.json has the size and checksum of each
// file of the save. Loading may take half as much again as the memory limit, since rebuilt indexes can need more room.
//
// A transaction is kept whole or not at all, and a record that the crash tore is left out with a warning. A driver's
// retry never applies a write again: a repeated commit succeeds, and a repeated write gets
// IncompleteTransactionHistory.
//
// A save is written under DIR/local/, which takes as much free space as the changed collections, and is committed by
// one rename. A save that fails, as on a full disk, loses nothing and prints a warning; at exit it gives status 2. If
// the journal cannot be written, writes get a write concern error until a save succeeds.
//
// Each member starts from its own folder alone. The one with the latest writes is elected, and any that differs from
// it, or whose folder is missing, copies its data. A folder that was written to outside the set is refused.
//
// # Logins
//
// Before it logs in, a connection can shake hands and send ping, buildInfo, connectionStatus and whatsmyuri. On an
// address beyond loopback that does not allow anonymous clients, dropping the last user locks everyone out.
package server
