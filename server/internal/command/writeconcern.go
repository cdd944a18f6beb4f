package command

import (
	"fmt"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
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

// checkReplication reports a write concern that one member cannot meet. The write stays.
func (c *call) checkReplication() {
	if c.Conn == nil || !present(c.WriteConcern) || c.writeConcernError != nil {
		return
	}
	var failure *bsonx.Builder
	w := bsonx.Get(c.WriteConcern.Data, "w")
	switch mode := bsonx.Text(w); {
	case bsonx.Clamp(w) > 1 || w.Type == bsonx.TypeDocument:
		failure = concernError(mongo.UnsatisfiableWriteConcern, "Not enough data-bearing nodes")
	case mode != "" && mode != "majority":
		failure = concernError(mongo.UnknownReplWriteConcern, fmt.Sprintf("No write concern mode named '%s' found in replica set configuration", mode))
	default:
		return
	}
	asked := begin("w", w).
		Add("wtimeout", bsonx.Integer(bsonx.Clamp(bsonx.Get(c.WriteConcern.Data, "wtimeout")))).
		Add("provenance", bsonx.String("clientSupplied"))
	c.writeConcernError = failure.Add("errInfo", bsonx.Object("writeConcern", asked.Document())).Doc()
}

func concernError(code mongo.Code, message string) *bsonx.Builder {
	return begin("code", bsonx.Int32(int32(code))).Add("codeName", bsonx.String(code.Name())).Add("errmsg", bsonx.String(message))
}
