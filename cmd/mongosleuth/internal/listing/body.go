package listing

import (
	"strings"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/secrets"
)

// protocolPaths lead to the names, codes, counts and options that redaction
// keeps. A path passes through arrays. All that is not listed is a pseudonym.
const protocolPaths = `
	$db collection $readPreference.mode readConcern.level writeConcern.w writeConcern.j writeConcern.wtimeout
	ordered limit skip batchSize singleBatch tailable awaitData maxTimeMS maxAwaitTimeMS upsert new remove
	txnNumber autocommit startTransaction mechanism helloOk compression getMore cursors
	updates.upsert updates.multi deletes.limit cursor.batchSize nsInfo.ns
	indexes.name indexes.unique indexes.sparse indexes.expireAfterSeconds
	client.application.name client.driver.name client.driver.version
	ok code codeName errorLabels n nModified done cursor.id cursor.ns upserted.index
	lastErrorObject.n lastErrorObject.updatedExisting
	writeErrors.index writeErrors.code writeConcernError.code writeConcernError.codeName
	isWritablePrimary ismaster secondary setName hosts passives arbiters primary me minWireVersion maxWireVersion`

// kept is a tree of protocolPaths. A node without children ends a path.
type kept map[string]kept

var protocolFields = func() kept {
	root := kept{}
	for path := range strings.FieldsSeq(protocolPaths) {
		node := root
		for name := range strings.SplitSeq(path, ".") {
			if node[name] == nil {
				node[name] = kept{}
			}
			node = node[name]
		}
	}
	return root
}()

// bodyWriter appends message bodies as Extended JSON, without their secrets.
type bodyWriter struct {
	shown extjson.Format
	// redactor is nil if values are shown.
	redactor *captured.Redactor
	maps     *fieldname.Maps
}

// append writes the body of m, which is a message of r.
func (b *bodyWriter) append(dst []byte, r *row, m *wire.Message) []byte {
	body := secrets.Mask(m.Body)
	if b.redactor == nil {
		return b.shown.AppendDocument(dst, body)
	}
	_, subject := bsonx.First(body)
	keepFirst := m == r.request && (subject.Type == bsonx.TypeString && bsonx.Text(subject) == r.op.Request().Collection ||
		bsonx.Equal(subject, bsonx.Int32(1), nil))
	return b.appendFields(dst, body, fieldname.Message(r.op.Request().Namespace()), protocolFields, keepFirst)
}

func (b *bodyWriter) appendFields(dst, doc []byte, parent fieldname.Parent, keep kept, keepFirst bool) []byte {
	dst = append(dst, '{')
	start := len(dst)
	for name, value := range bsonx.Fields(doc) {
		node := keep[name]
		if len(dst) > start {
			dst = append(dst, ',')
		} else if keepFirst {
			node = kept{}
		}
		if node != nil && name == "name" && b.hidesKey(parent, doc) {
			node = nil
		}
		shown, child := b.maps.Rewrite(parent, name, b.redactor.Name)
		dst = b.appendValue(append(extjson.AppendString(dst, shown), ':'), value, child, node)
	}
	return append(dst, '}')
}

// hidesKey reports whether doc defines an index on a path that holds data. Its name is made of its paths.
func (b *bodyWriter) hidesKey(parent fieldname.Parent, doc bsonx.Doc) bool {
	_, key := b.maps.Rewrite(parent, "key", b.redactor.Name)
	for path := range bsonx.Fields(bsonx.Nested(bsonx.Get(doc, "key"))) {
		if shown, _ := b.maps.Rewrite(key, path, b.redactor.Name); shown != path {
			return true
		}
	}
	return false
}

func (b *bodyWriter) appendValue(dst []byte, v bsonx.Value, parent fieldname.Parent, keep kept) []byte {
	switch {
	case v.Type == bsonx.TypeDocument:
		return b.appendFields(dst, v.Data, parent, keep, false)
	case v.Type == bsonx.TypeArray:
		dst = append(dst, '[')
		start := len(dst)
		for _, element := range bsonx.Fields(v.Data) {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			dst = b.appendValue(dst, element, parent, keep)
		}
		return append(dst, ']')
	case keep != nil && len(keep) == 0:
		return b.shown.AppendValue(dst, v)
	default:
		return extjson.AppendString(dst, b.redactor.Pseudonym(v))
	}
}
