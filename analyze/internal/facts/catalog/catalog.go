// Package catalog knows the collections, with their indexes and sizes, as far as the dump and the replies show them.
// It also knows which indexes went missing without a drop.
package catalog

import (
	"iter"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/coverage"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/dumped"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/topology"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// Fact is the collections so far.
var Fact = &rule.Fact[*Catalog]{Name: "catalog", Requires: rule.Facts{coverage.Fact, topology.Fact, dumped.Fact}, Start: start}

const (
	// MaxNamespaces is how many namespaces are remembered.
	MaxNamespaces = 20_000
	// Remedy tells the user how to make the indexes known.
	Remedy = "Give --dump with a mongodump from before the capture, or run listIndexes while recording."
)

// Catalog is the state of [Fact].
type Catalog struct {
	pass       *rule.Pass
	coverage   *coverage.Coverage
	topology   *topology.Topology
	namespaces *bounded.Table[mongo.Namespace, *Namespace]
	byDatabase map[string]map[*Namespace]struct{}
	// newest spares the rules a search for the namespace of the current operation.
	newest *Namespace
	used   *Collection
	// rehearsed counts the indexes that it knows the bundled server to have left out.
	rehearsed int
}

// Namespace is what is known under the name of a collection or a database, in all deployments.
type Namespace struct {
	name        mongo.Namespace
	collections []*Collection
	operations  int64
	// hash changes whenever the collection is dropped or replaced.
	hash uint64
	// lastDrop is when the collection, or one of its indexes, was last dropped.
	lastDrop time.Time
}

func start(p *rule.Pass) *Catalog {
	c := &Catalog{
		pass: p, coverage: coverage.Fact.Of(p), topology: topology.Fact.Of(p),
		namespaces: bounded.New[mongo.Namespace, *Namespace](MaxNamespaces), byDatabase: map[string]map[*Namespace]struct{}{},
	}
	c.namespaces.Evicted = c.forget
	for d, documents := range dumped.Fact.Of(p).Collections {
		ns := c.ensure(mongo.Namespace{DB: d.DB, Collection: d.Name})
		declared := &Collection{catalog: c, ns: ns, contents: contents{complete: d.Described, size: documents}}
		for _, spec := range d.Indexes {
			declared.indexes = append(declared.indexes, &Index{definition: define(spec)})
		}
		ns.collections = []*Collection{declared}
	}
	if c.Served() {
		c.learnServed(p.Settings().Served)
	}
	rule.On(p, rule.Ended, c.ended)
	rule.On(p, rule.Replayed, c.replayed)
	return c
}

// Overflowed reports whether a namespace was forgotten for lack of room.
func (c *Catalog) Overflowed() bool { return c.namespaces.Overflowed() }

// Namespaces iterates over the namespaces in which a collection is known.
func (c *Catalog) Namespaces(yield func(*Namespace) bool) {
	for _, ns := range c.namespaces.All() {
		if len(ns.collections) > 0 && !yield(ns) {
			return
		}
	}
}

// Used returns the collection that the operation being handled names, or nil unless that is an application's use of a collection.
func (c *Catalog) Used() *Collection { return c.used }

// In returns a collection as a server's deployment has it, or nil if nothing is known of it there.
func (c *Catalog) In(server *history.Server, name mongo.Namespace) *Collection {
	if ns := c.peek(name); ns != nil {
		return ns.in(server)
	}
	return nil
}

// Hash is the same for equal namespaces, until the collection is dropped or replaced.
func (c *Catalog) Hash(name mongo.Namespace) uint64 {
	if ns := c.peek(name); ns != nil {
		return ns.hash
	}
	return name.Hash()
}

// Name is the name of the collection.
func (ns *Namespace) Name() mongo.Namespace { return ns.name }

// Operations counts the selected requests that name it.
func (ns *Namespace) Operations() int64 { return ns.operations }

// Collections iterates over the collections of this name, one for each deployment.
func (ns *Namespace) Collections() iter.Seq[*Collection] { return slices.Values(ns.collections) }

// Latest returns the collection whose indexes were listed last.
func (ns *Namespace) Latest() *Collection {
	return slices.MaxFunc(ns.collections, func(a, b *Collection) int { return a.listed.Compare(b.listed) })
}

func (ns *Namespace) in(server *history.Server) *Collection {
	for _, c := range ns.collections {
		if c.deployment == nil || c.Deployment() == server.Deployment() {
			return c
		}
	}
	return nil
}

// claim is like in, but also settles that a collection of the dump belongs to the first deployment that uses it.
func (ns *Namespace) claim(server *history.Server) *Collection {
	c := ns.in(server)
	if c != nil && c.deployment == nil {
		c.deployment = server.Deployment()
	}
	return c
}

func (c *Catalog) collection(ns *Namespace, server *history.Server) *Collection {
	found := ns.claim(server)
	if found == nil {
		found = &Collection{catalog: c, ns: ns, deployment: server.Deployment(), contents: contents{complete: c.Served()}}
		if len(ns.collections) < history.MaxServers {
			ns.collections = append(ns.collections, found)
		}
	}
	return found
}

func (c *Catalog) peek(name mongo.Namespace) *Namespace {
	if c.newest != nil && c.newest.name == name {
		return c.newest
	}
	return c.namespaces.Peek(name)
}

// ensure keeps the name, which must not share the memory of a message.
func (c *Catalog) ensure(name mongo.Namespace) *Namespace {
	if c.newest != nil && c.newest.name == name {
		return c.newest
	}
	c.newest = c.namespaces.Ensure(name, func() *Namespace {
		ns := &Namespace{name: name, hash: name.Hash()}
		if c.byDatabase[name.DB] == nil {
			c.byDatabase[name.DB] = map[*Namespace]struct{}{}
		}
		c.byDatabase[name.DB][ns] = struct{}{}
		return ns
	})
	return c.newest
}

func (c *Catalog) forget(ns *Namespace) {
	siblings := c.byDatabase[ns.name.DB]
	delete(siblings, ns)
	if len(siblings) == 0 {
		delete(c.byDatabase, ns.name.DB)
	}
}

// Followed reports whether an operation can show anything of a collection: it is an application's own request, and whole.
func Followed(op *history.Op) bool {
	return op.Requested() && !op.Command().Has(mongo.Housekeeping) && !op.Conn().Internal() && !op.Request().Partial
}

func (c *Catalog) ended(op *history.Op) {
	if c.used = nil; c.Served() && op.Command().Has(mongo.Greets) && op.Answer() != nil {
		c.followRehearsal(op)
	}
	if !op.Requested() || op.Command().Has(mongo.Greets) {
		return
	}
	ns, command := c.ensure(op.Namespace()), op.Command()
	if !op.Continuation() && c.pass.Selected(op) {
		ns.operations++
	}
	if !Followed(op) {
		return
	}
	var used *Collection
	if ns.name.ApplicationData() {
		used = c.collection(ns, op.Conn().Server())
		used.follow(op)
	}
	switch {
	case command.Has(mongo.HasStatements) && used == nil:
		c.forgetSizes(op)
	case command.Class == mongo.ClassDefine || command.Class == mongo.ClassDrop || command.Class == mongo.ClassWrite:
		c.followDefinition(op, ns, used)
	}
	c.followSizes(op)
	c.used = ns.in(op.Conn().Server())
}

// replayed notes whether replay ran a command on all the data that the recorded server had.
func (c *Catalog) replayed(o *outcome.Outcome) {
	// Other commands can draw on more collections than their own.
	command := o.Op.Command()
	if !command.Has(mongo.HasStatements) && command.Name != "find" && command.Name != "count" && command.Name != "createIndexes" {
		return
	}
	if ns := c.peek(o.Op.Namespace()); ns != nil {
		for _, each := range ns.collections {
			if each.Deployment() == o.Op.Deployment().Current() {
				each.unaccounted = !o.Complete || o.Reply == nil || o.Verdict == outcome.Unsupported
			}
		}
	}
}
