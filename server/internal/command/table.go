package command

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// spec is one row of the table of commands.
type spec struct {
	run func(*call) error
	// fields are the command's own fields. Any other, unless generic, is
	// refused. If it is nil, none is checked.
	fields schema
	traits trait
}

// trait is a fact about how this server runs a command. MongoDB's own facts are in [mongo.Trait].
type trait uint8

const (
	// unlocked commands run without the engine's lock, so that they answer while
	// another command is busy. They may not touch what it guards, and have no session.
	unlocked trait = 1 << iota
	// lasting commands work on a copy of the request, since their cursor keeps parts of it.
	lasting
	// missing commands are MongoDB's, and are answered as unsupported.
	missing
)

func (s *spec) has(t trait) bool { return s.traits&t != 0 }

// is reports whether the command has one of MongoDB's traits. A missing command
// takes any concern and API version, so that its error says that it is unsupported.
func (c *call) is(t mongo.Trait) bool {
	if c.spec.has(missing) {
		return t&(mongo.TakesReadConcern|mongo.TakesWriteConcern|mongo.Stable) != 0
	}
	return c.command.Has(t)
}

// on is a command that first finds its subject, such as the collection or the user that it names.
func on[T any](find func(*call) (T, error), run func(*call, T) error) func(*call) error {
	return func(c *call) error {
		subject, err := find(c)
		if err != nil {
			return err
		}
		return run(c, subject)
	}
}

// commands goes by the first spelling of each name. It is filled in init because some commands, such as explain, consult it.
var commands map[string]*spec

func init() {
	commands = map[string]*spec{
		// Cursors.
		"getMore":     {on((*call).checkOutCursor, (*call).getMore), getMoreFields, 0},
		"killCursors": {on((*call).namespace, (*call).killCursors), killCursorsFields, 0},

		// Documents.
		"aggregate":     {(*call).aggregate, aggregateFields, lasting},
		"bulkWrite":     {on((*call).parseBulkOps, (*call).bulkWrite), bulkWriteFields, 0},
		"count":         {on((*call).namespace, (*call).count), countFields, 0},
		"delete":        {on((*call).namedTarget, (*call).delete), deleteFields, 0},
		"distinct":      {on((*call).namespace, (*call).distinct), distinctFields, 0},
		"explain":       {(*call).explain, explainFields, 0},
		"find":          {on((*call).namespace, (*call).find), findFields, lasting},
		"findAndModify": {on((*call).namedTarget, (*call).findAndModify), findAndModifyFields, 0},
		"insert":        {on((*call).namedTarget, (*call).insert), insertFields, 0},
		"update":        {on((*call).namedTarget, (*call).update), updateFields, 0},

		// Collections and indexes.
		"collMod":          {on((*call).namespace, (*call).collMod), collModFields, 0},
		"create":           {on((*call).namespace, (*call).create), createFields, 0},
		"createIndexes":    {on((*call).namedTarget, (*call).createIndexes), createIndexesFields, 0},
		"drop":             {on((*call).namespace, (*call).drop), schema{}, 0},
		"dropDatabase":     {(*call).dropDatabase, schema{}, 0},
		"dropIndexes":      {on((*call).existing, (*call).dropIndexes), dropIndexesFields, 0},
		"listCollections":  {on((*call).listFilter, (*call).listCollections), listCollectionsFields, 0},
		"listDatabases":    {on((*call).listFilter, (*call).listDatabases), listDatabasesFields, 0},
		"listIndexes":      {on((*call).existing, (*call).listIndexes), listIndexesFields, 0},
		"renameCollection": {(*call).renameCollection, renameFields, 0},

		// Sessions and transactions.
		"abortTransaction":         {(*call).abortTransaction, endTransactionFields, 0},
		"commitTransaction":        {(*call).commitTransaction, endTransactionFields, 0},
		"endSessions":              {(*call).endSessions, schema{}, 0},
		"killAllSessions":          {(*call).killAllSessions, schema{}, 0},
		"killAllSessionsByPattern": {(*call).killAllSessions, schema{}, 0},
		"killSessions":             {(*call).killSessions, schema{}, 0},
		"refreshSessions":          {(*call).refreshSessions, schema{}, 0},
		"startSession":             {(*call).startSession, schema{}, 0},

		// Handshake, login and users.
		"hello":                    {(*call).hello, nil, unlocked},
		"isMaster":                 {(*call).hello, nil, unlocked},
		"saslStart":                {(*call).saslStart, nil, unlocked},
		"saslContinue":             {(*call).saslContinue, nil, unlocked},
		"logout":                   {(*call).logout, nil, unlocked},
		"connectionStatus":         {(*call).connectionStatus, nil, unlocked},
		"createUser":               {(*call).createUser, updateUserFields, unlocked},
		"updateUser":               {on((*call).namedUser, (*call).updateUser), updateUserFields, unlocked},
		"dropUser":                 {on((*call).namedUser, (*call).dropUser), nil, unlocked},
		"dropAllUsersFromDatabase": {(*call).dropAllUsersFromDatabase, nil, unlocked},
		"grantRolesToUser":         {on((*call).namedUser, (*call).grantRolesToUser), rolesFields, unlocked},
		"revokeRolesFromUser":      {on((*call).namedUser, (*call).revokeRolesFromUser), rolesFields, unlocked},
		"usersInfo":                {(*call).usersInfo, usersInfoFields, 0},
		"rolesInfo":                {(*call).rolesInfo, nil, 0},
		"_mergeAuthzCollections":   {(*call).mergeUsers, nil, unlocked},

		// Status and administration.
		"ping":                {(*call).ping, nil, 0},
		"buildInfo":           {(*call).buildInfo, nil, 0},
		"whatsmyuri":          {(*call).whatsMyURI, nil, 0},
		"serverStatus":        {(*call).serverStatus, nil, 0},
		"hostInfo":            {(*call).hostInfo, nil, 0},
		"getCmdLineOpts":      {(*call).getCmdLineOpts, nil, 0},
		"getLog":              {(*call).getLog, nil, 0},
		"getParameter":        {(*call).getParameter, nil, 0},
		"setParameter":        {(*call).setParameter, nil, 0},
		"fsync":               {(*call).fsync, nil, 0},
		"configureFailPoint":  {(*call).configureFailPoint, configureFailPointFields, 0},
		"replSetGetStatus":    {on((*call).member, (*call).replSetGetStatus), nil, 0},
		"replSetGetConfig":    {on((*call).member, (*call).replSetGetConfig), nil, 0},
		"replSetInitiate":     {on((*call).member, (*call).replSetInitiate), nil, 0},
		"replSetGetRBID":      {on((*call).member, (*call).replSetGetRBID), nil, 0},
		"replSetStepDown":     {on((*call).member, (*call).replSetStepDown), nil, 0},
		"replSetStepUp":       {on((*call).member, (*call).replSetStepUp), nil, 0},
		"replSetFreeze":       {on((*call).member, (*call).replSetFreeze), nil, 0},
		"fsyncUnlock":         {(*call).fsyncUnlock, nil, 0},
		"getDefaultRWConcern": {(*call).getDefaultRWConcern, nil, 0},
		"dbStats":             {on((*call).scale, (*call).dbStats), dbStatsFields, 0},
		"collStats":           {on((*call).scale, (*call).collStats), collStatsFields, 0},
		"dbHash":              {(*call).dbHash, dbHashFields, 0},
	}
	for _, name := range strings.Fields(lacking) {
		commands[name] = &spec{run: (*call).unsupported, traits: missing}
	}
}

