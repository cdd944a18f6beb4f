package replay

import (
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// op is one request on its way through a replay. The sequencer fills it in, a
// player reads it, and the ledger turns it into an outcome.
type op struct {
	call      *history.Call
	recording *history.Op
	// x is the recording, without the statements that the recorded server refused.
	x *wire.Exchange
	// request is that of x, except in an exhaust stream, where it is the getMore that was implied.
	request *wire.Request
	command

	conn    *connection
	site    *site
	session *session
	txn     *transaction
	// cursor is the one that the op opens or reads, and killed those that it kills.
	cursor *cursor
	killed []*cursor

	// touched lists the collections that it reads or writes, and written the latter.
	touched, written []*collection
	// db is set if it lists or drops a whole database.
	db *database
	// footprint is worked out on demand, which reckoned says.
	footprint footprint
	reckoned  bool
	// own spares most ops the allocation of touched and written.
	own [2]*collection

	// hidden is set if it has no outcome: it is not selected, or replay made it up.
	hidden bool
	// aside is set on a question of replay's own, which is no part of the replayed traffic.
	aside bool
	// foreign is set if it belongs to another shard, and so sets the pace without being sent.
	foreign bool
	// void says why it cannot be sent, although it is not skipped by design.
	void outcome.Reason
	// begins is set if it must start its transaction, whose first statement is not sent.
	begins bool
	// retryable is set on a write that a server recognises when it is sent again.
	retryable bool
	// snapshot is set on a read whose reply gives a cluster time for later ones to name.
	snapshot  bool
	txnNumber int64
	// routed is set if it went to a mongos.
	routed bool
	// refused is set if the recorded server did none of it, for a reason that lies outside
	// the request, and interrupted if such a reason brought about its error.
	refused, interrupted bool

	// doubt is what in the recording would explain a difference in its reply.
	doubt outcome.Reason
	// contended is set if another write to its collection ran at the same time.
	contended bool
	// tangled is set if that write and this one could leave either of two results.
	tangled bool
	// gap is the last thing that the capture missed before it ended.
	gap gap
	// writesBefore and dropsBefore are the deployment's counts when it began.
	writesBefore, dropsBefore uint64

	// place numbers its current place in the queue from 1, if it has one.
	place int
	ended bool
	turn
}

// sent reports whether the op goes to the target.
func (o *op) sent() bool { return o.skip == outcome.None && o.void == outcome.None }

// writes reports whether the op changes anything.
func (o *op) writes() bool {
	return o.kind == kindWrite || o.kind == kindDefine || o.kind == kindDrop || len(o.written) > 0
}

// name is the command that gave rise to the op's results.
func (o *op) name() string {
	if o.kind == kindGetMore && o.cursor != nil {
		return o.cursor.command
	}
	return o.request.Command
}

// awaited reports whether the recorded server may have held the op until something happened.
func (o *op) awaited() bool { return o.kind == kindGetMore && o.cursor != nil && o.cursor.tailing }

// mayReturnCursor spares the commonest writes a search through their replies.
func (o *op) mayReturnCursor() bool {
	return o.kind == kindRead || o.kind == kindGetMore || o.request.Command == "bulkWrite" || o.request.Command == "aggregate"
}

// recorded returns the recorded reply, or nil if the capture lacks any of it.
func (o *op) recorded() bsonx.Doc {
	if o.x.Ending != wire.Answered || o.x.Reply.Partial {
		return nil
	}
	return o.x.Reply.Body
}

// recordedCode is the code of the recorded error or first write error, or 0.
func (o *op) recordedCode() int32 {
	if reply := &o.x.Reply; o.x.Ending == wire.Answered && (!reply.OK || reply.WriteErrors) {
		return int32(reply.Code)
	}
	return 0
}

// meet readies the histories of what the op touches. It is for the ledger's goroutine.
func (o *op) meet() {
	if o.db != nil && !o.db.untracked {
		o.site.met[o.db.name] = o.db
	}
	for _, c := range o.touched {
		o.site.meet(c)
	}
}

func (o *op) suspect(reason outcome.Reason) {
	if o.doubt == outcome.None {
		o.doubt = reason
	}
}

// generatedIDs returns, by statement, the ids of the documents that the recorded server upserted.
func (o *op) generatedIDs() (ids map[int]bsonx.Value) {
	add := func(index, id bsonx.Value) {
		if i, _ := bsonx.Int(index); id.Type == bsonx.TypeObjectID {
			if ids == nil {
				ids = map[int]bsonx.Value{}
			}
			ids[int(i)] = id
		}
	}
	each := func(list bsonx.Value, index, id string) {
		for _, entry := range bsonx.Fields(bsonx.Nested(list)) {
			add(bsonx.Get(bsonx.Nested(entry), index), bsonx.Path(bsonx.Nested(entry), id))
		}
	}
	switch reply := o.recorded(); o.request.Command {
	case "update":
		each(bsonx.Get(reply, "upserted"), "index", "_id")
	case "bulkWrite":
		each(bsonx.Path(reply, "cursor.firstBatch"), "idx", "upserted._id")
	case "findAndModify":
		add(bsonx.Value{}, bsonx.Path(reply, "lastErrorObject.upserted"))
	}
	return ids
}

// header is the fields of a request that say in what context it runs.
type header struct {
	lsid        bsonx.Doc
	txnNumber   bsonx.Value
	transaction bool
	starts      bool
	internal    bool
	secondary   bool
	snapshot    bool
}

func readHeader(body bsonx.Doc) (h header) {
	for name, value := range bsonx.Fields(body) {
		switch name {
		case "lsid":
			h.lsid = bsonx.Nested(value)
		case "txnNumber":
			h.txnNumber = value
		case "autocommit":
			h.transaction = true
		case "startTransaction":
			h.starts = true
		case "$client", "shardVersion", "databaseVersion", "$configTime", "$configServerState", "$replData", "fromMongos":
			h.internal = true
		case "readConcern":
			h.snapshot = bsonx.Text(bsonx.Get(bsonx.Nested(value), "level")) == "snapshot"
		case "$readPreference":
			mode := bsonx.Text(bsonx.Get(bsonx.Nested(value), "mode"))
			h.secondary = mode == "secondary" || mode == "secondaryPreferred" || mode == "nearest"
		}
	}
	return h
}
