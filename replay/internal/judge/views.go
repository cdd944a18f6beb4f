package judge

import (
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// A view that no reply has listed looks like a collection that nobody writes, and whose documents change all the same.

// write is the latest one of a document that its request or reply named by _id.
type write struct {
	at    moment
	ended time.Time
	// viewer is the latest collection to show that _id and perhaps be a view, or nil.
	viewer *collection
}

// viewKey is the same for a document and for what a view in its database shows of it.
func viewKey(c *collection, id bsonx.Value) uint64 {
	return bsonx.Mix(c.database.serial, bsonx.Hash(id))
}

func (j *Judge) noteWritten(c *collection, p *played, id bsonx.Value) {
	if earlier, _ := j.writtenIDs.Get(viewKey(c, id)); earlier.viewer != nil {
		earlier.viewer.twinned = true
	}
	j.writtenIDs.Put(viewKey(c, id), write{at: j.clock, ended: p.Asked.Add(p.RecordedLatency)})
}

// unlisted reports whether nothing shows the collection not to be a view.
func (d Documents) unlisted() bool {
	return (d.j.holds != nil || d.j.start.Learned) && d.c.lastWrite == 0 && !d.OptionsKnown() && !d.IndexesKnown()
}

// mayBeView reports whether a document may be a view's, and have changed since it was confirmed.
func (d Documents) mayBeView(doc bsonx.Doc, confirmed moment) bool {
	if !d.unlisted() {
		return false
	}
	written, _ := d.j.writtenIDs.Get(viewKey(d.c, bsonx.Get(doc, "_id")))
	return d.c.view || confirmed != 0 && written.at > confirmed
}

// noteShown takes the confirmation of a document. A write that ran beside the read stays later than that.
func (d Documents) noteShown(id bsonx.Value) {
	if !d.unlisted() || d.step.Writes() {
		return
	}
	written, _ := d.j.writtenIDs.Get(viewKey(d.c, id))
	if written.viewer = d.c; !d.step.Asked.After(written.ended) {
		d.j.clock++
		written.at, d.c.twinned = d.j.clock, true
	}
	d.j.writtenIDs.Put(viewKey(d.c, id), written)
}
