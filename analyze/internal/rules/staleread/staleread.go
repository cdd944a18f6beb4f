// Package staleread is the rule stale-read: a read returns an older version than one already acknowledged to its client.
package staleread

import (
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/changes"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/documents"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/staged"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

var (
	warningLag   = rule.NewThreshold("lag_seconds", 1, "the lag from which a single stale read is a warning, as it is under any staged lag")
	warningShare = rule.NewThreshold("share", 0.05, "with less lag, the share of reads after a write that must be stale, and at least 10")
)

const readOwnWrites = "Read from the primary where the client must see its own writes, or write and read in one causally consistent session."

// Rule is stale-read.
var Rule = &rule.Rule{
	Name: "stale-read", Unit: "reads",
	Title: "A client reads an older version than it has written",
	Doc: "A write to a document that is named by _id is acknowledged, and the same client then reads a version from before it: " +
		"from a secondary (cause secondary), or with read concern majority (cause majority-read). The replies' operation times prove it. " +
		"It is only info when it is rare and the lag is short.",
	Silent: "Causal sessions, snapshot reads and reads in transactions, a read that overlaps the write, " +
		"another client's write, and a projection that leaves out what changed.",
	Fix:        readOwnWrites,
	Thresholds: []*rule.Threshold{warningLag, warningShare},
	Input:      rule.Input{Timing: true},
	Requires:   rule.Facts{documents.Fact, changes.Fact, staged.Fact},
	Start:      start,
}

const (
	// maxIDs bounds the _ids that the evidence gives for one read.
	maxIDs = 1_000
	// maxMembers bounds the servers whose lag is followed.
	maxMembers = 50
)

type checker struct {
	*rule.Pass
	changes *changes.Changes
	writes  *writes
	groups  rule.Groups[figures]
	members *bounded.Table[*history.Server, *backlog]
	// compared counts, by namespace, the reads that followed a write of their client.
	compared *bounded.Recent[mongo.Namespace, int64]
	// blind is set once a read has come from a state older than a write that had to be forgotten.
	blind bool
	query query
}

// query is what has been found of the read that is ending.
type query struct {
	// eligible is set if it may be stale, and named if its filter names _ids.
	eligible, named, compared bool
	stamp                     mongo.Stamp
	// missed is the earliest write that it does not show.
	missed write
	proven bool
	ids    []finding.Value
}

func start(p *rule.Pass) rule.Checker {
	c := &checker{
		Pass: p, changes: changes.Fact.Of(p), writes: newWrites(p), groups: rule.NewGroups[figures](p),
		members: bounded.New[*history.Server, *backlog](maxMembers), compared: bounded.NewRecent[mongo.Namespace, int64](rule.MaxFindings),
	}
	documents.Fact.Of(p).OnWrite(c.writes.add)
	documents.Fact.Of(p).OnRead(c.begin, func(r documents.Read) {
		c.query.named = true
		c.read(r)
	})
	rule.On(p, rule.Ended, c.ended)
	return c
}

// begin reports whether a query can lag behind the primary without its client having asked for a certain time.
func (c *checker) begin(op *history.Op) bool {
	if c.writes.count == 0 || op.InTransaction() || op.Snapshot() || op.Conn().Server().Role() == mongo.Standalone {
		return false
	}
	if op.Untimed() { // It may have begun before the write was acknowledged.
		return false
	}
	concern := bsonx.Nested(bsonx.Get(op.Request().Body, "readConcern"))
	if bsonx.Has(concern, "afterClusterTime") || !fromSecondary(op) && bsonx.Text(bsonx.Get(concern, "level")) != "majority" {
		return false
	}
	c.query = query{eligible: true, stamp: mongo.OperationTime(op.Answer())}
	return true
}

func fromSecondary(op *history.Op) bool {
	role := op.Conn().Server().Role()
	return role == mongo.Secondary || op.SeeksSecondary() && role != mongo.Primary
}

func (c *checker) ended(op *history.Op) {
	if !c.query.eligible {
		return
	}
	if !c.query.named {
		c.readReturned(op)
	}
	if c.query.compared {
		n, _ := c.compared.Get(op.Namespace())
		c.compared.Put(op.Namespace(), n+1)
	}
	if c.query.missed.client != nil {
		c.count(op)
	}
	c.query = query{}
}

// readReturned takes the documents that a query found by other fields than _id.
func (c *checker) readReturned(op *history.Op) {
	q := op.Query()
	if !q.Stored {
		return
	}
	for _, value := range bsonx.Fields(op.Batch().Documents) {
		doc := bsonx.Nested(value)
		if id := bsonx.Get(doc, "_id"); id.Type != bsonx.TypeMissing {
			c.read(documents.Read{Op: op, ID: id, Document: doc, Projected: q.Projected})
		}
	}
}

func (c *checker) read(r documents.Read) {
	q := &c.query
	w, known := c.writes.before(r)
	if !known {
		c.blind = c.blind || q.stamp != 0 && q.stamp < c.writes.forgotten
		return
	}
	q.compared = true
	stale, proven := c.judge(r, &w)
	if !stale {
		return
	}
	if q.missed.client == nil || w.acked < q.missed.acked {
		q.missed = w
	}
	q.proven = q.proven || proven
	if len(q.ids) < maxIDs {
		q.ids = append(q.ids, rule.Named("_id", captured.Of(r.ID))...)
	}
}

// judge reports whether a read lacks a write, and whether nothing else could explain what it returned.
func (c *checker) judge(r documents.Read, w *write) (stale, proven bool) {
	shown, stamp, server := w.effect.in(r), c.query.stamp, r.Op.Conn().Server()
	timed := stamp != 0 && w.stamp != 0
	// A router gives the latest time of all the shards that it asked.
	routed := server.Role() == mongo.Router || server.Role() == "" && server == w.server
	switch {
	case shown == present || shown == hidden:
		return false, false
	case timed && shown == lacking && stamp <= w.stamp:
		return true, true
	case timed && w.effect.certain && (stamp <= w.floor || w.alone && !routed && stamp < w.stamp):
		return true, true
	case timed && !routed, c.writes.disturbed(r, w):
		return false, false
	}
	// Without times to go by, the best sign is the very version that the client read before it wrote.
	unchanged := w.was == version(r)
	if timed {
		return unchanged && (shown == lacking || w.effect.certain && stamp < w.stamp), true
	}
	return (shown == lacking || w.effect.certain && unchanged) && (server != w.server || server.Role() == mongo.Router), unchanged
}

func (c *checker) Gap() rule.Gap {
	if c.blind {
		return rule.Overflow()
	}
	return rule.Gap{}
}
