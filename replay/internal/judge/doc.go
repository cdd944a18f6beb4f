// Package judge gives each step its verdict. It follows how far the target's data can be
// trusted to be as the recorded data, to tell a real difference from one that the capture explains.
//
// # Doubts
//
// Where a write names its documents, only those fall into doubt, and of an update that was not sent only the fields
// that it changes. Where several reasons apply, the report gives the nearest: the request itself, then what ran beside
// it, its cursor or transaction, earlier writes, and last the starting data.
//
// Order holds only within a shard, so a difference that another shard's write could explain is unverifiable.
//
// # Choices
//
// Where MongoDB had a choice, replay asks the target whether the data gave it one. The answer excuses only what the
// choice can reach:
//
//   - For which of several matching documents an updateOne or deleteOne takes, it excuses the fields that it changes in
//     those documents, or which of them is gone, and results computed from that. It does not excuse other fields, other
//     documents, and the count of all.
//   - For a value computed from an order that is not fixed, such as $first of an $addToSet array or $documentNumber
//     among ties, it excuses that value and those derived from it. It does not excuse other fields, and the same value
//     where there was no tie.
//
// The first question is a find before the write. It is put 100 times for each collection and set of filter fields. If
// any of those found several documents, later writes of the kind may have taken any; if none did, their filters count
// as unique. The second repeats a part of the pipeline, once its result has differed or been stored. --order connection
// asks nothing, so that a load test sends only recorded requests: there a write counts as having had no choice, and a
// pipeline as having had one.
//
// For a comparison with another replay, that find also precedes a findAndModify and a write that found nothing in the
// recording, and a cursor is read to its end where the recorded one ended. Without --dump, replay lists each
// collection's indexes once, to learn its TTLs. It also lists the target's views before it starts, unless the capture
// is a pipe.
//
// The find runs outside the transaction and before the whole batch. A choice among documents that were written earlier
// in the same transaction or batch is therefore not seen, and can still show as differed.
//
// # Without a dump
//
// Once a document is known, a later reply is judged like this:
//
//   - a known document has other content, is missing, or comes when it should not: differed.
//   - a write to known documents by _id has another result: differed.
//   - a count is lower than that of the known documents: differed.
//   - a count is higher, or a sum or another computed result is not the same: unverifiable.
//   - a TTL index, a unique index, a validator or a default collation that no reply has listed could explain it:
//     unverifiable.
//   - a getMore of a cursor or change stream from before the capture: unverifiable.
//
// Three things can change a known document without a captured write:
//
//   - Other clients. On a replica set, operation times show how many writes the capture lacks. If that is a fifth of
//     all or more, a changed document is taken anew, with the warning replay-other-writers. A standalone server gives
//     no such sign, so there the change is differed. Capture on the server to see all clients.
//   - A view that no listCollections shows. Replay takes a collection for one once a document in it changes after a
//     write to the same _id elsewhere in the database. Any other change before that is differed.
//   - A capped collection that no listCollections shows. The documents that it drops are differed.
//
// # A dump with an oplog
//
// Replay applies the oplog, and starts with the first request whose operation time is past its end. Earlier requests
// are skipped, and their writes count as applied, also under --since. A transaction that was open at that moment is
// sent whole. --against sends all requests, since it does not compare with the recording.
//
// # A dump from another moment
//
// No server changes a stored document unasked. So if a document is unlike the dump's when it is first shown, and the
// capture has at most set or added to its fields, the dump is off. The warning dump-off says whether it is early or
// late, and by how much if dates and ObjectIds show that.
//
//   - a document that is shown for the first time is unlike the dump's: seeded on the bundled server, which takes the
//     recorded one. unverifiable on a deployment.
//   - a document differs after a reply has confirmed it: differed, except in a capped collection or a time series.
//   - a count or another computed result differs: unverifiable, unless the next item applies.
//   - the same, where the capture adds and removes no document of the collection, writes none of the fields in
//     question, and is five times as long as the dump is off: differed.
//
// A capture may begin with the reply to a write that it lacks. That excuses only as many documents as the reply says
// that it reached, or the computed results of as many collections. The commit of a transaction from before the capture
// counts as eight.
package judge
