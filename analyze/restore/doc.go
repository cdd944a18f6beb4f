// Package restore answers whether a restore brought everything back: indexes,
// TTLs, collection options, documents, users and roles.
//
// # Sides
//
//   - PoppyDB dump: counts and content. It holds no indexes, which is a finding, and no number types, so numbers
//     compare by value.
//   - capture: only what the traffic shows: as EXPECTED the indexes created or listed and never dropped, as ACTUAL
//     those last listed.
//
// A dump counts as mongorestore --oplogReplay --restoreDbUsersAndRoles would leave it. Its oplog is applied, with its
// transactions, drops, index builds and collMods. A time series is counted and compared by its measurements, whatever
// buckets hold them.
//
// Definitions are compared by what they do. Unknown index options, defaults that are spelled out, the simple collation,
// storage options and the order of fields outside a key pattern or a pipeline make no difference.
//
// # A deployment
//
// By default the server counts each collection by an index, one at a time, because its estimate can be wrong either way
// after an unclean shutdown. --scan reads each collection once instead, and also counts the overdue documents. --hash
// compares their content. --timeout (5 minutes) limits the counting and reading on each member, and what is left over
// is not judged. A URI that is audited alone is only asked for metadata.
//
// Each member of a replica set is asked directly, with or without a primary, since a set can look healthy while most of
// it never leaves recovery. A secondary gets 10 seconds to catch up. directConnection=true checks that one member
// alone.
//
// Through mongos, the indexes and options of every shard are checked, and documents are counted across the cluster. To
// see a shard's members, check its replica set. That judges only the collections and chunks that the shard knows to be
// its own, so it does not replace the check through mongos. Run that one first: a shard that has just restarted learns
// what it owns from the next query, and until then what it lacks gives status 2.
//
// # Expiry
//
// A document that has expired is no loss, and one that is overdue but not yet deleted stands in for no other. So where
// documents can expire, both sides count those that are still live at one moment, by the server's clock. That holds for
// TTL indexes, also partial ones, and for the expireAfterSeconds of a time series or a clustered collection. Only the
// TTLs of EXPECTED excuse a missing document.
//
// If a dump holds more of a capped collection than fits, its oldest documents may be gone too.
//
// # An audit
//
// A dump is tried against what a current mongorestore and server would refuse:
//
//   - collection options, views and index definitions, such as a compound TTL index, geoHaystack or a key value of 0;
//   - documents that fail the collection's own validator, repeat a unique key or an _id, or have arrays that an index
//     cannot hold;
//   - oplog entries at which --oplogReplay stops.
//
// The bundled server judges these, also the shapes under a geospatial index and the languages under a text index. A
// definition that uses a feature it lacks, such as $function in a validator, gives status 2. WiredTiger's configString
// is taken as valid, since the dumped server accepted it.
//
// # Severities
//
//   - index-missing, index-changed: keys, unique, sparse, partial, collation, hidden, TTL. The same index under another
//     name is info.
//   - index-building: listed, but not yet in force. In an audit it is a warning.
//   - ttl-option-type: expireAfterSeconds changed to a type other than int32, or is no number. In an audit, another
//     number type is a warning.
//   - user-changed, role-changed: other roles, privileges, restrictions, custom data or credentials. Other credentials
//     for the check's own login are a warning.
//   - documents-changed: the same _id, other data: with --hash, and always for the stored functions in system.js.
//
// # The hash
//
// Documents are matched by _id, in any order, and measurements by their content. Field order is ignored at every depth;
// array order and number types are not. Up to five ids of each kind of difference are named.
//
// Fingerprints go to a private temporary file in TMPDIR, about 70 bytes a document or unique key, and are matched a
// thousandth at a time, so memory stays small. An oplog's writes go there too, and take 16 bytes of memory each.
//
// # Redaction
//
// Redacted output hides ids, the names of users, roles and functions, option values, and field names that are data. To
// find those names it looks at the first 200 documents of each collection, also on a URI that is otherwise only asked
// for metadata, and at one in a hundred of the others that it reads. It leaves out a line for mongosh that has such a
// name, a partial filter or a wildcardProjection. Credentials and the bodies of functions are in no report.
package restore
