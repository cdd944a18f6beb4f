package latencyspike

import (
	"math/bits"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/facts/flows"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// sample is the time that an operation or a turn took.
type sample struct {
	// op is nil for a turn.
	op    *history.Op
	asked history.Sighting
	ended time.Time
	spent wire.Split
	// unanswered is set if the wait ended without a reply, and baseline if the flow had shown its usual latency.
	unanswered, baseline bool
}

// turn is what is kept of a flow's latest turn.
type turn struct {
	size    int
	replied time.Time
	took    time.Duration
}

// isTimed leaves out commands whose time nobody waits for, or that are long by their nature. What a mongos passes on is an application's work.
func isTimed(call *history.Call) bool {
	command := call.Command()
	if call.Conn().Internal() {
		return command.Has(mongo.HasStatements|mongo.Queries) && !call.Namespace().Reserved()
	}
	return command.Has(mongo.HasStatements|mongo.Queries) || command.Name == "commitTransaction" || command.Name == "getMore" && !call.Awaited()
}

func (c *checker) ended(op *history.Op) {
	if !op.Requested() || !isTimed(op.Call) || op.Awaited() || op.Continuation() || op.Untimed() {
		return
	}
	s := sample{op: op, asked: op.Asked(), ended: op.Reply().At.Time, spent: op.Split()}
	switch conn := op.Conn(); {
	case op.Ending() == wire.Answered:
		c.load.count(conn)
		if op.Command().Has(mongo.Queries) && s.spent.Total() < c.floor {
			c.lastRead = s.asked
		}
		if op.Reply().Failed() && s.spent.Total() < c.floor {
			return // An early error says nothing of how long the work takes.
		}
	case op.Ending() == wire.Lost:
		s.await(conn.Close().At.Time)
	case op.Ending() == wire.Unknown && c.hidden(conn):
		return
	case op.Ending() == wire.Unknown:
		s.await(c.captured)
	default:
		return
	}
	f := c.bursts.Flow(sized(c.flows.Of(op.Call), op))
	if p := &f.State; p.samples == 0 && s.spent.Total() >= c.floor {
		// A stall makes a pool grow, and its new connections have a name that those older than the input lack.
		older := c.bursts.Known(sized(c.flows.Nameless(op.Call), op)).State
		p.mean, p.network, p.samples = older.mean, older.network, older.samples
	}
	s.baseline = f.State.samples > 0
	c.observe(f, &s)
}

// hidden reports whether a reply on an open connection could have passed unseen.
func (c *checker) hidden(conn *history.Conn) bool {
	return c.coverage.Damaged(conn) || !c.load.answered(conn)
}

// await makes the sample that of a request which had no reply by a time.
func (s *sample) await(until time.Time) {
	s.ended, s.unanswered = until, true
	s.spent.Server = max(0, until.Sub(s.asked.Time)-s.spent.Network-s.spent.Client)
}

// sized keeps large batches apart from small ones of the same shape.
func sized(flow flows.Key, op *history.Op) flows.Key {
	const small = 16 << 10
	size := op.Request().Size
	if op.Command().Name == "getMore" {
		size = op.Reply().Size
	}
	return flow.With(uint64(bits.Len32(uint32(size/small))+1) / 2)
}

// turned takes requests of about one size for those of one shape.
func (c *checker) turned(e history.Event) {
	const sizeStep = 16
	t := e.Turn
	s := sample{asked: e.Conn.Seen(t.Asked), ended: e.At.Time, spent: t.Split, unanswered: t.Ending != wire.Answered}
	f := c.bursts.Flow(c.flows.Path(e.Conn).With(uint64(t.RequestSize / sizeStep)))
	last := f.State.last
	f.State.last, s.baseline = turn{t.RequestSize, s.ended, t.Split.Server}, f.State.samples > 0
	if t.Split.Server < c.floor || !polls(last, t) {
		c.load.count(e.Conn)
		c.observe(f, &s)
	}
}

// polls reports whether a turn looks like a getMore that waits for data: it repeats the one before at once,
// and takes no more than the default wait of a second, or just as long as that one.
func polls(last turn, t *wire.Turn) bool {
	const atOnce, defaultWait = 25 * time.Millisecond, 1200 * time.Millisecond
	took, pause := t.Split.Server, t.Asked.Time.Sub(last.replied)
	return last.size == t.RequestSize && pause >= 0 && pause < atOnce+t.Split.Network &&
		(took < defaultWait || took < last.took+last.took/10)
}

func (c *checker) shape(s *sample) []byte {
	if s.op == nil {
		return nil
	}
	return c.flows.Shape(s.op.Call)
}

func (s *sample) namespace() mongo.Namespace {
	if s.op == nil {
		return mongo.Namespace{}
	}
	return s.op.Namespace()
}

// id is the _id of the one document that the operation works on, or the zero Value.
func (s *sample) id() bsonx.Value {
	switch op := s.op; {
	case op == nil:
	case op.NumStatements() == 1:
		return op.Statement(0).ID
	case op.Command().Name == "find":
		return mongo.IDIn(op.Search().Filter)
	}
	return bsonx.Value{}
}

func (s *sample) ids() []finding.Value { return rule.Named("_id", captured.Of(s.id())) }

// expected stands in for the usual latency of a flow that has shown none. It is generous for a small read or
// write of one document, and for an operation that a log shows to have mostly waited. For any other it is 0.
func (s *sample) expected() time.Duration {
	const read, write, small = 40 * time.Millisecond, 100 * time.Millisecond, 64 << 10
	op := s.op
	if op == nil {
		return 0
	}
	if work := op.Work(); work != nil && work.LockWait+work.ReplicationWait > s.spent.Server/2 {
		return write
	}
	switch {
	case s.id().Type == bsonx.TypeMissing || op.Request().Size > small || op.Reply().Size > small:
		return 0
	case op.NumStatements() == 0:
		return read + s.spent.Network
	}
	return write + s.spent.Network
}
