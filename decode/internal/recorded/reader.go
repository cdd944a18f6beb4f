package recorded

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
)

const (
	// StopSpan is how long a server may take to write a close for each open connection as it stops recording.
	StopSpan = 100 * time.Millisecond
	// startSpan is the same for the opens that it writes as it starts. They may go on while they come within startPace of each other.
	startSpan = 100 * time.Millisecond
	startPace = 10 * time.Millisecond
	// maxAheadBytes and maxAheadRecords bound the reading ahead.
	maxAheadBytes   = 16 << 20
	maxAheadRecords = 1 << 16
	// maxDisorder is how far the server's threads may put a record from its place in the order.
	maxDisorder = 256
)

var (
	errRecord = errors.New("a record has no valid header")
	// errRestart stands between two recordings that were joined into one file.
	errRestart = errors.New("another recording begins")
)

// Record is a message, an open or a close.
type Record struct {
	Kind    Kind
	Conn    Conn
	Run     *Run
	Time    time.Time
	Order   uint64
	Message []byte
	// Lifecycle is set in a recording that has opens and closes.
	Lifecycle bool
	// Untimed is set in one that holds a request back until its reply, and gives it the time of that.
	Untimed bool
	// Doubtful is set on an open that may only say that the connection is older than the
	// recording, and on a close that may only say that the recording was stopped.
	Doubtful bool
	// Start is set on the first record of a file, and of a recording inside one.
	Start *Start
}

// Start is what is known at the start of a file.
type Start struct {
	// Lowest is the order with which it begins.
	Lowest uint64
	// Undated is set if nothing shows when it was recorded. Its times then count from 1970.
	Undated bool
}

type rawRecord struct {
	header
	message []byte
}

// Reader reads one file.
type Reader struct {
	// Growing is set for a file whose end is a place to wait. What has been read is then never held back for more.
	Growing bool

	in     *bufio.Reader
	name   string
	runs   *Runs
	layout layout
	events events

	// run is nil before the first record. relative is set if stamps count from its start.
	run      *Run
	relative bool
	// ahead has the records that were read and not yet given. failure follows them.
	ahead      []rawRecord
	aheadBytes int
	failure    error
	// given counts the records that were given, and lastOpen is what it will be at the latest open.
	given, lastOpen int
	// first is the order of the first record that was read, and count their number.
	first, count uint64
}

// NewReader reads a file that [Recognize] has accepted, of which in has the start in its buffer.
func NewReader(in *bufio.Reader, name string, runs *Runs) *Reader {
	r := &Reader{in: in, name: name, runs: runs}
	_, _ = in.Peek(1)
	head, _ := in.Peek(in.Buffered())
	r.layout, _ = layoutOf(head)
	return r
}

// Next returns io.EOF at a clean end, and io.ErrUnexpectedEOF if the file ends inside a record.
func (r *Reader) Next() (Record, error) {
	if len(r.ahead) == 0 && !r.readAhead() {
		if !errors.Is(r.failure, errRestart) {
			return Record{}, r.failure
		}
		// The name dates only the first recording.
		*r = Reader{Growing: r.Growing, in: r.in, runs: r.runs, layout: r.layout}
		return r.Next()
	}
	var start *Start
	if r.run == nil {
		start = r.begin()
	}
	raw := r.ahead[0]
	if raw.stamp > maxMillis {
		r.ahead, r.failure = nil, fmt.Errorf("a record's time, %d, is out of range", raw.stamp)
		return Record{}, r.failure
	}
	record := Record{
		Kind: r.events.kind(&raw.header), Conn: raw.conn, Run: r.run, Time: r.timeOf(&raw), Order: raw.order, Message: raw.message,
		Lifecycle: r.layout.events, Untimed: r.layout.events && r.events.numbering != undirected, Start: start,
	}
	switch record.Kind {
	case Open:
		record.Doubtful = r.run.starting(record.Time)
	case Close:
		record.Doubtful = r.endsNear(record.Time)
	}
	r.ahead[0], r.ahead = rawRecord{}, r.ahead[1:]
	r.aheadBytes, r.given, r.run.read = r.aheadBytes-raw.rest, r.given+1, max(r.run.read, raw.order)
	return record, nil
}

func (r *Reader) timeOf(raw *rawRecord) time.Time {
	if r.relative {
		return r.run.start.Add(raw.offset()).UTC()
	}
	return time.UnixMilli(int64(raw.stamp)).UTC()
}

func (h *header) offset() time.Duration {
	return time.Duration(min(h.stamp, maxMillis)) * time.Microsecond
}

