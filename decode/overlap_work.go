package decode

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/internal/shape"
)

const (
	// maxSlowOps bounds the slow operations of one connection that wait for their captured exchanges.
	maxSlowOps = 4096
	// loggedWhole is the size up to which a server logs a command without cutting it.
	loggedWhole = 10 << 10
	// rounding is how far the times of a log can be out.
	rounding = 2 * time.Millisecond
)

// slowOp is an operation as a log shows it.
type slowOp struct {
	began, ended        time.Time
	command, collection string
	// key is the hash of its shape, and 0 if the log does not show that.
	key  uint64
	work *wire.Work
}

// slowOps are those of one connection, the oldest first.
type slowOps []slowOp

func (s *slowOps) add(x *wire.Exchange) {
	op := slowOp{began: x.Request.At.Time, ended: x.Reply.At.Time, command: x.Request.Command, collection: x.Request.Collection, work: x.Work}
	for len(*s) == maxSlowOps || len(*s) > 0 && op.began.Sub((*s)[0].ended) > 3*twinTime {
		*s = (*s)[1:]
	}
	keys := shapeKeys(&x.Request)
	if len(keys) > 0 {
		op.key = keys[0]
	} else if last := len(*s) - 1; last >= 0 && (*s)[last].began.Add(rounding).After(op.began) && op.work.ReplicationWait > 0 {
		// This is the command of the statement before it.
		work := *(*s)[last].work
		work.ReplicationWait = op.work.ReplicationWait
		(*s)[last].work = &work
		return
	}
	*s = append(*s, op)
}

// lend gives a captured exchange the cost of the first operation like it that the log shows at that time.
func (s *slowOps) lend(x *wire.Exchange) {
	var keys []uint64
	r := &x.Request
	for i, op := range *s {
		fast := x.Ending == wire.Answered && x.Took()+rounding < op.ended.Sub(op.began)
		if fast || op.ended.Before(r.At.Time.Add(-twinTime)) || op.began.After(r.At.Time.Add(x.Took()+twinTime)) {
			continue
		}
		named := op.command == r.Command && op.collection == r.Collection
		if !named && r.Command != "bulkWrite" {
			continue
		}
		if keys == nil {
			keys = shapeKeys(r)
		}
		statement := slices.Index(keys, op.key)
		if statement >= 0 || named && (op.key == 0 || r.Partial || len(r.Body) > loggedWhole && len(keys) == 1) {
			work := *op.work
			work.Statement, x.Work = max(0, statement), &work
			*s = slices.Delete(*s, i, i+1)
			return
		}
	}
}

var shapeSeed = maphash.MakeSeed()

// shapeKeys hashes the shape of a command or, for a batch of updates or deletes, that of each filter. A log has no inserted documents.
func shapeKeys(r *wire.Request) (keys []uint64) {
	switch {
	case r.Partial || r.Command == "insert":
	case r.Command == "update" || r.Command == "delete" || r.Command == "bulkWrite":
		var text []byte
		for _, st := range mongo.Statements(r.Command, mongo.Namespace{DB: r.DB, Collection: r.Collection}, r.Body) {
			text = shape.AppendFilter(append(text[:0], st.Namespace.Collection...), st.Filter)
			keys = append(keys, maphash.Bytes(shapeSeed, text))
		}
	default:
		keys = append(keys, maphash.Bytes(shapeSeed, shape.Append(nil, r.Command, r.Body)))
	}
	return keys
}
