package rules

import (
	"strings"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/internal/state"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// content identifies a statement whatever the order of its fields.
type content struct {
	// hash leaves out an inserted document's _id, which some drivers make anew for each attempt.
	hash, id uint64
	position int
}

func (c content) whole() uint64 { return state.Mix(c.hash, c.id) }

// owner is the write that was acknowledged as storing a key.
type owner struct{ content, serial uint64 }

type collision struct {
	content
	at state.Sighting
	// asked is when this attempt was made, and first when the earliest with the same content was refused.
	asked, first time.Time
	ns           *state.Namespace
	sessions
	owner   uint64
	onID    bool
	name    string
	value   captured.Value
	skipped int
	insert  bool
}

func ownerKey(ns *state.Namespace, key uint64) uint64 { return state.Mix(ns.Hash+ns.Generation, key) }

// own notes who stored a document's _id and its keys in the known unique indexes.
func (c *duplicateChecker) own(op *state.Op, st *state.Statement, o owner, id uint64) {
	if id != 0 {
		c.owners.Put(ownerKey(st.NS, id), o)
	}
	if op.Collection == nil || st.Kind != state.Insert {
		return
	}
	for _, ix := range op.Collection.Indexes {
		if ix.Unique {
			c.owners.Put(ownerKey(st.NS, uniqueKey(ix.Key, st.Document)), o)
		}
	}
}

// uniqueKey is the hash of the keyValue that an error would give for the document.
func uniqueKey(pattern, doc bsonx.Doc) uint64 {
	var key uint64
	for field := range bsonx.Fields(pattern) {
		key += state.Mix(state.HashText(field), state.Hash(bsonx.Path(doc, field)))
	}
	return key
}

func (c *duplicateChecker) collide(op *state.Op, st *state.Statement, this content) {
	pattern := bsonx.Nested(bsonx.Get(st.Error, "keyPattern"))
	field, _ := bsonx.First(pattern)
	onID := field == "_id" && bsonx.Len(pattern) == 1
	if text := bsonx.Text(bsonx.Get(st.Error, "errmsg")); pattern == nil {
		onID = strings.Contains(text, "_id_") || !strings.Contains(text, "index:")
	}
	key := this.id
	keyValue := bsonx.Get(st.Error, "keyValue")
	if !onID {
		key = state.HashFields(bsonx.Nested(keyValue), nil)
	}
	o, owned := c.owners.Get(ownerKey(st.NS, key))
	if owned && o.content != this.hash {
		return
	}
	col := &collision{
		content: this, at: op.Replied(), asked: op.Request.At.Time, ns: st.NS, sessions: sessionsOf(op.Request.Body),
		owner: o.serial, onID: onID, insert: st.Kind == state.Insert, name: "_id", value: keep(st.ID),
	}
	col.first = col.asked
	if earlier := c.collisions.Peek(this.whole()); earlier != nil && earlier.owner == col.owner {
		col.first = earlier.first
	}
	if !onID && keyValue.Type != bsonx.TypeMissing {
		col.name, col.value = "key", keep(keyValue)
	}
	if last := &op.Statements[len(op.Statements)-1]; !last.Done && last.Error == nil {
		col.skipped = len(op.Statements) - 1 - this.position
	}
	if !c.pair(c.doubts.Peek(this.whole()), col) && (onID || !c.pairByContent(col)) {
		c.collisions.Put(this.whole(), col)
	}
}

// pairByContent looks for an earlier attempt under another _id.
func (c *duplicateChecker) pairByContent(col *collision) bool {
	whole, ok := c.byContent.Get(col.hash)
	return ok && c.pair(c.doubts.Peek(whole), col)
}

// pair settles whether a collision is with the document that the doubted attempt stored.
func (c *duplicateChecker) pair(d *doubt, col *collision) bool {
	switch {
	case d == nil || col == nil || !d.at.Conn.Owner.Same(col.at.Conn.Owner):
		return false
	case col.asked.Before(d.at.Time) || col.asked.Sub(d.at.Time) > c.duration(duplicateRetry):
		return false
	case col.owner != 0 && col.owner != d.serial:
		return false // another write is known to have stored it
	case col.retry != 0 && col.retry == d.retry:
		return false // the server knows a retryable write again, so this is how the first attempt ended too
	case !col.onID && col.id != 0 && col.id == d.id && col.insert:
		return false // _id is checked first, and it was free
	case !c.mayBeRetry(d.attempt, col):
		return false
	}
	if d.proof == nil {
		d.proof = col
	}
	if !d.closed.IsZero() && d.session != 0 {
		c.suspects.Put(d.session, d.attempt)
	}
	return true
}
