package match

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// What belongs to one deployment in documents that the server makes up itself.
var (
	eventEnvelope = newPathSet("_id", "clusterTime", "wallTime", "lsid", "txnNumber", "collectionUUID", "commitTimestamp",
		"operationDescription.dropTarget")
	envelopes = map[string]*pathSet{
		"listCollections": newPathSet("info", "idIndex"),
		"listIndexes":     newPathSet("v", "ns", "background", "collation.version", "textIndexVersion", "2dsphereIndexVersion"),
		"bulkWrite":       newPathSet("errmsg", "codeName", "errInfo", "keyPattern", "keyValue"),
	}
)

// reduce returns the part of a result document that counts, and nil if none of it does.
func (r *Results) reduce(doc bsonx.Doc, recorded bool) bsonx.Doc {
	if doc == nil || r.command == "listCollections" && strings.HasPrefix(bsonx.Text(bsonx.Get(doc, "name")), "system.") {
		return nil
	}
	if r.command == "listIndexes" && bsonx.Text(bsonx.Get(doc, "name")) == "_id_1" {
		// PoppyDB's name for the index that every collection has.
		doc = new(bsonx.Builder).Add("key", bsonx.Get(doc, "key")).Add("name", bsonx.String("_id_")).Doc()
	}
	if r.namesOnly {
		// Some servers give the options too.
		doc = new(bsonx.Builder).Add("name", bsonx.Get(doc, "name")).Add("type", bsonx.Get(doc, "type")).Doc()
	}
	if r.events {
		doc = eventEnvelope.strip(doc)
		if recorded && len(r.matcher.renamed) > 0 {
			doc = r.matcher.renameEvent(doc)
		}
	}
	return r.matcher.ignored.strip(envelopes[r.command].strip(doc))
}

// renameEvent gives a recorded change event the target's database names.
func (m *Matcher) renameEvent(event bsonx.Doc) bsonx.Doc {
	renamed := bsonx.NewBuilder(len(event))
	for name, value := range bsonx.Fields(event) {
		if name == "ns" || name == "to" {
			if db, ok := m.renamed[bsonx.Text(bsonx.Get(bsonx.Nested(value), "db"))]; ok {
				var ns bsonx.Builder
				value = ns.Add("db", bsonx.String(db)).Add("coll", bsonx.Get(value.Data, "coll")).Document()
			}
		}
		renamed.Add(name, value)
	}
	return renamed.Doc()
}
