package state

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// streamMemory is how long a change stream is remembered after it was last read.
const streamMemory = 5 * time.Minute

// Stream is a change stream that was seen to open.
type Stream struct {
	Cursor *Cursor
	// Pipeline is a hash of what the stream asks for, without where it starts.
	Pipeline uint64
	// Resumed is set when it was opened with a token or a time.
	Resumed bool
	// Reshaped is set when its pipeline does more than filter.
	Reshaped bool
	// Judged is set when the writes that it must deliver can be told.
	Judged bool
	Events int64
	// Owed counts the matching writes that were made and acknowledged since
	// its latest event, of which FirstOwed is the first.
	Owed      int64
	FirstOwed Sighting
	// EmptyReads counts the getMores since FirstOwed that brought nothing, of which LastEmpty is the last.
	EmptyReads int
	LastEmpty  Sighting
	// End is set once it is no longer read.
	End *StreamEnd

	filter    eventFilter
	lastEvent time.Time
}

// StreamEnd says where and how a stream ended.
type StreamEnd struct {
	At  Sighting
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

// streams holds change streams by what they watch: a collection, a database, or "" for everything.
type streams struct {
	byScope *bounded.Table[string, *scope]
	dropped bool
	event   []byte
}

type scope struct {
	streams []*Stream
}

// Siblings returns the remembered streams that watch what stream does, oldest first.
func (s *State) Siblings(stream *Stream) []*Stream {
	if scope := s.streams.byScope.Peek(stream.filter.scope); scope != nil {
		return scope.streams
	}
	return nil
}

// StreamsDropped reports whether a stream in use was forgotten for lack of room.
func (s *State) StreamsDropped() bool {
	return s.streams.dropped || s.streams.byScope.Overflowed() || s.Cursors.Overflowed()
}

// open returns the stream that an aggregate opened, or nil if it is no change stream.
func (ss *streams) open(op *Op, cursor *Cursor) *Stream {
	pipeline := bsonx.Nested(bsonx.Get(op.Request.Body, "pipeline"))
	options := bsonx.Nested(bsonx.Path(pipeline, "0.$changeStream"))
	if options == nil {
		return nil
	}
	stream := &Stream{Cursor: cursor, lastEvent: op.Reply.At.Time, Events: int64(bsonx.Len(op.Batch))}
	stream.Pipeline = Mix(HashFields(pipeline, func(position string) bool { return position == "0" }), HashFields(options, isStart))
	for name, value := range bsonx.Fields(options) {
		stream.Resumed = stream.Resumed || isStart(name) && !bsonx.IsNullish(value)
	}
	for position, stage := range bsonx.Fields(pipeline) {
		name, _ := bsonx.First(bsonx.Nested(stage))
		stream.Reshaped = stream.Reshaped || position != "0" && name != "$match"
	}
	stream.filter, stream.Judged = compileEventFilter(op, pipeline, options)

	watched := ss.byScope.Get(stream.filter.scope)
	if watched == nil {
		watched = new(scope)
		ss.byScope.Put(stream.filter.scope, watched)
	}
	if len(watched.streams) == MaxStreams {
		ended := slices.IndexFunc(watched.streams, func(s *Stream) bool { return s.End != nil })
		ss.dropped = ss.dropped || ended < 0
		watched.streams = slices.Delete(watched.streams, max(ended, 0), max(ended, 0)+1)
	}
	watched.streams = append(watched.streams, stream)
	return stream
}

func isStart(option string) bool {
	return option == "resumeAfter" || option == "startAfter" || option == "startAtOperationTime"
}

func (ss *streams) expire(now time.Time) {
	for name, watched := range ss.byScope.All() {
		watched.streams = slices.DeleteFunc(watched.streams, func(s *Stream) bool { return now.Sub(s.Cursor.LastUsed) > streamMemory })
		if len(watched.streams) == 0 {
			ss.byScope.Delete(name)
		}
	}
}

// expect notes each acknowledged write against the streams that must deliver it.
func (ss *streams) expect(op *Op) {
	if ss.byScope.Len() == 0 || op.InTransaction {
		return
	}
	for i := range op.Statements {
		st := &op.Statements[i]
		operation := operationOf(op, st)
		if operation == "" {
			continue
		}
		ss.event = ss.event[:0]
		for stream := range ss.watching(st.NS) {
			// An event often overtakes the acknowledgement of its write.
			if !stream.Judged || !op.Request.At.Time.After(stream.lastEvent) ||
				stream.Cursor.Opened.Conn.Peer.Deployment() != op.Conn.Peer.Deployment() {
				continue
			}
			if stream.filter.passes(&ss.event, operation, st) {
				if stream.Owed++; stream.Owed == 1 {
					stream.FirstOwed = op.Replied()
				}
			}
		}
	}
}

func (ss *streams) watching(ns *Namespace) iter.Seq[*Stream] {
	return func(yield func(*Stream) bool) {
		if ns.System() {
			return
		}
		for _, name := range [...]string{ns.Name, ns.DB, ""} {
			if watched := ss.byScope.Peek(name); watched != nil {
				for _, stream := range watched.streams {
					if !yield(stream) {
						return
					}
				}
			}
		}
	}
}

// read takes in the reply to a getMore. Like finish, it does nothing on a nil stream.
func (s *Stream) read(op *Op, exhausted bool) {
	if s == nil {
		return
	}
	if events := bsonx.Len(op.Batch); events > 0 {
		s.Events += int64(events)
		s.lastEvent, s.Owed, s.EmptyReads = op.Reply.At.Time, 0, 0
	} else if op.OK && s.Owed > 0 && op.Request.At.Time.After(s.FirstOwed.Time) {
		s.EmptyReads++
		s.LastEmpty = op.Replied()
	}
	switch {
	case !op.OK:
		s.finish(op.Replied(), Errored)
	case exhausted || bytes.Contains(op.Batch, invalidateEvent):
		s.finish(op.Replied(), Invalidated)
	}
}

// invalidateEvent is the field operationType: "invalidate" in BSON.
var invalidateEvent = bsonx.AppendField(nil, "operationType", bsonx.String("invalidate"))

func (s *Stream) finish(at Sighting, how Ending) {
	if s != nil && s.End == nil {
		s.End = &StreamEnd{at, how}
	}
}
