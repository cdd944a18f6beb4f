package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

func (c *call) drop(ns mongo.Namespace) error {
	coll := c.collection(ns)
	if coll == nil {
		return nil
	}
	if !coll.IsView() {
		c.addInt("nIndexesWas", len(coll.Indexes()))
	}
	c.add("ns", bsonx.String(ns.String()))
	if err := c.txn.Drop(coll); err != nil || !coll.IsView() {
		return err
	}
	return c.listView(ns, nil)
}

func (c *call) dropDatabase() error {
	switch n, _ := bsonx.ExactInt(c.arg); {
	case n != 1:
		return errs.New(5255100, "Have to pass 1 as 'drop' parameter")
	case c.db == "admin":
		return errs.New(mongo.IllegalOperation, "Dropping the 'admin' database is prohibited.")
	}
	return c.txn.DropDatabase(c.db)
}
