package streams

import (
	"bytes"
	"time"

	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

// Stream is a change stream that was seen to open.
type Stream struct {
	cursor                    *history.Cursor
	pipeline                  uint64
	resumed, reshaped, judged bool
	filter                    eventFilter

	lastEvent time.Time
	backlog   Backlog
	end       End
}

// Backlog is the matching writes that were made and acknowledged since a stream's latest event.
type Backlog struct {
	Writes int64
	// First is the acknowledgement of the first of the writes.
	First history.Sighting
	// EmptyReads counts the getMores since First that brought nothing. LastEmpty is the reply to the last.
	EmptyReads int
	LastEmpty  history.Sighting
}

// Stall is for how long the stream has kept coming back empty.
func (b Backlog) Stall() time.Duration { return b.LastEmpty.Time.Sub(b.First.Time) }

// idleShardDelay is how long a mongos may hold an event back. It waits until every shard has
// passed that time, and an idle one writes a no-op only after a whole period of ten seconds without a write.
const idleShardDelay = 20 * time.Second

// Stalled reports whether the stream has kept coming back empty for that long, while it owed that many events.
// The time that a mongos may hold them back does not count.
func (s *Stream) Stalled(writes int64, atLeast time.Duration) bool {
	if role := s.cursor.Opened().Conn.Server().Role(); role == mongo.Router || role == "" {
		atLeast += idleShardDelay
	}
	b := s.backlog
	return b.Writes >= writes && b.EmptyReads >= 2 && b.Stall() >= atLeast
}

// End says where and how a stream ended.
type End struct {
	At  history.Sighting
	How Ending
}

// Ending is how a stream ended, as the end of a sentence.
type Ending string

// The ways in which a stream ends.
const (
	Killed       Ending = "was killed"
	Disconnected Ending = "lost its connection during a getMore"
	Errored      Ending = "failed with an error"
	Invalidated  Ending = "was invalidated"
)

// Cursor is the cursor through which the stream is read.
func (s *Stream) Cursor() *history.Cursor { return s.cursor }

// Pipeline is a hash of what the stream asks for, without where it starts.
func (s *Stream) Pipeline() uint64 { return s.pipeline }

// Resumed reports whether the stream was opened with a token or a time.
func (s *Stream) Resumed() bool { return s.resumed }

// Reshaped reports whether its pipeline does more than filter.
func (s *Stream) Reshaped() bool { return s.reshaped }

// Judged reports whether the writes show which events it must deliver. If not, its backlog stays empty unless it is [Stream.Loose].
func (s *Stream) Judged() bool { return s.judged && !s.filter.loose }

// Loose reports whether redaction hides which writes its filter passes. Its backlog is then the most that it can owe.
func (s *Stream) Loose() bool { return s.judged && s.filter.loose }

// Backlog is what the stream has yet to deliver.
func (s *Stream) Backlog() Backlog { return s.backlog }

// Ended reports whether the stream is known to be read no longer.
func (s *Stream) Ended() bool { return s.end.How != "" }

// End is zero unless the stream has [Stream.Ended].
func (s *Stream) End() End { return s.end }

func newStream(op *history.Op) *Stream {
	body := op.Request().Body
	pipeline, options := bsonx.Nested(bsonx.Get(body, "pipeline")), mongo.ChangeStreamOptions(op.Command().Name, body)
	s := &Stream{cursor: op.Cursor(), lastEvent: op.Reply().At.Time}
	s.pipeline = bsonx.Mix(bsonx.HashFields(pipeline, func(position string) bool { return position == "0" }), bsonx.HashFields(options, isStart))
	for name, value := range bsonx.Fields(options) {
		s.resumed = s.resumed || isStart(name) && !bsonx.IsNullish(value)
	}
	for position, stage := range bsonx.Fields(pipeline) {
		name, _ := bsonx.First(bsonx.Nested(stage))
		s.reshaped = s.reshaped || position != "0" && name != "$match"
	}
	s.filter, s.judged = compileEventFilter(op, pipeline, options)
	return s
}

func isStart(option string) bool {
	return option == "resumeAfter" || option == "startAfter" || option == "startAtOperationTime"
}

// awaits reports whether the event of a write can still be to come. An event often overtakes the acknowledgement of its write.
func (s *Stream) awaits(write *history.Op) bool {
	return s.judged && write.Request().At.Time.After(s.lastEvent) &&
		s.cursor.Opened().Conn.Server().Deployment() == write.Conn().Server().Deployment()
}

func (s *Stream) owe(write *history.Op) {
	if s.backlog.Writes == 0 {
		s.backlog.First = write.Replied()
	}
	s.backlog.Writes++
}

// read takes the reply to a getMore. Like finish, it does nothing on a nil stream.
func (s *Stream) read(op *history.Op) {
	if s == nil {
		return
	}
	batch := op.Batch()
	if !batch.Empty() {
		s.lastEvent, s.backlog = op.Reply().At.Time, Backlog{}
	} else if b := &s.backlog; op.Ran() && b.Writes > 0 && op.Request().At.Time.After(b.First.Time) {
		b.EmptyReads, b.LastEmpty = b.EmptyReads+1, op.Replied()
	}
	switch {
	case !op.Ran():
		s.finish(op.Replied(), Errored)
	case batch.Cursor == 0 || bytes.Contains(batch.Documents, invalidateEvent):
		s.finish(op.Replied(), Invalidated)
	}
}

// invalidateEvent is the field operationType: "invalidate" in BSON.
var invalidateEvent = bsonx.AppendField(nil, "operationType", bsonx.String("invalidate"))

func (s *Stream) finish(at history.Sighting, how Ending) {
	if s != nil && !s.Ended() {
		s.end = End{at, how}
	}
}
