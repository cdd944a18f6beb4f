package catalog

import (
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// ttlMonitorPeriod is how often MongoDB removes expired documents.
const ttlMonitorPeriod = time.Minute

// LeastSize is about the fewest documents that the collection can hold. Where
// documents expire unseen, that is no more than it held when last counted.
func (c *Collection) LeastSize() int64 {
	if c.expires() {
		return min(c.size, c.counted)
	}
	return c.size
}

// Size returns the number of documents, and the time of the count that it rests on.
// It reports false unless acknowledged writes tell all that has changed since that count.
func (c *Collection) Size(now time.Time) (documents int64, countedAt time.Time, known bool) {
	return c.size, c.countedAt, c.Current(c.countedAt) && (!c.expires() || now.Sub(c.countedAt) < ttlMonitorPeriod)
}

func (c *Collection) expires() bool {
	return c.HasIndex(func(ix *Index) bool { return ix.spec.Expires && !ix.missing })
}

// forgetSizes takes a write whose reply does not count by collection, such as a bulkWrite.
func (c *Catalog) forgetSizes(op *history.Op) {
	for _, st := range op.Statements() {
		if written := c.ensure(st.Namespace).claim(op.Conn().Server()); written != nil {
			written.countedAt = time.Time{}
		}
	}
}

// followWrite carries the size past a write.
func (c *Collection) followWrite(op *history.Op) {
	if !op.Ran() || op.InTransaction() {
		c.countedAt = time.Time{}
	}
	switch name := op.Command().Name; {
	case !op.Ran():
	case name == "insert":
		c.size += op.Counts().Inserted
	case name == "delete":
		c.size = max(0, c.size-op.Counts().Deleted)
	default:
		for i, st := range op.Statements() {
			if op.Result(i).Inserted() {
				c.size++
			} else if st.Action == mongo.Delete {
				c.size = max(0, c.size-op.Counts().Deleted)
			}
		}
	}
}

func replyNumber(op *history.Op, path string) int64 {
	n, _ := bsonx.Int(bsonx.Path(op.Answer(), path))
	return n
}

// followCount learns the size from a read of the whole collection.
func (c *Collection) followCount(op *history.Op) {
	var total int64
	switch name, body := op.Command().Name, op.Request().Body; {
	case bsonx.Filled(op.Search().Filter):
		return
	case name == "count" && asksForAll(body):
		total = replyNumber(op, "n")
	case name == "find" && op.Cursor() == nil && asksForAll(body):
		total = int64(op.Returned())
	case name == "aggregate" && countsAll(bsonx.Nested(bsonx.Get(body, "pipeline"))):
		total, _ = bsonx.Int(bsonx.Path(op.Batch().Documents, "0.n"))
	default:
		return
	}
	c.count(total, op.Reply().At.Time)
}

func (c *Collection) count(documents int64, at time.Time) {
	c.size, c.counted, c.countedAt = documents, documents, at
}

// asksForAll takes a query that has no filter.
func asksForAll(body bsonx.Doc) bool {
	narrows := func(option string) bool { return bsonx.Truthy(bsonx.Get(body, option)) }
	return !slices.ContainsFunc([]string{"limit", "skip", "singleBatch", "hint", "min", "max", "tailable"}, narrows)
}

// countsAll reports whether a pipeline is the one that drivers send for countDocuments({}).
func countsAll(pipeline bsonx.Doc) bool {
	match := bsonx.Nested(bsonx.Path(pipeline, "0.$match"))
	if match == nil || bsonx.Len(match) > 0 || bsonx.Len(pipeline) != 2 {
		return false
	}
	group := bsonx.Nested(bsonx.Path(pipeline, "1.$group"))
	each, _ := bsonx.Int(bsonx.Path(group, "n.$sum"))
	return each == 1 && bsonx.IsNumber(bsonx.Get(group, "_id"))
}
