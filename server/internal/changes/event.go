package changes

import (
	"crypto/sha256"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
	"github.com/mongosleuth/mongosleuth/server/internal/update"
)

var operationTypes = [...]string{
	store.Insert: "insert", store.Update: "update", store.Replace: "replace", store.Delete: "delete",
	store.Create: "create", store.Drop: "drop", store.Rename: "rename", store.Modify: "modify",
	store.CreateIndex: "createIndexes", store.DropIndex: "dropIndexes", store.DropDatabase: "dropDatabase",
}

// anonymous is the uid of a session that belongs to no user.
var anonymous = sha256.Sum256(nil)

// event builds the event for the change at the stream's position, with its
// fields in MongoDB's order. With it comes an error if it lacks a required image.
func (s *Stream) event(e *entry) (_ bsonx.Doc, incomplete error) {
	b := bsonx.NewBuilder(256 + len(e.after))
	if e.more != nil && e.more.session != nil {
		session := new(bsonx.Builder).Add("id", bsonx.Get(e.more.session, "id")).Add("uid", bsonx.Binary(bson.TypeBinaryGeneric, anonymous[:]))
		b.Add("txnNumber", bsonx.Int64(e.more.txnNumber)).Add("lsid", session.Document())
	}
	if e.kind == store.Rename {
		b.Add("to", namespace(e.more.to))
	}
	b.Add("_id", s.token().document()).Add("operationType", bsonx.String(operationTypes[e.kind])).Add("clusterTime", e.time.Value())
	if s.Expanded && e.kind != store.DropDatabase && !e.meta.IsView() {
		b.Add("collectionUUID", uuid(e.meta))
	}
	b.Add("wallTime", bsonx.Date(e.wall))
	if e.kind < store.Create {
		incomplete = s.addDocumentChange(&b, e)
	} else {
		s.addCatalogChange(&b, e)
	}
	return b.Doc(), incomplete
}

func (s *Stream) invalidation(e *entry) bsonx.Doc {
	return new(bsonx.Builder).Add("_id", s.token().document()).Add("operationType", bsonx.String("invalidate")).
		Add("clusterTime", e.time.Value()).Add("wallTime", bsonx.Date(e.wall)).Doc()
}

func (s *Stream) addDocumentChange(b *bsonx.Builder, e *entry) (incomplete error) {
	image := func(field, which string, doc bsonx.Doc, wanted Images) {
		switch {
		case wanted == "":
		case e.meta.Images:
			b.Add(field, bsonx.Document(doc))
		default:
			if b.Add(field, bsonx.Null); wanted == Required {
				incomplete = errs.New(mongo.NoMatchingDocument, "Change stream was configured to require a %[1]s, but the %[1]s was not found for an event on %s", which, e.meta.NS)
			}
		}
	}
	subject := e.after
	switch {
	case e.kind == store.Delete:
		subject = e.before
	case e.kind != store.Update:
		b.Add("fullDocument", bsonx.Document(e.after))
	case s.After == UpdateLookup:
		b.Add("fullDocument", s.lookUp(e))
	default:
		image("fullDocument", "post-image", e.after, s.After)
	}
	b.Add("ns", namespace(e.meta.NS)).Add("documentKey", documentKey(subject))
	if e.kind == store.Update {
		b.Add("updateDescription", bsonx.Document(update.Describe(e.before, e.after, e.trace, s.Expanded)))
	}
	if e.kind != store.Insert {
		image("fullDocumentBeforeChange", "pre-image", e.before, s.Before)
	}
	return incomplete
}

// lookUp returns the changed document as a majority has it now, and null if it has gone.
func (s *Stream) lookUp(e *entry) bsonx.Value {
	_, catalog := s.member.Committed()
	if catalog == nil {
		return bsonx.Null
	}
	if coll := catalog.Collection(e.meta.NS); coll != nil && coll.UUID == e.meta.UUID {
		if _, doc := coll.ByID(bsonx.Get(e.after, "_id")); doc != nil {
			return bsonx.Document(doc)
		}
	}
	return bsonx.Null
}

