package redact

import (
	"cmp"
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

var (
	// failure has the fields of an error, wherever it stands.
	failure = object().with(flag, `ok`).with(count, `code index`).with(codeName, `codeName`).with(errorText, `errmsg`).
		with(keyPattern, `keyPattern`).with(assignments, `keyValue`).with(collation, `collation`).with(secret, `hexEncoded foundValue`).
		with(object().with(writeConcern, `writeConcern`).with(flag, `wtimeout`).with(stored, `failingDocumentId`).with(secret, `details`), `errInfo`)

	// anyReply has the fields that the reply to any command may carry.
	anyReply = failure.and(gossip, object().with(failure, `writeErrors writeConcernError`).with(topologyVersion, `topologyVersion`).
			with(clock, `operationTime lastCommittedOpTime`).with(opTime, `opTime`).with(serverID, `electionId`).with(flag, `readOnly`).
			with(secret, `recoveryToken raw note`).
			with(oneOf(`TransientTransactionError UnknownTransactionCommitResult RetryableWriteError RetryableError NoWritesPerformed
			SystemOverloadedError ResumableChangeStreamError NonResumableChangeStreamError`), `errorLabels`))

	// replies has the fields of the reply to each command, and unaskedReply those of a reply whose request was not seen.
	replies      = map[string]*place{}
	unaskedReply *place
	// unaskedLegacyReply has few, since such an OP_REPLY with one document does not show whether that is a stored one.
	unaskedLegacyReply *place
)

func init() {
	define := func(commands string, fields ...*place) {
		for name := range strings.FieldsSeq(commands) {
			replies[name] = anyReply.and(fields...)
		}
	}
	cursor := object().with(object().with(count, `id`).with(namespace, `ns`).with(leaf((*walk).batch), `firstBatch nextBatch`).
		with(clock, `atClusterTime`).with(stored, `postBatchResumeToken`).with(flag, `partialResultsReturned`), `cursor`)
	lastError := object().with(count, `n`).with(flag, `updatedExisting`).with(stored, `upserted`)
	written := object().with(count, `n nModified retriedStmtId retriedStmtIds nErrors nInserted nMatched nUpserted nDeleted`).
		with(object().with(count, `index`).with(stored, `_id`), `upserted`).with(lastError, `lastErrorObject`).with(stored, `value`)
	lastWrite := object().with(opTime, `opTime majorityOpTime`).with(clock, `lastWriteDate majorityWriteDate`)
	hello := wireVersions.and(object().with(host, `hosts passives arbiters primary me`).with(label, `setName`).with(lastWrite, `lastWrite`).
		with(flag, `isWritablePrimary ismaster secondary arbiterOnly passive hidden isreplicaset helloOk isImplicitDefaultMajorityWC poppyDB`).
		with(count, `setVersion connectionId configsvr logicalSessionTimeoutMinutes maxBsonObjectSize maxMessageSizeBytes maxWriteBatchSize`).
		with(clock, `localTime`).with(oneOf(`isdbgrid`), `msg`).with(compressor, `compression`).with(mechanism, `saslSupportedMechs`).
		with(login, `speculativeAuthenticate`).with(secret, `tags info serviceId`))

	define(`find aggregate getMore listIndexes listCollections`, cursor)
	define(`insert update delete findAndModify count bulkWrite`, written, cursor)
	define(`distinct`, object().with(stored, `values`))
	define(`mapReduce`, object().with(stored, `results`))
	define(`killCursors`, object().with(count, `cursorsKilled cursorsNotFound cursorsAlive cursorsUnknown`))
	define(`getLastError`, lastError, object().with(errorText, `err`).with(count, `connectionId`))
	define(`createIndexes`, object().with(count, `numIndexesBefore numIndexesAfter`).with(flag, `createdCollectionAutomatically`).with(commitQuorum, `commitQuorum`))
	define(`drop dropIndexes`, object().with(count, `nIndexesWas`).with(namespace, `ns`).with(secret, `msg`))
	define(`collMod`, object().with(flag, `hidden_old hidden_new unique_new`).with(count, `expireAfterSeconds_old expireAfterSeconds_new`))
	define(`listDatabases`, object().with(listedDatabase, `databases`).with(count, `totalSize totalSizeMb`))
	define(`collStats dbStats`, object().with(namespace, `ns`).with(database, `db`).with(flag, `capped`).
		with(count, `count size nindexes collections views objects indexes dataSize storageSize totalIndexSize`))
	define(`hello isMaster`, hello)
	define(`saslStart saslContinue authenticate`, login)
	define(`buildInfo`, object().with(release, `version`).with(count, `versionArray maxBsonObjectSize`))
	define(`whatsmyuri`, object().with(host, `you`))

	member := object().with(label, `set`).with(host, `name syncingTo syncSourceHost`).with(flag, `self health electable`).
		with(count, `_id state myState term configTerm configVersion v primaryId uptime`).with(clock, `date wallTime electionTime`).
		with(opTime, `optime durableOpTime writtenOpTime`).
		with(oneOf(`STARTUP PRIMARY SECONDARY RECOVERING STARTUP2 UNKNOWN ARBITER DOWN ROLLBACK REMOVED`), `stateStr`)
	initialSync := object().with(count, `failedInitialSyncAttempts maxFailedInitialSyncAttempts`).
		with(object().with(errorText, `status`), `initialSyncAttempts`)
	define(`replSetHeartbeat replSetGetStatus`, member, object().with(member, `members`).with(initialSync, `initialSyncStatus`))

	unaskedReply = anyReply.and(cursor, written, hello)
	unaskedLegacyReply = cursor.and(object().with(flag, `ok`))
}

// replyTo returns the place of the reply to a request, which is nil if it was not seen.
func replyTo(request *wire.Request, op wire.OpCode) *place {
	switch {
	case request != nil:
		return cmp.Or(replies[request.Command], anyReply)
	case op == wire.OpReply:
		return unaskedLegacyReply
	}
	return unaskedReply
}
