package command

import (
	"bytes"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/update"
)

var insertFields = append(schema{{"documents", objects | required}}, batchFields...)

func (c *call) insert(t target) error {
	documents := c.fields.doc("documents")
	if err := checkStatements(documents); err != nil {
		return err
	}
	return c.runBatch(documents, func(index int, doc bsonx.Doc) (outcome, error) { return t.insert(doc, index) })
}

// checkStatements refuses a whole batch for its length, or for a statement that is too large for MongoDB to read.
func checkStatements(statements bsonx.Doc) error {
	const most = bsonx.MaxSize + maxOverhead
	if len(statements) > most {
		for _, statement := range bsonx.Fields(statements) {
			if len(statement.Data) > most {
				return errs.New(mongo.BSONObjectTooLarge, "BSONObj size: %d is invalid. Size must be between 0 and %d(16MB)", len(statement.Data), most)
			}
		}
	}
	return checkBatchSize(statements)
}

// storable checks a client's document, and returns a copy as MongoDB would
// store it: with an _id at the front, and with empty timestamps filled in.
func (c *call) storable(doc bsonx.Doc, index int) (bsonx.Doc, error) {
	if len(doc) > bsonx.MaxSize {
		return nil, errs.New(mongo.BSONObjectTooLarge, "object to insert too large. size in bytes: %d, max size: %d", len(doc), bsonx.MaxSize)
	}
	if update.TooDeep(doc) {
		return nil, errs.New(mongo.Overflow, "cannot insert document because it exceeds %d levels of nesting", update.MaxDepth)
	}
	var id bsonx.Value
	asItIs := true
	for name, value := range bsonx.Fields(doc) {
		switch {
		case name != "_id":
			asItIs = asItIs && present(id) && !c.needsTimestamp(value)
		case present(id):
			return nil, errs.New(mongo.BadValue, "can't have multiple _id fields in one document")
		default:
			id = value
		}
	}
	if !present(id) {
		return c.rebuild(doc, c.newID(index)), nil
	}
	if err := update.CheckID(id); err != nil {
		return nil, err
	}
	if asItIs {
		return slices.Clone(doc), nil
	}
	return c.rebuild(doc, id), nil
}

func (c *call) rebuild(doc bsonx.Doc, id bsonx.Value) bsonx.Doc {
	b := bsonx.NewBuilder(len(doc) + len("\x07_id\x00") + len(id.Data))
	b.Add("_id", id)
	for name, value := range bsonx.Fields(doc) {
		switch {
		case name == "_id":
		case c.needsTimestamp(value):
			b.Add(name, c.engine.store.Advance().Value())
		default:
			b.Add(name, value)
		}
	}
	return b.Doc()
}

func (c *call) needsTimestamp(v bsonx.Value) bool {
	return v.Type == bsonx.TypeTimestamp && bytes.Equal(v.Data, make([]byte, 8)) && !c.fields.bool("bypassEmptyTsReplacement")
}

// newID returns an _id for the statement at index.
func (c *call) newID(index int) bsonx.Value {
	if id, given := c.IDs[index]; given {
		return id
	}
	return bsonx.ObjectID(c.engine.newObjectID())
}
