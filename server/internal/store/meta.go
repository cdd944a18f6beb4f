package store

import (
	"math"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/collation"
)

// Meta is a collection's identity and options. It is never modified, and every
// change to the collection's options or indexes gives it a new one.
type Meta struct {
	NS   mongo.Namespace
	UUID [16]byte
	// Options are as listCollections shows them.
	Options bsonx.Doc
	// Collator is the default collation, or nil.
	Collator bsonx.Collator
	// Validator is nil where documents are not validated.
	Validator bsonx.Doc
	// MaxBytes and MaxDocuments are the limits of a capped collection, or 0.
	MaxBytes, MaxDocuments int64
	// ViewOn is the collection or view that a view is on.
	ViewOn string
	// TimeField is set for a time-series collection.
	TimeField string
	// expiresBy is the date field by which a clustered collection or a time series
	// with expireAfterSeconds loses its documents, lifetime milliseconds later.
	expiresBy string
	lifetime  int64
	buckets   bucketing
	// Images is set where change streams may show documents before and after a change.
	Images bool
}

// NewMeta reads options that have been validated. It keeps its arguments.
func NewMeta(ns mongo.Namespace, uuid [16]byte, options bsonx.Doc) *Meta {
	m := &Meta{
		NS: ns, UUID: uuid, Options: options,
		Validator: bsonx.Nested(bsonx.Get(options, "validator")),
		ViewOn:    bsonx.Text(bsonx.Get(options, "viewOn")),
		TimeField: bsonx.Text(bsonx.Path(options, "timeseries.timeField")),
		Images:    bsonx.Truthy(bsonx.Path(options, "changeStreamPreAndPostImages.enabled")),
	}
	m.Collator, _ = collation.Parse(bsonx.Nested(bsonx.Get(options, "collation")))
	m.MaxBytes, _ = bsonx.Int(bsonx.Get(options, "size"))
	m.MaxDocuments, _ = bsonx.Int(bsonx.Get(options, "max"))
	if field, seconds, ok := mongo.OwnTTL(options); ok {
		m.expiresBy, m.lifetime = field, min(seconds, math.MaxInt32)*1000
	}
	if m.TimeField != "" {
		m.buckets = readBucketing(bsonx.Nested(bsonx.Get(options, "timeseries")))
	}
	return m
}

// expiry is when a document's time is up, in Unix milliseconds, in a collection that has expiresBy.
// That of a measurement may be up sooner, with the bucket that it joins.
func (m *Meta) expiry(doc bsonx.Doc) int64 {
	if date, ok := bsonx.Get(doc, m.expiresBy).DateTimeOK(); ok {
		return later(m.buckets.start(date), m.buckets.span+m.lifetime)
	}
	return math.MaxInt64
}

// IsView reports whether this is a view, which has no documents or indexes of its own.
func (m *Meta) IsView() bool { return m.ViewOn != "" }

// Capped reports whether old documents make way for new ones.
func (m *Meta) Capped() bool { return m.MaxBytes > 0 }

// HasIDIndex reports whether the first index is the unique one on _id.
func (m *Meta) HasIDIndex() bool { return !m.IsView() && m.TimeField == "" }