func (s *Stream) addCatalogChange(b *bsonx.Builder, e *entry) {
	b.Add("ns", namespace(e.meta.NS))
	if !s.Expanded {
		return
	}
	if e.more.description != nil {
		b.Add("operationDescription", bsonx.Document(e.more.description))
	}
	if e.more.state != nil {
		b.Add("stateBeforeChange", bsonx.Document(e.more.state))
	}
	if e.kind == store.Create && e.meta.IsView() {
		b.Add("nsType", bsonx.String("view"))
	} else if e.kind == store.Create {
		b.Add("nsType", bsonx.String("collection"))
	}
}

// describeDDL takes what events show of a change to the catalogue. The change
// itself cannot be kept, as it holds whole collections.
func describeDDL(change *store.Change, transaction *detail) *detail {
	d, ddl := new(detail), change.DDL
	if transaction != nil {
		*d = *transaction
	}
	var b bsonx.Builder
	switch change.Kind {
	case store.Create:
		b.AddAll(change.Meta.Options)
		if indexes := ddl.New.Indexes(); len(indexes) > 0 {
			b.Add("idIndex", bsonx.Document(indexes[0].Spec))
		}
	case store.Rename:
		d.to = ddl.New.NS
		if b.Add("to", namespace(d.to)); ddl.Displaced != nil {
			b.Add("dropTarget", uuid(ddl.Displaced.Meta))
		}
	case store.CreateIndex:
		b.Add("indexes", bsonx.Array(bsonx.Document(change.After)))
	case store.DropIndex:
		b.Add("indexes", bsonx.Array(bsonx.Document(change.Before)))
	case store.Modify:
		if b.AddAll(change.After); !change.Meta.IsView() {
			d.state = stateBefore(ddl.Old, change.After)
		}
	default:
		return d
	}
	d.description = b.Doc()
	return d
}

// stateBefore holds the options that a collMod found: the collection's, and those it changed of an index.
func stateBefore(old *store.Collection, request bsonx.Doc) bsonx.Doc {
	var state, indexOptions bsonx.Builder
	state.Add("collectionOptions", new(bsonx.Builder).Add("uuid", uuid(old.Meta)).AddAll(old.Options).Document())
	asked := bsonx.Nested(bsonx.Get(request, "index"))
	for _, index := range old.Indexes() {
		if index.Name != bsonx.Text(bsonx.Get(asked, "name")) && !bsonx.Identical(bsonx.Get(index.Spec, "key"), bsonx.Get(asked, "keyPattern")) {
			continue
		}
		if seconds, ok := bsonx.Int(bsonx.Get(index.Spec, "expireAfterSeconds")); ok && bsonx.IsNumber(bsonx.Get(asked, "expireAfterSeconds")) {
			indexOptions.Add("expireAfterSeconds", bsonx.Int64(seconds))
		}
		if bsonx.Has(asked, "hidden") {
			indexOptions.Add("hidden", bsonx.Bool(bsonx.Truthy(bsonx.Get(index.Spec, "hidden"))))
		}
		return state.Add("indexOptions", indexOptions.Document()).Doc()
	}
	return state.Doc()
}

func namespace(ns mongo.Namespace) bsonx.Value {
	b := new(bsonx.Builder).Add("db", bsonx.String(ns.DB))
	if ns.Collection != "" {
		b.Add("coll", bsonx.String(ns.Collection))
	}
	return b.Document()
}

func documentKey(doc bsonx.Doc) bsonx.Value { return bsonx.Object("_id", bsonx.Get(doc, "_id")) }

func uuid(meta *store.Meta) bsonx.Value { return bsonx.Binary(bson.TypeBinaryUUID, meta.UUID[:]) }
