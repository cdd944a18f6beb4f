package command

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// execute runs a parsed command under the engine's lock. One that meets an
// open transaction, or has no room for its reply, is undone and starts again later.
func (c *call) execute() error {
	if err := c.checkGeneric(); err != nil {
		return err
	}
	// What a client has sent to a member before it learns of its end is never run.
	if c.openAccount(); c.Conn != nil && c.Conn.Context.Err() != nil {
		return errKilled
	}
	for {
		err := c.attempt()
		switch {
		case err == nil:
			return nil
		case errors.Is(err, store.ErrFull):
			return c.errFull()
		case errors.Is(err, store.ErrConflict):
			return errs.New(mongo.WriteConflict, "Write conflict: %v. Please retry your operation or multi-document transaction.", err)
		case !errors.Is(err, store.ErrBlocked) && !errors.Is(err, errCrowded):
			return err
		case c.Conn == nil:
			c.result.Blocked = true
			return errs.New(mongo.WriteConflict, "%v", err)
		}
		if c.inTransaction() {
			c.StartTransaction = bsonx.Value{} // It has started.
		}
		c.progress, c.result, c.reply = progress{}, Result{}, c.reply[:4]
		if errors.Is(err, errCrowded) {
			err = c.awaitRoom()
		} else {
			err = c.wait(time.Time{})
		}
		if err == nil && c.writes() {
			err = c.deposed()
		}
		if err != nil {
			return err
		}
	}
}

// attempt runs the handler within its session, and settles what it wrote.
func (c *call) attempt() (err error) {
	if err := c.checkRole(); err != nil {
		return err
	}
	if c.spec.has(unlocked) {
		c.ran = true
		c.unlocked(func() { err = c.spec.run(c) })
		return err
	}
	if err := c.awaitReadConcern(); err != nil {
		return err
	}
	if c.is(mongo.TakesWriteConcern) && !c.is(mongo.TakesReadConcern) {
		if err := c.checkSaves(); err != nil {
			return err
		}
	}
	c.txn, c.engine.compiled, c.engine.meter = c.engine.store.Direct(), 0, search.Meter{}
	if err := c.joinSession(); err != nil {
		return err
	}
	defer func() {
		if cause := recover(); cause != nil {
			c.undo()
			err = errs.New(mongo.InternalError, "a bug in the bundled server stopped %s: %v", c.name, cause)
		}
		c.settle(err)
	}()
	if err := c.chooseSnapshot(); err != nil {
		return err
	}
	c.ran = true
	if err = c.spec.run(c); err == nil && c.Conn != nil {
		c.noteSizes()
	}
	return err
}

// noteSizes counts the documents for an observer, which hears of the command only when later ones have run.
func (c *call) noteSizes() {
	var names []mongo.Namespace
	if c.name == "bulkWrite" {
		names = mongo.BulkNamespaces(c.Body)
	} else if c.is(mongo.Queries | mongo.HasStatements) {
		names = []mongo.Namespace{{DB: c.db, Collection: bsonx.Text(c.arg)}}
	}
	for _, ns := range names {
		if coll := c.catalog().Collection(ns); coll != nil && !coll.IsView() {
			c.result.Sizes = append(c.result.Sizes, wire.Size{Namespace: coll.NS, Documents: int64(coll.Len())})
		}
	}
}

// settle commits or discards the writes of an attempt. As in MongoDB, what a
// command outside a transaction wrote before it failed stays written.
func (c *call) settle(err error) {
	c.notePlan()
	meter := &c.engine.meter
	searched := c.search != nil || meter.Examined > 0
	c.result.Search = wire.Search{Known: searched && err == nil && !meter.Unsure, Scan: c.result.Plan.Scan || meter.Unbounded, Examined: int64(meter.Examined)}
	switch {
	case c.inTransaction():
		if err != nil && !errors.Is(err, errCrowded) || c.failed {
			c.engine.abort(c.session)
		}
	case err != nil && !c.piecemeal && (errors.Is(err, store.ErrBlocked) || errors.Is(err, store.ErrFull) || errors.Is(err, errCrowded)):
		c.undo()
	default:
		c.commit()
	}
}

// commit publishes the writes so far of a command outside a transaction.
func (c *call) commit() {
	c.txn.Commit()
	c.remembered = c.remembered[:0]
}

// undo discards the uncommitted writes of a command outside a transaction.
func (c *call) undo() {
	c.engine.store.Direct().Rollback()
	for _, id := range c.remembered {
		c.session.forget(id)
	}
	c.remembered = nil
}

// atomically runs f so that, if it fails, none of the command's writes stay.
func (c *call) atomically(f func() error) error {
	c.atomic = true
	err := f()
	if c.atomic = false; err != nil {
		c.undo()
	}
	return err
}

// checkGeneric validates the generic fields, apart from those of sessions, and starts the maxTimeMS clock.
func (c *call) checkGeneric() error {
	err := cmp.Or(checkDatabaseName(c.db), c.checkAPIVersion(), c.checkWriteConcern(), c.checkCommitQuorum(), c.checkReadConcern())
	if err != nil || !present(c.MaxTimeMS) {
		return err
	}
	ms, whole := bsonx.ExactInt(c.MaxTimeMS)
	if !whole || ms < 0 || ms > math.MaxInt32 {
		return errs.New(mongo.BadValue, "maxTimeMS must be a whole number in the range [0, %d]", math.MaxInt32)
	}
	// On a getMore it is how long to await data, and no limit.
	if ms > 0 && c.Conn != nil && c.name != "getMore" {
		c.deadline = time.Now().Add(time.Duration(ms) * time.Millisecond)
	}
	return nil
}

func (c *call) checkAPIVersion() error {
	switch {
	case !present(c.APIVersion) && present(c.APIStrict):
		return errs.New(4886600, "Provided apiStrict and/or apiDeprecationErrors without passing apiVersion")
	case present(c.APIVersion) && bsonx.Text(c.APIVersion) != "1":
		return errs.New(mongo.APIVersionError, `API version must be "1"`)
	case bsonx.Truthy(c.APIStrict) && !c.is(mongo.Stable):
		return errs.New(mongo.APIStrictError, "Provided apiStrict:true, but the command %s is not in API Version 1.", c.name)
	}
	return nil
}
