package replay

import (
	"bytes"
	"slices"

	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// maxRunning is how many simultaneous requests on one collection are checked
// against each other. Any more are taken to race.
const maxRunning = 256

// traffic counts a deployment's writes as the capture goes by.
type traffic struct {
	// writing and dropping are the writes and dropDatabases in flight.
	writing, dropping int
	// writes and drops count those begun, and overlaps the writes that began during another.
	writes, drops, overlaps uint64
}

// startRace notes that the recorded server has received o, and marks the
// requests whose results depend on which of them it ran first.
func startRace(o *op) {
	site, writes := o.site, o.writes()
	if site.dropping > 0 || o.seesAll() && site.writing > 0 {
		o.suspect(outcome.Race)
	}
	if writes {
		if site.writing > 0 {
			site.overlaps++
		}
		site.writing++
		site.writes++
		if o.request.Command == "dropDatabase" {
			site.dropping++
			site.drops++
		}
	}
	o.writesBefore, o.dropsBefore = site.writes, site.drops
	for _, c := range o.written {
		c.writes++
	}
	for _, c := range o.touched {
		if len(c.running) == maxRunning {
			o.suspect(outcome.Race)
			o.tangled = writes
			continue
		}
		for _, other := range c.running {
			if other.conn != o.conn && (writes || other.writes()) {
				collide(o, other)
			}
		}
		c.running = append(c.running, o)
	}
}

// endRace notes that the recorded server is done with o.
func endRace(o *op) {
	site := o.site
	if site.drops != o.dropsBefore || o.seesAll() && site.writes != o.writesBefore {
		o.suspect(outcome.Race)
	}
	if o.writes() {
		site.writing--
		if o.request.Command == "dropDatabase" {
			site.dropping--
		}
	}
	for _, c := range o.touched {
		if i := slices.Index(c.running, o); i >= 0 {
			c.running = slices.Delete(c.running, i, i+1)
		}
	}
}

// seesAll reports whether any write at all bears on the op. The first
// statement of a transaction takes a snapshot of every collection.
func (o *op) seesAll() bool {
	return len(o.touched) == 0 && o.kind != kindEndTransaction && o.kind != kindGetMore || o.txn != nil && o.txn.first == o
}

// collide takes two requests in flight on one collection, at least one a write.
func collide(later, earlier *op) {
	a, b := later.request, earlier.request
	if a.ID == b.ID && later.conn.Server != earlier.conn.Server && bytes.Equal(a.Body, b.Body) {
		later.skip = outcome.SeenTwice
		return
	}
	both := later.writes() && earlier.writes()
	if both {
		later.contended, earlier.contended = true, true
	}
	f, g := later.reach(), earlier.reach()
	if !f.overlaps(g) {
		return
	}
	if earlier.writes() {
		later.suspect(outcome.Race)
	}
	if later.writes() {
		earlier.suspect(outcome.Race)
	}
	if both && !f.commutes(g) {
		// The narrower of the two says which documents are in doubt.
		if f.field == "" || g.field == "_id" {
			earlier.tangled = true
		} else {
			later.tangled = true
		}
	}
}
