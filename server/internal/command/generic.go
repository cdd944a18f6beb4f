package command

import (
	"math"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// generic holds the fields that any command may carry.
type generic struct {
	dbName, lsid, txnNumber, autocommit, startTransaction bsonx.Value
	readConcern, writeConcern, maxTimeMS                  bsonx.Value
	apiVersion, apiStrict                                 bsonx.Value
}

// take keeps a generic field, and reports false for any other.
func (g *generic) take(name string, v bsonx.Value) bool {
	switch name {
	case "$db":
		g.dbName = v
	case "lsid":
		g.lsid = unlessNull(v)
	case "txnNumber":
		g.txnNumber = v
	case "autocommit":
		g.autocommit = v
	case "startTransaction":
		g.startTransaction = v
	case "readConcern":
		g.readConcern = unlessNull(v)
	case "writeConcern":
		g.writeConcern = v
	case "maxTimeMS":
		g.maxTimeMS = v
	case "apiVersion":
		g.apiVersion = v
	case "apiStrict":
		g.apiStrict = v
	case "$clusterTime", "$readPreference", "comment", "apiDeprecationErrors",
		// What mongos adds when it speaks to a shard.
		"$audit", "$client", "$configServerState", "$configTime", "$topologyTime", "$oplogQueryData",
		"$queryOptions", "$replData", "shardVersion", "databaseVersion", "clientOperationKey",
		"maxTimeMSOpOnly", "usesDefaultMaxTimeMS", "mayBypassWriteBlocking", "tracking_info",
		"coordinator", "txnRetryCounter":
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

// checkGeneric validates the generic fields, apart from those of sessions, and starts the maxTimeMS clock.
func (c *call) checkGeneric() error {
	if err := checkDatabaseName(c.db); err != nil {
		return err
	}
	if err := c.checkAPIVersion(); err != nil {
		return err
	}
	if err := c.checkWriteConcern(); err != nil {
		return err
	}
	if err := c.checkReadConcern(); err != nil {
		return err
	}
	if !present(c.maxTimeMS) {
		return nil
	}
	ms, whole := bsonx.ExactInt(c.maxTimeMS)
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
	case !present(c.apiVersion) && present(c.apiStrict):
		return errs.New(4886600, "Provided apiStrict and/or apiDeprecationErrors without passing apiVersion")
	case present(c.apiVersion) && bsonx.Text(c.apiVersion) != "1":
		return errs.New(mongo.APIVersionError, `API version must be "1"`)
	case bsonx.Truthy(c.apiStrict) && !c.spec.has(stable):
		return errs.New(mongo.APIStrictError, "Provided apiStrict:true, but the command %s is not in API Version 1.", c.name)
	}
	return nil
}
