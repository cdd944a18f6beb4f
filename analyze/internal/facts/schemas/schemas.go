// Package schemas remembers the indexes and validators that each collection had while it was in use, and how
// much of that the input shows. Unlike the catalog, it forgets nothing at a drop, and takes all deployments for one.
package schemas

import (
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/catalog"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/dumped"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Fact is the schemas so far.
var Fact = &rule.Fact[*Schemas]{Name: "schemas", Requires: rule.Facts{coverage.Fact, dumped.Fact}, Start: start}

const maxValidators = 8

// Schemas is the state of [Fact].
type Schemas struct {
	// coverage is nil for an input that is known to be only a part of the traffic.
	coverage    *coverage.Coverage
	served      bool
	collections *bounded.Table[mongo.Namespace, *collection]
	databases   *bounded.Table[string, *database]
	newest      *collection
}

type database struct {
	collections map[*collection]struct{}
	// emptied is set once any collection that is not known yet must be new.
	emptied bool
	dropped bool
	// midLife is set if it was used over a connection whose first requests the input lacks.
	midLife bool
}

// New returns the state for a part of some traffic, such as a shard of a replay.
func New() *Schemas {
	s := &Schemas{
		collections: bounded.New[mongo.Namespace, *collection](catalog.MaxNamespaces), databases: bounded.New[string, *database](catalog.MaxNamespaces),
	}
	s.collections.Evicted = func(c *collection) { delete(c.db.collections, c) }
	return s
}

func start(p *rule.Pass) *Schemas {
	s := New()
	s.coverage = coverage.Fact.Of(p)
	for d := range dumped.Fact.Of(p).Collections {
		c := s.collection(mongo.Namespace{DB: d.DB, Collection: d.Name})
		c.filled = true
		if d.Described {
			c.seed(d.Options, d.Indexes)
		}
	}
	if served := p.Settings().Served; served != nil {
		s.served = true
		for _, held := range served.Collections() {
			var specs []bsonx.Doc
			for _, ix := range held.Indexes {
				specs = append(specs, ix.Spec)
			}
			s.collection(mongo.Namespace{DB: held.DB, Collection: held.Name}).seed(held.Options, specs)
		}
	}
	rule.On(p, rule.Ended, s.Follow)
	rule.On(p, rule.Replayed, s.replayed)
	return s
}

func (s *Schemas) database(name string) *database {
	return s.databases.Ensure(name, func() *database { return &database{collections: map[*collection]struct{}{}, emptied: s.served} })
}

// collection keeps the name, which must not share the memory of a message.
func (s *Schemas) collection(name mongo.Namespace) *collection {
	if s.newest == nil || s.newest.name != name {
		s.newest = s.collections.Ensure(name, func() *collection {
			db := s.database(name.DB)
			c := &collection{name: name, db: db, life: life{made: db.emptied}}
			db.collections[c] = struct{}{}
			return c
		})
	}
	return s.newest
}

// Follow learns from an operation.
func (s *Schemas) Follow(op *history.Op) {
	if !catalog.Followed(op) {
		return
	}
	command, ns, body := op.Command(), op.Namespace(), op.Request().Body
	switch command.Name {
	case "dropDatabase":
		s.dropDatabase(op)
	case "listCollections":
		s.listCollections(op)
	case "renameCollection":
		s.rename(op)
	case "bulkWrite", "aggregate", "mapReduce":
		if mongo.Writes(command, body) {
			s.fill(op)
		}
	}
	if ns.ApplicationData() && command.Has(mongo.OnCollection) {
		s.usedBy(op, ns).follow(op)
	}
}

// fill takes a command that names the collections that it writes in its arguments.
func (s *Schemas) fill(op *history.Op) {
	for ns, written := range mongo.Uses(op.Command().Name, op.Namespace(), op.Request().Body) {
		if written && ns.ApplicationData() {
			c := s.usedBy(op, ns.Clone())
			c.filled = true
			c.query()
		}
	}
}

func (s *Schemas) usedBy(op *history.Op, ns mongo.Namespace) *collection {
	c := s.collection(ns)
	c.db.midLife = c.db.midLife || op.Conn().Logged() || op.Conn().Wire().MidStream
	return c
}

func (s *Schemas) dropDatabase(op *history.Op) {
	if !op.Ran() {
		return
	}
	db := s.database(op.Namespace().DB)
	db.emptied, db.dropped = true, true
	for c := range db.collections {
		c.end()
	}
}

func (s *Schemas) listCollections(op *history.Op) {
	batch, body := op.Batch(), op.Request().Body
	if batch.Documents == nil || op.Conn().Server().Role() == mongo.Secondary {
		return
	}
	name := func(collection bsonx.Value) mongo.Namespace {
		return mongo.Namespace{DB: op.Namespace().DB, Collection: bounded.Clip(bsonx.Text(collection))}
	}
	for _, entry := range bsonx.Fields(batch.Documents) {
		if ns := name(bsonx.Get(bsonx.Nested(entry), "name")); ns.ApplicationData() {
			s.collection(ns).listedAs(bsonx.Nested(bsonx.Get(bsonx.Nested(entry), "options")), op)
		}
	}
	if !batch.Empty() || batch.Cursor != 0 {
		return
	}
	switch filter := mongo.FilterOf("listCollections", body); {
	case bsonx.Len(filter) == 0:
		db := s.database(op.Namespace().DB)
		db.emptied = true
		for c := range db.collections {
			c.absent()
		}
	case bsonx.Len(filter) == 1 && name(bsonx.Get(filter, "name")).ApplicationData():
		s.collection(name(bsonx.Get(filter, "name"))).absent()
	}
}

func (s *Schemas) rename(op *history.Op) {
	if !op.Ran() {
		return
	}
	source, target := mongo.Renamed(op.Request().Body)
	from, to := s.collection(source), s.collection(target)
	moved := from.life
	from.end()
	to.end()
	to.life, to.filled = moved, true
}

// replayed notes an index that the recorded server built and the bundled one did not.
func (s *Schemas) replayed(o *outcome.Outcome) {
	if o.Op.Command().Name != "createIndexes" || !o.Op.Ran() || bsonx.Truthy(bsonx.Get(o.Reply, "ok")) {
		return
	}
	if c := s.collections.Peek(o.Op.Namespace()); c != nil {
		c.unlikeReplay = true
	}
}
