package staleread

import (
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/documents"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// The least that the tables remember. Each holds up to twice as many.
const (
	maxWrites  = 7_000
	maxCommits = 1_700
)

// write is a client's latest acknowledged write to a document.
type write struct {
	client *history.Client
	server *history.Server
	// file and frame are those of the request, and acked is the time of the reply in Unix nanoseconds.
	file         string
	frame, acked int64
	// The write stands in the oplog after floor, and no later than stamp. If it was alone in its command, it stands at stamp.
	floor, stamp mongo.Stamp
	// transaction is 0 for a write outside any.
	transaction uint64
	effect      effect
	// was is the version that the client read last before the write, and read the one since. Each is 0 for none.
	was, read uint32
	alone     bool
}

type commit struct {
	stamp mongo.Stamp
	acked int64
}

// writes remembers what each client has been told of its latest writes.
type writes struct {
	latest  *bounded.Recent[uint64, write]
	commits *bounded.Recent[uint64, commit]
	// touched holds when a document or a namespace was last written by anyone, or nil while operation times make that needless.
	touched *bounded.Recent[uint64, int64]
	count   int64
	// Writes up to forgotten may have made room for others, and those up to aging are next.
	forgotten, aging mongo.Stamp
	times            times
}

// times is what one reply says of when its writes were made.
type times struct {
	frame, acked int64
	floor, stamp mongo.Stamp
	// retried is set if an earlier attempt made them, at some time before stamp.
	retried bool
}

func newWrites(p *rule.Pass) *writes {
	ws := &writes{latest: bounded.NewRecent[uint64, write](maxWrites), commits: bounded.NewRecent[uint64, commit](maxCommits)}
	rule.On(p, rule.Began, func(call *history.Call) { ws.touch(call, p.Now()) })
	rule.On(p, rule.Ended, ws.ended)
	return ws
}

func keyOf(doc documents.Key, conn *history.Conn) uint64 {
	return bsonx.Mix(uint64(doc), rule.HashAddress(conn))
}

func transactionOf(op *history.Op) uint64 {
	if !op.InTransaction() {
		return 0
	}
	return bsonx.Mix(uint64(op.Session().ID()), uint64(op.TxnNumber())) | 1
}

func (ws *writes) add(w documents.Write) {
	op, conn := w.Op, w.Op.Conn()
	if conn.Server().Role() == mongo.Standalone {
		return
	}
	key := keyOf(w.Key(), conn)
	if !w.Sure {
		ws.latest.Delete(key)
		return
	}
	t := ws.readTimes(op)
	if ws.touched == nil && (t.stamp == 0 || conn.Server().Role() == mongo.Router) {
		ws.touched = bounded.NewRecent[uint64, int64](maxWrites)
	}
	earlier, replaces := ws.latest.Get(key)
	ws.latest.Put(key, write{
		client: conn.Client(), server: conn.Server(), file: op.Request().At.File, frame: op.Request().At.Frame, acked: t.acked,
		floor: t.floor, stamp: t.stamp, alone: op.NumStatements() == 1 && !t.retried,
		transaction: transactionOf(op), effect: effectOf(w), was: earlier.read,
	})
	if replaces {
		return
	}
	ws.count++
	if ws.count%maxWrites == 0 {
		ws.forgotten, ws.aging = ws.aging, t.stamp
	}
}

// readTimes returns the times of a reply, which are read once for all its statements.
func (ws *writes) readTimes(op *history.Op) times {
	t, at := &ws.times, op.Reply().At
	if t.frame == at.Frame && t.acked == at.Time.UnixNano() {
		return *t
	}
	*t = times{frame: at.Frame, acked: at.Time.UnixNano()}
	for name, value := range bsonx.Fields(op.Answer()) {
		switch name {
		case "operationTime":
			t.stamp = mongo.StampOf(value)
		case "retriedStmtId", "retriedStmtIds":
			t.retried = true
		}
	}
	if !t.retried {
		t.floor = mongo.StampOf(bsonx.Path(op.Request().Body, "$clusterTime.clusterTime"))
	}
	return *t
}

func (ws *writes) ended(op *history.Op) {
	if op.Command().Name == "commitTransaction" && op.Outcome() == history.OK {
		ws.commits.Put(transactionOf(op), commit{mongo.OperationTime(op.Answer()), op.Reply().At.Time.UnixNano()})
	}
	ws.touch(op.Call, op.Reply().At.Time)
}

// touch notes a write that may be under way at a time, whatever becomes of it.
func (ws *writes) touch(call *history.Call, at time.Time) {
	if ws.touched == nil || at.IsZero() || call.Conn().Internal() || !mongo.Writes(call.Command(), call.Request().Body) {
		return
	}
	if call.NumStatements() == 0 {
		ws.touched.Put(0, at.UnixNano())
	}
	for _, st := range call.Statements() {
		if st.ID.Type == bsonx.TypeMissing {
			ws.touched.Put(st.Namespace.Hash(), at.UnixNano())
		} else {
			ws.touched.Put(uint64(documents.KeyOf(st.Namespace, st.ID)), at.UnixNano())
		}
	}
}

// disturbed reports whether a later write may have changed the document again.
func (ws *writes) disturbed(r documents.Read, w *write) bool {
	if ws.touched == nil {
		return true
	}
	for _, key := range [...]uint64{uint64(r.Key()), r.Op.NamespaceHash(), 0} {
		if at, _ := ws.touched.Get(key); at > w.acked {
			return true
		}
	}
	return false
}

// before notes the version that a read shows, and returns the write that its client knew of when it asked.
func (ws *writes) before(r documents.Read) (write, bool) {
	conn := r.Op.Conn()
	key := keyOf(r.Key(), conn)
	w, known := ws.latest.Get(key)
	if !known || !w.client.Same(conn.Client()) || !mayShareData(w.server, conn.Server()) {
		return w, false
	}
	w.read = version(r)
	ws.latest.Put(key, w)
	if w.transaction != 0 {
		c, committed := ws.commits.Get(w.transaction)
		if !committed {
			return w, false
		}
		w.stamp, w.acked, w.alone = c.stamp, c.acked, false
	}
	return w, w.acked < r.Op.Request().At.Time.UnixNano()
}

func mayShareData(a, b *history.Server) bool {
	return a.Deployment() == b.Deployment() || !a.Deployment().Identified() || !b.Deployment().Identified()
}

// version is the same for reads that returned the same, and never 0.
func version(r documents.Read) uint32 {
	if r.Absent() {
		return 1
	}
	return uint32(bsonx.Hash(bsonx.Document(r.Document))>>32) | 2
}
