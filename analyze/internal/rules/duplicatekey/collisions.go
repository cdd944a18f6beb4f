package duplicatekey

import (
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// content identifies a statement whatever the order of its fields.
type content struct {
	// hash leaves out an inserted document's _id, which some drivers make anew for each attempt.
	hash, id uint64
	position int
}

func (c content) whole() uint64 { return bsonx.Mix(c.hash, c.id) }

// owner is the write that was acknowledged as storing a key.
type owner struct{ content, serial uint64 }

// collision is a statement that was refused with E11000.
type collision struct {
	content
	at history.Sighting
	// asked is when this attempt was made, and first when the earliest with the same content was refused.
	asked, first time.Time
	ns           mongo.Namespace
	sessions
	owner uint64
	onID  bool
	name  string
	value captured.Value
	// skipped counts the later statements that an ordered batch did not run.
	skipped int
	insert  bool
}

func (c *checker) ownerKey(ns mongo.Namespace, key uint64) uint64 {
	return bsonx.Mix(c.catalog.Hash(ns), key)
}

// own notes who stored a document's _id and its keys in the known unique indexes.
func (c *checker) own(st *mongo.Statement, o owner, id uint64) {
	if id != 0 {
		c.owners.Put(c.ownerKey(st.Namespace, id), o)
	}
	collection := c.catalog.Used()
	if collection == nil || st.Action != mongo.Insert {
		return
	}
	for ix := range collection.Indexes() {
		if ix.Spec().Unique {
			c.owners.Put(c.ownerKey(st.Namespace, c.uniqueKey(ix.Spec().Key, st.Document)), o)
		}
	}
}

// uniqueKey is the hash of the keyValue that an error would give for the document.
func (c *checker) uniqueKey(pattern, doc bsonx.Doc) uint64 {
	start, key := bsoncore.AppendDocumentStart(c.buffer[:0])
	for field := range bsonx.Fields(pattern) {
		if value := bsonx.Path(doc, field); value.Type != bsonx.TypeMissing {
			key = bsonx.AppendField(key, field, value)
		}
	}
	c.buffer = bsonx.End(key, int(start))
	return bsonx.HashFields(c.buffer, nil)
}

func (c *checker) collide(op *history.Op, st *mongo.Statement, this content) {
	failure := op.Result(this.position).Error
	pattern := bsonx.Nested(bsonx.Get(failure, "keyPattern"))
	field, _ := bsonx.First(pattern)
	onID := field == "_id" && bsonx.Len(pattern) == 1
	if text := mongo.ErrorOf(failure).Message; pattern == nil {
		onID = strings.Contains(text, "_id_") || !strings.Contains(text, "index:")
	}
	key := this.id
	keyValue := bsonx.Get(failure, "keyValue")
	if !onID {
		key = bsonx.HashFields(bsonx.Nested(keyValue), nil)
	}
	o, _ := c.owners.Get(c.ownerKey(st.Namespace, key))
	if o != (owner{}) && o.content != this.hash {
		return
	}
	col := &collision{
		content: this, at: op.Replied(), asked: op.Request().At.Time, ns: st.Namespace, sessions: sessionsOf(op),
		owner: o.serial, onID: onID, insert: st.Action == mongo.Insert, name: "_id", value: captured.Of(st.ID),
	}
	col.first = col.asked
	if earlier := c.collisions.Peek(this.whole()); earlier != nil && earlier.owner == col.owner {
		col.first = earlier.first
	}
	if !onID && keyValue.Type != bsonx.TypeMissing {
		col.name, col.value = "key", captured.Of(keyValue)
	}
	if last := op.Result(op.NumStatements() - 1); !last.Done && last.Error == nil {
		col.skipped = op.NumStatements() - 1 - this.position
	}
	if !c.pair(c.doubts.Peek(this.whole()), col) && (onID || !c.pairByContent(col)) {
		c.collisions.Put(this.whole(), col)
	}
}

// pairByContent looks for an earlier attempt under another _id.
func (c *checker) pairByContent(col *collision) bool {
	whole, ok := c.byContent.Get(col.hash)
	return ok && c.pair(c.doubts.Peek(whole), col)
}

// pair settles whether a collision is with the document that the doubted attempt stored.
func (c *checker) pair(d *doubt, col *collision) bool {
	switch {
	case d == nil || col == nil || !d.at.Conn.Client().Same(col.at.Conn.Client()):
		return false
	case col.asked.Before(d.at.Time) || col.asked.Sub(d.at.Time) > c.Duration(duplicateRetry):
		return false
	case col.owner != 0 && col.owner != d.serial:
		return false // Another write is known to have stored the key.
	case col.retry != 0 && col.retry == d.retry:
		return false // The server recognises a retryable write, so the first attempt got the same error.
	case !col.onID && col.id != 0 && col.id == d.id && col.insert:
		return false // The server checks the _id first and found it free, so the first attempt stored nothing.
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
