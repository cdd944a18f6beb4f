package server

import (
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/dump/journal"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

// disk is a member's directory as its engine uses it.
type disk struct{ *memberDir }

func (d disk) Confirm(sync bool) error {
	if sync {
		return d.journal.Sync()
	}
	return d.journal.Err()
}

func (d disk) Record(set store.ChangeSet, end journal.Ending) {
	for i := range set.Changes {
		if change := &set.Changes[i]; change.DDL != nil {
			d.recordDDL(change.DDL)
		} else if isSaved(change.Meta) {
			d.recordWrite(change)
		}
	}
	d.journal.Append(end.Record())
}

func isSaved(coll *store.Meta) bool { return dump.IsSaved(coll.NS.DB, coll.NS.Collection) }

func (d disk) add(kind journal.Kind, ns mongo.Namespace, doc bsonx.Doc) {
	d.journal.Append(journal.Record{Kind: kind, DB: ns.DB, Name: ns.Collection, Doc: doc})
}

func (d disk) recordWrite(change *store.Change) {
	switch ns := change.Meta.NS; {
	case change.Before == nil:
		d.add(journal.Insert, ns, change.After)
	case !change.Meta.HasIDIndex():
		if d.add(journal.Delete, ns, change.Before); change.After != nil {
			d.add(journal.Insert, ns, change.After)
		}
	case change.After == nil:
		d.add(journal.Delete, ns, new(bsonx.Builder).Add("_id", bsonx.Get(change.Before, "_id")).Doc())
	default:
		d.add(journal.Replace, ns, change.After)
	}
}

// recordDDL takes a rename out of what is saved for a drop, and one into it for a new collection.
func (d disk) recordDDL(ddl *store.DDL) {
	before, after := ddl.Old != nil && isSaved(ddl.Old.Meta), ddl.New != nil && isSaved(ddl.New.Meta)
	renamed := ddl.Old != nil && ddl.New != nil && ddl.Old.NS != ddl.New.NS
	if after && ddl.Displaced != nil {
		d.add(journal.Drop, ddl.New.NS, bsonx.Empty)
	}
	switch {
	case before && !after:
		d.add(journal.Drop, ddl.Old.NS, bsonx.Empty)
	case before && renamed:
		to := new(bsonx.Builder).Add("db", bsonx.String(ddl.New.NS.DB)).Add("name", bsonx.String(ddl.New.NS.Collection))
		d.add(journal.Rename, ddl.Old.NS, to.Doc())
	case after:
		coll := source(ddl.New, false)
		definition, err := coll.Definition()
		if err != nil {
			d.journal.Suspend(err)
		}
		if d.journal.Append(definition); renamed {
			for doc := range coll.Documents {
				d.add(journal.Insert, ddl.New.NS, doc)
			}
		}
	}
}
