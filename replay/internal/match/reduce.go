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
	for _, path := range []string{"ns.db", "to.db"} {
		if db, ok := m.renamed[bsonx.Text(bsonx.Path(event, path))]; ok {
			event = bsonx.WithPath(event, path, bsonx.String(db))
		}
	}
	return event
}

// pathSet is a tree of dotted paths. Arrays are transparent to it, so
// positions in a path, as numbers or as *, are left out.
type pathSet struct {
	whole    bool
	children map[string]*pathSet
}

func newPathSet(paths ...string) *pathSet {
	set := &pathSet{}
	for _, path := range paths {
		set.add(path)
	}
	return set
}

func (s *pathSet) add(path string) {
	node := s
	for name := range strings.SplitSeq(path, ".") {
		if isPosition(name) {
			continue
		}
		if node.children[name] == nil {
			if node.children == nil {
				node.children = map[string]*pathSet{}
			}
			node.children[name] = &pathSet{}
		}
		node = node.children[name]
	}
	node.whole = node != s
}

func isPosition(name string) bool { return name == "*" || strings.Trim(name, "0123456789") == "" }

// strip returns doc without the fields in the set, which may be nil.
func (s *pathSet) strip(doc bsonx.Doc) bsonx.Doc {
	if s == nil {
		return doc
	}
	return bsonx.Rewrite(doc, func(name string, value bsonx.Value) bsonx.Value {
		child := s.children[name]
		if isPosition(name) {
			child = s
		}
		if child.isWhole() {
			return bsonx.Value{}
		}
		if nested := bsonx.Nested(value); nested != nil {
			value.Data = child.strip(nested)
		}
		return value
	})
}

func (s *pathSet) isWhole() bool { return s != nil && s.whole }
