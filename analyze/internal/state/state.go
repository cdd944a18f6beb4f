// Package state follows a stream of events and works out, once, what several
// rules need to know: who each connection belongs to, what each operation did,
// the servers' roles, open cursors and change streams, and the catalogue of
// collections and indexes that the replies show.
package state

import (
	"net/netip"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/bounded"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/selection"
)

// The bounds of the tables. Past one, the entries unused for longest are forgotten.
const (
	MaxClients    = 10_000
	MaxServers    = 1_000
	MaxNamespaces = 20_000
	MaxCursors    = 20_000
	MaxCommands   = 1_000
	MaxErrors     = 1_000
	MaxIncidents  = 200
	// MaxStreams bounds the change streams on one collection, against all of which each write is matched.
	MaxStreams = 256
	maxClosed  = 100_000
)

// Observer is told of each event once the state has taken it in.
type Observer interface {
	// Opened comes with a connection's first request, when its client is known.
	Opened(*Conn)
	// Exchange must not keep the Op, which is reused, nor any of its documents.
	Exchange(*Op)
	// Closing is the first FIN or RST.
	Closing(*Conn)
	Closed(*Conn)
	// Abandoned is a cursor left unread for as long as a server would keep it.
	Abandoned(*Cursor)
	// Noticed is what a server's log says of it.
	Noticed(Notice)
	// Tick comes at most once a second of the input's time.
	Tick()
}

// State is all that is known of the traffic so far. Observers only read it.
type State struct {
	// Span is that of all events. Traffic leaves out those of logs, which may go on long before and after.
	Span
	Traffic   Span
	Selection *selection.Selection
	Coverage  Coverage
	// Maps knows the field names that are data. It is the tally of shapes that teaches it.
	Maps *fieldname.Maps

	Clients    *bounded.Table[clientKey, *Client]
	Servers    *bounded.Table[netip.AddrPort, *Server]
	Namespaces *bounded.Table[namespaceKey, *Namespace]
	Cursors    *bounded.Table[cursorKey, *Cursor]
	Commands   *bounded.Table[string, *Command]
	Errors     *bounded.Table[errorKey, *ErrorCount]
	Incidents  []Incident
	// IncidentsDropped is set once older incidents have made room for newer.
	IncidentsDropped bool

	// Each of the observers is also in one of the other two lists.
	observers, trafficOnly, withLogs []Observer
	conns                            map[uint64]*Conn // bounded by the source, which closes each
	// closedSelected remembers selected connections for the replay outcomes that come after their end.
	closedSelected *bounded.Recent[uint64, bool]
	deployments    *bounded.Table[string, *Deployment]
	sessions       *bounded.Recent[uint64, *session]
	streams        streams
	databases      map[string]map[*Namespace]struct{} // Namespaces, by database
	op             Op
}

// Span is the times of the first and the latest event.
type Span struct {
	Start, Now time.Time
	nextTick   time.Time
}

// Sighting is where something was seen, and on which connection.
type Sighting struct {
	wire.Position
	Conn *Conn
}

// New returns an empty state. What the selection leaves out is followed, but not counted.
func New(selected *selection.Selection) *State {
	s := &State{
		Selection:      selected,
		Maps:           new(fieldname.Maps),
		Clients:        bounded.New[clientKey, *Client](MaxClients),
		Servers:        bounded.New[netip.AddrPort, *Server](MaxServers),
		Namespaces:     bounded.New[namespaceKey, *Namespace](MaxNamespaces),
		Cursors:        bounded.New[cursorKey, *Cursor](MaxCursors),
		Commands:       bounded.New[string, *Command](MaxCommands),
		Errors:         bounded.New[errorKey, *ErrorCount](MaxErrors),
		conns:          map[uint64]*Conn{},
		closedSelected: bounded.NewRecent[uint64, bool](maxClosed),
		deployments:    bounded.New[string, *Deployment](MaxServers),
		sessions:       bounded.NewRecent[uint64, *session](MaxCursors),
		streams:        streams{byScope: bounded.New[string, *scope](MaxNamespaces)},
		databases:      map[string]map[*Namespace]struct{}{},
	}
	s.Namespaces.Evicted = s.forgetNamespace
	return s
}

