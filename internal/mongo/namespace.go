package mongo

import (
	"cmp"
	"iter"
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Namespace names a collection, or a database if Collection is empty.
type Namespace struct{ DB, Collection string }

// ParseNamespace reads "db.collection", or a database alone.
func ParseNamespace(text string) Namespace {
	db, collection, _ := strings.Cut(text, ".")
	return Namespace{db, collection}
}

// String is "db.collection", or the database alone. A database that is not known shows as "?".
func (ns Namespace) String() string {
	if ns.Collection == "" {
		return ns.DB
	}
	return cmp.Or(ns.DB, "?") + "." + ns.Collection
}

// Clone returns a copy that shares no memory with a message.
func (ns Namespace) Clone() Namespace {
	return Namespace{strings.Clone(ns.DB), strings.Clone(ns.Collection)}
}

// Hash is the same for equal namespaces.
func (ns Namespace) Hash() uint64 {
	return bsonx.Mix(bsonx.HashText(ns.DB), bsonx.HashText(ns.Collection))
}

// Compare orders by database, and then by collection.
func (ns Namespace) Compare(other Namespace) int {
	return cmp.Or(strings.Compare(ns.DB, other.DB), strings.Compare(ns.Collection, other.Collection))
}

// BucketsPrefix and the name of a time series make the name of the collection that holds its documents.
const BucketsPrefix = "system.buckets."

// System reports whether the collection is a system collection, in any database.
func (ns Namespace) System() bool { return strings.HasPrefix(ns.Collection, "system.") }

// HashID is the same for equal _ids in equal namespaces.
func (ns Namespace) HashID(id bsonx.Value) uint64 { return bsonx.Mix(ns.Hash(), bsonx.Hash(id)) }

// ReservedDatabase reports whether a database is one of the three that every deployment has.
func ReservedDatabase(db string) bool { return db == "admin" || ServerDatabase(db) }

// ServerDatabase reports whether all of a database is the deployment's own state. That is not so of admin.
func ServerDatabase(db string) bool { return db == "config" || db == "local" }

// Reserved reports whether MongoDB reserves the name. Change streams leave such namespaces out.
func (ns Namespace) Reserved() bool {
	return ReservedDatabase(ns.DB) || ns.System() || strings.HasPrefix(ns.Collection, "$cmd")
}

// ServerState reports whether the namespace describes one deployment, and so means nothing on another: the
// oplog, the sharding catalog, users, the profiler's output. Some reserved names, such as system.js, hold an application's data.
func (ns Namespace) ServerState() bool {
	switch ns.Collection {
	case "system.profile", "system.users", "system.indexes", "system.namespaces":
		return true
	}
	return ServerDatabase(ns.DB) || ns.DB == "admin" && ns.System()
}

// ApplicationData reports whether the namespace is a collection that is not [Namespace.Reserved].
func (ns Namespace) ApplicationData() bool { return ns.Collection != "" && !ns.Reserved() }

// Renamed reads the two collections of a renameCollection. The names are copies.
func Renamed(body bsonx.Doc) (from, to Namespace) {
	named := func(field string) Namespace { return ParseNamespace(bounded.Clip(bsonx.Text(bsonx.Get(body, field)))) }
	return named("renameCollection"), named("to")
}

// Uses iterates over the collections that a command names, beginning with own, which is
// its database and its first field's collection. With each comes whether the command
// writes there, provided that it writes at all.
func Uses(command string, own Namespace, body bsonx.Doc) iter.Seq2[Namespace, bool] {
	return func(yield func(Namespace, bool) bool) {
		if own.Collection != "" && !yield(own, command != "aggregate" && command != "mapReduce") {
			return
		}
		text := func(path string) string { return bsonx.Text(bsonx.Path(body, path)) }
		switch command {
		case "aggregate":
			yieldPipelineUses(own.DB, bsonx.Nested(bsonx.Get(body, "pipeline")), yield)
		case "mapReduce":
			if ns := namedIn(own.DB, bsonx.Get(body, "out")); ns.Collection != "" {
				yield(ns, true)
			}
		case "renameCollection":
			_ = yield(ParseNamespace(text("renameCollection")), true) && yield(ParseNamespace(text("to")), true)
		case "bulkWrite":
			for _, ns := range BulkNamespaces(body) {
				if !yield(ns, true) {
					return
				}
			}
		case "listCollections":
			if name := text("filter.name"); name != "" {
				yield(Namespace{own.DB, name}, false)
			}
		}
	}
}

// PipelineUses is [Uses] for the stages of a pipeline that runs in a database, at any depth.
func PipelineUses(db string, stages bsonx.Doc) iter.Seq2[Namespace, bool] {
	return func(yield func(Namespace, bool) bool) { yieldPipelineUses(db, stages, yield) }
}

func yieldPipelineUses(db string, stages bsonx.Doc, yield func(Namespace, bool) bool) {
	// Calling yield from within the walk would put every caller's loop on the heap.
	type use struct {
		Namespace
		written bool
	}
	var uses []use
	pipeline.walk(bsonx.Value{Type: bsonx.TypeArray, Data: stages}, func(at *Place, v bsonx.Value) bsonx.Value {
		if at.read || at.written {
			uses = append(uses, use{namedIn(db, v), at.written})
		}
		return v
	})
	for _, u := range uses {
		if u.Collection != "" && !yield(u.Namespace, u.written) {
			return
		}
	}
}

// namedIn reads a collection that is given by name, or as a document that may name its database.
func namedIn(db string, v bsonx.Value) Namespace {
	ns := Namespace{db, bsonx.Text(v)}
	for name, value := range bsonx.Fields(bsonx.Nested(v)) {
		switch name {
		case "db":
			ns.DB = bsonx.Text(value)
		case "coll", "replace", "merge", "reduce":
			ns.Collection = bsonx.Text(value)
		}
	}
	return ns
}

// BulkNamespaces reads the list in which the statements of a bulkWrite look their namespace up. The names are copies.
func BulkNamespaces(body bsonx.Doc) (list []Namespace) {
	for _, info := range bsonx.Fields(bsonx.Nested(bsonx.Get(body, "nsInfo"))) {
		list = append(list, ParseNamespace(bounded.Clip(bsonx.Text(bsonx.Get(bsonx.Nested(info), "ns")))))
	}
	return list
}
