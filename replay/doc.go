// Package replay sends recorded requests to a target and compares each reply with the recorded one.
//
// A [Runner] observes a history and returns an outcome for each request. [Bundled] is the one for the bundled
// server, and [Remote.NewPass] makes one for a deployment. Both pass values through the same three stages:
//
//   - internal/order turns operations into steps, and notes what in the recording could explain a difference.
//   - internal/send plays a step on the target, and has internal/match compare the replies.
//   - internal/judge gives the verdict.
//
// internal/schedule takes the steps through the last two: one after another on the bundled server, and many at a time on a deployment.
// On the bundled server, internal/seed first supplies the data that a step's recorded reply reveals.
//
// # What a target sees
//
//   - Each recorded connection gets its own, from its first replayed request to its recorded close. One that carried
//     only heartbeats is not opened. All go to the primary; with several mongos, each client address keeps to one.
//   - Session ids are fresh on every pass. Cursor ids, cluster times and resume tokens become the target's own, and
//     upserts reuse the ids that the recorded server generated, except those with a pipeline and those of a bulkWrite
//     without verbose results. Legacy opcodes go as today's commands.
//   - A request keeps its Stable API fields, and so does each getMore, killCursors or abortTransaction that replay adds
//     for it. A batch over 16 MiB goes as a document sequence.
//   - What the recorded server refused without performing it is not sent, since its client sent it again or did
//     without: an error of load, locks, role or login, or one labelled NoWritesPerformed. A batch loses only the
//     refused statements. An error that the request or the data caused, such as a duplicate key, is sent and must
//     recur.
//   - After a failover, reads, retryable writes and commits are sent again and change streams resume. Other requests
//     that were in flight are unverifiable.
//   - A standalone server is not sent transactions or change streams. Use a one-member replica set for those.
//   - Each pass ends by killing its own sessions on every server that it used, also after Ctrl-C or a timeout. That
//     stops its requests, aborts its transactions and closes its cursors. Requests that were recorded without a session
//     are sent in one for this purpose.
//
// A transaction that the capture never ends is aborted after a minute of capture time, at the end, or on Ctrl-C. If a
// request stalls for a second behind an open transaction, that transaction goes on out of turn.
//
// The bundled server takes requests in their order, except that a getMore and a write recorded with writeErrors take
// their place at their reply.
//
// # Safety
//
// Files are searched for the target before any request is sent, by address, member name and process id. A pipe stops
// where the target appears. A database to be renamed that the files lack is refused as a misspelling, while another
// keeps its name. In a dry run, a collection that a command names in its arguments has a row of its own, with the field
// "output" in JSON.
//
// # Two servers
//
//   - Gaps, races in the recording, skipped writes and missing recorded replies excuse nothing. Chance, the clock,
//     generated ids, TTLs, a choice of documents and a write under an open cursor still do. $currentDate and $$NOW in
//     an update excuse only the fields that they set, and what is computed from those.
//   - A difference that is excused does not hide one in another field or document of the same reply. A count or another
//     computed result from a collection with a TTL is unverifiable whenever it differs.
//   - After a write has differed, later differences in its documents are unverifiable, so the report shows the cause.
//   - A cursor that the recording read to its end is read to its end on both, for up to 32 MiB more.
//
// One deployment under two addresses is refused. If either is a standalone server, neither is sent transactions.
//
// # Several deployments in one capture
//
// Servers share their data once their hello replies or a shared session show them to be one deployment: members of a
// replica set, routers, or one process at two addresses. The bundled server keeps each deployment apart, and --dump
// belongs to the first one used. With --target all go to that target, with a warning.
//
// A capture that begins in mid-life uses its servers before their first hello. Replay looks 15 seconds ahead for it.
// After that:
//
//   - If a server shows a $clusterTime and has still not answered a hello, a difference in a collection that another
//     such server wrote is unverifiable.
//   - If two servers prove to be one deployment, replay goes on with the data of the one that was written or has the
//     dump. If both were written, the collections written on the second stay in doubt until they are dropped.
package replay
