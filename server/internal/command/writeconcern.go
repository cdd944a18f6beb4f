package command

import (
	"errors"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// maxMembers is the most members that a replica set can have.
const maxMembers = 50

var writeConcernFields = schema{
	{"w", anything}, {"j", flag}, {"wtimeout", anything}, {"fsync", flag},
	{"provenance", text}, {"wOpTime", anything}, {"wElectionId", anything}, {"getLastError", anything},
}

func (c *call) checkWriteConcern() error {
	if !present(c.WriteConcern) {
		return nil
	}
	if err := object.check(c.name, "writeConcern", c.WriteConcern); err != nil {
		return err
	}
	switch {
	case !c.is(mongo.TakesWriteConcern):
		return errs.New(mongo.InvalidOptions, "Command does not support writeConcern")
	case present(c.Autocommit) && !c.endsTransaction():
		return errs.New(mongo.InvalidOptions, "writeConcern is not allowed within a multi-statement transaction")
	}
	f, err := writeConcernFields.parse(make(fields, 0, 4), "WriteConcernOptions", c.WriteConcern.Data)
	if err != nil {
		return err
	}
	switch w := f.get("w"); {
	case f.bool("j") && f.bool("fsync"):
		return errs.New(mongo.FailedToParse, "fsync and j options cannot be used together")
	case bsonx.IsNumber(w) && (bsonx.Clamp(w) < 0 || bsonx.Clamp(w) > maxMembers):
		return errs.New(mongo.FailedToParse, "w has to be a non-negative number and not greater than %d; found: %d", maxMembers, bsonx.Clamp(w))
	case !bsonx.IsNullish(w) && !bsonx.IsNumber(w) && w.Type != bsonx.TypeString && w.Type != bsonx.TypeDocument:
		return errs.New(mongo.FailedToParse, "w has to be a number, string, or object; found: %s", bsonx.TypeName(w.Type))
	}
	return nil
}

// unacknowledged reports whether the client has asked not to be told what its writes did.
func (c *call) unacknowledged() bool {
	concern := bsonx.Nested(c.WriteConcern)
	w := bsonx.Get(concern, "w")
	return bsonx.IsNumber(w) && bsonx.Clamp(w) == 0 && !bsonx.Truthy(bsonx.Get(concern, "j"))
}

// awaitReplication runs between a client's command and its reply. It stages the fault that is due, and waits
// for the members that must have the command's writes. It returns the command's error, which is err unless that is nil.
func (c *call) awaitReplication(err error) error {
	e := c.engine
	if c.Conn == nil || !c.ran {
		return err
	}
	if err == nil && present(c.ReadConcern) && c.readLevel() == "linearizable" {
		e.set.noop(false)
		return c.awaitHolders(e.set.quorum(), e.applied.Stamp, time.Time{})
	}
	if !c.concernsWrite() {
		return err
	}
	// A write that changed nothing may rest on any earlier one.
	until := e.applied.Stamp
	c.operationTime = until
	builders := c.indexBuilders()
	if c.write.WroteDocuments() {
		if stage := e.set.cue.Wrote(!c.NoReply); stage != nil {
			c.unlocked(func() { c.hangUpIf(stage()) })
		}
	}
	if err == nil {
		err = c.awaitHolders(builders, until, time.Time{})
	}
	if c.writeConcernError == nil && !c.result.Disconnect {
		c.awaitWriteConcern(until)
	}
	return err
}

// concernsWrite reports whether a write concern applies to the command.
func (c *call) concernsWrite() bool {
	if present(c.Autocommit) {
		return c.endsTransaction()
	}
	return c.is(mongo.TakesWriteConcern) && !c.spec.has(missing) && (c.writes() || present(c.WriteConcern) && c.db != store.LocalDatabase)
}

var errWTimeout = errs.New(mongo.WriteConcernFailed, "waiting for replication timed out")

// awaitHolders waits until so many members have the log up to a time, or the timeout passes if it is not zero.
func (c *call) awaitHolders(n int, until mongo.Stamp, timeout time.Time) error {
	for n > 1 {
		// After an election, members that are past that time need not have what was written then.
		switch err := c.deposed(); {
		case err != nil || c.engine.set.holders(until) >= n:
			return err
		case !timeout.IsZero() && !time.Now().Before(timeout):
			return errWTimeout
		}
		if err := c.awaitMembers(timeout); err != nil {
			return err
		}
	}
	return nil
}

// awaitMembers is [call.wait] for what only replication can bring.
func (c *call) awaitMembers(until time.Time) error {
	if cue := c.engine.set.cue; cue != nil {
		cue.Stuck()
	}
	return c.wait(until)
}

// membersMeant reads a number of members, which is a majority by default.
func (s *Set) membersMeant(w bsonx.Value) (int, error) {
	mode, named := w.StringValueOK()
	switch tag, _ := bsonx.First(bsonx.Nested(w)); {
	case bsonx.IsNullish(w) || mode == "majority":
		return s.quorum(), nil
	case named:
		return 0, errs.New(mongo.UnknownReplWriteConcern, "No write concern mode named '%s' found in replica set configuration", mode)
	case w.Type == bsonx.TypeDocument:
		return 0, errs.New(mongo.NoSuchKey, "No replica set tag key %s in config", tag)
	case bsonx.Clamp(w) > int64(len(s.members)):
		return 0, errs.New(mongo.UnsatisfiableWriteConcern, "Not enough data-bearing nodes")
	}
	return int(bsonx.Clamp(w)), nil
}

// awaitWriteConcern reports a write concern that is not met. The write stays.
func (c *call) awaitWriteConcern(until mongo.Stamp) {
	concern := bsonx.Nested(c.WriteConcern)
	w, limit := bsonx.Get(concern, "w"), bsonx.Clamp(bsonx.Get(concern, "wtimeout"))
	n, err := c.engine.set.membersMeant(w)
	if n > 1 {
		var timeout time.Time
		if limit != 0 {
			timeout = time.Now().Add(duration(limit, time.Millisecond))
		}
		err = c.awaitHolders(n, until, timeout)
	}
	if err == nil {
		return
	}
	provenance := "clientSupplied"
	if bsonx.IsNullish(w) {
		w, provenance = bsonx.String("majority"), "implicitDefault"
	}
	var info bsonx.Builder
	if errors.Is(err, errWTimeout) {
		info.Add("wtimeout", bsonx.Bool(true))
	}
	asked := begin("w", w).Add("j", bsonx.Get(concern, "j")).Add("wtimeout", bsonx.Integer(limit)).Add("provenance", bsonx.String(provenance))
	failure := c.failure(err)
	c.writeConcernError = concernError(failure.Code, failure.Message).Add("errInfo", info.Add("writeConcern", asked.Document()).Document()).Doc()
}

// commitQuorum is how many members must have built an index before it is ready: by default, all.
func (c *call) commitQuorum() (int, error) {
	quorum := c.fields.get("commitQuorum")
	if !present(quorum) || bsonx.Text(quorum) == "votingMembers" {
		return len(c.engine.set.members), nil
	}
	n, err := c.engine.set.membersMeant(quorum)
	if errs.CodeOf(err) == mongo.UnsatisfiableWriteConcern {
		err = errs.New(mongo.UnsatisfiableCommitQuorum, "Not enough data-bearing nodes to satisfy commit quorum")
	}
	return n, err
}

func (c *call) checkCommitQuorum() (err error) {
	if c.name == "createIndexes" && c.Conn != nil {
		_, err = c.commitQuorum()
	}
	return err
}

// indexBuilders is the commit quorum of a command that has built an index over documents, and otherwise 0.
func (c *call) indexBuilders() (n int) {
	if c.name == "createIndexes" && c.wrote {
		if coll := c.engine.store.Live().Collection(mongo.Namespace{DB: c.db, Collection: bsonx.Text(c.arg)}); coll != nil && coll.Len() > 0 {
			n, _ = c.commitQuorum()
		}
	}
	return n
}

func concernError(code mongo.Code, message string) *bsonx.Builder {
	return begin("code", bsonx.Int32(int32(code))).Add("codeName", bsonx.String(code.Name())).Add("errmsg", bsonx.String(message))
}
