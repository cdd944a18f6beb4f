package serverlog

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
)

// Sink receives what the logs show, and what could not be read.
type Sink interface {
	// Emit takes the events in order. The sink numbers each connection when it is opened.
	Emit(wire.Event)
	Skipped(first wire.Position, lines int64, why string)
	Overflowed(at wire.Position, detail string)
	// Joined is told where a file goes back in time, from where it is read as another.
	Joined(at wire.Position)
	// Tangled is told where entries cannot be put in order or given to their servers, so that findings may be wrong.
	Tangled(at wire.Position, why string)
}

// Logs is what the logs of one run share: a server's connections outlast the rotation of its log.
type Logs struct {
	sink    Sink
	parser  wire.Parser
	members []*member
	// open counts the connections of all members.
	open   int
	copies copies
	reruns reruns
	held   []heldWrite
	// unclean has the members whose end without a shutdown has been reported, until they are up again.
	unclean *bounded.Table[*member, bool]
}

// New returns Logs that report to sink.
func New(sink Sink) *Logs {
	return &Logs{sink: sink, copies: copies{latest: bounded.NewRecent[uint64, *stream](maxCopies)}, unclean: bounded.New[*member, bool](maxMembers)}
}

// line is an entry that is of interest, with what its handler needs.
type line struct {
	*stream
	at wire.Position
	id int64
	// conn is the number of the connection whose thread wrote the entry, or 0.
	conn int64
	attr gjson.Result
	// verbatim is set if the keys are known to be in the server's order.
	verbatim bool
}

// handlers has the entries that are of interest, by id. A message may be
// reworded, but keeps its id; only the entries of logins were given new ones.
var handlers = map[int64]func(*line){
	4615611: identify, // MongoDB starting
	20721:   identify, // Process Details, after a rotation
	23015:   listenOn, // Listening on
	23016:   start,    // Waiting for connections
	23377:   stop,     // Received signal
	4695400: stop,     // Terminating via shutdown command

	22943: accept,   // Connection accepted
	51800: describe, // client metadata
	22944: end,      // Connection ended
	51803: slowQuery,
	22942: overLimit,          // Connection refused because there are too many open connections
	22988: receiveFailed,      // Error receiving request from client
	20707: transactionExpired, // Aborting transaction because it has been running for longer than its limit

	20250:   loggedIn,    // SASL, in 4.4 to 6.0
	20429:   loggedIn,    // X.509, in 4.4 to 6.0
	5286306: loggedIn,    // from 7.0
	20249:   loginFailed, // SASL, in 4.4 to 6.0
	20428:   loginFailed, // X.509, in 4.4
	5286307: loginFailed, // from 7.0
	5626700: loginRepeated,
	23403:   noteVersion, // Build Info
}

// Apply turns the entry that Next has read into events.
func (f *File) Apply() {
	e := &f.entry
	handle := handlers[e.ID]
	if handle == nil {
		handle = replicationHandlers[e.ID]
	}
	telling := e.bearsOnFailure()
	if handle == nil && !telling || strings.HasPrefix(e.Severity, "D") { // at higher verbosity, some events are told twice
		return
	}
	s := f.stream()
	if s == nil {
		return
	}
	repeated := f.logs.reruns.repeats(s, e) || f.logs.copies.repeats(s, e)
	if !repeated {
		f.checkOrder(s)
	}
	if s.fresh = false; repeated {
		return
	}
	s.line = line{stream: s, at: f.at, id: e.ID, conn: e.conn(), attr: gjson.Parse(e.Attr), verbatim: e.Verbatim}
	if handle != nil {
		handle(&s.line)
	}
	if telling {
		s.line.followProcess(e)
	}
}

// Close ends the connections that are still open.
func (l *Logs) Close(at time.Time) {
	for _, m := range l.members {
		m.endAll(wire.Position{Time: at}, wire.Neither)
	}
}

// copies knows the latest entries, to tell when two files hold the same: a log
// and its copy or export, or two downloads that overlap.
type copies struct {
	latest *bounded.Recent[uint64, *stream]
	agedAt time.Time
	// files counts those that are open, and overlapped is the time of the last entry at which they were several.
	files      int
	overlapped time.Time
}

// maxCopies bounds the entries that are remembered.
const maxCopies = 1 << 16

// repeats reports whether another stream has just given this entry, and then joins s to its member.
func (c *copies) repeats(s *stream, e *entry) bool {
	if c.files > 1 || s.file.sorter != nil && s.file.sorter.Several() {
		c.overlapped = e.Time
	} else if e.Time.Sub(c.overlapped).Abs() > 2*time.Second {
		return false
	}
	if e.Time.Sub(c.agedAt).Abs() > time.Second {
		c.latest.Age()
		c.agedAt = e.Time
	}
	key := e.Fingerprint()
	first, _ := c.latest.Get(key)
	if first != nil && first != s && (first.file != s.file || first.lineage == s.lineage) && first.member != nil && !s.unlike(first.identity) {
		// Two servers can write the same words in one millisecond, but not about one client's port, nor as they die.
		namesake := s.host != "" && s.host == first.host && s.port == first.port
		if namesake || first.member == s.member || strings.Contains(e.Text, `"remote":`) || e.Severity == "F" {
			s.member = first.member
			return true
		}
	}
	c.latest.Put(key, s)
	return false
}
