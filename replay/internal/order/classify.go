package order

import (
	"math"
	"slices"
	"strings"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// skippedClasses are the classes of command that no target is sent.
var skippedClasses = [math.MaxUint8 + 1]outcome.Reason{
	mongo.ClassHandshake: outcome.Handshake,
	mongo.ClassLogin:     outcome.Login,
	mongo.ClassSession:   outcome.SessionUpkeep,
	mongo.ClassLastError: outcome.LastError,
	mongo.ClassUsers:     outcome.Users,
	mongo.ClassCluster:   outcome.Replication,
	mongo.ClassServer:    outcome.ServerSettings,
	mongo.ClassInternal:  outcome.BetweenServers,
}

// diagnosticStages open a pipeline that reads the server's state rather than data.
var diagnosticStages = strings.Fields(`$collStats $currentOp $indexStats $listCatalog $listLocalSessions $listSessions
	$planCacheStats $querySettings $queryStats $shardedDataDistribution`)

// allowlist is all that a deployment may be sent. The other commands on
// data lock or rebuild whole collections, or are gone from current releases.
var allowlist = strings.Fields(`
	aggregate collStats count dbStats distinct explain find listCollections listDatabases listIndexes mapReduce
	getMore killCursors abortTransaction commitTransaction
	bulkWrite delete findAndModify insert renameCollection update
	collMod create createIndexes drop dropDatabase dropIndexes`)

// classify returns the class of a command with its arguments, and the reason if no target is to be sent it.
func classify(call *history.Call, command mongo.Command, body bsonx.Doc) (mongo.Class, outcome.Reason) {
	class, own := command.Class, call.Namespace()
	var firstStage string
	if command.Name == "aggregate" {
		firstStage, _ = bsonx.First(bsonx.Nested(bsonx.Path(body, "pipeline.0")))
	}
	switch skip := skippedClasses[class]; {
	case skip != outcome.None:
		return class, skip
	case class != mongo.ClassUnknown && own.ServerState(), command.Name == "dropDatabase" && mongo.ReservedDatabase(own.DB):
		return class, outcome.ServerState
	case firstStage != "" && slices.Contains(diagnosticStages, firstStage):
		return class, outcome.ServerSettings
	case call.Conn().Internal():
		return class, outcome.BetweenServers
	case class == mongo.ClassRead && mongo.Writes(command, body):
		class = mongo.ClassWrite
	case command.Name == "renameCollection" && bsonx.Truthy(bsonx.Get(body, "dropTarget")):
		class = mongo.ClassDrop
	}
	return class, outcome.None
}

// destroys reports whether a step discards documents that it does not select: it drops, replaces or trims a collection.
func destroys(s *Step) bool {
	has := func(path string) bool { return bsonx.Path(s.Body, path).Type != bsonx.TypeMissing }
	switch {
	case !s.Writes():
		return false
	case s.Command == "aggregate":
		return mongo.HasStage(s.Body, "$out")
	case s.Command == "mapReduce":
		return has("out.replace") || !has("out.merge") && !has("out.reduce")
	case s.Command == "collMod":
		return has("cappedSize") || has("cappedMax")
	}
	return s.Class == mongo.ClassDrop
}

// withhold returns the reason why a request must not go to the deployment, if there is one.
func (s *Sequencer) withhold(d *draft) outcome.Reason {
	switch {
	case d.Class == mongo.ClassUnknown:
		return outcome.OtherVendor
	case !slices.Contains(allowlist, d.Command):
		return outcome.NotAllowed
	case d.Destroys && !s.options.AllowDrop:
		return outcome.NeedsAllowDrop
	case d.Class != mongo.ClassTransaction && d.Writes() && !s.options.AllowWrites:
		return outcome.NeedsAllowWrites
	case s.options.Standalone && (d.txn != nil || mongo.ChangeStreamOptions(d.Command, d.Body) != nil):
		return outcome.NeedsReplicaSet
	case s.options.Standalone && d.Retryable && d.call.TxnNumber() == s.session(d.Session).lastWrite:
		return outcome.RepeatedWrite
	}
	return outcome.None
}