// Observe adds an observer of traffic.
func (s *State) Observe(o Observer) {
	s.observers, s.trafficOnly = append(s.observers, o), append(s.trafficOnly, o)
}

// ObserveWithLogs adds an observer of traffic and logs.
func (s *State) ObserveWithLogs(o Observer) {
	s.observers, s.withLogs = append(s.observers, o), append(s.withLogs, o)
}

func (s *State) observersOf(conn *Conn) []Observer {
	if conn.Logged() {
		return s.withLogs
	}
	return s.observers
}

// Feed takes in one event, and reports whether it is selected.
func (s *State) Feed(event *wire.Event) bool {
	s.advance(event)
	if event.Notice != nil {
		s.notice(event)
	}
	if event.Conn == nil {
		return false
	}
	conn := s.conns[event.Conn.ID]
	if conn == nil {
		conn = s.open(event.Conn)
	}
	switch event.Kind {
	case wire.Requested:
		s.request(conn, event.Exchange)
	case wire.Ended:
		return s.end(conn, event.Exchange).Selected
	case wire.Damaged:
		s.damage(conn, event.Side)
		if event.Side != wire.Server {
			conn.logins.users = nil // what was lost may have been a logout
		}
	case wire.Closing:
		s.closing(conn, event)
	case wire.Closed:
		s.close(conn)
	}
	return s.Selection.All() || conn.counted && s.Selection.Time(event.At.Time)
}

// WasSelected reports whether an exchange that ended a while ago was selected.
func (s *State) WasSelected(x *wire.Exchange) bool {
	if s.Selection.All() {
		return true
	}
	selected, _ := s.closedSelected.Get(x.Conn.ID)
	if conn := s.conns[x.Conn.ID]; conn != nil {
		selected = conn.selected
	}
	return selected && s.Selection.Time(x.Request.At.Time) && s.Selection.Namespace(x.Request.DB, x.Request.Collection)
}

// Seconds is the length of the part of a span that is selected.
func (s *State) Seconds(span *Span) float64 {
	start, end := span.Start, span.Now
	if since, ok := s.Selection.Since.Time(); ok && since.After(start) {
		start = since
	}
	if until, ok := s.Selection.Until.Time(); ok && until.Before(end) {
		end = until
	}
	return max(0, end.Sub(start).Seconds())
}

// Selected reports whether something seen at that time, on that connection
// and in that namespace is to be reported. Either of the last two may be nil.
func (s *State) Selected(at time.Time, conn *Conn, ns *Namespace) bool {
	if s.Selection.All() {
		return true
	}
	if conn != nil && !conn.selected || !s.Selection.Time(at) {
		return false
	}
	if ns == nil {
		return len(s.Selection.Namespaces) == 0
	}
	return ns.Selected
}

func (s *State) advance(event *wire.Event) {
	now, logged := event.At.Time, event.Notice != nil || event.Conn != nil && event.Conn.Logged()
	if s.Span.advance(now) {
		for _, o := range s.withLogs {
			o.Tick()
		}
	}
	if !logged && s.Traffic.advance(now) {
		s.expireCursors()
		s.streams.expire(now)
		for _, o := range s.trafficOnly {
			o.Tick()
		}
	}
}

// advance reports whether a tick is due.
func (s *Span) advance(now time.Time) bool {
	if s.Start.IsZero() {
		s.Start = now
	}
	if !now.After(s.Now) {
		return false
	}
	if s.Now = now; now.Before(s.nextTick) {
		return false
	}
	s.nextTick = now.Add(time.Second)
	return true
}
