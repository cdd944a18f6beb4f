package destructivewrite

import (
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

type kind uint8

const (
	deletes kind = iota + 1
	overwrites
	// drops takes a collection or a database away, and renames a collection.
	drops
	renames
	// replaces puts other documents in a collection's place.
	replaces
	dropsIndex
	hidesIndex
)

func (k kind) onIndex() bool { return k == dropsIndex || k == hidesIndex }

func (k kind) byFilter() bool { return k == deletes || k == overwrites }

// deed is what a command, or several runs of it, did to one namespace.
type deed struct {
	kind kind
	at   history.Sighting
	// ended is zero while it runs.
	ended   time.Time
	command string
	// ns has no collection for a whole database.
	ns mongo.Namespace
	// object is the shape of a statement, the words for an index, or a collection's other name.
	object string
	// filter is nil if it is too long to keep. changed has the top-level fields of an overwrite, and is nil if it can change any.
	filter  bsonx.Doc
	changed []string
	// expiry is set for a delete of what is older than a time in the past. Some queries are bound to miss that.
	expiry bool
	// key is the index's, where that is known.
	key bsonx.Doc
	// documents is 0 if their number is not known.
	documents int64
	runs      int
	txn       *history.Transaction
	// resets is set on a drop by a client that has just started, as a test suite has. It expects to find nothing afterwards.
	resets bool
	// own is set if only its client has been seen to use the data, and made all of it.
	// used is set if another client has, or if queries have found documents from before the input.
	own, used bool
	// unsure is set if no reply says that it was done, and redone once the index or the collection has been made again.
	unsure, redone bool
	effects        []*effect
}

func (d *deed) reaches(ns mongo.Namespace, op *history.Op) bool {
	return d.ns.DB == ns.DB && (d.ns.Collection == "" || d.ns.Collection == ns.Collection) &&
		op.Conn().Server().Deployment() == d.at.Conn.Server().Deployment()
}

func (d *deed) sameJob(other *deed) bool {
	return d.kind == other.kind && d.ns == other.ns && (d.object == other.object || d.kind == replaces) &&
		d.txn == nil && other.txn == nil && d.own == other.own && d.unsure == other.unsure &&
		d.at.Conn.Client().Same(other.at.Conn.Client()) && d.at.Conn.Server().Deployment() == other.at.Conn.Server().Deployment()
}

func (d *deed) absorb(next *deed) {
	d.ended, d.redone, d.used = next.ended, d.redone && !d.kind.onIndex(), d.used || next.used
	d.runs++
	if d.kind.byFilter() {
		d.documents += next.documents
	}
}

// complete takes in a command's end, and reports whether the deed may have been done.
func (c *checker) complete(d *deed, op *history.Op) bool {
	d.ended, d.runs, d.txn = c.Now(), 1, op.Transaction()
	reply := op.Answer()
	// A write that is cut short leaves what it has done.
	interrupted := op.Code().Inconclusive() || op.Code() == mongo.Interrupted
	d.unsure = reply == nil || interrupted && !op.Reply().WriteConcernError
	switch {
	case d.unsure:
	case !op.Ran():
		return false
	case d.kind.byFilter():
		counts := mongo.CountsOf(d.command, op.Request().Body, reply)
		d.documents = counts.Deleted
		if d.kind == overwrites {
			d.documents = counts.Modified
		}
		if !c.Reached(d.documents, massDocuments) {
			return false
		}
	case d.command == "drop" && op.Conn().Server().Role() != mongo.Router && !bsonx.Has(reply, "ns") && !bsonx.Has(reply, "nIndexesWas"):
		return false
	case d.kind == hidesIndex && bsonx.Truthy(bsonx.Get(reply, "hidden_old")),
		d.kind == dropsIndex && bsonx.Clamp(bsonx.Get(reply, "nIndexesWas")) == 1:
		return false
	}
	c.weigh(d)
	return true
}

const (
	// recurring is the number of runs from which a job is taken to be scheduled.
	recurring = 3
	// largeExpiry is how many times more than other deletes an expiry must take to be notable.
	largeExpiry = 10
)

// notable reports whether a deed is worth a line even if nobody suffers from it.
func (c *checker) notable(d *deed) bool {
	switch {
	case d.own || d.unsure || d.redone:
		return false
	case d.expiry:
		return c.Reached(d.documents/int64(d.runs)/largeExpiry, massDocuments)
	case d.kind == overwrites, d.kind == drops:
		return d.runs < recurring
	case d.kind == replaces:
		return d.runs == 1 && (d.used || d.documents > 0)
	case d.kind == renames:
		return d.used
	}
	return true
}
