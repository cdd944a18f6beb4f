package catalog

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server"
)

// Under serve, the input holds every request that the server ever gets. With its indexes at the start, all are therefore known.
// Sizes also change without a request, so the server gives them with each reply. It runs ahead of the events, so only a report may ask it.

// Served reports whether the input is the bundled server's own traffic, so that every index is known.
func (c *Catalog) Served() bool { return c.pass.Settings().Served != nil }

func (c *Catalog) learnServed(srv *server.Server) {
	for _, held := range srv.Collections() {
		ns := c.ensure(mongo.Namespace{DB: held.DB, Collection: held.Name})
		known := &Collection{catalog: c, ns: ns, contents: contents{complete: !held.View}}
		known.count(int64(held.Documents), time.Time{})
		for _, ix := range held.Indexes {
			known.indexes = append(known.indexes, &Index{definition: define(ix.Spec)})
		}
		ns.collections = []*Collection{known}
	}
}

// followSizes takes what the bundled server says of the collections that an operation names.
func (c *Catalog) followSizes(op *history.Op) {
	for _, size := range op.Exchange().Sizes {
		if size.Namespace.ApplicationData() {
			c.collection(c.ensure(size.Namespace), op.Conn().Server()).count(size.Documents, op.Reply().At.Time)
		}
	}
}

// LatestSize is [Collection.Size] for a report. Of a served collection, it also knows what has changed since the last request.
func (c *Collection) LatestSize(now time.Time) (documents int64, countedAt time.Time, known bool) {
	if !c.catalog.Served() {
		return c.Size(now)
	}
	held, ok := c.catalog.pass.Settings().Served.Collection(c.ns.name.DB, c.ns.name.Collection)
	return int64(held.Documents), now, ok && !held.View
}

// followRehearsal marks the indexes that a staged restart has left out as missing, at the first hello that is answered after it.
func (c *Catalog) followRehearsal(op *history.Op) {
	for _, lost := range c.pass.Settings().Served.IndexesLost()[c.rehearsed:] {
		if lost.Time.After(op.Reply().At.Time) {
			return
		}
		c.rehearsed++
		collection := c.collection(c.ensure(mongo.Namespace{DB: lost.DB, Collection: lost.Collection}), op.Conn().Server())
		gone := define(lost.Spec)
		if !collection.HasIndex(func(ix *Index) bool { return ix.spec.Name == gone.spec.Name }) {
			collection.confirm(gone, history.Sighting{})
		}
		for _, ix := range collection.indexes {
			if ix.spec.Name == gone.spec.Name && !ix.missing {
				restart := topology.Incident{Kind: topology.Restarted, At: op.Replied()}
				ix.missing, ix.absence = true, Absence{First: op.Replied(), LastSeen: ix.seen, Proof: leftOut, After: restart}
			}
		}
	}
}