// begin reads ahead for what the first record does not show: the numbering of events, and when the recording started.
func (r *Reader) begin() *Start {
	first := r.ahead[0].header
	named, isNamed := namedTime(r.name)
	// After 17 days an offset looks like a date, though not like that of its file.
	r.relative = !isMillis(first.stamp) || r.layout.events && isNamed && named.Sub(time.UnixMilli(int64(first.stamp))).Abs() > 24*time.Hour
	start := &Start{Lowest: first.order}
	if !r.relative && !r.layout.events {
		r.run = new(Run)
		return start
	}
	var found clues
	if isNamed {
		found.named = named.Add(-first.offset())
	}
	for i := 0; ; i++ {
		start.Lowest = min(start.Lowest, r.ahead[i].order)
		found.hear(r.ahead[i].offset(), r.ahead[i].message)
		needed := r.events.numbering == undecided && r.layout.events || r.relative && !isNamed && found.greeted.IsZero()
		useful := r.in.Buffered() > 0 && (i < maxDisorder || r.relative && found.greeted.IsZero())
		if i == len(r.ahead)-1 && (!needed && !useful || r.full() || !r.canReadAhead() || !r.readAhead()) {
			break
		}
	}
	since, dated := time.Unix(0, 0), true
	if r.relative {
		since, dated = found.start()
	}
	if r.run, start.Undated = r.runs.join(r.name, since, start.Lowest), !dated; start.Lowest == 1 {
		r.run.startsUntil = r.timeOf(&r.ahead[0]).Add(startSpan)
	}
	return start
}

// endsNear reports whether the file ends, for now, within [StopSpan] of the record in hand, with no open before that.
func (r *Reader) endsNear(at time.Time) bool {
	for r.lastOpen <= r.given && r.timeOf(&r.ahead[len(r.ahead)-1]).Sub(at) <= StopSpan && !r.full() {
		if !r.canReadAhead() || !r.readAhead() {
			return true
		}
	}
	return false
}

func (r *Reader) full() bool { return r.aheadBytes > maxAheadBytes || len(r.ahead) > maxAheadRecords }

// canReadAhead reports false if the next record may have to be waited for.
func (r *Reader) canReadAhead() bool {
	if !r.Growing {
		return true
	}
	buffered, _ := r.in.Peek(r.in.Buffered())
	return len(buffered) >= 4 && int64(binary.LittleEndian.Uint32(buffered)) <= int64(len(buffered))
}

// readAhead adds a record to those ahead, and reports false once there is none.
func (r *Reader) readAhead() bool {
	if r.failure != nil {
		return false
	}
	var raw rawRecord
	if _, r.failure = r.in.Peek(1); r.failure != nil {
		return false
	}
	if r.failure = r.read(&raw); r.failure != nil {
		if errors.Is(r.failure, io.EOF) {
			r.failure = io.ErrUnexpectedEOF
		}
		return false
	}
	if r.count++; r.count == 1 || raw.order == 1 {
		r.first = raw.order
	}
	if r.layout.events {
		r.events.learn(&raw.header)
	}
	if r.events.kind(&raw.header) == Open && r.events.numbering != undecided {
		r.lastOpen = r.given + len(r.ahead)
	}
	r.ahead, r.aheadBytes = append(r.ahead, raw), r.aheadBytes+raw.rest
	return true
}

func (r *Reader) read(raw *rawRecord) error {
	head, err := r.in.Peek(4)
	if err != nil {
		return err
	}
	size := binary.LittleEndian.Uint32(head)
	if size > maxHeader+wire.MaxMessageSize {
		return errRecord
	}
	if head, err = r.in.Peek(min(int(size), maxHeader)); err != nil {
		return err
	}
	var ok bool
	if raw.header, ok = r.layout.parse(head); !ok {
		return errRecord
	}
	if raw.order == 1 && (r.first == 1 || r.first > maxDisorder || r.count > maxDisorder) {
		return errRestart
	}
	_, _ = r.in.Discard(raw.size)
	if raw.rest == 0 {
		return nil
	}
	// Memory grows as bytes come, since the size may be a lie.
	const trusted = 1 << 20
	raw.message = make([]byte, min(raw.rest, trusted))
	if _, err = io.ReadFull(r.in, raw.message); err != nil || raw.rest <= trusted {
		return err
	}
	message := bytes.NewBuffer(raw.message)
	_, err = io.CopyN(message, r.in, int64(raw.rest-trusted))
	raw.message = message.Bytes()
	return err
}
