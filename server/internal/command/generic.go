package command

import (
	"cmp"
	"math"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// checkGeneric validates the generic fields, apart from those of sessions, and starts the maxTimeMS clock.
func (c *call) checkGeneric() error {
	err := cmp.Or(checkDatabaseName(c.db), c.checkAPIVersion(), c.checkWriteConcern(), c.checkReadConcern())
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
