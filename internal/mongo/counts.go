package mongo

import "github.com/mongosleuth/mongosleuth/internal/bsonx"

// Counts are the documents that all the statements of one command came upon. Matched leaves out the Upserted.
type Counts struct{ Inserted, Matched, Modified, Upserted, Deleted int64 }

// Changed counts the documents that were written.
func (c Counts) Changed() int64 { return c.Inserted + c.Modified + c.Upserted + c.Deleted }

// Found counts the stored documents that the statements came upon, changed or not.
func (c Counts) Found() int64 { return c.Matched + c.Deleted }

// TakenID is the _id of the document in the reply to a findAndModify. It is missing if the reply shows none.
func TakenID(reply bsonx.Doc) bsonx.Value { return bsonx.Path(reply, "value._id") }

// CountsOf reads the reply to a command that has statements. A findAndModify does
// not say whether it changed the document that it found, which counts as modified.
func CountsOf(command string, request, reply bsonx.Doc) (c Counts) {
	count := func(name string) int64 { return bsonx.Clamp(bsonx.Get(reply, name)) }
	switch command {
	case "insert":
		c.Inserted = count("n")
	case "delete":
		c.Deleted = count("n")
	case "update":
		c.Matched, c.Modified = count("n"), count("nModified")
		if c.Matched != c.Modified {
			c.Upserted = int64(bsonx.Len(bsonx.Nested(bsonx.Get(reply, "upserted"))))
			c.Matched -= c.Upserted
		}
	case "bulkWrite":
		c = Counts{count("nInserted"), count("nMatched"), count("nModified"), count("nUpserted"), count("nDeleted")}
	case "findAndModify":
		reply = bsonx.Nested(bsonx.Get(reply, "lastErrorObject"))
		switch n := count("n"); {
		case bsonx.Has(reply, "upserted"):
			c.Upserted = n
		case bsonx.Truthy(bsonx.Get(request, "remove")):
			c.Deleted = n
		default:
			c.Matched, c.Modified = n, n
		}
	}
	return c
}
