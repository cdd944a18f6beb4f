package mongo

import (
	"iter"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Generic holds the fields that any command may carry, unchecked. A null lsid or readConcern counts as absent.
type Generic struct {
	DB, Session, TxnNumber, Autocommit, StartTransaction bsonx.Value
	ReadConcern, ReadPreference, WriteConcern, MaxTimeMS bsonx.Value
	APIVersion, APIStrict                                bsonx.Value
	// Internal is set by a field that only a member of the deployment sends.
	Internal bool
}

// Take keeps a generic field, and reports false for any other.
func (g *Generic) Take(name string, v bsonx.Value) bool {
	switch name {
	case "$db":
		g.DB = v
	case "lsid":
		g.Session = unlessNull(v)
	case "txnNumber":
		g.TxnNumber = v
	case "autocommit":
		g.Autocommit = v
	case "startTransaction":
		g.StartTransaction = v
	case "readConcern":
		g.ReadConcern = unlessNull(v)
	case "$readPreference":
		g.ReadPreference = v
	case "writeConcern":
		g.WriteConcern = v
	case "maxTimeMS":
		g.MaxTimeMS = v
	case "apiVersion":
		g.APIVersion = v
	case "apiStrict":
		g.APIStrict = v
	case "$client", "$configServerState", "$configTime", "$replData", "shardVersion", "databaseVersion":
		g.Internal = true
	case "fromMongos": // a field of aggregate alone
		g.Internal = true
		return false
	case "$clusterTime", "comment", "apiDeprecationErrors",
		"$audit", "$topologyTime", "$oplogQueryData", "$queryOptions", "clientOperationKey", "maxTimeMSOpOnly",
		"usesDefaultMaxTimeMS", "mayBypassWriteBlocking", "tracking_info", "coordinator", "txnRetryCounter":
	default:
		return false
	}
	return true
}

func unlessNull(v bsonx.Value) bsonx.Value {
	if v.Type == bsonx.TypeNull {
		return bsonx.Value{}
	}
	return v
}

// Context is what the generic fields say of how a command runs.
type Context struct {
	Session SessionID
	// TxnNumber numbers a retryable write or a transaction within its session, if Numbered is set.
	TxnNumber                                  int64
	Numbered, InTransaction, StartsTransaction bool
	// Snapshot is set if the command reads at one cluster time.
	Snapshot bool
	// SeeksSecondary is set if the read preference can send the command to a secondary while there is a primary.
	SeeksSecondary bool
	// Internal is as in [Generic].
	Internal bool
}

// ReadContext reads the generic fields of a command. It also returns the command's database.
func ReadContext(body bsonx.Doc) (c Context, db string) {
	var g Generic
	for name, value := range bsonx.Fields(body) {
		g.Take(name, value)
	}
	mode := bsonx.Text(bsonx.Get(bsonx.Nested(g.ReadPreference), "mode"))
	c = Context{
		Session: SessionOf(g.Session), Internal: g.Internal,
		InTransaction: g.Autocommit.Type != bsonx.TypeMissing, StartsTransaction: g.StartTransaction.Type != bsonx.TypeMissing,
		Snapshot:       bsonx.Text(bsonx.Get(bsonx.Nested(g.ReadConcern), "level")) == "snapshot",
		SeeksSecondary: mode == "secondary" || mode == "secondaryPreferred" || mode == "nearest",
	}
	c.TxnNumber, c.Numbered = bsonx.Int(g.TxnNumber)
	return c, bsonx.Text(g.DB)
}

// HashRequest hashes what a command asks, so that it is the same for a retry. It leaves out the
// generic fields that a driver changes between attempts, and the order of fields does not count.
func HashRequest(body bsonx.Doc) uint64 {
	return bsonx.HashFields(body, func(name string) bool {
		switch name {
		case "lsid", "txnNumber", "$clusterTime", "$readPreference", "readConcern", "maxTimeMS", "comment":
			return true
		}
		return false
	})
}

// SessionID is a hash of a logical session's id. It is 0 for no session.
type SessionID uint64

// SessionOf reads an lsid document.
func SessionOf(lsid bsonx.Value) SessionID {
	id := bsonx.Get(bsonx.Nested(lsid), "id")
	if id.Type == bsonx.TypeMissing {
		return 0
	}
	return SessionID(bsonx.Hash(id))
}

// EndedSessions iterates over the sessions that an endSessions or a killSessions names.
func EndedSessions(body bsonx.Doc) iter.Seq[SessionID] {
	return func(yield func(SessionID) bool) {
		_, list := bsonx.First(body)
		for _, lsid := range bsonx.Fields(bsonx.Nested(list)) {
			if !yield(SessionOf(lsid)) {
				return
			}
		}
	}
}

// WithContext finishes a command with the session, the transaction, the Stable API fields and the database
// of another. A server requires each command of a cursor or a transaction to repeat those of the first.
func WithContext(command *bsonx.Builder, from bsonx.Doc) bsonx.Doc {
	for name, value := range bsonx.Fields(from) {
		switch name {
		case "lsid", "$db", "apiVersion", "apiStrict", "apiDeprecationErrors":
			command.Add(name, value)
		case "autocommit":
			// Outside a transaction, a txnNumber belongs to one retryable write and is not passed on.
			command.Add("txnNumber", bsonx.Get(from, "txnNumber")).Add(name, value)
		}
	}
	return command.Doc()
}
