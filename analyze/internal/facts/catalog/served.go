package catalog

import (
	"time"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server"
)

// Under serve, the input holds every request that the server ever gets. With its indexes at the start, all are therefore known.
// Sizes also change without a request, so they are asked for. The server runs ahead of the events, by which a size can be a little early.

// Served reports whether the input is the bundled server's own traffic, so that every index is known.
func (c *Catalog) Served() bool { return c.pass.Settings().Served != nil }

func (c *Catalog) learnServed(srv *server.Server) {
	for _, held := range srv.Collections() {
		ns := c.ensure(mongo.Namespace{DB: held.DB, Collection: held.Name})
		known := &Collection{catalog: c, ns: ns, contents: contents{complete: !held.View, size: int64(held.Documents)}}
		for _, ix := range held.Indexes {
			known.indexes = append(known.indexes, &Index{definition: define(ix.Spec)})
		}
		ns.collections = []*Collection{known}
	}
}

// servedSize asks the server how many documents the collection holds.
func (c *Collection) servedSize() (int64, bool) {
	held, ok := c.catalog.pass.Settings().Served.Collection(c.ns.name.DB, c.ns.name.Collection)
	return int64(held.Documents), ok && !held.View
}

// resize corrects the size of a served collection, at most once a second.
func (c *Collection) resize(now time.Time) {
	if now.Sub(c.resized) >= time.Second {
		c.size, _ = c.servedSize()
		c.resized = now
	}
}
