package wire

import (
	"errors"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// The flag bits of OP_QUERY.
const (
	tailableCursor  = 1 << 1
	noCursorTimeout = 1 << 4
	awaitData       = 1 << 5
	exhaust         = 1 << 6
	partialResults  = 1 << 7
)

// The flag bits of OP_REPLY.
const (
	cursorNotFound = 1 << 0
	queryFailure   = 1 << 1
	awaitCapable   = 1 << 3
)

var errReplyCount = errors.New("an OP_REPLY counts documents that it does not hold")

// findOptions names the field of find that replaced each query modifier.
var findOptions = map[string]string{
	"orderby": "sort", "$orderby": "sort", "$hint": "hint", "$comment": "comment", "$maxTimeMS": "maxTimeMS",
	"$min": "min", "$max": "max", "$returnKey": "returnKey", "$showDiskLoc": "showRecordId",
	"$readPreference": "$readPreference",
}

// pseudoCommands were queries on these collections before MongoDB 3.2.
var pseudoCommands = map[string]string{
	"$cmd.sys.inprog": "currentOp", "$cmd.sys.killop": "killOp", "$cmd.sys.unlock": "fsyncUnlock",
}

// parseQuery translates an OP_QUERY into the command that it carries, or into a find.
func parseQuery(f *fields, r *Request) (body bsonx.Doc) {
	bits := f.int32()
	db, collection := f.namespace()
	skip, count := f.int32(), f.int32()
	query, modifiers := unwrapQuery(f.document())
	cut := f.err != nil
	var projection bsonx.Doc
	if f.more() {
		projection = f.document()
	}
	if name, ok := pseudoCommands[collection]; ok {
		body = bsoncore.AppendInt32Element(make([]byte, 4), name, 1)
		return closeCommand(append(body, query[4:len(query)-1]...), db)
	}
	if collection == "$cmd" || cut && collection == "" {
		if preference := bsonx.Get(modifiers, "$readPreference"); preference.Type != 0 && bsonx.Len(query) > 0 {
			query = bsonx.End(bsoncore.AppendValueElement(reopen(query, 64), "$readPreference", preference), 0)
		}
		return withDB(query, db)
	}
	body = newDocument("find", collection)
	if !cut {
		body = bsoncore.AppendDocumentElement(body, "filter", query)
	}
	if bsonx.Filled(projection) && f.err == nil {
		body = bsoncore.AppendDocumentElement(body, "projection", projection)
	}
	body = appendFindOptions(body, modifiers, bits, skip, count)
	if truthy(bsonx.Get(modifiers, "$explain")) {
		return closeCommand(bsoncore.AppendDocumentElement(make([]byte, 4), "explain", bsonx.End(body, 0)), db)
	}
	r.LegacyQuery = true
	if bits&exhaust != 0 {
		r.Flags = ExhaustAllowed
	}
	return closeCommand(body, db)
}

// unwrapQuery takes apart {$query: ..., $orderby: ...}. Without the dollar
// sign, only a first field is a wrapper: count has an argument named query.
func unwrapQuery(doc bsonx.Doc) (query, modifiers bsonx.Doc) {
	name, wrapped := bsonx.First(doc)
	if name != "query" {
		wrapped = bsonx.Get(doc, "$query")
	}
	if wrapped.Type != bsoncore.TypeEmbeddedDocument {
		return doc, nil
	}
	return wrapped.Data, doc
}

func appendFindOptions(dst []byte, modifiers bsonx.Doc, bits, skip, count int32) []byte {
	for name, value := range bsonx.Fields(modifiers) {
		if option, ok := findOptions[name]; ok {
			dst = bsoncore.AppendValueElement(dst, option, value)
		}
	}
	if skip != 0 {
		dst = bsoncore.AppendInt32Element(dst, "skip", skip)
	}
	switch n := int64(count); {
	case n < 0 || n == 1:
		dst = bsoncore.AppendInt64Element(dst, "limit", max(n, -n))
		dst = bsoncore.AppendBooleanElement(dst, "singleBatch", true)
	case n > 1:
		dst = bsoncore.AppendInt64Element(dst, "batchSize", n)
	}
	dst = appendFlag(dst, "tailable", bits, tailableCursor)
	dst = appendFlag(dst, "awaitData", bits, awaitData)
	dst = appendFlag(dst, "noCursorTimeout", bits, noCursorTimeout)
	return appendFlag(dst, "allowPartialResults", bits, partialResults)
}

// parseReply translates an OP_REPLY. What it means depends on its request, which may be nil.
func parseReply(f *fields, to *Request) (bsonx.Doc, Flags) {
	bits, cursor := f.int32(), f.int64()
	position, count := f.int32(), int(f.int32())
	if count < 0 || !f.partial && (count > len(f.rest)/len(bsonx.Empty) || count == 0 && f.more()) {
		f.fail(errReplyCount)
	}
	switch {
	case bits&cursorNotFound != 0:
		f.rest = nil
		return failure("cursor not found", int32(mongo.CursorNotFound)), 0
	case bits&queryFailure != 0:
		doc := f.document()
		code, _ := bsonx.Int(bsonx.Get(doc, "code"))
		return failure(bsonx.Text(bsonx.Get(doc, "$err")), int32(code)), 0
	case count == 1 && cursor == 0 && answersCommand(*f, to):
		return f.document(), 0
	}
	batch, namespace, flags := "firstBatch", "", Flags(0)
	if position > 0 || to != nil && to.Op == OpGetMore {
		batch = "nextBatch"
	}
	if to != nil {
		namespace = to.Namespace()
		if to.Flags&ExhaustAllowed != 0 && cursor != 0 {
			flags = MoreToCome
		}
	}
	body, start := bsonx.Begin(make([]byte, 4, len(f.rest)+128), bsonx.TypeDocument, "cursor")
	body = bsoncore.AppendInt64Element(f.appendDocuments(body, batch), "id", cursor)
	body = bsonx.End(bsoncore.AppendStringElement(body, "ns", namespace), start)
	return bsonx.End(bsoncore.AppendDoubleElement(body, "ok", 1), 0), flags
}

// answersCommand reports whether the one document left in f is the reply to a
// command, rather than the result of a query.
func answersCommand(f fields, to *Request) bool {
	if to == nil {
		return bsonx.Get(f.document(), "ok").Type != 0
	}
	return to.Op != OpGetMore && !to.LegacyQuery
}

func failure(message string, code int32) bsonx.Doc {
	body := bsoncore.AppendStringElement(bsoncore.AppendDoubleElement(make([]byte, 4), "ok", 0), "errmsg", message)
	return bsonx.End(bsoncore.AppendInt32Element(body, "code", code), 0)
}
