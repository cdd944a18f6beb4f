package catalog

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// followDefinition follows the commands that make, change or remove collections, and drop indexes. used may be nil.
// It takes a command at its word unless the server refused it, since an index that may have been dropped is not lost.
func (c *Catalog) followDefinition(op *history.Op, ns *Namespace, used *Collection) {
	if code := op.Code(); op.Ending() == wire.Answered && !op.Reply().OK && code != mongo.NamespaceNotFound && code != mongo.IndexNotFound {
		return
	}
	body, now := op.Request().Body, c.pass.Now()
	switch op.Command().Name {
	case "create":
		if used != nil {
			used.followCreate(op)
		}
	case "drop":
		if topology.IsRestore(op.Conn()) && used != nil && op.Ran() {
			ns.hash++
			used.size = 0
			used.missAllBut(nil, op, restoredOver)
		} else {
			ns.reset(used, op.Ran())
			ns.lastDrop = now
		}
	case "convertToCapped":
		ns.reset(used, false)
	case "dropDatabase":
		for each := range c.byDatabase[ns.name.DB] {
			each.reset(each.claim(op.Conn().Server()), op.Ran())
			each.lastDrop = now
		}
	case "dropIndexes":
		ns.dropIndexes(bsonx.Get(body, "index"))
		ns.lastDrop = now
	case "renameCollection":
		c.rename(op)
	case "collMod":
		ns.modifyIndex(mongo.ReadIndexSpec(bsonx.Nested(bsonx.Get(body, "index"))), op.Request().At.Time)
	}
}

func (c *Collection) followCreate(op *history.Op) {
	// A collection that is restored in a new place should get the indexes that it had in the old.
	if topology.IsRestore(op.Conn()) && len(c.indexes) == 0 {
		for _, ix := range c.ns.collections[0].indexes {
			c.indexes = append(c.indexes, &Index{definition: ix.definition, seen: ix.seen, since: c.catalog.pass.Now()})
		}
	}
	// Queries on a view or a time series use the indexes of another collection.
	if body := op.Request().Body; bsonx.Has(body, "viewOn") || bsonx.Has(body, "timeseries") {
		c.complete = false
	}
}

// reset forgets a dropped collection in every deployment, since the members of one are not always known to belong together.
// If the drop is certain, c is now known to have no indexes.
func (ns *Namespace) reset(c *Collection, certain bool) {
	ns.hash++
	for _, each := range ns.collections {
		each.contents = contents{complete: certain && each == c || each.catalog.Served(), dropped: certain && each == c}
	}
}

// dropIndexes forgets indexes in every deployment, as reset does.
func (ns *Namespace) dropIndexes(which bsonx.Value) {
	if which.Type == bsonx.TypeArray {
		for _, name := range bsonx.Fields(which.Data) {
			ns.dropIndexes(name)
		}
		return
	}
	name, byKey := bsonx.Text(which), mongo.IndexSpec{Key: bsonx.Nested(which)}
	for _, c := range ns.collections {
		c.indexes = slices.DeleteFunc(c.indexes, func(ix *Index) bool {
			if byKey.Key != nil {
				return mongo.SameKey(ix.spec.Key, byKey.Key) || ix.spec.IsText() && byKey.IsText()
			}
			return !ix.IsID() && (name == "*" || name == ix.spec.Name)
		})
	}
}

func (c *Catalog) rename(op *history.Op) {
	source, target := mongo.Renamed(op.Request().Body)
	from, to := c.ensure(source), c.ensure(target)
	moved := c.collection(from, op.Conn().Server()).contents
	from.reset(nil, false)
	to.reset(nil, false)
	if op.Ran() {
		c.collection(to, op.Conn().Server()).contents = moved
	}
}

func (ns *Namespace) modifyIndex(change mongo.IndexSpec, at time.Time) {
	for _, c := range ns.collections {
		for _, ix := range c.indexes {
			if ix.spec.Name == change.Name || mongo.SameKey(ix.spec.Key, change.Key) {
				ix.spec.Modify(change)
				if bsonx.Has(change.Document, "expireAfterSeconds") {
					ix.since = at
				}
			}
		}
	}
}
