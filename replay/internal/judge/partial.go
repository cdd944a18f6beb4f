package judge

import (
	"slices"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/replay/internal/match"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// named returns the documents that a difference is about, or nil unless they are stored ones that show their _id.
func (p *played) named() (docs []bsonx.Doc) {
	d := p.result.Difference
	if !p.Query().Stored {
		return nil
	}
	for _, doc := range [...]bsonx.Doc{d.RecordedDoc, d.ReplayedDoc} {
		if doc != nil && !bsonx.Has(doc, "_id") {
			return nil
		} else if doc != nil {
			docs = append(docs, doc)
		}
	}
	return docs
}

// held returns the target's copy of a document in a difference, or nil.
func (j *Judge) held(c *collection, p *played, doc bsonx.Doc) bsonx.Doc {
	id := bsonx.Get(doc, "_id")
	if j.holds != nil {
		return j.holds(p.Deployment, c.name, id)
	}
	return p.heldByID.find(p.result.Held, id)
}

// byID finds the documents of one array, which it reads at its first use.
type byID map[uint64]bsonx.Doc

func (m *byID) find(documents bsonx.Doc, id bsonx.Value) bsonx.Doc {
	if *m == nil {
		*m = byID{}
		for _, doc := range bsonx.Fields(documents) {
			(*m)[bsonx.Hash(bsonx.Get(bsonx.Nested(doc), "_id"))] = bsonx.Nested(doc)
		}
	}
	return (*m)[bsonx.Hash(id)]
}

// needIndex are the parts of a request that fail without an index.
var needIndex = []string{"hint", "$text", "$near", "$nearSphere", "$geoNear"}

// onKnownDocuments reports whether a step names its documents by _id, and nothing that the target may lack bears on its result.
func (j *Judge) onKnownDocuments(c *collection, p *played) bool {
	known, footprint := j.documents(p.Step, c), p.Footprint()
	if footprint.Field != "_id" || len(p.touched) != 1 || p.Views != nil || !known.current || p.Code != 0 || !p.result.OK() ||
		j.mayExpireUnseen(c) || bsonx.HasAnywhere(p.Body, needIndex...) {
		return false
	}
	// A unique key may be that of a document that the recorded server no longer had.
	if key := bsonx.Nested(bsonx.Path(p.result.Reply, "writeErrors.0.keyValue")); key != nil && !bsonx.Has(key, "_id") {
		return false
	}
	if !known.OptionsKnown() && (c.collated || p.Op.NumStatements() > 1 || has(bsonx.Without(p.Filter(), "_id"), bsonx.TypeString) || !p.Writes() && p.Command != "count") {
		return false // A default collation may bear on it.
	}
	return !slices.ContainsFunc(footprint.Values, func(id bsonx.Value) bool {
		doc := j.holds(p.Deployment, c.name, id)
		if doc == nil {
			doc = bsonx.With(nil, "_id", id)
		}
		return known.unsure(doc) || known.Doubt(doc) != outcome.None
	})
}

// explainNamed is for a difference in stored documents of a partial collection. It goes by those documents alone.
func (j *Judge) explainNamed(c *collection, p *played, named []bsonx.Doc) (reason outcome.Reason) {
	d, known := p.result.Difference, j.documents(p.Step, c)
	for _, doc := range named {
		reason = outcome.First(reason, known.Doubt(doc))
	}
	e := evidence{stored: true, recorded: d.RecordedDoc, replayed: d.ReplayedDoc}
	if reason = outcome.First(reason, j.explainChance(c, p, &e)); reason != outcome.None {
		return reason
	}
	opened, _ := j.cursors.Get(p.Cursor)
	switch {
	case p.Command == "getMore" && (c.altered > opened || d.Kind != match.Content):
		// The target's cursor may have passed the place of a document before it was given that.
	case d.Kind == match.Content:
		return outcome.None
	case d.RecordedDoc != nil && !known.Known(bsonx.Get(d.RecordedDoc, "_id")) && j.held(c, p, d.RecordedDoc) == nil:
	case !known.OptionsKnown() && (c.collated && has(p.Filter(), bsonx.TypeString) || p.filterNeedsCollation()):
		c.collated = true
	case p.Query().Skips || !known.OptionsKnown() && p.sortsStrings():
	case p.replayedOnly() && (j.mayExpireUnseen(c) || !known.IndexesKnown() && has(d.ReplayedDoc, bsonx.TypeDate)):
		return outcome.Expiry
	default:
		return outcome.None
	}
	return j.lack(c)
}

// replayedOnly reports whether a document that only the target returned can be all that there is to a difference.
func (p *played) replayedOnly() bool {
	d := p.result.Difference
	if d.Kind == match.Order {
		return p.recordedByID.find(p.Batch().Documents, bsonx.Get(d.ReplayedDoc, "_id")) == nil
	}
	return d.ReplayedDoc != nil && (d.RecordedDoc == nil || d.Limited)
}

// mayExpireUnseen reports whether a TTL index that no reply has shown could have removed a document.
func (j *Judge) mayExpireUnseen(c *collection) bool {
	return c.hasDates && !j.described(c) && !c.indexesKnown
}
