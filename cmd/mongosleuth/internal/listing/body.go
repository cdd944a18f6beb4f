package listing

import (
	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/extjson"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/secrets"
)

// kept is the place of a value that redaction keeps, and hidden that of one which it never keeps.
var kept, hidden = &mongo.Place{Part: mongo.PartOption}, new(mongo.Place)

// bodyWriter appends message bodies as Extended JSON, without their secrets.
type bodyWriter struct {
	shown extjson.Format
	// redactor is nil if values are shown.
	redactor *captured.Redactor
	maps     *fieldname.Maps
}

// column is the field for the body of a row's message, which may be nil.
func (b *bodyWriter) column(name string, message func(*row) *wire.Message) column {
	return column{name: name, literal: true, body: true, value: func(dst []byte, r *row) []byte { return b.append(dst, r, message(r)) }}
}

// append writes the body of m, which is a message of r.
func (b *bodyWriter) append(dst []byte, r *row, m *wire.Message) []byte {
	if m == nil {
		return dst
	}
	body := secrets.Mask(m.Body)
	if b.redactor == nil {
		return b.shown.AppendDocument(dst, body)
	}
	_, subject := bsonx.First(body)
	keepFirst := m == r.request && (subject.Type == bsonx.TypeString && bsonx.Text(subject) == r.op.Request().Collection ||
		bsonx.Equal(subject, bsonx.Int32(1), nil))
	return b.appendFields(dst, body, fieldname.Message(r.op.Request().Namespace()), mongo.Message, keepFirst)
}

func (b *bodyWriter) appendFields(dst, doc []byte, parent fieldname.Parent, at *mongo.Place, keepFirst bool) []byte {
	dst = append(dst, '{')
	start := len(dst)
	for name, value := range bsonx.Fields(doc) {
		place := at.Field(name)
		if len(dst) > start {
			dst = append(dst, ',')
		} else if keepFirst {
			place = kept
		}
		// A message within a message is an explained command, of which nothing is kept.
		if place == mongo.Message || name == "name" && place.Part != mongo.PartValue && b.hidesKey(parent, doc) {
			place = hidden
		}
		shown, child := b.maps.Rewrite(parent, name, b.redactor.Name)
		dst = b.appendValue(append(extjson.AppendString(dst, shown), ':'), value, child, place)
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

func (b *bodyWriter) appendValue(dst []byte, v bsonx.Value, parent fieldname.Parent, at *mongo.Place) []byte {
	switch {
	case v.Type == bsonx.TypeDocument:
		return b.appendFields(dst, v.Data, parent, at, false)
	case v.Type == bsonx.TypeArray:
		dst = append(dst, '[')
		start := len(dst)
		for _, element := range bsonx.Fields(v.Data) {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			dst = b.appendValue(dst, element, parent, at)
		}
		return append(dst, ']')
	case at.Part == mongo.PartOption || at.Part == mongo.PartName || at.Own:
		return b.shown.AppendValue(dst, v)
	default:
		return extjson.AppendString(dst, b.redactor.Pseudonym(v))
	}
}
