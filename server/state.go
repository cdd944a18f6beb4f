package server

import (
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// Collection is the state of a collection or a view at one moment.
type Collection struct {
	DB, Name string
	View     bool
	// Options are as listCollections shows them.
	Options   bsoncore.Document
	Documents int
	// Overdue counts the documents that have expired but that the TTL monitor has yet to remove.
	Overdue int
	// Partial is set if [Server.Disown] has removed documents.
	Partial bool
	Indexes []Index
}

// Index is an index of a [Collection].
type Index struct {
	Name string
	// Spec is as listIndexes shows it, with key, unique and expireAfterSeconds.
	Spec bsoncore.Document
}

// Collections describes every collection and view, in order of name. Like
// every call, it first removes what the TTL monitor would have by now.
func (s *Server) Collections() []Collection {
	var all []Collection
	s.engine().Inspect(func(catalog *store.Catalog, now time.Time) {
		for coll := range catalog.All() {
			all = append(all, s.describe(coll, now))
		}
	})
	return all
}

// Collection describes one collection or view, if it exists.
func (s *Server) Collection(db, name string) (found Collection, ok bool) {
	s.engine().Inspect(func(catalog *store.Catalog, now time.Time) {
		if coll := catalog.Collection(mongo.Namespace{DB: db, Collection: name}); coll != nil {
			found, ok = s.describe(coll, now), true
		}
	})
	return found, ok
}

func (s *Server) describe(coll *store.Collection, now time.Time) Collection {
	c := Collection{DB: coll.NS.DB, Name: coll.NS.Collection, View: coll.IsView(), Options: coll.Options, Documents: coll.Len()}
	c.Overdue, c.Partial = len(coll.Expired(now)), s.disowned[coll.UUID]
	for _, index := range coll.Indexes() {
		if !strings.HasPrefix(index.Name, HelperIndex) {
			c.Indexes = append(c.Indexes, Index{Name: index.Name, Spec: index.Spec})
		}
	}
	return c
}

// Document returns the document with that _id, or nil. It must not be changed.
func (s *Server) Document(db, collection string, id bsoncore.Value) (doc bsoncore.Document) {
	s.engine().Inspect(func(catalog *store.Catalog, _ time.Time) {
		if coll := catalog.Collection(mongo.Namespace{DB: db, Collection: collection}); coll != nil {
			_, doc = coll.ByID(id)
		}
	})
	return doc
}

// Empty removes a collection's documents, and leaves its options and indexes.
// Change streams see nothing of it.
func (s *Server) Empty(db, collection string) {
	s.engine().Empty(mongo.Namespace{DB: db, Collection: collection})
}
