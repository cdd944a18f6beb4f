package connectfailure

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/history"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
)

const (
	// brief is an outage that a driver's retries cover. A driver that needs a server tries it more often than this, and a health check less.
	brief = 2 * time.Second
	// longStall is a pause in the work of a set that no planned step-down explains, and longRestart more than a planned restart takes.
	longStall   = 5 * time.Second
	longRestart = 5 * time.Minute
	// An outage is over after a silence of quiet, or of recovered if a connection has worked since.
	quiet     = 2 * time.Minute
	recovered = 15 * time.Second
	// maxClients bounds the addresses that a finding tells apart.
	maxClients = 32
)

// severity is a finding's, or none.
type severity uint8

const (
	silent severity = iota
	info
	warning
)

// failures are the connections to one server that failed in one way.
type failures struct {
	server *server
	cause  cause
	first  history.Sighting
	until  time.Time
	// back is the first new connection that has worked since the latest failure.
	back    history.Sighting
	clients []client
	// example is the first trouble that gives a reason, or else the first.
	example wire.Trouble
	// beside counts the failures that followed an answer on another connection: of the same kind, TLS or not, and of the other.
	besideSame, besideOther int64

	// outage is the latest of so many outages, and severity that of the worst before it.
	outage   outage
	outages  int
	severity severity
}

type client struct {
	address             netip.Addr
	application, driver string
	last                time.Time
}

// outage is a run of failures.
type outage struct {
	first history.Sighting
	last  time.Time
	count int64
	// role is the server's before it began.
	role mongo.Role
	// retries counts the failures that came at a driver's pace, and plain those that no probe or health check causes.
	retries, plain int64
	// worked is when another server last did work in its place, which one has if elsewhere is set.
	worked    time.Time
	elsewhere bool
	// stalled is set if none did for a while, and together if another was down too.
	stalled, together bool
}

func (o *outage) over(at time.Time, back history.Sighting) bool {
	silence := at.Sub(o.last)
	return o.count == 0 || silence > quiet || silence > recovered && back.Conn != nil
}

func (f *failures) add(e history.Event) {
	t, o, who := e.Trouble, &f.outage, e.Conn.Client()
	began := t.Began.Time
	if f.first.Conn == nil || began.Before(f.first.Time) {
		f.first = e.Conn.Seen(t.Began)
	}
	if f.example.Kind == 0 || f.example.Reason == "" && t.Reason != "" {
		f.example = *t
	}
	if same, other := f.server.answered[index(t.TLS)], f.server.answered[index(!t.TLS)]; o.count > 0 && same.After(o.last) {
		f.besideSame++
	} else if o.count > 0 && other.After(o.last) {
		f.besideOther++
	}
	o.count, o.last = o.count+1, rule.Later(o.last, began)
	f.until = rule.Later(f.until, began.Add(t.Lasted))
	if f.back.Time.Before(began) {
		f.back = history.Sighting{}
	}
	// A TLS health check also leaves after the handshake without a word, and a scanner sends its SYN only once.
	if t.Kind == wire.TLSFailed && (t.Side == wire.Server || t.Reason != "") || t.Kind == wire.Unanswered && (t.Count > 0 || t.Side == wire.Client) {
		o.plain++
	}
	i := f.find(who.Address())
	if i < 0 && len(f.clients) < maxClients {
		i, f.clients = len(f.clients), append(f.clients, client{address: who.Address()})
	}
	if i < 0 {
		return
	}
	c := &f.clients[i]
	if began.Sub(c.last).Abs() < brief*3/4 {
		o.retries++
	}
	c.last, c.application, c.driver = began, cmp.Or(c.application, who.Application()), cmp.Or(c.driver, who.Driver())
}

func (f *failures) find(address netip.Addr) int {
	return slices.IndexFunc(f.clients, func(c client) bool { return c.address == address })
}

// accept takes a new connection that works. Unless the server was down, only one from a client that failed shows a recovery.
func (f *failures) accept(conn history.Sighting) {
	if f == nil || f.back.Conn != nil || !conn.Time.After(f.outage.last) {
		return
	}
	if f.cause == refused && f.example.Reason == "" || f.find(conn.Conn.Client().Address()) >= 0 {
		f.back = conn
	}
}

// judge weighs the latest outage.
func (c *checker) judge(f *failures) severity {
	o := &f.outage
	known := slices.ContainsFunc(f.clients, func(who client) bool { return c.transport.Known(who.address) })
	enough, insistent := c.pass.Reached(o.count, attempts), c.pass.Reached(o.retries+1, attempts)
	switch {
	case f.cause == timeout && o.plain == 0, f.cause == tls && o.plain == 0 && !insistent:
		return silent
	case f.cause == timeout && !enough && c.worker != nil:
		return info
	case f.cause == timeout:
	case !enough:
		return silent
	case f.cause == tls || f.cause == limit:
		return warning
	case !known && !insistent && f.server.accepted.Conn == nil && c.worker != nil:
		return silent
	case f.back.Conn != nil && f.back.Time.Sub(o.first.Time) < brief:
		return info
	}
	// A server that accepts and then hangs has stalled, if it has worked before.
	if f.covered() || f.cause == timeout && f.example.Side == wire.Client && !f.server.worked.IsZero() {
		return info
	}
	return warning
}

// covered reports whether the latest outage is of one member of a set, for which the others stood in.
func (f *failures) covered() bool {
	o, s := &f.outage, f.server
	if o.together || o.last.Sub(o.first.Time) >= longRestart || f.settledCause() == limit || f.settledCause() == tls {
		return false
	}
	member := s.ReplicaSet() != ""
	planned := member && o.first.Time.Sub(s.stopping).Abs() < time.Minute
	return o.role == mongo.Secondary || o.role == mongo.Arbiter || planned || (member || o.elsewhere) && !o.stalled
}

// settledCause tells from the server's other connections why it closes new ones.
func (f *failures) settledCause() cause {
	const proof = 2
	switch {
	case f.cause != closed:
	case f.besideSame > proof && f.server.stopping.IsZero():
		return limit
	case f.besideOther > proof && f.server.answered[index(f.example.TLS)].IsZero():
		return tls
	}
	return f.cause
}
