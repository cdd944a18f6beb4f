package mongo

import "strings"

// Command is what MongoDB defines about a command, whatever its arguments.
type Command struct {
	// Name is MongoDB's own spelling, such as findAndModify for findandmodify.
	Name   string
	Class  Class
	traits Trait
	known  bool
}

// Class says what a command is for.
type Class uint8

// The classes.
const (
	// ClassUnknown is a command of another vendor, or one that the table lacks.
	ClassUnknown Class = iota
	// ClassRead reads documents or the catalog. An aggregate or a mapReduce can write too: see [Writes].
	ClassRead
	// ClassCursor reads or kills a cursor that another command opened.
	ClassCursor
	// ClassWrite changes documents, or moves them to another collection.
	ClassWrite
	// ClassDefine creates a collection or an index, or changes its options.
	ClassDefine
	// ClassDrop removes a database, a collection or an index.
	ClassDrop
	// ClassTransaction commits or aborts a transaction.
	ClassTransaction
	// ClassHandshake asks a server who it is, or whether it is there.
	ClassHandshake
	ClassLogin
	ClassSession
	// ClassLastError asks for the result of a legacy write.
	ClassLastError
	// ClassUsers manages users and roles.
	ClassUsers
	// ClassCluster manages replication or sharding.
	ClassCluster
	// ClassServer reads or changes a server's settings and diagnostics.
	ClassServer
	// ClassInternal passes only between the members of a deployment.
	ClassInternal
)

// Trait is a fact that holds for some commands. Traits combine with |.
type Trait uint32

// The traits.
const (
	// OnCollection commands name a collection in their first field. A getMore names it in "collection".
	OnCollection Trait = 1 << iota
	// Housekeeping commands are sent by a driver of its own accord, not by the application.
	Housekeeping
	// Records commands start or stop the server's own traffic recording, which holds only half of their exchange.
	Records
	// Greets commands are answered with a [Hello].
	Greets
	// BeginsLogin commands are the first step of a login.
	BeginsLogin
	// Queries commands select documents by a filter and change none.
	Queries
	// HasStatements commands consist of inserts, updates and deletes: see [Statements].
	HasStatements
	// EndsSessions commands list sessions to end: see [EndedSessions].
	EndsSessions

	// The rest are recorded only for the commands that the bundled server implements.

	// AdminOnly commands run on the admin database alone.
	AdminOnly
	// BeforeLogin commands work on a connection that has not logged in.
	BeforeLogin
	// TakesWriteConcern commands accept a write concern.
	TakesWriteConcern
	// TakesReadConcern commands accept a read concern of any level.
	TakesReadConcern
	// Retryable commands take a txnNumber outside a transaction.
	Retryable
	// Transactional commands may be part of a transaction.
	Transactional
	// NeedsSecondaryOK commands run on a secondary only with a read preference that allows one.
	NeedsSecondaryOK
	// Stable commands are in version 1 of the Stable API.
	Stable
)

// Has reports whether the command has any of the traits.
func (c Command) Has(t Trait) bool { return c.traits&t != 0 }

// Known reports whether the table lists the command.
func (c Command) Known() bool { return c.known }

// Lookup returns the command of that name or second spelling. Any other name gives a command of [ClassUnknown].
func Lookup(name string) Command {
	if command, ok := commands[name]; ok {
		return command
	}
	switch {
	case strings.HasPrefix(name, "replSet"):
		return Command{Name: name, Class: ClassCluster}
	case strings.HasPrefix(name, "_"):
		return Command{Name: name, Class: ClassInternal}
	}
	return Command{Name: name}
}

