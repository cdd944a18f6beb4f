package server

import (
	"iter"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// HelperIndex begins the name of an index that is built only for speed. [Collection] leaves those out.
const HelperIndex = "mongosleuth helper "

// Adopt stores a copy of a document as if it had always been there, in place of any with its _id. Change
// streams see nothing of it, and open transactions see the document. It fails if the collection does not exist,
// if a transaction has written the document, for lack of memory, or because another document has one of its unique keys.
func (s *Server) Adopt(db, collection string, doc bsoncore.Document) (inTheWay bsoncore.Document, ok bool) {
	inTheWay, err := s.engine().Adopt(mongo.Namespace{DB: db, Collection: collection}, bsonx.Get(doc, "_id"), slices.Clone(doc))
	return inTheWay, err == nil
}

// Disown is the reverse of [Server.Adopt]. It reports whether the document is gone.
func (s *Server) Disown(db, collection string, id bsoncore.Value) bool {
	_, err := s.engine().Adopt(mongo.Namespace{DB: db, Collection: collection}, id, nil)
	s.engine().Inspect(func(catalog *store.Catalog, _ time.Time) {
		if coll := catalog.Collection(mongo.Namespace{DB: db, Collection: collection}); coll != nil && err == nil {
			s.disowned[coll.UUID] = true
		}
	})
	return err == nil
}

// Bytes is the memory that documents and indexes take.
func (s *Server) Bytes() (n int64) {
	s.engine().Inspect(func(catalog *store.Catalog, _ time.Time) { n = catalog.Bytes() })
	return n
}

// Documents iterates over a collection, the oldest document first. The loop must not call the server.
func (s *Server) Documents(db, collection string) iter.Seq[bsoncore.Document] {
	return func(yield func(bsoncore.Document) bool) {
		s.engine().Inspect(func(catalog *store.Catalog, _ time.Time) {
			if coll := catalog.Collection(mongo.Namespace{DB: db, Collection: collection}); coll != nil {
				coll.Documents()(func(_ store.RecordID, doc bsonx.Doc) bool { return yield(doc) })
			}
		})
	}
}
