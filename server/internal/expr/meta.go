package expr

import (
	"encoding/binary"
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// The kinds of metadata, by their names in $meta.
const (
	TextScore       = "textScore"
	GeoNearDistance = "geoNearDistance"
	GeoNearPoint    = "geoNearPoint"
	RecordID        = "recordId"
	IndexKey        = "indexKey"
	SortKey         = "sortKey"
	RandVal         = "randVal"
)

// searchMeta are the kinds that only the stages of Atlas Search give, so no document has them.
var searchMeta = []string{"searchScore", "searchHighlights", "searchScoreDetails", "searchSequenceToken", "vectorSearchScore"}

// Meta is the metadata of the document that a query or a pipeline is working on.
// Documents flow one at a time, so whatever gives one leaves its metadata here,
// and whatever holds one back keeps it with [Meta.Pack]. A nil Meta has none, and wants none.
type Meta struct {
	// current has a field for each kind that is wanted and known.
	current bsonx.Doc
	// reads has the kind of each $meta that was compiled.
	reads    []string
	wanted   []string
	provided []string
}

// WithMeta returns a copy of e whose expressions read the metadata in m, which may be nil.
func (e *Env) WithMeta(m *Meta) *Env {
	if e.Meta == m {
		return e
	}
	inner := *e
	inner.Meta = m
	return &inner
}

// Want notes, while compiling, that a kind will be read.
func (m *Meta) Want(kind string) {
	if m == nil {
		return
	}
	if m.reads = append(m.reads, kind); !m.Wants(kind) {
		m.wanted = append(m.wanted, kind)
	}
}

// Wants reports whether anything reads a kind.
func (m *Meta) Wants(kind string) bool { return m != nil && slices.Contains(m.wanted, kind) }

// Reads lists the calls of [Meta.Want] so far.
func (m *Meta) Reads() []string {
	if m == nil {
		return nil
	}
	return m.reads
}

// Provide notes that the query or a stage gives documents a kind.
func (m *Meta) Provide(kind string) {
	if m != nil && !slices.Contains(m.provided, kind) {
		m.provided = append(m.provided, kind)
	}
}

// Check returns the error for a kind that is wanted and not provided, if that is one.
func (m *Meta) Check() error {
	if m == nil {
		return nil
	}
	for _, kind := range m.wanted {
		if err := Unavailable(kind); err != nil && !slices.Contains(m.provided, kind) {
			return err
		}
	}
	return nil
}

// Unavailable is the error for reading a kind that nothing provides, and nil where it is merely missing.
func Unavailable(kind string) error {
	switch kind {
	case TextScore, GeoNearDistance, GeoNearPoint:
		return errs.New(40218, "query requires %s metadata, but it is not available", kind)
	case SortKey:
		return errs.New(mongo.BadValue, "cannot use sortKey $meta projection without a sort")
	}
	return nil
}

// Get returns the current document's value of a kind, which may be missing.
func (m *Meta) Get(kind string) bsonx.Value { return bsonx.Get(m.Current(), kind) }

// Set gives the current document a value, if its kind is wanted.
func (m *Meta) Set(kind string, v bsonx.Value) {
	if m.Wants(kind) {
		m.current = bsonx.With(m.current, kind, v)
	}
}

// Current returns all of the current document's metadata, which may be nil.
func (m *Meta) Current() bsonx.Doc {
	if m == nil {
		return nil
	}
	return m.current
}

// Reset moves on to another document, whose metadata is nil or what [Meta.Current] gave.
func (m *Meta) Reset(current bsonx.Doc) {
	if m != nil {
		m.current = current
	}
}

// Pack returns the current document with its metadata after it. Only [Meta.Unpack] may read the result.
func (m *Meta) Pack(doc bsonx.Doc) bsonx.Doc {
	if len(m.Current()) == 0 {
		return doc
	}
	return slices.Concat(doc, m.current)
}

// Unpack makes a document the current one. One that was not packed has no metadata.
func (m *Meta) Unpack(packed bsonx.Doc) bsonx.Doc {
	if m == nil || len(m.wanted) == 0 {
		return packed
	}
	size := binary.LittleEndian.Uint32(packed)
	if m.current = nil; int(size) < len(packed) {
		m.current = packed[size:]
	}
	return packed[:size]
}

func parseMeta(p *parser, name string, spec value) *node {
	if spec.Type != bsonx.TypeString {
		return p.check(wrongType(17307, name, "a string", spec))
	}
	kind, meta := bsonx.Text(spec), p.env.Meta
	switch kind {
	case TextScore, GeoNearDistance, GeoNearPoint, RecordID, IndexKey, SortKey, RandVal:
		meta.Want(kind)
	default:
		if !slices.Contains(searchMeta, kind) {
			return p.fail(17308, "Unsupported $meta field: %s", kind)
		}
	}
	return &node{varies: true, eval: func(frame) (value, error) { return meta.Get(kind), nil }}
}
