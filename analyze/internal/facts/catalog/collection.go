package catalog

import (
	"iter"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// MaxIndexes is twice what MongoDB allows a collection, to leave room for lost ones.
	MaxIndexes = 128
	// replicationLag is how long a secondary may take to show a new index.
	replicationLag = 2 * time.Minute
	// IndexPatience is how long an application that starts up is given to create its indexes, one after another.
	IndexPatience = 10 * time.Second
)

// Collection is what the input, and the dump before it, show of one collection in one deployment.
type Collection struct {
	catalog     *Catalog
	ns          *Namespace
	deployment  *history.Deployment
	unaccounted bool
	contents
}

// contents is the part of a collection that a drop clears and a rename moves.
type contents struct {
	indexes                               []*Index
	complete, compared, restored, dropped bool
	// created is when createIndexes last succeeded.
	listed, created time.Time
	// counted is the latest count of all documents, made at countedAt. size adds the writes since, or is the sum of all writes.
	counted, size int64
	countedAt     time.Time
}

// Namespace is the collection's name.
func (c *Collection) Namespace() mongo.Namespace { return c.ns.name }

// Deployment is where the collection is, or nil if only the dump has shown it.
func (c *Collection) Deployment() *history.Deployment { return c.deployment.Current() }

// Indexes iterates over the indexes that should be there, including any that are missing.
func (c *Collection) Indexes() iter.Seq[*Index] { return slices.Values(c.indexes) }

// HasIndex reports whether any of [Collection.Indexes] passes a test.
func (c *Collection) HasIndex(test func(*Index) bool) bool {
	return slices.ContainsFunc(c.indexes, test)
}

// Complete reports whether the collection is known to have no other index, apart from that on _id.
func (c *Collection) Complete() bool { return c.complete }

// Listed is when the server last showed all the indexes, or the zero time.
func (c *Collection) Listed() time.Time { return c.listed }

// Compared reports whether a listIndexes has been held against earlier knowledge of the indexes.
func (c *Collection) Compared() bool { return c.compared }

// Restored reports whether a restore has written to the collection.
func (c *Collection) Restored() bool { return c.restored }

// Dropped reports whether the collection was dropped, and not seen to be made again.
func (c *Collection) Dropped() bool { return c.dropped }

// Unaccounted reports whether the collection may hold documents that replay never saw.
func (c *Collection) Unaccounted() bool { return c.unaccounted }

// Current reports whether what a reply showed at t still holds: no restart, possible restart or restore has come since.
func (c *Collection) Current(t time.Time) bool {
	if c.catalog.Served() {
		return true
	}
	u := c.catalog.topology.Upheavals(c.deployment)
	return !t.IsZero() && !t.Before(u.Running) && !t.Before(u.Restore.Time) && !t.Before(u.Unwatched)
}

// Lost reports whether an index is missing for no good reason, and is not about to come back.
func (c *Collection) Lost(ix *Index, now time.Time) bool {
	a := &ix.absence
	return ix.missing && !a.Unsure && !c.catalog.topology.Restoring(a.First.Conn.Server().Deployment(), now) &&
		(a.Proof != recreated || now.Sub(c.created) >= IndexPatience)
}

// follow learns from an operation on the collection.
func (c *Collection) follow(op *history.Op) {
	command := op.Command()
	c.restored = c.restored || topology.IsRestore(op.Conn()) && mongo.Writes(command, op.Request().Body)
	c.dropped = c.dropped && !creates(op)
	switch {
	case command.Has(mongo.HasStatements):
		c.followWrite(op)
	case op.Conn().Logged():
	case command.Name == "listIndexes":
		c.followListing(op)
	case command.Name == "createIndexes":
		c.followCreation(op)
	case op.Ran() && command.Has(mongo.Queries):
		c.followCount(op)
	}
}

// creates reports whether an operation shows that its collection exists.
func creates(op *history.Op) bool {
	if !op.Ran() {
		return false
	}
	for i, st := range op.Statements() {
		if st.Action == mongo.Insert || op.Result(i).Inserted() {
			return true
		}
	}
	return op.Command().Name == "createIndexes" || op.Command().Name == "create" || !op.Batch().Empty()
}

