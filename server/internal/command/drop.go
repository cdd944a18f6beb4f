package command

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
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

var dropIndexesFields = schema{{"index", anything | required}}

func (c *call) dropIndexes(coll *store.Collection) error {
	c.addInt("nIndexesWas", len(coll.Indexes()))
	var doomed []bsonx.Value
	switch which := c.fields.get("index"); {
	case bsonx.Text(which) == "*":
		for _, index := range coll.Indexes() {
			if index.Name != mongo.IDIndex {
				doomed = append(doomed, bsonx.String(index.Name))
			}
		}
		c.add("msg", bsonx.String("non-_id indexes dropped for collection"))
	case which.Type == bsonx.TypeArray:
		doomed = bsonx.Values(which.Data)
	default:
		doomed = append(doomed, which)
	}
	return c.atomically(func() error {
		for _, which := range doomed {
			if err := c.dropIndex(c.collection(coll.NS), which); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *call) dropIndex(coll *store.Collection, which bsonx.Value) error {
	index, err := findIndex(coll, which)
	if err != nil {
		return err
	}
	if index.Name == mongo.IDIndex {
		return errs.New(mongo.InvalidOptions, "cannot drop _id index")
	}
	return c.txn.DropIndex(coll, index.Name)
}

// findIndex returns the index that a name or a key pattern stands for.
func findIndex(coll *store.Collection, which bsonx.Value) (found *store.Index, err error) {
	if which.Type == bsonx.TypeString {
		if found = coll.Index(bsonx.Text(which)); found == nil {
			return nil, errs.New(mongo.IndexNotFound, "index not found with name [%s]", bsonx.Text(which))
		}
		return found, nil
	}
	if which.Type != bsonx.TypeDocument {
		return nil, errs.New(mongo.TypeMismatch, "an index is given by its name or its key pattern, not by a value of type '%s'", bsonx.TypeName(which.Type))
	}
	for _, index := range coll.Indexes() {
		switch {
		case !bsonx.Equal(bsonx.Document(index.Key), which, nil):
		case found != nil:
			return nil, errs.New(mongo.AmbiguousIndexKeyPattern, "several indexes found for key: %s, identify by name instead", extjson.AppendValue(nil, which))
		default:
			found = index
		}
	}
	if found == nil {
		return nil, errs.New(mongo.IndexNotFound, "can't find index with key: %s", extjson.AppendValue(nil, which))
	}
	return found, nil
}