var commands = func() map[string]Command {
	table := map[string]Command{}
	add := func(class Class, traits Trait, names string) {
		for name := range strings.FieldsSeq(names) {
			table[name] = Command{name, class, traits, true}
		}
	}
	add(ClassRead, OnCollection|Queries, `aggregate count distinct find`)
	add(ClassRead, OnCollection, `collStats compact geoNear geoSearch listIndexes listSearchIndexes mapReduce reIndex validate`)
	add(ClassRead, 0, `dataSize dbHash dbStats explain filemd5 group listCollections listDatabases`)
	add(ClassCursor, OnCollection, `getMore`)
	add(ClassCursor, OnCollection|Housekeeping, `killCursors`)
	add(ClassWrite, OnCollection|HasStatements, `delete findAndModify insert update`)
	add(ClassWrite, HasStatements, `bulkWrite`)
	add(ClassWrite, OnCollection, `cloneCollectionAsCapped convertToCapped`)
	add(ClassWrite, 0, `applyOps renameCollection`)
	add(ClassDefine, OnCollection, `collMod create createIndexes createSearchIndexes dropSearchIndex updateSearchIndex`)
	add(ClassDrop, OnCollection, `drop dropIndexes`)
	add(ClassDrop, 0, `dropDatabase`)
	add(ClassTransaction, 0, `abortTransaction commitTransaction`)

	add(ClassHandshake, Housekeeping|Greets, `hello isMaster`)
	add(ClassHandshake, 0, `buildInfo ping whatsmyuri`)
	add(ClassLogin, Housekeeping|BeginsLogin, `authenticate saslStart`)
	add(ClassLogin, Housekeeping, `getnonce logout saslContinue`)
	add(ClassLogin, 0, `connectionStatus`)
	add(ClassSession, Housekeeping|EndsSessions, `endSessions killSessions`)
	add(ClassSession, 0, `killAllSessions killAllSessionsByPattern refreshSessions startSession`)
	add(ClassLastError, 0, `getLastError getPrevError resetError`)
	add(ClassUsers, 0, `createRole createUser dropAllRolesFromDatabase dropAllUsersFromDatabase dropRole dropUser
		grantPrivilegesToRole grantRolesToRole grantRolesToUser invalidateUserCache revokePrivilegesFromRole
		revokeRolesFromRole revokeRolesFromUser rolesInfo updateRole updateUser usersInfo`)
	add(ClassCluster, 0, `addShard appendOplogNote balancerStart balancerStatus balancerStop enableSharding flushRouterConfig
		getShardMap getShardVersion isdbgrid listShards mergeChunks moveChunk movePrimary moveRange removeShard
		reshardCollection shardCollection shardingState split`)
	add(ClassServer, OnCollection, `planCacheClear planCacheClearFilters planCacheListFilters planCacheSetFilter setIndexCommitQuorum`)
	add(ClassServer, 0, `atlasVersion configureFailPoint connPoolStats currentOp dropConnections features fsync fsyncUnlock
		getClusterParameter getCmdLineOpts getDefaultRWConcern getFreeMonitoringStatus getLog getParameter hostInfo killOp
		listCommands lockInfo logRotate profile rotateCertificates serverStatus setClusterParameter setDefaultRWConcern
		setFeatureCompatibilityVersion setParameter shutdown top`)
	add(ClassServer, Records, `startRecordingTraffic startTrafficRecording stopRecordingTraffic stopTrafficRecording`)
	add(ClassCluster, 0, `replSetFreeze replSetGetConfig replSetGetRBID replSetGetStatus replSetInitiate replSetStepDown replSetStepUp`)
	add(ClassInternal, 0, `_mergeAuthzCollections voteAbortIndexBuild voteCommitIndexBuild`)
	add(ClassUnknown, OnCollection, `analyze parallelCollectionScan`)

	mark := func(trait Trait, names string) {
		for name := range strings.FieldsSeq(names) {
			command := table[name]
			command.traits |= trait
			table[name] = command
		}
	}
	mark(AdminOnly, `_mergeAuthzCollections abortTransaction bulkWrite commitTransaction configureFailPoint fsync fsyncUnlock
		getCmdLineOpts getDefaultRWConcern getLog getParameter listDatabases renameCollection replSetFreeze replSetGetConfig
		replSetGetRBID replSetGetStatus replSetInitiate replSetStepDown replSetStepUp setParameter`)
	mark(BeforeLogin, `buildInfo connectionStatus hello isMaster logout ping saslContinue saslStart whatsmyuri`)
	mark(TakesWriteConcern, `_mergeAuthzCollections abortTransaction aggregate bulkWrite collMod commitTransaction create createIndexes
		createUser delete drop dropAllUsersFromDatabase dropDatabase dropIndexes dropUser findAndModify
		grantRolesToUser insert renameCollection revokeRolesFromUser update updateUser`)
	mark(TakesReadConcern, `aggregate count dbHash distinct find`)
	mark(NeedsSecondaryOK, `aggregate count distinct explain find listCollections listDatabases listIndexes rolesInfo usersInfo`)
	mark(Retryable, `abortTransaction bulkWrite commitTransaction delete findAndModify insert update`)
	mark(Transactional, `abortTransaction aggregate bulkWrite commitTransaction create createIndexes delete distinct find
		findAndModify getMore insert killCursors update`)
	mark(Stable, `abortTransaction aggregate bulkWrite collMod commitTransaction configureFailPoint count create createIndexes
		delete drop dropDatabase dropIndexes endSessions explain find findAndModify getMore hello insert killCursors
		listCollections listDatabases listIndexes ping refreshSessions saslContinue saslStart update`)

	for name := range strings.FieldsSeq(`
		buildInfo collStats dataSize dbHash dbStats findAndModify getLastError getPrevError isMaster mapReduce resetError`) {
		table[strings.ToLower(name)] = table[name]
	}
	older := table["dropIndexes"]
	older.traits &^= Stable
	table["deleteIndexes"] = older
	return table
}()