func (c *Collection) followListing(op *history.Op) {
	proof, batch := notListed, op.Batch().Documents
	if op.Ending() == wire.Answered && op.Code() == mongo.NamespaceNotFound {
		proof, c.size = collectionGone, 0
	} else if batch == nil {
		return
	}
	// A listing from before a drop, or from a member that has yet to apply the drop, would bring back what was dropped.
	since := op.Request().At.Time.Sub(c.ns.lastDrop)
	if since < 0 || op.Conn().Server().Role() == mongo.Secondary && since < replicationLag {
		return
	}
	knewBefore := c.complete || len(c.indexes) > 0
	var listed []definition
	for _, doc := range bsonx.Fields(batch) {
		if len(listed) < MaxIndexes {
			listed = append(listed, define(bsonx.Nested(doc)))
			c.confirm(listed[len(listed)-1], op.Replied())
		}
	}
	if op.Cursor() != nil {
		return // The rest of the list comes in a getMore.
	}
	c.complete, c.listed, c.compared = true, op.Reply().At.Time, c.compared || knewBefore
	c.missAllBut(listed, op, proof)
}

func (c *Collection) followCreation(op *history.Op) {
	if !op.Ran() || op.InTransaction() {
		c.complete = c.complete && op.Outcome() == history.Failed // Otherwise an index may have been made unseen.
		return
	}
	c.created = op.Reply().At.Time
	if replyNumber(op, "numIndexesBefore") == 1 {
		c.missAllBut(nil, op, recreated)
	}
	for _, doc := range bsonx.Fields(bsonx.Nested(bsonx.Get(op.Request().Body, "indexes"))) {
		c.confirm(define(bsonx.Nested(doc)), op.Replied())
	}
	after, ok := bsonx.Int(bsonx.Get(op.Answer(), "numIndexesAfter"))
	if !ok {
		return
	}
	present := int64(1)
	for _, ix := range c.indexes {
		if !ix.missing && !ix.IsID() {
			present++
		}
	}
	c.complete = present == after
	if c.complete {
		c.listed = op.Reply().At.Time
	}
}

// confirm notes that an index is there. It takes the place of a known index that it stands for, preferably one of the same name.
func (c *Collection) confirm(d definition, at history.Sighting) {
	var known *Index
	for _, ix := range c.indexes {
		if d.standsFor(ix) && (known == nil || ix.spec.Name == d.spec.Name) {
			known = ix
		}
	}
	if known != nil {
		known.confirm(d, at)
	} else if len(c.indexes) < MaxIndexes {
		c.indexes = append(c.indexes, &Index{definition: d, seen: at, since: at.Time})
	}
}

// missAllBut marks as missing the known indexes that the server has just shown it does not have.
func (c *Collection) missAllBut(present []definition, op *history.Op, proof Proof) {
	server, cutoff := op.Conn().Server(), op.Request().At.Time
	for _, ix := range c.indexes {
		lagging := server.Role() != mongo.Primary && server.Role() != mongo.Standalone && ix.seen.Conn != nil &&
			ix.seen.Conn.Server() != server && cutoff.Sub(ix.since) < replicationLag
		switch {
		case ix.IsID() || lagging || ix.seen.Time.After(cutoff):
		case slices.ContainsFunc(present, func(d definition) bool { return d.standsFor(ix) }):
		case !ix.missing:
			ix.missing, ix.absence = true, c.absence(ix, op, proof)
		case proof == notListed:
			ix.absence.Proof = proof
		}
	}
}

func (c *Collection) absence(ix *Index, op *history.Op, proof Proof) Absence {
	a := Absence{First: op.Replied(), LastSeen: ix.seen, Proof: proof}
	switch u, coverage := c.catalog.topology.Upheavals(c.deployment), c.catalog.coverage; {
	case u.Restoring.After(ix.seen.Time):
		a.After = topology.Incident{Kind: topology.Restored, At: u.Restore}
	case u.Restart.Time.After(ix.seen.Time):
		a.After = topology.Incident{Kind: topology.Restarted, At: u.Restart}
	default:
		a.Unsure = coverage.RequestHiddenSince(ix.seen.Time) || coverage.EncryptedSince(op.Conn().Server(), ix.seen.Time)
	}
	return a
}
