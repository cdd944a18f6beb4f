package command

import (
	"errors"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/store"
)

const (
	// maxBatch is the most statements in one command.
	maxBatch = 100_000
	// maxErrorText is how many bytes of write errors have their messages, so that the reply stays a document.
	maxErrorText = 1 << 20
	// Write errors past smallError have their detail up to maxLargeErrors in all. Each can quote a whole key or validator.
	smallError, maxLargeErrors = 256, 8 << 20
)

// batchFields are common to the commands that take a batch of statements.
var batchFields = schema{
	{"ordered", boolean}, {"bypassDocumentValidation", flag}, {"bypassEmptyTsReplacement", boolean},
	{"stmtId", numeric}, {"stmtIds", array},
}

func checkBatchSize(statements bsonx.Doc) error {
	if n := bsonx.Len(statements); n < 1 || n > maxBatch {
		return errs.New(mongo.InvalidLength, "Write batch sizes must be between 1 and %d. Got %d operations.", maxBatch, n)
	}
	return nil
}

// statement runs one statement of a batch. A failure is that statement's alone,
// while an error fails the whole command.
func (c *call) statement(index int, run func() (outcome, error)) (done outcome, failure *errs.Error, err error) {
	if err := c.interrupted(); err != nil {
		return outcome{}, nil, err
	}
	done, err = c.once(index, run)
	if err == nil {
		return done, nil, nil
	}
	if c.piecemeal && errors.Is(err, store.ErrFull) {
		err = c.errFull() // The reply must show the statements that have been committed.
	}
	failure, ok := errors.AsType[*errs.Error](err)
	if !ok || failure.Code == mongo.MaxTimeMSExpired || failure.Code == mongo.Interrupted || c.trial != nil && failure.Code != mongo.DuplicateKey {
		return outcome{}, nil, err
	}
	c.failed = true
	return outcome{}, c.abridged(c.failure(err)), nil
}

// abridged leaves out the detail of a large write error once a batch has had too many.
func (c *call) abridged(failure *errs.Error) *errs.Error {
	size := len(failure.Message) + len(failure.Extra)
	if size <= smallError {
		return failure
	}
	if c.largeErrors >= maxLargeErrors {
		return &errs.Error{Code: failure.Code, Unsupported: failure.Unsupported}
	}
	c.largeErrors += size
	return failure
}

// stopped reports whether the rest of the batch is to be left undone.
func (c *call) stopped() bool {
	return c.failed && (c.inTransaction() || !c.fields.has("ordered") || c.fields.bool("ordered"))
}

// tally is the sum of a batch's statements.
type tally struct {
	n, modified      int
	upserted, errors bsonx.Builder
}

// runBatch runs each of an insert's, update's or delete's statements, and replies.
func (c *call) runBatch(statements bsonx.Doc, run func(index int, statement bsonx.Doc) (outcome, error)) error {
	var sum tally
	index := 0
	for _, statement := range bsonx.Fields(statements) {
		done, failure, err := c.statement(index, func() (outcome, error) { return run(index, statement.Data) })
		// MongoDB writes a batch of inserts in one step.
		if err == nil && c.name != "insert" {
			err = c.checkpoint()
		}
		if err != nil {
			return err
		}
		if sum.add(index, done, failure); c.stopped() {
			break
		}
		index++
	}
	if c.name == "insert" {
		if err := c.checkpoint(); err != nil {
			return err
		}
	}
	c.addTally(&sum)
	return nil
}

func (t *tally) add(index int, done outcome, failure *errs.Error) {
	t.n, t.modified = t.n+done.n, t.modified+done.modified
	if present(done.upserted) {
		t.upserted.Push(begin("index", bsonx.Int32(int32(index))).Add("_id", done.upserted).Document())
	}
	if failure != nil {
		entry := bsoncore.AppendInt32Element(make([]byte, 4, 256), "index", int32(index))
		entry = appendFailure(entry, failure, t.errors.Size() < maxErrorText)
		t.errors.Push(bsonx.Document(bsonx.End(entry, 0)))
	}
}

func appendFailure(dst []byte, failure *errs.Error, withMessage bool) []byte {
	message := ""
	if withMessage {
		message = failure.Message
	}
	dst = bsoncore.AppendInt32Element(dst, "code", int32(failure.Code))
	return appendDetail(bsoncore.AppendStringElement(dst, "errmsg", message), failure)
}

func (c *call) addTally(sum *tally) {
	if c.unacknowledged() {
		*sum = tally{}
	}
	c.addInt("n", sum.n)
	c.addOpTime()
	if sum.errors.Len() > 0 {
		c.add("writeErrors", sum.errors.Array())
	}
	c.addRetried()
	if sum.upserted.Len() > 0 {
		c.add("upserted", sum.upserted.Array())
	}
	if c.name == "update" {
		c.addInt("nModified", sum.modified)
	}
}

// addOpTime commits, and says where in the replica set's history the writes are.
func (c *call) addOpTime() {
	if c.Conn == nil || c.standalone() || c.trial != nil {
		return
	}
	if !c.inTransaction() {
		c.commit()
	}
	c.add("electionId", bsonx.ObjectID(mongo.ElectionID(c.engine.set.term)))
	c.add("opTime", c.engine.applied.Value())
}
