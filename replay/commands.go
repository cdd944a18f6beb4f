package replay

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// kind is what a command does, as far as replaying it is concerned.
type kind uint8

const (
	// kindUnknown is no command of MongoDB's, or none that the table lists.
	kindUnknown kind = iota
	// kindSkipped is never replayed.
	kindSkipped
	kindRead
	kindGetMore
	kindKillCursors
	// kindEndTransaction is a commit or an abort.
	kindEndTransaction
	// kindWrite changes documents, and kindDefine a collection's indexes or options.
	kindWrite
	kindDefine
	kindDrop
	// kindHangUp is no command: it stands for the end of a connection.
	kindHangUp
)

type command struct {
	kind kind
	// skip is the reason for kindSkipped.
	skip outcome.Reason
	// allowed is set if it may be sent to a deployment. This is the allowlist.
	allowed bool
	// destroys is set on a write that is as final as a drop.
	destroys bool
}

var commands = func() map[string]command {
	table := map[string]command{}
	add := func(c command, names string) {
		for name := range strings.FieldsSeq(names) {
			table[name] = c
		}
	}
	add(command{kind: kindRead, allowed: true},
		`aggregate collStats count dbStats distinct explain find listCollections listDatabases listIndexes mapReduce`)
	add(command{kind: kindGetMore, allowed: true}, `getMore`)
	add(command{kind: kindKillCursors, allowed: true}, `killCursors`)
	add(command{kind: kindEndTransaction, allowed: true}, `abortTransaction commitTransaction`)
	add(command{kind: kindWrite, allowed: true}, `bulkWrite delete findAndModify insert renameCollection update`)
	add(command{kind: kindDefine, allowed: true}, `collMod create createIndexes`)
	add(command{kind: kindDrop, allowed: true}, `drop dropDatabase dropIndexes`)

	// These lock or rebuild whole collections, or are gone from current releases.
	add(command{kind: kindRead}, `compact dataSize dbHash filemd5 geoNear geoSearch group listSearchIndexes reIndex validate`)
	add(command{kind: kindWrite}, `applyOps cloneCollectionAsCapped convertToCapped`)
	add(command{kind: kindDefine}, `createSearchIndexes dropSearchIndex updateSearchIndex`)

	skip := func(reason outcome.Reason, names string) { add(command{kind: kindSkipped, skip: reason}, names) }
	skip(outcome.Handshake, `hello isMaster ping buildInfo whatsmyuri`)
	skip(outcome.Login, `saslStart saslContinue authenticate getnonce logout connectionStatus`)
	skip(outcome.SessionUpkeep, `startSession refreshSessions endSessions killSessions killAllSessions killAllSessionsByPattern`)
	skip(outcome.LastError, `getLastError getPrevError resetError`)
	skip(outcome.Users, `createUser updateUser dropUser dropAllUsersFromDatabase grantRolesToUser revokeRolesFromUser usersInfo
		createRole updateRole dropRole dropAllRolesFromDatabase grantPrivilegesToRole revokePrivilegesFromRole
		grantRolesToRole revokeRolesFromRole rolesInfo invalidateUserCache`)
	skip(outcome.Replication, `addShard appendOplogNote balancerStart balancerStatus balancerStop enableSharding flushRouterConfig
		getShardMap getShardVersion isdbgrid listShards mergeChunks moveChunk movePrimary moveRange removeShard
		reshardCollection shardCollection shardingState split`)
	skip(outcome.ServerSettings, `atlasVersion configureFailPoint connPoolStats currentOp dropConnections features fsync fsyncUnlock
		getClusterParameter getCmdLineOpts getDefaultRWConcern getFreeMonitoringStatus getLog getParameter hostInfo killOp
		listCommands lockInfo logRotate planCacheClear planCacheClearFilters planCacheListFilters planCacheSetFilter profile
		rotateCertificates serverStatus setClusterParameter setDefaultRWConcern setFeatureCompatibilityVersion
		setIndexCommitQuorum setParameter shutdown startRecordingTraffic stopRecordingTraffic top`)
	return table
}()

// diagnosticStages open a pipeline that reads the server's state rather than data.
var diagnosticStages = map[string]bool{
	"$currentOp": true, "$listLocalSessions": true, "$listSessions": true, "$planCacheStats": true, "$indexStats": true,
	"$collStats": true, "$queryStats": true, "$querySettings": true, "$listCatalog": true, "$shardedDataDistribution": true,
}

func skipped(reason outcome.Reason) command { return command{kind: kindSkipped, skip: reason} }

// classify looks a request up, and refines the answer by its arguments.
func classify(r *wire.Request) command {
	c, known := commands[r.Command]
	switch {
	case !known && strings.HasPrefix(r.Command, "replSet"):
		return skipped(outcome.Replication)
	case !known && strings.HasPrefix(r.Command, "_"):
		return skipped(outcome.BetweenServers)
	case c.kind == kindSkipped || !known:
		return c
	case ownData(namespace{r.DB, r.Collection}) || r.Command == "dropDatabase" && ownDatabase(r.DB):
		return skipped(outcome.ServerState)
	}
	switch r.Command {
	case "aggregate":
		if first, _ := bsonx.First(bsonx.Nested(bsonx.Path(r.Body, "pipeline.0"))); diagnosticStages[first] {
			return skipped(outcome.ServerSettings)
		}
		if hasStage(r.Body, "$out", "$merge") && !bsonx.Truthy(bsonx.Get(r.Body, "explain")) {
			c.kind = kindWrite
		}
	case "mapReduce":
		if out := bsonx.Nested(bsonx.Get(r.Body, "out")); bsonx.Len(out) != 1 || bsonx.Get(out, "inline").Type == bsonx.TypeMissing {
			c.kind = kindWrite
		}
	case "renameCollection":
		if bsonx.Truthy(bsonx.Get(r.Body, "dropTarget")) {
			c.kind = kindDrop
		}
	}
	c.destroys = c.kind == kindDrop || c.kind != kindRead && destroys(r)
	return c
}

// ownData reports whether a namespace is the server's own: the oplog, the
// sharding catalogue, users, the profiler's output.
func ownData(ns namespace) bool {
	switch ns.name {
	case "system.profile", "system.users", "system.indexes", "system.namespaces":
		return true
	}
	return ns.db == "local" || ns.db == "config" || ns.db == "admin" && strings.HasPrefix(ns.name, "system.")
}
