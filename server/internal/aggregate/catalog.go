package aggregate

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/expr"
)

// Stream yields documents on demand. It holds nothing that needs closing.
type Stream interface {
	// Next returns the next document, or nil at the end. A tailable stream gives nil
	// while there is nothing more. Documents are never modified.
	Next() (bsonx.Doc, error)
}

// Query is the part of a pipeline that a collection answers by itself, with its indexes.
type Query struct {
	// Filter and Sort are nil where there is none.
	Filter, Sort bsonx.Doc
	// Near, if set, takes the place of both.
	Near *Near
	// Limit is 0 where there is none.
	Limit int64
	// Env is what to compile them with.
	Env *expr.Env
	// Main marks the command's own input, to which its hint and its plan belong.
	Main bool
	// Sampled is set if a $sample of the whole collection follows, which MongoDB draws without reading the rest.
	Sampled bool
	// Reader is the pipeline whose input this is. It reads only its latest. A
	// stream without one is read to its end, or dropped, within one call of Next.
	Reader *Pipeline
}

// Catalog is the database as one pipeline sees it.
type Catalog interface {
	// View returns the collection or view that a view reads, and its pipeline.
	View(ns mongo.Namespace) (on string, pipeline bsonx.Doc, ok bool)
	// Find reads a collection. One that does not exist is empty.
	Find(ns mongo.Namespace, q Query) (Stream, error)
	// Indexes lists the indexes that are neither partial nor hidden, and have the pipeline's collation.
	Indexes(ns mongo.Namespace) []mongo.IndexSpec
	// Source runs a first stage that reports on the server, such as $collStats or $currentOp.
	Source(ns mongo.Namespace, stage string, spec bsonx.Value) (Stream, error)

	// ReplaceAll swaps a collection's documents in one step and keeps its
	// indexes and options. It creates the collection and missing ids.
	ReplaceAll(ns mongo.Namespace, docs []bsonx.Doc) error
	// Lookup returns a document that matches, or nil. Unlike Find, it sees earlier calls of Write.
	Lookup(ns mongo.Namespace, filter bsonx.Doc) (bsonx.Doc, error)
	// Write replaces before, which Lookup gave, by after, which has the same
	// _id. With before nil it inserts, creating the collection and a missing id.
	Write(ns mongo.Namespace, before, after bsonx.Doc) error
}
