package wire

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// The functions here and in opquery.go translate the opcodes that MongoDB 5.1
// removed into the commands that replaced them.

// The flag bits of the legacy writes.
const (
	continueOnError = 1 << 0
	upsert          = 1 << 0
	multiUpdate     = 1 << 1
	singleRemove    = 1 << 0
)

func (f *fields) namespace() (db, collection string) {
	db, collection, _ = strings.Cut(string(f.cstring()), ".")
	return db, collection
}

// closeCommand ends a command's document with its database.
func closeCommand(dst []byte, db string) bsonx.Doc {
	return bsonx.End(bsoncore.AppendStringElement(dst, "$db", db), 0)
}

// closeWrite ends a write with its one statement, unless the capture cut that
// short. It is unacknowledged, as every legacy write was.
func closeWrite(dst []byte, db, list string, statement []byte, f *fields) bsonx.Doc {
	if statement != nil && f.err == nil {
		dst = bsoncore.BuildArrayElement(dst, list, bsonx.Document(bsoncore.BuildDocument(nil, statement)))
	}
	dst = bsoncore.BuildDocumentElement(dst, "writeConcern", bsoncore.AppendInt32Element(nil, "w", 0))
	return closeCommand(dst, db)
}

func parseInsert(f *fields) bsonx.Doc {
	flags := f.int32()
	db, collection := f.namespace()
	body := f.appendDocuments(newDocument("insert", collection), "documents")
	body = bsoncore.AppendBooleanElement(body, "ordered", flags&continueOnError == 0)
	return closeWrite(body, db, "", nil, f)
}

func parseUpdate(f *fields) bsonx.Doc {
	f.int32() // reserved
	db, collection := f.namespace()
	flags := f.int32()
	statement := bsoncore.AppendDocumentElement(nil, "q", f.document())
	statement = bsoncore.AppendDocumentElement(statement, "u", f.document())
	statement = appendFlag(appendFlag(statement, "upsert", flags, upsert), "multi", flags, multiUpdate)
	return closeWrite(newDocument("update", collection), db, "updates", statement, f)
}

func parseDelete(f *fields) bsonx.Doc {
	f.int32() // reserved
	db, collection := f.namespace()
	limit := f.int32() & singleRemove
	statement := bsoncore.AppendDocumentElement(nil, "q", f.document())
	statement = bsoncore.AppendInt32Element(statement, "limit", limit)
	return closeWrite(newDocument("delete", collection), db, "deletes", statement, f)
}

func parseGetMore(f *fields) bsonx.Doc {
	f.int32() // reserved
	db, collection := f.namespace()
	batchSize := int64(f.int32())
	body := bsoncore.AppendInt64Element(make([]byte, 4, 128), "getMore", f.int64())
	body = bsoncore.AppendStringElement(body, "collection", collection)
	if batchSize != 0 {
		body = bsoncore.AppendInt64Element(body, "batchSize", max(batchSize, -batchSize))
	}
	return closeCommand(body, db)
}

// parseKillCursors leaves the namespace empty, since OP_KILL_CURSORS names none.
func parseKillCursors(f *fields) bsonx.Doc {
	f.int32() // reserved
	body, start := bsonx.Begin(newDocument("killCursors", ""), bsonx.TypeArray, "cursors")
	for i := range int(f.int32()) {
		id := f.int64()
		if f.err != nil {
			break
		}
		body = bsoncore.AppendInt64(appendIndex(body, bsoncore.TypeInt64, i), id)
	}
	return closeCommand(bsonx.End(body, start), "")
}

// parseCommand reads OP_COMMAND, which servers and the shell used in 3.2 and 3.4.
func parseCommand(f *fields) bsonx.Doc {
	db := string(f.cstring())
	f.cstring() // the command's name, which its arguments repeat
	return withDB(parseCommandReply(f), db)
}

// parseCommandReply reads a body, and adds the fields of the metadata that follows it.
func parseCommandReply(f *fields) bsonx.Doc {
	body, metadata := f.document(), f.document()
	for f.more() {
		f.document() // input and output documents, which no release used
	}
	return bsonx.End(append(reopen(body, len(metadata)), metadata[4:len(metadata)-1]...), 0)
}

// withDB adds the database to a command that does not name it.
func withDB(command bsonx.Doc, db string) bsonx.Doc {
	if len(command) == len(bsonx.Empty) || bsonx.Has(command, "$db") {
		return command
	}
	return closeCommand(reopen(command, len(db)+10), db)
}
