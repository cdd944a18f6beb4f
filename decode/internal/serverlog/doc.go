// Package serverlog turns the JSON logs of mongod and mongos into [wire.Event]s.
//
// A [File] yields entries (file.go), which belong to a member (member.go). Those
// about connections become opens and closes (connection.go), logins and slow
// operations become exchanges (login.go, slow.go), and what a server says of
// itself becomes a notice (replication.go, failure.go, transaction.go). A connection
// that it turns away becomes a trouble (refusal.go).
//
// A slow query's entry gives its plan, the keys and documents that it examined and returned, whether it sorted in
// memory, its write conflicts, and its waits for locks, shards and the write concern. Each slow statement of a
// client-level bulkWrite counts as an update, delete or insert on its own collection.
//
// A process fails if it writes an entry of severity F, exits with an error code, or is found by the next start not to
// have shut down. It counts once, whichever of these show. The reason comes from that entry and the errors just before
// it, such as a full disk, a port in use, a bad key file or damaged data files. Any other failure gets its entry's
// message as the reason. A process that was killed leaves no entry, so its failure has the time of the next start.
//
// A log does not show everything:
//
//   - It does not say which side closed a connection, or when it was last used, so churn has a less certain cause.
//     Short-lived clients count as churn only after 30 s or 100 connections, because one failover looks the same.
//   - Behind a load balancer, the client's own address is known only where the server logs it as sourceClient. 8.0
//     does, and 6.0 does not.
//   - A connection whose client never spoke, such as a probe of the port, is not counted.
package serverlog
