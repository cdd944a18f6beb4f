package command

import (
	"cmp"
	"math"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
	"github.com/mongosleuth/mongosleuth/server/internal/ledger"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// Request is one command.
type Request struct {
	// Body is valid BSON, with document sequences folded in as arrays.
	Body bsonx.Doc
	// Conn is nil for a call in process. Such a call never waits, needs no
	// login, and is not held to the times and write concern of the deployment
	// that it was first sent to.
	Conn *Conn
	// IDs are used, by statement index, where an _id would be generated.
	IDs map[int]bsonx.Value
	// Unseen makes a change to one collection as if it had always been so: for change streams, and for open transactions.
	Unseen bool
	// UUID, if set, is that of the collection that the command creates.
	UUID []byte
	// Buffer, if set, is memory that the reply may be written to.
	Buffer []byte
	// NoReply is set if the client awaits none.
	NoReply bool
}

// Result is the answer to a [Request].
type Result struct {
	Reply bsonx.Doc
	Plan  Plan
	// Unsupported names the feature for lack of which the command, or a part of it, failed.
	Unsupported string
	// Blocked is set when a call in process did nothing, because it would have
	// had to wait for an open transaction.
	Blocked bool
	// OutOfMemory is set when [Config.MaxMemory] has made the command, or a part of it, fail, or has ended a transaction.
	OutOfMemory bool
	// Arbitrary is set when a call in process wrote to one of several documents, and MongoDB may take another.
	Arbitrary bool
	// Disconnect is set when the connection is to be closed instead of answered.
	Disconnect bool
	// Search counts the joins of a pipeline too, and for a getMore what that examined.
	Search wire.Search
	// Sizes has the collections that a client's command names, if it succeeded.
	Sizes []wire.Size
	// Write is set for a client's write while the set is rehearsing. The caller must answer it.
	Write *ledger.Request
}

// Plan says how a command found its documents. It is zero if it looked for none.
type Plan struct {
	// Scan is set when the collection was read in natural order.
	Scan bool
	// Index is the index that was read.
	Index string
	// Examined counts the documents looked at, and Held those in the collection.
	Examined, Held int
}

// call is one command while it runs.
type call struct {
	Request
	engine  *Engine
	space   *workspace
	result  Result
	command mongo.Command
	spec    *spec
	// name is the command's name as it was sent, and arg its value.
	name string
	arg  bsonx.Value
	db   string
	// fields are the command's own fields, without the first and the generic ones.
	fields fields
	mongo.Generic
	progress
	// deadline is when maxTimeMS runs out, on the wall clock, or zero.
	deadline time.Time

	// reply is the reply so far. Handlers append fields, but not ok.
	reply []byte
	// writeConcernError is added to the reply if it is set.
	writeConcernError bsonx.Doc
	// ran is set once the handler has been called, and wrote once the command has committed something.
	ran, wrote bool
	// write is nil unless a rehearsal keeps account of the command.
	write *ledger.Request
	// reign is the member's when the command began.
	reign int
	// operationTime is the time of the data that it saw or left. It is 0 for the member's last write.
	operationTime mongo.Stamp
	// topologyVersion is added to the reply if it is set.
	topologyVersion bsonx.Value
	// labels, if not nil, replace the error labels that the reply would get.
	labels []mongo.Label
}

// progress is what one attempt at a command has found and done. A command that
// had to wait for a transaction starts again without it.
type progress struct {
	session *session
	// txn takes the command's writes.
	txn *store.Txn
	// snapshot is set for a read at a cluster time, outside a transaction.
	snapshot *snapshot
	// majority is set for a read at that level on a member that is ahead of the commit point.
	majority *snapshot
	// search is the command's main search, for its plan.
	search *search.Search
	// pipeline is the one whose results the command returns, if any.
	pipeline *aggregate.Pipeline
	// sources is what that pipeline reads.
	sources *pipelineCatalog
	// held is the memory of the cursor that the command has left open, if any.
	held *hold
	// remembered are the statements of a retryable write that this attempt has
	// run, and retried those that an earlier request had.
	remembered, retried []int32
	statementIDs        []bsonx.Value
	// atomic is set while writes must be undone together, and piecemeal once some have been committed to save memory.
	atomic, piecemeal bool
	// failed is set when a write error has been reported.
	failed bool
	// largeErrors is the size of the large write errors that have been reported in full.
	largeErrors int
	// changeStreamed is set for a getMore on a change stream.
	changeStreamed bool
	// trial is set while the command runs only to be explained.
	trial *trial
}

// add appends a field to the reply, unless the value is missing.
func (c *call) add(name string, v bsonx.Value) {
	if v.Type != bsonx.TypeMissing {
		c.reply = bsonx.AppendField(c.reply, name, v)
	}
}

func (c *call) addInt(name string, n int) {
	c.reply = bsoncore.AppendInt32Element(c.reply, name, int32(n))
}

// past is the snapshot that the command reads, if any.
func (c *call) past() *snapshot { return cmp.Or(c.snapshot, c.majority) }

// catalog is what the command reads.
func (c *call) catalog() *store.Catalog {
	if past := c.past(); past != nil {
		return past.catalog
	}
	return c.txn.Catalog()
}

// env returns the environment for the collation and let among f. Without a
// collation, that of coll applies, unless coll is nil.
func (c *call) env(coll *store.Collection, f fields) (*expr.Env, error) {
	made := c.space.newEnv(c.engine)
	if coll != nil {
		made.Collator = coll.Collator
	}
	if spec := f.doc("collation"); bsonx.Filled(spec) {
		var err error
		if made.Collator, err = collation.Parse(spec); err != nil {
			return nil, err
		}
		if coll != nil && coll.IsView() && !collation.Same(made.Collator, coll.Collator) {
			return nil, errs.New(mongo.OptionNotSupportedOnView, "Cannot override a view's default collation")
		}
	}
	if let := c.fields.doc("let"); let != nil {
		return made.Let(let)
	}
	return made, nil
}

// startSearch starts the command's main search.
func (c *call) startSearch(coll *store.Collection, q search.Query, env *expr.Env) (*search.Search, error) {
	q.Meter, q.Room = &c.engine.meter, c.space.searchRoom()
	found, err := search.Open(c.catalog(), coll, q, env)
	if err == nil {
		c.notePlan()
		c.search = found
	}
	return found, err
}

// notePlan adds the last search to the result. Of several, a collection scan is the one to know about.
func (c *call) notePlan() {
	s, p := c.search, &c.result.Plan
	if s == nil {
		return
	}
	p.Examined += s.Examined
	if !p.Scan {
		p.Scan, p.Index, p.Held = s.Method == search.CollectionScan, "", s.Held
		if s.Index != nil {
			p.Index = s.Index.Name
		}
	}
}

// interrupted returns an error if the command must stop.
func (c *call) interrupted() error {
	switch {
	case c.Conn == nil:
		return nil
	case c.Conn.Context.Err() != nil:
		return errs.New(mongo.Interrupted, "operation was interrupted")
	case !c.deadline.IsZero() && !time.Now().Before(c.deadline):
		return errTimeLimit
	}
	return nil
}

var errTimeLimit = errs.New(mongo.MaxTimeMSExpired, "operation exceeded time limit")

// duration reads a client's count of a unit, capped so that it cannot overflow.
func duration(n int64, unit time.Duration) time.Duration {
	return time.Duration(min(n, math.MaxInt32)) * unit
}

// wait gives up the engine's lock until something is committed, a transaction ends, a member
// changes, or until passes (if it is not zero). Only a call with a Conn may wait.
func (c *call) wait(until time.Time) error {
	if until.IsZero() || !c.deadline.IsZero() && c.deadline.Before(until) {
		until = c.deadline
	}
	var timeout <-chan time.Time
	if !until.IsZero() {
		timeout = time.After(time.Until(until))
	}
	changed := c.engine.set.changes()
	c.unlocked(func() {
		select {
		case <-changed:
		case <-timeout:
		case <-c.Conn.Context.Done():
		}
	})
	if c.engine.state == down {
		return errKilled
	}
	return c.interrupted()
}

// unlocked runs f while other commands may run. The call must have no uncommitted writes.
func (c *call) unlocked(f func()) {
	e := c.engine
	c.Conn.waiting()
	e.running = nil
	e.mu.Unlock()
	defer func() {
		e.lock()
		e.running = c
	}()
	f()
}

// addAll appends every field of doc to the reply.
func (c *call) addAll(doc bsonx.Doc) {
	for name, value := range bsonx.Fields(doc) {
		c.add(name, value)
	}
}
