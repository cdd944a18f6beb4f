// Package wiretest writes small conversations as the events that a source
// would hand out, for tests of what consumes them.
//
// Documents are Extended JSON with fmt verbs. A time.Time argument becomes a date.
package wiretest

import (
	"fmt"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// Epoch is when every script begins.
var Epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// The defaults of a [Client], and the database of a request that names none.
const (
	DefaultAddress = "10.0.0.5"
	DefaultServer  = "10.0.0.1:27017"
	DefaultDB      = "shop"
)

// Script is a conversation being written. Each event takes a tenth of a millisecond.
type Script struct {
	t      testing.TB
	now    time.Time
	frame  int64
	conns  uint64
	open   map[uint64]*Conn
	parser wire.Parser
	events []wire.Event
}

// New returns an empty script.
func New(t testing.TB) *Script { return &Script{t: t, now: Epoch, open: map[uint64]*Conn{}} }

// Now is the time of the latest event.
func (s *Script) Now() time.Time { return s.now }

// Wait lets time pass.
func (s *Script) Wait(d time.Duration) {
	s.now = s.now.Add(d)
	s.events = append(s.events, wire.Event{Kind: wire.Tick, At: wire.Position{Time: s.now}})
}

// Emit adds an event that belongs to no open connection: a notice or a trouble.
func (s *Script) Emit(event wire.Event) {
	event.At = s.next()
	s.events = append(s.events, event)
}

// Take returns the events written since the last call.
func (s *Script) Take() []wire.Event {
	events := s.events
	s.events = nil
	return events
}

// Finish ends the input, with connections still open, and returns what Take would.
func (s *Script) Finish() []wire.Event {
	for id := uint64(1); len(s.open) > 0; id++ {
		if c := s.open[id]; c != nil {
			c.end(wire.Unknown)
		}
	}
	return s.Take()
}

func (s *Script) next() wire.Position {
	s.now, s.frame = s.now.Add(100*time.Microsecond), s.frame+1
	return wire.Position{Time: s.now, File: "test.pcap", Frame: s.frame}
}

// Doc makes a document of Extended JSON.
func Doc(t testing.TB, format string, args ...any) bsonx.Doc {
	t.Helper()
	values := make([]any, len(args))
	for i, arg := range args {
		values[i] = arg
		if date, ok := arg.(time.Time); ok {
			values[i] = fmt.Sprintf(`{"$date": {"$numberLong": "%d"}}`, date.UnixMilli())
		}
	}
	text := fmt.Sprintf(format, values...)
	var doc bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(text), false, &doc); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return bsonx.Doc(doc)
}

// Client says who connects, and to where. Every field is optional.
type Client struct {
	Address, Server string
	Application     string
	// Hello is the server's reply to the handshake. The default is that of a standalone server.
	Hello string
	// Internal makes it a member of the deployment.
	Internal bool
	Source   wire.Source
	Redacted wire.Redaction
	// A connection that is MidStream or Encrypted shows no handshake. A Synthetic one is from a recording by the proxy.
	MidStream, Encrypted, Synthetic bool
	// Untimed makes its exchanges those of a recording by MongoDB 8.3.
	Untimed bool
}
