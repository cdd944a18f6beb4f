package command

import (
	"cmp"
	"errors"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/changes"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
)

// defaultAwait is how long a getMore awaits data if it has no maxTimeMS.
const defaultAwait = time.Second

var getMoreFields = schema{
	{"collection", text | required}, {"batchSize", natural}, {"term", long}, {"lastKnownCommittedOpTime", object},
}

func (c *call) getMore(cur *cursor) error {
	_, c.changeStreamed = cur.stream.(*changes.Stream)
	var start int
	c.reply, start = bsonx.Begin(c.reply, bsonx.TypeDocument, "cursor")
	cur.busy = true
	over, err := c.nextBatch(cur)
	cur.busy, cur.lastUse = false, c.engine.now
	if crowded := errors.Is(err, errCrowded); !over && (err == nil || crowded) {
		if failure := c.park(cur); failure != nil {
			over, err = true, failure
		}
	} else {
		over = true
	}
	if over {
		c.engine.closeCursor(cur)
	}
	c.endCursorReply(cur, start)
	return err
}

// checkOutCursor finds the cursor, and checks that this request may read it.
func (c *call) checkOutCursor() (*cursor, error) {
	if err := long.check("getMore", "getMore", c.arg); err != nil {
		return nil, err
	}
	id, ns := c.arg.Int64(), mongo.Namespace{DB: c.db, Collection: c.fields.text("collection")}
	switch cur := c.engine.cursors[id]; {
	case cur == nil:
		return nil, gone(c.engine.shed.cursors, mongo.CursorNotFound, "cursor id %d not found", id)
	case cur.busy:
		return nil, errs.New(mongo.CursorInUse, "cursor id %d is already in use", id)
	case cur.ns != ns:
		return nil, errs.New(mongo.Unauthorized, "Requested getMore on namespace '%s', but cursor belongs to a different namespace %s", ns, cur.ns)
	case cur.session == nil && c.session != nil:
		return nil, errs.New(50736, "Cannot run getMore on cursor %d, which was not created in a session, in a session", id)
	case cur.session != nil && c.session == nil:
		return nil, errs.New(50737, "Cannot run getMore on cursor %d, which was created in a session, without an lsid", id)
	case cur.session != c.session:
		return nil, errs.New(50738, "Cannot run getMore on cursor %d, which was created in another session", id)
	case !cur.inTransaction && c.inTransaction():
		return nil, errs.New(50739, "Cannot run getMore on cursor %d, which was not created in a transaction, in a transaction", id)
	case cur.inTransaction && !c.inTransaction():
		return nil, errs.New(50740, "Cannot run getMore on cursor %d, which was created in a transaction, without a txnNumber", id)
	case present(c.MaxTimeMS) && !cur.awaitData:
		return nil, errs.New(mongo.BadValue, "cannot set maxTimeMS on getMore command for a non-awaitData cursor")
	default:
		return cur, nil
	}
}

// nextBatch appends the next batch, waiting for its first document if the cursor awaits data.
func (c *call) nextBatch(cur *cursor) (over bool, err error) {
	if err := c.cursorCheckedOut(); err != nil {
		return true, err
	}
	until := time.Now().Add(cmp.Or(time.Duration(bsonx.Clamp(c.MaxTimeMS))*time.Millisecond, defaultAwait))
	for mark := len(c.reply); ; c.reply = c.reply[:mark] {
		n, over, err := c.addBatch(cur, "nextBatch", cmp.Or(c.fields.int("batchSize"), anyBatchSize))
		if n > 0 || over || err != nil || !cur.awaitData || c.Conn == nil || !time.Now().Before(until) {
			return over, err
		}
		if err := c.wait(until); err != nil {
			return true, err
		}
		if cur.id == 0 {
			return true, errs.New(mongo.CursorKilled, "the cursor was killed while it was in use")
		}
	}
}

var killCursorsFields = schema{{"cursors", array | required}}

func (c *call) killCursors(mongo.Namespace) error {
	var killed, notFound bsonx.Builder
	for i, id := range bsonx.Fields(c.fields.doc("cursors")) {
		if err := long.check("killCursors.cursors", i, id); err != nil {
			return err
		}
		if cur := c.engine.cursors[id.Int64()]; cur != nil {
			c.engine.closeCursor(cur)
			killed.Push(id)
		} else {
			notFound.Push(id)
			c.result.OutOfMemory = c.engine.shed.cursors
		}
	}
	c.add("cursorsKilled", killed.Array())
	c.add("cursorsNotFound", notFound.Array())
	c.add("cursorsAlive", bsonx.Array())
	c.add("cursorsUnknown", bsonx.Array())
	return nil
}
