package redact

import (
	"cmp"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// The parts that requests and replies share.
var (
	opTime       = object().with(clock, `ts`).with(count, `t`).or(clock)
	session      = object().with(secret, `id uid txnUUID`).with(count, `txnNumber`)
	provenance   = oneOf(`clientSupplied implicitDefault customDefault getLastErrorDefaults internalWriteDefault`)
	writeConcern = object().with(countOr(`majority`), `w`).with(count, `wtimeout`).with(flag, `j fsync`).with(provenance, `provenance`)
	readConcern  = object().with(oneOf(`local available majority linearizable snapshot`), `level`).
			with(clock, `afterClusterTime atClusterTime`).with(opTime, `afterOpTime`).with(provenance, `provenance`)
	topologyVersion = object().with(serverID, `processId`).with(count, `counter`)
	wireVersions    = object().with(count, `minWireVersion maxWireVersion`)
	compressor      = oneOf(`snappy zlib zstd noop none`)
	mechanism       = oneOf(`SCRAM-SHA-1 SCRAM-SHA-256 PLAIN GSSAPI MONGODB-X509 MONGODB-AWS MONGODB-OIDC MONGODB-CR`)

	replication = object().with(count, `term configTerm configVersion syncSourceIndex primaryIndex rbid`).with(flag, `isPrimary`).
			with(opTime, `lastOpCommitted lastOpVisible lastOpApplied lastOpWritten`).with(clock, `lastCommittedWall`).
			with(host, `syncSourceHost`).with(secret, `replicaSetId`).or(flag)
	gossip = object().with(object().with(clock, `clusterTime`).with(object().with(secret, `hash keyId`), `signature`), `$clusterTime`).
		with(clock, `$configTime $topologyTime`).with(replication, `$replData $oplogQueryData`).with(secret, `$configServerState $gleStats`)

	login = object().with(flag, `saslStart authenticate autoAuthorize done`).with(mechanism, `mechanism`).with(loginStep, `payload`).
		with(count, `conversationId`).with(database, `db dbname`).with(label, `user`).with(secret, `key nonce`).
		with(object().with(flag, `skipEmptyExchange`), `options`)
)

var (
	client = object().with(object().with(product, `name`), `application`).with(object().with(product, `name`).with(release, `version`), `driver`).
		with(object().with(oneOf(`Linux linux Darwin darwin Windows windows Windows_NT`), `type`).with(secret, `name architecture version`), `os`).
		with(object().with(host, `host client`).with(release, `version`), `mongos`).with(secret, `platform env`)
	readPreference = object().with(oneOf(`primary primaryPreferred secondary secondaryPreferred nearest`), `mode`).
			with(count, `maxStalenessSeconds`).with(secret, `tags hedge`)

	// generic has the fields that any command may carry.
	generic = gossip.and(object().with(database, `$db`).with(session, `lsid`).with(readConcern, `readConcern`).with(writeConcern, `writeConcern`).
		with(readPreference, `$readPreference`).with(object().with(readPreference, `$readPreference`), `$queryOptions`).with(client, `$client`).
		with(count, `txnNumber txnRetryCounter maxTimeMS maxTimeMSOpOnly`).with(oneOf(`1`), `apiVersion`).
		with(flag, `autocommit startTransaction apiStrict apiDeprecationErrors usesDefaultMaxTimeMS mayBypassWriteBlocking coordinator mirrored`).
		with(secret, `comment $audit shardVersion databaseVersion clientOperationKey tracking_info`))

	// requests has the fields of each command, apart from its first. A command without an entry has only the generic ones.
	requests = map[string]*place{}
	// subjects has the place of each command's first field, where that is no collection and no flag.
	subjects = object()
)

func init() {
	define := func(commands string, fields ...*place) {
		for name := range strings.FieldsSeq(commands) {
			requests[name] = generic.and(fields...)
		}
	}
	cursor := object().with(object().with(count, `batchSize`), `cursor`)
	selecting := object().with(index, `hint`).with(collation, `collation`).with(variables, `let`)
	writing := object().with(flag, `ordered bypassDocumentValidation bypassEmptyTsReplacement`).with(count, `stmtId stmtIds`).with(variables, `let`)
	statement := selecting.and(object().with(filter, `arrayFilters`).with(keyPattern, `sort`).with(flag, `upsert multi`))

	define(`find`, selecting, object().with(filter, `filter`).with(keyPattern, `sort`).with(projection, `projection`).with(assignments, `min max`).
		with(count, `skip limit batchSize term`).
		with(flag, `singleBatch tailable awaitData noCursorTimeout allowPartialResults allowDiskUse returnKey showRecordId oplogReplay`))
	define(`aggregate`, selecting, cursor, object().with(pipeline, `pipeline`).
		with(flag, `allowDiskUse bypassDocumentValidation explain fromMongos needsMerge`))
	define(`count`, selecting, object().with(filter, `query`).with(count, `skip limit`))
	define(`distinct`, selecting, object().with(filter, `query`).with(fieldPath, `key`))
	define(`mapReduce`, selecting, object().with(filter, `query`).with(keyPattern, `sort`).with(count, `limit`).with(secret, `map reduce finalize scope`).
		with(object().with(collection, `replace merge reduce`).with(database, `db`).with(flag, `inline`).or(collection), `out`))
	define(`getMore`, object().with(collection, `collection`).with(count, `batchSize term`).with(opTime, `lastKnownCommittedOpTime`))
	define(`killCursors`, object().with(count, `cursors`))
	define(`explain`, object().with(oneOf(`queryPlanner executionStats allPlansExecution`), `verbosity`))

	define(`insert`, writing, object().with(stored, `documents`))
	define(`update`, writing, object().with(statement.and(object().with(filter, `q`).with(update, `u`).with(stored, `c`)), `updates`))
	define(`delete`, writing, object().with(selecting.and(object().with(filter, `q`).with(flag, `limit`)), `deletes`))
	define(`findAndModify`, writing, statement, object().with(filter, `query`).with(update, `update`).with(projection, `fields`).with(flag, `new remove`))
	define(`bulkWrite`, writing, cursor, object().with(flag, `errorsOnly`).with(object().with(namespace, `ns`), `nsInfo`).
		with(statement.and(object().with(leaf((*walk).target), `insert update delete`).with(stored, `document constants`).with(filter, `filter`).with(update, `updateMods`)), `ops`))
	define(`commitTransaction abortTransaction`, object().with(secret, `recoveryToken`))

	define(`create collMod convertToCapped`, collectionOptions, object().with(flag, `dryRun`))
	define(`cloneCollectionAsCapped`, object().with(collection, `toCollection`).with(count, `size`))
	define(`createIndexes`, object().with(indexSpec, `indexes`).with(commitQuorum, `commitQuorum`).with(flag, `ignoreUnknownIndexOptions`))
	define(`dropIndexes`, object().with(index, `index`))
	define(`renameCollection`, object().with(namespace, `to`).with(flag, `dropTarget stayTemp`))
	define(`listIndexes`, cursor, object().with(flag, `includeBuildUUIDs includeIndexBuildInfo`))
	define(`listCollections listDatabases`, cursor, object().with(filter, `filter`).with(flag, `nameOnly authorizedCollections authorizedDatabases`))
	define(`collStats dbStats`, object().with(count, `scale`).with(flag, `freeStorage`))
	define(`shardCollection reshardCollection`, object().with(keyPattern, `key`).with(flag, `unique`))

	define(`hello isMaster`, object().with(client, `client`).with(compressor, `compression`).with(login, `speculativeAuthenticate`).
		with(texts((*Redactor).qualifiedUser), `saslSupportedMechs`).with(topologyVersion, `topologyVersion`).with(wireVersions, `internalClient`).
		with(count, `maxAwaitTimeMS`).with(host, `hostInfo`).with(flag, `helloOk loadBalanced backpressure hangUpOnStepDown`))
	define(`saslStart saslContinue authenticate`, login)
	define(`createUser updateUser createRole updateRole grantRolesToUser revokeRolesFromUser grantRolesToRole revokeRolesFromRole`,
		object().with(secret, `pwd customData privileges authenticationRestrictions`).with(mechanism, `mechanisms`).with(flag, `digestPassword`).
			with(object().with(label, `role`).with(database, `db`).or(label), `roles`))
	define(`getLastError`, writeConcern)
	define(`fsync`, object().with(flag, `lock`))
	define(`shutdown replSetStepDown`, object().with(flag, `force`).with(count, `timeoutSecs secondaryCatchUpPeriodSecs`))
	define(`replSetHeartbeat`, object().with(count, `configTerm configVersion fromId hbv primaryId term`).with(host, `from`))
	define(`replSetUpdatePosition replSetRequestVotes replSetStepUp replSetFreeze replSetReconfig replSetMaintenance replSetSyncFrom
		setUserWriteBlockMode setQuerySettings`)

	subjects.with(count, `getMore profile replSetStepDown replSetFreeze`).with(leaf((*walk).command), `explain`).
		with(session, `endSessions killSessions refreshSessions`).with(database, `enableSharding movePrimary`).
		with(namespace, `renameCollection shardCollection reshardCollection moveChunk moveRange dataSize`).
		with(label, `createUser updateUser dropUser grantRolesToUser revokeRolesFromUser createRole updateRole dropRole grantRolesToRole
			revokeRolesFromRole grantPrivilegesToRole revokePrivilegesFromRole replSetHeartbeat`)
}

var commitQuorum = countOr(`majority votingMembers`)

// commandName keeps a known command. Of any other it keeps the start that tells its class.
func (r *Redactor) commandName(name string) string {
	if mongo.Lookup(name).Known() || requests[name] != nil {
		return name
	}
	for _, prefix := range []string{"replSet", "_"} {
		if strings.HasPrefix(name, prefix) {
			return prefix + r.key.word(name)
		}
	}
	return r.key.word(name)
}

// command redacts the body of a request.
func (w *walk) command(v bsonx.Value) bsonx.Value {
	if v.Type != bsonx.TypeDocument {
		return w.opaque(v)
	}
	first, _ := bsonx.First(v.Data)
	command, isFirst := mongo.Lookup(first), true
	fields, subject := cmp.Or(requests[command.Name], generic), subjects.fields[command.Name]
	if subject == nil && command.Has(mongo.OnCollection) {
		subject = collection
	}
	w.root, w.targets = rootOf(command.Name, v.Data), mongo.BulkNamespaces(v.Data)
	return rebuild(v, func(name string, v bsonx.Value) (string, bsonx.Value) {
		if !isFirst {
			return w.applyField(fields, name, v)
		}
		isFirst = false
		return w.commandName(name), w.apply(cmp.Or(subject, flag), v)
	})
}

// target takes the number by which a statement of a bulkWrite, in its first field, names its collection.
func (w *walk) target(v bsonx.Value) bsonx.Value {
	w.collection = mongo.Namespace{}
	i, whole := bsonx.ExactInt(v)
	if !whole || i < 0 || i >= int64(len(w.targets)) {
		return w.opaque(v)
	}
	w.collection = w.targets[i]
	return v
}