// lacking lists commands of MongoDB 8.0 that are answered as unsupported
// rather than as unknown.
const lacking = `
	abortShardSplit analyze analyzeShardKey appendOplogNote applyOps authenticate autoCompact autoSplitVector
	checkShardingIndex cleanupOrphaned cleanupStructuredEncryptionData cloneCollectionAsCapped commitShardSplit compact
	compactStructuredEncryptionData configureQueryAnalyzer connPoolStats connPoolSync convertToCapped
	coordinateCommitTransaction createRole createSearchIndexes currentOp dataSize dbCheck donorAbortMigration
	donorForgetMigration donorStartMigration dropAllRolesFromDatabase dropConnections dropRole dropSearchIndex features
	filemd5 flushRouterConfig forgetShardSplit getChangeStreamState getClusterParameter getDatabaseVersion
	getDiagnosticData getQueryableEncryptionCountInfo getShardMap getShardVersion grantPrivilegesToRole grantRolesToRole
	internalRenameIfOptionsAndIndexesMatch invalidateUserCache killOp listCommands listDatabasesForAllTenants
	listSearchIndexes lockInfo logRotate mapReduce mergeChunks planCacheClear planCacheClearFilters
	planCacheListFilters planCacheSetFilter prepareTransaction profile recipientForgetMigration recipientSyncData
	recipientVoteImportedFiles reIndex removeQuerySettings replSetAbortPrimaryCatchUp
	replSetHeartbeat replSetMaintenance replSetReconfig replSetRequestVotes replSetResizeOplog
	replSetSyncFrom replSetUpdatePosition revokePrivilegesFromRole revokeRolesFromRole rotateCertificates
	rotateFTDC setChangeStreamState setClusterParameter setDefaultRWConcern setFeatureCompatibilityVersion
	setIndexCommitQuorum setProfilingFilterGlobally setQuerySettings setUserWriteBlockMode shardingState shutdown
	splitChunk splitVector startRecordingTraffic stopRecordingTraffic top transitionToShardedCluster updateRole
	updateSearchIndex validate validateDBMetadata voteAbortIndexBuild voteCommitIndexBuild waitForFailPoint
`

func (c *call) unsupported() error { return errs.Unsupported(c.name) }
