package command

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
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

// onNamespace is a command whose first field names a collection or a view.
func onNamespace(run func(*call, mongo.Namespace) error) func(*call) error {
	return func(c *call) error {
		ns, err := c.namespace()
		if err != nil {
			return err
		}
		return run(c, ns)
	}
}

// commands goes by the first spelling of each name. It is filled in init because some commands, such as explain, consult it.
var commands map[string]*spec

func init() {
	commands = map[string]*spec{
		// Cursors.
		"getMore":     {(*call).getMore, getMoreFields, 0},
		"killCursors": {(*call).killCursors, killCursorsFields, 0},

		// Documents.
		"aggregate":     {(*call).aggregate, aggregateFields, lasting},
		"bulkWrite":     {(*call).bulkWrite, bulkWriteFields, 0},
		"count":         {onNamespace((*call).count), countFields, 0},
		"delete":        {(*call).delete, deleteFields, 0},
		"distinct":      {onNamespace((*call).distinct), distinctFields, 0},
		"explain":       {(*call).explain, explainFields, 0},
		"find":          {onNamespace((*call).find), findFields, lasting},
		"findAndModify": {(*call).findAndModify, findAndModifyFields, 0},
		"insert":        {(*call).insert, insertFields, 0},
		"update":        {(*call).update, updateFields, 0},

		// Collections and indexes.
		"collMod":          {onNamespace((*call).collMod), collModFields, 0},
		"create":           {onNamespace((*call).create), createFields, 0},
		"createIndexes":    {(*call).createIndexes, createIndexesFields, 0},
		"drop":             {onNamespace((*call).drop), schema{}, 0},
		"dropDatabase":     {(*call).dropDatabase, schema{}, 0},
		"dropIndexes":      {(*call).dropIndexes, dropIndexesFields, 0},
		"listCollections":  {(*call).listCollections, listCollectionsFields, 0},
		"listDatabases":    {(*call).listDatabases, listDatabasesFields, 0},
		"listIndexes":      {(*call).listIndexes, listIndexesFields, 0},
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
		"updateUser":               {(*call).updateUser, updateUserFields, unlocked},
		"dropUser":                 {(*call).dropUser, nil, unlocked},
		"dropAllUsersFromDatabase": {(*call).dropAllUsersFromDatabase, nil, unlocked},
		"grantRolesToUser":         {(*call).grantRolesToUser, rolesFields, unlocked},
		"revokeRolesFromUser":      {(*call).revokeRolesFromUser, rolesFields, unlocked},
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
		"replSetGetStatus":    {(*call).replSetGetStatus, nil, 0},
		"replSetGetConfig":    {(*call).replSetGetConfig, nil, 0},
		"replSetInitiate":     {(*call).replSetInitiate, nil, 0},
		"getDefaultRWConcern": {(*call).getDefaultRWConcern, nil, 0},
		"dbStats":             {(*call).dbStats, dbStatsFields, 0},
		"collStats":           {(*call).collStats, collStatsFields, 0},
		"dbHash":              {(*call).dbHash, dbHashFields, 0},
	}
	for _, name := range strings.Fields(lacking) {
		commands[name] = &spec{run: (*call).unsupported, traits: missing}
	}
}
