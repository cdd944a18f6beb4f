package command

import (
	"math"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/aggregate"
	"github.com/mongosleuth/mongosleuth/server/internal/changes"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/query"
	"github.com/mongosleuth/mongosleuth/server/internal/search"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

const (
	// defaultBatchSize is the most documents in a first batch whose size is not given.
	defaultBatchSize = 101
	// anyBatchSize leaves only the limit on a batch's bytes.
	anyBatchSize = math.MaxInt64
	// maxCursors is how many cursors may be open. MongoDB has no such limit.
	maxCursors = 100_000
	// cursorBytes is what an open cursor takes beside its command and its results, as measured.
	cursorBytes = 1024
	// maxCopied is the size of stored documents up to which a cursor counts them as its own.
	// Past it, they count only once they have been replaced, but so does all else that is.
	maxCopied = 1 << 20
)

// cursor is a stream that a client reads in batches.
type cursor struct {
	ns     mongo.Namespace
	stream aggregate.Stream
	// ended is set for a tailable cursor, which stays open when its stream runs dry, until this reports true.
	ended func() bool
	// awaitData makes a getMore wait for documents.
	awaitData bool
	// singleBatch closes the cursor after its first batch.
	singleBatch bool
	noTimeout   bool

	// id is 0 until the cursor is kept, and again once it is closed.
	id      int64
	lastUse time.Time
	session *session
	// inTransaction is set for a cursor that closes with its session's transaction.
	inTransaction bool
	// at is the time of a snapshot read, or 0.
	at mongo.Stamp
	// past is set if it reads a snapshot.
	past bool
	// pending is a document that did not fit into the last batch.
	pending bsonx.Doc
	// busy is set while a getMore waits on the cursor.
	busy bool
	// search, pipeline and sources, any of which may be nil, are what the stream reads.
	search   *search.Search
	pipeline *aggregate.Pipeline
	sources  *pipelineCatalog
	// fixedBytes is the memory that it keeps however far it has been read.
	fixedBytes int
	hold       hold
	// pin is set while it keeps old versions alive. One from a snapshot read lasts as long as the cursor.
	pin *store.Pin
}

// cursorOptions reads the batchSize in a command's cursor field.
func (c *call) cursorOptions(otherwise int64) (int64, error) {
	f, err := schema{{"batchSize", natural}}.parse(make(fields, 0, 1), "cursor", c.fields.doc("cursor"))
	if f.has("batchSize") {
		return f.int("batchSize"), nil
	}
	return otherwise, err
}

// openCursor replies with a first batch of at most batchSize documents, and
// keeps a copy of the cursor if there may be more.
func (c *call) openCursor(cur *cursor, batchSize int64) (err error) {
	if c.trial != nil {
		c.trial.returned, err = aggregate.Count(cur.stream)
		return err
	}
	if c.snapshot != nil {
		cur.at = c.snapshot.at
	}
	// Pipelines go on compiling as they run, but keep none of that.
	cur.fixedBytes = c.engine.compiled
	var start int
	c.reply, start = bsonx.Begin(c.reply, bsonx.TypeDocument, "cursor")
	_, over, err := c.addBatch(cur, "firstBatch", batchSize)
	if err == nil && !over && !cur.singleBatch {
		cur.id, err = c.keepCursor(*cur)
	}
	if c.endCursorReply(cur, start); c.name == "listCollections" || c.name == "listIndexes" {
		c.reply = append(c.reply[:start], fieldsOf(c.reply[start:]).arrange(listCursorFields)...)
	}
	return err
}

// listCursorFields are in the order that MongoDB gives them for a list of collections or indexes.
var listCursorFields = schema{{"id", long}, {"ns", text}, {"firstBatch", array}}

// addBatch appends an array of the cursor's next documents, and reports whether they are its last.
func (c *call) addBatch(cur *cursor, name string, size int64) (n int64, over bool, err error) {
	reply, start := bsonx.Begin(c.reply, bsonx.TypeArray, name)
	for ; n < size; n++ {
		doc := cur.pending
		if cur.pending = nil; doc == nil {
			if doc, err = cur.stream.Next(); doc == nil || err != nil {
				over = cur.ended == nil || cur.ended()
				break
			}
		}
		if len(doc) > bsonx.MaxSize+maxOverhead {
			err = errs.New(mongo.BSONObjectTooLarge, "BSONObj size: %d is invalid. Size must be between 0 and %d(16MB)", len(doc), bsonx.MaxSize+maxOverhead)
			break
		}
		if n > 0 && len(reply)-start+len(doc) > bsonx.MaxSize {
			cur.pending = doc
			break
		}
		if crowded := c.needRoom(len(reply) + len(doc)); crowded != nil {
			// A getMore may give a short batch. Clients take a short first batch, or an empty one, for the end.
			if cur.pending = doc; cur.id == 0 || n == 0 {
				err = crowded
			}
			break
		}
		reply = strconv.AppendInt(append(reply, byte(bsonx.TypeDocument)), n, 10)
		reply = append(append(reply, 0), doc...)
	}
	c.reply = bsonx.End(reply, start)
	if known, ok := cur.stream.(interface{ Done() bool }); ok && n > 0 && cur.pending == nil {
		over = over || known.Done()
	}
	return n, over, err
}

// maxOverhead is how much larger than a stored document one in a reply may be.
const maxOverhead = 16 << 10

func (c *call) endCursorReply(cur *cursor, start int) {
	if stream, ok := cur.stream.(*changes.Stream); ok {
		c.add("postBatchResumeToken", bsonx.Document(stream.Token(cur.pending != nil)))
	}
	c.reply = bsoncore.AppendInt64Element(c.reply, "id", cur.id)
	c.reply = bsoncore.AppendStringElement(c.reply, "ns", cur.ns.String())
	if cur.at != 0 {
		c.add("atClusterTime", cur.at.Value())
	}
	c.reply = bsonx.End(c.reply, start)
}

func (c *call) keepCursor(cur cursor) (int64, error) {
	e := c.engine
	if len(e.cursors) >= maxCursors {
		return 0, errs.New(mongo.ExceededMemoryLimit, "the bundled server's limit of %d open cursors is reached: read cursors to their end, or close them", maxCursors)
	}
	c.space.kept = true
	cur.search, cur.pipeline, cur.sources = c.search, c.pipeline, c.sources
	cur.fixedBytes += cursorBytes
	if results, ok := cur.stream.(*aggregate.List); ok {
		cur.fixedBytes += results.Bytes()
	} else {
		cur.fixedBytes += query.CompiledSize(c.Body)
	}
	cur.hold.end = func() {
		e.shed.cursors = true
		e.closeCursor(&cur)
	}
	if past := c.past(); past != nil {
		cur.pin, cur.past = past.pin.Share(cur.hold.end), true
	}
	cur.inTransaction = c.inTransaction()
	if err := c.park(&cur); err != nil {
		cur.pin.Release()
		return 0, err
	}
	for cur.id == 0 || e.cursors[cur.id] != nil {
		cur.id = e.random.Int64()
	}
	cur.ns, cur.lastUse, cur.session = cur.ns.Clone(), e.now, c.session
	e.cursors[cur.id] = &cur
	e.totals.cursorsOpened++
	if s := c.session; s != nil {
		if s.cursors == nil {
			s.cursors = map[int64]*cursor{}
		}
		s.cursors[cur.id] = &cur
	}
	return cur.id, nil
}

// park readies a cursor to wait for its next getMore, and accounts for what it keeps meanwhile.
func (c *call) park(cur *cursor) error {
	e := c.engine
	own, stored := cur.fixedBytes+cur.pipeline.Kept()+cur.sources.park(), 0
	if cur.search != nil {
		var bytes int
		bytes, stored = cur.search.Park()
		own += bytes
	}
	if cur.stream == aggregate.Stream(cur.search) {
		stored += len(cur.pending)
	} else {
		own += len(cur.pending)
	}
	switch {
	case cur.past || cur.inTransaction: // Its snapshot is pinned.
	case stored <= maxCopied:
		cur.pin.Release()
		cur.pin, own = nil, own+stored
	case cur.pin == nil || !cur.search.Sorts: // Only a sort holds documents that were read before this command.
		cur.pin.Release()
		cur.pin = e.store.Pin(cur.hold.end)
	}
	if int64(own) > e.budget.room() {
		return errs.OutOfMemory("the results of the cursor")
	}
	c.held = &cur.hold
	e.budget.use(c.held, int64(own))
	return nil
}

func (e *Engine) closeCursor(cur *cursor) {
	e.budget.free(&cur.hold)
	cur.pin.Release()
	delete(e.cursors, cur.id)
	if cur.session != nil {
		delete(cur.session.cursors, cur.id)
	}
	if cur.id = 0; cur.busy {
		e.set.wake()
	}
}

// expireCursors closes idle cursors. As in MongoDB, one in a session lives as long as the session.
func (e *Engine) expireCursors() {
	for _, cur := range e.cursors {
		if cur.session == nil && !cur.noTimeout && !cur.busy && e.now.Sub(cur.lastUse) >= e.settings.cursorTimeout {
			e.closeCursor(cur)
			e.totals.cursorsTimedOut++
		}
	}
}
