package analyze

import (
	"cmp"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/replay/outcome"
)

const (
	// maxFollowedCursors is how many of the latest cursors at least have their getMores counted for the query that opened them.
	maxFollowedCursors = 4096
	// A timer is told from a loop by a pause of leastPause after each reply, and a period that stays within a tenth.
	leastPause    = 10 * time.Millisecond
	paceTolerance = 10
)

// Work is what the calls of a shape asked of the database, the getMores of their cursors included. The speed of a machine does not change it.
type Work struct {
	// Statements counts each statement of a batch, and each read as one. Like the sizes, it leaves out calls whose reply the input lacks.
	Statements int64 `json:"statements"`
	// Documents counts those returned or written, and Bytes the size of the results or of the writes.
	Documents Tally `json:"documents"`
	Bytes     Tally `json:"bytes"`
	// Repeats counts the calls that came within two of another of the shape, and Paced those that kept a timer's pace.
	Repeats int64 `json:"repeats,omitempty"`
	Paced   int64 `json:"paced,omitempty"`
	// Logged is what a server's log says of how the documents were found, and Simulated what the bundled server did.
	Logged    Searches `json:"logged,omitzero"`
	Simulated Searches `json:"simulated,omitzero"`
}

// Tally is a sum, and the most that one call added to it.
type Tally struct {
	Total int64 `json:"total"`
	Most  int64 `json:"most,omitempty"`
}

// Searches counts the statements whose plan is known.
type Searches struct {
	Statements int64 `json:"statements"`
	// Scans counts those that no index narrowed.
	Scans    int64 `json:"scans"`
	Examined int64 `json:"examined"`
}

// Add adds the work of another shape, or of another part of the run.
func (w *Work) Add(other *Work) {
	w.Statements += other.Statements
	w.Documents.add(other.Documents)
	w.Bytes.add(other.Bytes)
	w.Repeats += other.Repeats
	w.Paced += other.Paced
	w.Logged.Add(other.Logged)
	w.Simulated.Add(other.Simulated)
}

func (t *Tally) add(other Tally) { t.Total, t.Most = t.Total+other.Total, max(t.Most, other.Most) }

// Add adds other searches.
func (s *Searches) Add(other Searches) {
	s.Statements += other.Statements
	s.Scans += other.Scans
	s.Examined += other.Examined
}

func (s *Searches) count(statements int64, search wire.Search) {
	if !search.Known {
		return
	}
	s.Add(Searches{Statements: statements, Examined: search.Examined})
	if search.Scan {
		s.Scans += statements
	}
}

// workMeter measures the work of operations, which it must be given in order.
type workMeter struct {
	// openers holds the call that opened each cursor.
	openers *bounded.Recent[*history.Cursor, account]
	// latest is the row of the last call, and latestOn has those of the last two on each connection's slot.
	latest   *shapeRow
	latestOn [][2]*shapeRow
}

// account is one call, with what it has moved so far.
type account struct {
	row              *shapeRow
	documents, bytes int64
}

// pace is when a shape was last called, how long after the call before, and how long that took.
type pace struct {
	at           time.Time
	period, took time.Duration
}

// accountOf returns the call that an operation's work counts for, which may have no row, and the number of statements that it adds.
func (m *workMeter) accountOf(row *shapeRow, op *history.Op) (account, int64) {
	switch command := op.Command(); {
	case op.Awaited() || op.Request().Partial:
	case command.Has(mongo.HasStatements):
		return account{row: row}, max(1, int64(op.NumStatements()))
	case command.Has(mongo.Queries) && !op.Continuation():
		return account{row: row}, 1
	case op.Cursor() != nil && m.openers != nil:
		opener, _ := m.openers.Get(op.Cursor())
		return opener, 0
	}
	return account{}, 0
}

// measure takes an operation that was counted in row, and returned so many documents.
func (m *workMeter) measure(row *shapeRow, op *history.Op, returned int64) {
	call, statements := m.accountOf(row, op)
	if call.row == nil {
		return
	}
	if statements > 0 {
		m.followOrder(row, op)
	}
	if op.Ending() != wire.NotAsked && !op.Conn().Logged() && op.Answer() == nil {
		return // Without its whole reply, it would pass for a call that did nothing.
	}
	documents, bytes := moved(op, returned)
	if op.Cursor() != nil && op.Cursor().Query().Tailable {
		documents, bytes = 0, 0 // What a stream gives at once is a matter of timing.
	}
	call.documents, call.bytes = call.documents+documents, call.bytes+bytes
	if op.Cursor() != nil {
		if m.openers == nil {
			m.openers = bounded.NewRecent[*history.Cursor, account](maxFollowedCursors)
		}
		m.openers.Put(op.Cursor(), call)
	}
	w := &call.row.Work
	w.Statements += statements
	w.Documents.add(Tally{documents, call.documents})
	w.Bytes.add(Tally{bytes, call.bytes})
	w.Simulated.count(statements, op.Exchange().Search)
	if logged := op.Work(); logged != nil {
		// Each statement of a batch has an entry of its own.
		w.Logged.count(min(1, statements), logged.Search())
	}
}

// moved is the documents and bytes that an operation returned or wrote, without the envelope and before compression.
func moved(op *history.Op, returned int64) (documents, bytes int64) {
	answer := op.Answer()
	switch name := op.Command().Name; {
	case op.Conn().Logged() && op.Work() != nil:
		return op.Work().Returned, int64(op.Reply().Size)
	case name == "findAndModify":
		return returned, int64(len(op.Request().Body) + len(bsonx.Get(answer, "value").Data))
	case op.Command().Has(mongo.HasStatements):
		n, _ := bsonx.Int(bsonx.Get(answer, "n"))
		return max(0, n), int64(len(op.Request().Body))
	case name == "distinct":
		values := bsonx.Nested(bsonx.Get(answer, "values"))
		return int64(bsonx.Len(values)), int64(len(values))
	}
	return returned, int64(len(op.Batch().Documents))
}

// followOrder notes how a call stands to those before it. A loop may
// have two queries, spread over a pool, or share the server with other clients.
func (m *workMeter) followOrder(row *shapeRow, op *history.Op) {
	slot := op.Slot()
	for slot >= len(m.latestOn) {
		m.latestOn = append(m.latestOn, [2]*shapeRow{})
	}
	last := &m.latestOn[slot]
	if m.latest == row || last[0] == row || last[1] == row {
		row.Work.Repeats++
	}
	m.latest, *last = row, [2]*shapeRow{row, last[0]}

	at, was := op.Request().At.Time, row.pace
	period := at.Sub(cmp.Or(was.at, at))
	if period-was.took >= leastPause && (period-was.period).Abs() <= period/paceTolerance {
		row.Work.Paced++
	}
	row.pace = pace{at, period, op.Took()}
}

// replayed takes what the bundled server did for an operation, unless its answer shows that it lacked the data.
func (m *workMeter) replayed(row *shapeRow, o *outcome.Outcome) {
	if !o.Search.Known || o.Verdict == outcome.Seeded || o.Reason == outcome.Gap || o.Reason.LacksData() {
		return
	}
	if call, statements := m.accountOf(row, o.Op); call.row != nil {
		call.row.Work.Simulated.count(statements, o.Search)
	}
}
