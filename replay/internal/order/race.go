package order

import (
	"bytes"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

// maxRunning is how many simultaneous requests on one collection are checked
// against each other. Any more are taken to race.
const maxRunning = 256

// untimedSpan is how long an untimed request may have run before its reply. Each counts as running for that
// long after its own reply instead, and so is there to meet those that may have overlapped it.
const untimedSpan = 250 * time.Millisecond

// startRace notes that the recorded server has received a request, and marks
// the requests whose results depend on which of them it ran first.
func startRace(d *draft) {
	in, writes := d.deployment, d.Writes()
	if in.dropping > 0 || d.seesAll() && in.writing > 0 {
		d.suspect(outcome.Race)
	}
	if writes {
		if in.writing > 0 {
			in.overlaps++
		}
		in.writing++
		in.writes++
		if d.Command == "dropDatabase" {
			in.dropping++
			in.drops++
		}
	}
	d.writesBefore, d.dropsBefore = in.writes, in.drops
	for _, c := range d.Written {
		c.writes++
		if d.Sent() {
			c.sent++
		}
	}
	for _, c := range d.Touched {
		if len(c.running) == maxRunning && c.running[0].ended {
			c.running = slices.Delete(c.running, 0, 1)
		}
		if len(c.running) == maxRunning {
			d.suspect(outcome.Race)
			d.OrderMatters = writes
			continue
		}
		for _, other := range c.running[d.since(c.running):] {
			if other.Conn != d.Conn && (writes || other.Writes()) {
				collide(d, other)
			}
		}
		c.running = append(c.running, d)
	}
}

// since returns the place in running before which all are known to have ended when the request was sent.
func (d *draft) since(running []*draft) int {
	for i := len(running) - 1; i >= 0 && d.untimed; i-- {
		other := running[i]
		if other.ended && (other.Conn == d.Conn || other.Asked.Before(d.Conn.Start().Time) || d.Asked.Sub(other.Asked) > untimedSpan) {
			return i + 1
		}
	}
	return 0
}

// endRace notes that the recorded server is done with a request.
func endRace(d *draft) {
	in := d.deployment
	if in.drops != d.dropsBefore || d.seesAll() && in.writes != d.writesBefore {
		d.suspect(outcome.Race)
	}
	if d.Writes() {
		in.writing--
		if d.Command == "dropDatabase" {
			in.dropping--
		}
	}
	if !d.untimed {
		d.stopRunning()
	}
}

func (d *draft) stopRunning() {
	for _, c := range d.Touched {
		if i := slices.Index(c.running, d); i >= 0 {
			c.running = slices.Delete(c.running, i, i+1)
		}
	}
}

// seesAll reports whether any write at all bears on the request. The first
// statement of a transaction takes a snapshot of every collection.
func (d *draft) seesAll() bool {
	return len(d.Touched) == 0 && d.Class != mongo.ClassTransaction && d.Command != "getMore" || d.txn != nil && d.txn.first == d
}

// collide takes two requests in flight on one collection, at least one a write.
func collide(later, earlier *draft) {
	if later.requestID == earlier.requestID && later.Conn.Server() != earlier.Conn.Server() && bytes.Equal(later.Body, earlier.Body) {
		later.Skip = outcome.SeenTwice
		return
	}
	both := later.Writes() && earlier.Writes()
	if both {
		later.Contended, earlier.Contended = true, true
	} else if later.Doubt == outcome.Race && earlier.Writes() || earlier.Doubt == outcome.Race && later.Writes() {
		return // The read is in doubt already, whatever the footprints.
	}
	f, g := later.reach(), earlier.reach()
	if !f.overlaps(g) {
		return
	}
	if earlier.Writes() {
		later.suspect(outcome.Race)
	}
	if later.Writes() {
		earlier.suspect(outcome.Race)
	}
	if both && !f.commutes(g) {
		// The write with the narrower footprint is marked, since only its documents are in doubt.
		if f.Field == "" || g.Field == "_id" {
			earlier.OrderMatters = true
		} else {
			later.OrderMatters = true
		}
	}
}

func (d *draft) reach() *Footprint {
	if !d.reached {
		d.reached = true
		d.trace(&d.footprint)
	}
	return &d.footprint
}
